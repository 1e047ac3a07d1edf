import pytest
import torch

from iceman_edge.neural.training import train
from tests.neural.traffic import flows


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    """Networks this small gain nothing from threads, and the other test workers need the cores."""
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def detector():
    return train(*flows(2000, seed=1))


@pytest.fixture(scope="session")
def fresh():
    return flows(1000, seed=2)[0]


@pytest.fixture(scope="session")
def records(detector, fresh):
    return detector.encoding.records(fresh)
