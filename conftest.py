import logging
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from iceman_edge.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Whether a test has to compile must not change what it sees logged.
logging.getLogger("iceman_edge.jit").disabled = True


@pytest.fixture(scope="session")
def shared():
    """The folder of real captures and oracle answers, which is not part of the project."""
    folder = Path(os.environ.get("ICEMAN_SHARED", Path(__file__).parents[1] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"no real captures at {folder}; set ICEMAN_SHARED")
    return folder


@dataclass
class Run:
    status: int
    out: str
    err: str


@pytest.fixture
def iceman(capsys):
    """Run the command in this process."""

    def run(*words):
        status = main([str(word) for word in words])
        return Run(status, *capsys.readouterr())

    return run


def _fail_skips_in_ci():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


pytest_runtest_makereport = pytest.hookimpl(wrapper=True)(_fail_skips_in_ci)
pytest_make_collect_report = pytest.hookimpl(wrapper=True)(_fail_skips_in_ci)
