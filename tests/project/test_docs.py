"""Runs the manual's `sh` and `python` blocks. Those marked `console` need root or hardware."""

import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import xgboost

from iceman_edge.captures import write_capture
from iceman_edge.cli import _parser
from iceman_edge.demo import attacked_drive
from iceman_edge.flows.table import write_flows
from iceman_edge.simulation import vehicle
from tests.neural.traffic import flows
from tests.vehicles import detector

PROJECT = Path(__file__).parents[2]
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [(language, text) for language, text in found if language in languages]


def commands(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [line.removeprefix("$ ") for line in lines if line and not line.startswith("#")]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The files that the examples name."""
    folder, attacked = tmp_path_factory.mktemp("manual"), attacked_drive()[:16_000]
    detector().save(folder / "car.iceman")
    shutil.copy(vehicle.DBC, folder / "car.dbc")
    for name in ("drive.log", "another-drive.log", "tuesday.blf"):
        write_capture(vehicle.simulate(15), folder / name)
    write_capture(replace(attacked, attack=None), folder / "monday.log")
    for name in ("labelled.csv", "spoofing.csv"):
        write_capture(attacked, folder / name)
    inputs = np.column_stack([attacked.id, attacked.data])
    model = xgboost.XGBClassifier(n_estimators=3).fit(inputs, attacked.attack)
    model.save_model(folder / "model.json")
    (folder / "export.csv").write_text("10,160,0,1,2,3,4,5,6,7\n20,160,0,1,2,3,4,5,6,8\n")
    [(_, budget)] = blocks(PROJECT / "docs/hardening.md", "toml")
    (folder / "budget.toml").write_text(budget)
    [(_, policy)] = blocks(PROJECT / "docs/diagnostics.md", "toml")
    (folder / "policy.toml").write_text(policy)
    for seed, name in enumerate(("monday.csv", "tuesday.csv")):
        write_flows(flows(300, seed)[0], folder / name)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh", "python")], ids=lambda page: page.name
)
def test_the_examples_run(page, files, iceman, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)  # Its threads spin, which takes minutes beside another test worker.
    for language, text in blocks(page, "sh", "python"):
        if language == "python":
            exec(text, {})
        for line in commands(text) if language == "sh" else ():
            if line.startswith("iceman "):
                run = iceman(*shlex.split(line, comments=True)[1:])
                assert run.status == 0, f"{line}: {run.err}"
            else:
                subprocess.run(line, shell=True, check=True, capture_output=True)


def test_the_commands_that_need_hardware_parse():
    lines = [
        line for page in PAGES for _, text in blocks(page, "console") for line in commands(text)
    ]
    ours = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("iceman ")]
    assert {_parser(words[0]).parse_args(words).command for words in ours} >= {"watch", "replay"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
