import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def test_no_dependency_installs_itself_over_another_package():
    """pip tells distributions apart by name alone, so xgboost-cpu overwrites xgboost."""
    libraries = packages_distributions()
    names = [Requirement(line).name for line in PROJECT["dependencies"]]
    assert [name for name in names if "-" in name and name.split("-")[0] in libraries] == []
