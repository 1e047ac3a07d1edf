import json
import shlex
import subprocess
from importlib import import_module
from importlib.metadata import version

import pytest

from iceman_edge import cli


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_help_gives_an_example_that_parses(name, capsys):
    with pytest.raises(SystemExit) as stop:
        cli.main([name, "--help"])
    example = import_module(f"iceman_edge.cli.{name}").EXAMPLE
    assert (stop.value.code, example in capsys.readouterr().out) == (0, True)
    for line in example.splitlines():
        assert cli._parser(name).parse_args(shlex.split(line.split("&&")[0])[1:]).command == name


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        cli.main(["--version"])
    assert capsys.readouterr().out == f"{version('iceman-edge')}\n"


def test_the_demo_does_the_whole_job(iceman, tmp_path):
    told = json.loads(iceman("demo", "-o", tmp_path, "--json").out)
    assert told["simulated"]
    ids = [incident["id"] for incident in told["incidents"]]
    assert ids == ["0x000", "0x0B4", "0x0B4", "0x260"]
    assert "FrontLeft says" in told["incidents"][2]["reason"]
    assert 0 < told["caught_at_level_2"] <= told["fooled_plain"]
    assert "simulated" in (tmp_path / "report.html").read_text()

    evasion = tmp_path / "evasion.csv"
    iceman("scan", tmp_path / "car.iceman", evasion, "--levels", tmp_path / "levels.csv")
    levels = [line[-1] for line in (tmp_path / "levels.csv").read_text().splitlines()[1:]]
    subprocess.run(["make", "-C", tmp_path / "c"], check=True, capture_output=True)
    log = iceman("convert", evasion, "-o", tmp_path / "evasion.log")
    with (tmp_path / "evasion.log").open() as stream:
        host = subprocess.run(
            tmp_path / "c/iceman_host", stdin=stream, capture_output=True, text=True
        )
    assert (log.status, "2" in levels) == (0, True)
    assert host.stdout.split() == levels
