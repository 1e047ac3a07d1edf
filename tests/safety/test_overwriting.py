"""No command destroys a file, and each can be run twice."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from iceman_edge import overwriting
from iceman_edge.captures import write_capture
from iceman_edge.captures.writer import SUFFIXES
from iceman_edge.cli import COMMANDS, _parser
from iceman_edge.files import write_together
from iceman_edge.flows.table import write_flows
from iceman_edge.simulation import vehicle
from tests.neural.traffic import flows
from tests.vehicles import detector, fabricated

OWN = "the only copy\n"
COMMANDS_THAT_WRITE = [
    "convert drive.log -o {}",
    "train drive.log -o {}",
    "harden model.json drive.log -o {}",
    "scan car.iceman drive.log --levels {}",
    "scan car.iceman drive.log --html {}",
    "attack car.iceman drive.log -o {}",
    "evaluate car.iceman drive.log --html {}",
    "watch car.iceman -i virtual --levels {}",
    "watch car.iceman -i virtual --jsonl {}",
    "neural train drive.log -o {}",
    "neural scan net.neural drive.log --levels {}",
    "neural scan net.neural drive.log --html {}",
    "neural evaluate net.neural drive.log --html {}",
    "neural explain net.neural drive.log --html {}",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    detector().save("car.iceman")
    write_capture(vehicle.simulate(1), "drive.log")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(iceman, line):
    before, run = contents(), iceman(*shlex.split(line))
    assert (run.status, run.err.count("\n"), contents() == before) == (2, 1, True)
    return run.err


@pytest.mark.parametrize(
    "line",
    [line for line in COMMANDS_THAT_WRITE if not re.match("convert|.*scan.*--levels", line)],
)
def test_a_dash_never_becomes_a_file(iceman, line):
    assert "cannot be standard output" in refusal(iceman, line.format("-"))


def test_a_file_called_dash_is_not_taken_for_a_stream(iceman, monkeypatch):
    Path("-").write_text(OWN)
    log = Path("drive.log").read_text()
    assert iceman("convert", "drive.log", "-o", "-").out == log
    reader, writer = os.pipe()
    os.write(writer, log.encode())
    os.close(writer)
    with os.fdopen(reader) as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        assert json.loads(iceman("inspect", "-", "--json").out)["frames"] == log.count("\n")


@pytest.mark.parametrize("line", COMMANDS_THAT_WRITE)
def test_a_file_of_another_kind_is_kept(iceman, line):
    Path("own.csv").write_text(OWN)
    assert "own.csv: exists and is not" in refusal(iceman, line.format("own.csv"))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_output_option_is_under_the_rule(name):
    [commands] = _parser(name)._subparsers._group_actions
    command = commands.choices[name]
    for action in command._actions:
        if action.dest in ("output", "levels", "html", "jsonl") and action.nargs != 0:
            assert action in command.get_default("outputs")


@pytest.mark.parametrize(
    "line",
    [
        "convert drive.log -o link.log",
        "convert drive.log --labels own.csv -o own.csv",
        "train drive.log --budget own.csv -o own.csv",
        "train drive.log --dbc own.csv -o ./own.csv",
        "scan car.iceman drive.log --labels own.csv --levels own.csv",
        "scan car.iceman drive.log --html car.iceman",
    ],
)
def test_an_input_is_kept_even_by_force(iceman, line):
    Path("own.csv").write_text(OWN)
    Path("link.log").symlink_to("drive.log")
    assert "is also an input" in refusal(iceman, f"{line} --force")


def test_the_file_on_standard_input_is_an_input(iceman):
    saved = os.dup(0)
    try:
        with Path("drive.log").open() as stream:
            os.dup2(stream.fileno(), 0)
        assert "is also an input" in refusal(iceman, "convert - -o drive.log")
    finally:
        os.dup2(saved, 0)
        os.close(saved)


@pytest.mark.parametrize("line", ["scan car.iceman --levels", "train -o"])
def test_a_glob_does_not_cost_its_first_capture(iceman, line):
    write_capture(vehicle.simulate(1), "first.log")
    assert "first.log" in refusal(iceman, f"{line} first.log drive.log")


def test_an_empty_file_and_a_forced_one_are_replaced(iceman):
    for text, more in (("", []), (OWN, ["--force"])):
        Path("out.log").write_text(text)
        assert iceman("convert", "drive.log", "-o", "out.log", *more).status == 0
        assert Path("out.log").read_bytes() == Path("drive.log").read_bytes()


@pytest.mark.parametrize(
    "line",
    [
        *(f"convert drive.log -o out{suffix}" for suffix in (*SUFFIXES, ".log.gz")),
        "scan car.iceman drive.log --levels out.csv --html out.html",
        "scan car.iceman drive.log drive.log --levels out.csv.gz",
        "codegen car.iceman -o c --port riscv",
    ],
)
def test_a_command_replaces_its_own_output(iceman, line):
    assert [iceman(*line.split()).status for _ in range(2)] == [0, 0]


def test_kinds_tell_our_files_from_their_neighbours():
    write_capture(fabricated(vehicle.simulate(3), vehicle.WHEELS, 300), "frames.csv")
    write_flows(flows(20, 0)[0], "flows.csv")
    Path("labels.csv").write_text("start,end,label\n1,2,attack\n")
    Path("page.html").write_text('<!DOCTYPE html>\n<html lang="en">\n<head>\n')
    Path("model.json").write_text('{"learner": {}}')
    Path("alerts.jsonl").write_text('{"@timestamp":"2023-11-14T22:13:21Z"}\n')
    for kind, names in (
        (overwriting.DETECTOR, {"car.iceman"}),
        (overwriting.CAPTURE, {"drive.log", "frames.csv"}),
        (overwriting.LABELLED, {"frames.csv", "flows.csv"}),
        (overwriting.EVENTS, {"alerts.jsonl"}),
        (overwriting.REPORT, set()),
    ):
        assert {path.name for path in contents() if kind.includes(path)} == names


@pytest.mark.parametrize("name", ["main.c", "Makefile", "CMakeLists.txt", "iceman.c"])
def test_codegen_keeps_own_and_edited_files_and_writes_no_other(iceman, name):
    line, path = "codegen car.iceman -o . --port host", Path(name)
    path.write_text(OWN)
    assert name in refusal(iceman, line)
    assert iceman(*line.split(), "--force").status == 0
    generated = path.read_text()
    for edited in (generated + OWN, generated.replace("\n", "\n\n", 1)):
        path.write_text(edited)
        assert name in refusal(iceman, line)
    path.write_text(generated, newline="\r\n")
    assert iceman(*line.replace("host", "socketcan").split()).status == 0


@pytest.mark.parametrize("name", ["drive.log", "car.iceman"])
def test_the_demo_keeps_a_users_files_of_the_same_names(iceman, name):
    Path("demo").mkdir()
    Path(name).rename(Path("demo", name))
    assert name in refusal(iceman, "demo -o demo")


def test_files_that_belong_together_are_replaced_together():
    before = contents()
    with pytest.raises(OSError, match="No space"):
        write_together({Path("drive.log"): b"new", Path("/dev/full"): b"new", Path("c"): b"new"})
    assert contents() == before
