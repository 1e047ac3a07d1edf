"""A damaged kernel cache costs only time, and no failure has the status of an alert."""

import logging
import runpy
import subprocess
import sys
from importlib import util

import pytest

from iceman_edge import jit
from iceman_edge.cli import scan
from iceman_edge.jit import cache, sharing

MODULE = """from iceman_edge.jit import kernel

@kernel
def double(value):
    return 2 * value
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import a kernel afresh, as a new process would, and say whether it came from the cache."""
    (tmp_path / "doubling.py").write_text(MODULE)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))

    def run(value=21):
        spec = util.spec_from_file_location("doubling", tmp_path / "doubling.py")
        monkeypatch.setitem(sys.modules, "doubling", module := util.module_from_spec(spec))
        spec.loader.exec_module(module)
        assert module.double(value) == 2 * value
        return bool(module.double.stats.cache_hits)

    return run


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda content: b""),
        ("nbi", lambda content: content[:40]),
        ("nbc", lambda content: b""),
        ("nbc", flipped),
    ],
)
def test_a_damaged_cache_heals(run, tmp_path, suffix, damage):
    assert [run(), run()] == [False, True]
    [path] = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == [False, True]


def test_code_for_other_types_is_never_run(run, tmp_path):
    run(21), run(0.25)
    whole, fraction = sorted(tmp_path.rglob("*.nbc"))
    fraction.write_bytes(whole.read_bytes())
    assert [run(0.25), run(0.25)] == [False, True]


def test_a_cache_that_cannot_be_written_costs_only_time(run, tmp_path):
    run()
    [path] = tmp_path.rglob("*.nbi")
    path.unlink()
    path.mkdir()
    assert [run(), run()] == [False, False]


def test_only_a_run_that_compiles_starts_a_second_process_and_it_ends_that(run, monkeypatch):
    started, popen = [], subprocess.Popen

    def sleeper(command, **streams):
        started.append(popen([sys.executable, "-c", "import time; time.sleep(600)"], **streams))
        return started[-1]

    monkeypatch.setattr(sharing, "_cores", lambda: 2)
    monkeypatch.setattr(subprocess, "Popen", sleeper)
    for _ in range(2):
        with sharing.helped_by("any"):
            run(1), run(0.5)
    assert [process.poll() is None for process in started] == [False]


def test_the_module_that_helps_a_first_training_runs():
    runpy.run_module("iceman_edge.training.warming", run_name="__main__")


def test_the_command_says_once_that_it_compiles(run, iceman, monkeypatch, caplog):

    cache._announce.cache_clear()
    monkeypatch.setattr(logging.getLogger(jit.__name__), "disabled", False)
    monkeypatch.setattr(scan, "run", lambda args: run(1) + run(0.5))
    iceman("scan", "car.iceman", "drive.log")
    assert caplog.messages == ["compiling for this machine; later runs skip this"]


@pytest.mark.parametrize("error", [KeyError("x"), MemoryError(), BaseException("panic")])
@pytest.mark.parametrize("place", ["run", "add_arguments"])
def test_a_crash_has_a_status_of_its_own(iceman, monkeypatch, place, error):
    def crash(_):
        raise error

    monkeypatch.setattr(scan, place, crash)
    brief, full = (iceman("scan", "car.iceman", "a.log", *more) for more in ([], ["--debug"]))
    assert (brief.status, full.status, brief.err.count("\n")) == (70, 70, 1)
    assert type(error).__name__ in brief.err
    assert "Traceback" in full.err


def test_bad_input_keeps_its_status_under_debug(iceman, tmp_path):
    run = iceman("inspect", tmp_path / "absent.log", "--debug")
    assert (run.status, "Traceback" in run.err) == (2, True)
