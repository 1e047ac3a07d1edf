import logging
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from iceman_edge.cli import main

if "PYTEST_XDIST_WORKER" in os.environ:
    # Each worker has one core. Further threads would spin on the others'.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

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


# With `--dist loadgroup`, each of these runs on one worker, and so does each other file. They are
# long, so they start first. The first has no use for the kernels on disk, which the other worker
# compiles meanwhile; the rest have costly fixtures, which are thus made once.
_GROUPS = {
    "apart": (
        "tests/captures/test_fuzzing.py",
        "tests/project/test_installing.py",
        "tests/neural/",
    ),
    "vcan": ("hil/vcan/",),
    "boards": ("hil/boards/",),
    "forging": ("tests/detector/test_file.py",),
    "signals": ("tests/signals/",),
    "manual": ("tests/project/",),
    "evaluation": ("tests/evaluation/",),
    "firmware": ("tests/firmware/",),
}


def _group_of(item):
    """Its place in the order, and its name."""
    for place, (name, starts) in enumerate(_GROUPS.items()):
        if item.nodeid.startswith(starts):
            return place, name
    return len(_GROUPS), item.nodeid.partition("::")[0]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    if "PYTEST_XDIST_WORKER" in os.environ:
        items.sort(key=lambda item: _group_of(item)[0])
        for item in items:
            item.add_marker(pytest.mark.xdist_group(_group_of(item)[1]))


def _fail_skips_in_ci():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


pytest_runtest_makereport = pytest.hookimpl(wrapper=True)(_fail_skips_in_ci)
pytest_make_collect_report = pytest.hookimpl(wrapper=True)(_fail_skips_in_ci)
