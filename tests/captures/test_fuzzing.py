import os
import subprocess
import sys

ROUNDS = 4000


def test_damaged_files_never_crash_or_leave_their_arrays(tmp_path, pytestconfig):
    run = subprocess.run(
        [sys.executable, "-m", "tests.captures.fuzzing", "0", str(ROUNDS)],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)},
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert ROUNDS / 10 < int(run.stdout) < ROUNDS
