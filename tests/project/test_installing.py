"""The committed project, installed as a user would, and run outside the checkout."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.tools

PROJECT = Path(__file__).parents[2]


def pip(*words):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *words], check=True)


def install(source, folder):
    """A new environment that borrows this one's libraries, but not its copy of the project."""
    venv.create(folder)
    pip("--python", folder / "bin/python", "install", "--no-deps", "--no-compile", source)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return packages / "iceman_edge"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_the_demo_runs_from_a_wheel_and_from_a_git_url(tmp_path):
    url = f"git+{PROJECT.as_uri()}"
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, url)
    from_wheel = install(next(tmp_path.glob("*.whl")), tmp_path / "wheel")
    # Equal files run alike, which spares compiling every kernel a second time.
    assert contents(install(url, tmp_path / "git")) == contents(from_wheel)
    command = [tmp_path / "wheel/bin/iceman", "demo", "--json"]
    told = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert len(told["incidents"]) == 4
    assert list(from_wheel.rglob("*.nbi"))
    subprocess.run(["make", "-C", tmp_path / told["c"]], check=True, capture_output=True)
