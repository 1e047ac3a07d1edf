"""A signal stops a command wherever it is, and leaves the old file and no draft."""

import signal
import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, hashlib, sys, time, types
from iceman_edge import cli
from iceman_edge.cli import stopping
from iceman_edge.files import atomic_write

def ready():
    print(flush=True)

def waiting(args):
    ready()
    time.sleep(60)

def computing(args):
    ready()
    hashlib.pbkdf2_hmac("sha256", b"", b"", 10**9)

def called_back(args):
    ctypes.CFUNCTYPE(None)(lambda: waiting(args))()
    time.sleep(60)

def finishing(args):
    args.stopping.finishes = True
    try:
        waiting(args)
    except KeyboardInterrupt:
        time.sleep(3 * stopping.GRACE_SECONDS)

def stuck_finishing(args):
    finishing(args)
    waiting(args)

def run(args):
    with atomic_write("out") as stream:
        stream.write(b"new")
        work(args)
    return 0

work, stopping.GRACE_SECONDS = globals()[sys.argv[1]], 0.2
command = types.SimpleNamespace(EXAMPLE="", add_arguments=id, run=run)
sys.modules["iceman_edge.cli.scan"], sys.argv[1] = command, "scan"
for number in stopping._SIGNALS:  # The tests may themselves run in the background.
    stopping.signal.signal(number, stopping.signal.SIG_DFL)
sys.exit(cli.main())
"""


@pytest.mark.parametrize(
    ("work", "signals", "left"),
    [
        ("waiting", [signal.SIGINT], "old"),
        ("waiting", [signal.SIGTERM], "old"),
        ("waiting", [signal.SIGHUP], "old"),
        ("computing", [signal.SIGINT], "old"),
        ("computing", [signal.SIGTERM], "old"),
        ("called_back", [signal.SIGINT], "old"),
        ("finishing", [signal.SIGINT], "new"),
        ("finishing", [signal.SIGTERM], "old"),
        ("stuck_finishing", [signal.SIGINT, signal.SIGINT], "old"),
    ],
)
def test_a_signal_stops_it(tmp_path, work, signals, left):
    (tmp_path / "out").write_text("old")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PROGRAM, work], cwd=tmp_path, **pipes) as process:
        try:
            for number in signals:
                assert process.stdout.readline()
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.05)
                process.send_signal(number)
            assert (process.wait(20), process.stderr.read()) == (128 + signals[0], b"")
        finally:
            process.kill()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": left}
