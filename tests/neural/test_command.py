import csv
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file
from sklearn.metrics import precision_recall_fscore_support

from iceman_edge.flows.table import write_flows
from iceman_edge.neural import storage
from iceman_edge.overwriting import NEURAL_DETECTOR
from tests.neural.traffic import flows


@pytest.fixture
def net(detector, tmp_path):
    storage.save(detector, tmp_path / "net.neural")
    return tmp_path / "net.neural"


@pytest.fixture
def saved(tmp_path):
    def save(table, name="flows.csv"):
        write_flows(table, tmp_path / name)
        return tmp_path / name

    return save


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_only_a_neural_detector_is_replaced_by_one(net, tmp_path):
    save_file({"weight": np.zeros(3)}, tmp_path / "other.safetensors")
    assert NEURAL_DETECTOR.includes(net)
    assert not NEURAL_DETECTOR.includes(tmp_path / "other.safetensors")


def test_users_own_kinds_are_learned_and_stay_text(iceman, saved, tmp_path):
    table, kinds = flows(400, seed=4)
    kinds = [{"flood": "=1+1", "scan": "\x1b[31m<b>"}.get(kind, kind) for kind in kinds]
    lines = saved(table).read_text().splitlines()
    path, net, levels = (tmp_path / name for name in ("kinds.csv", "net", "levels.csv"))
    path.write_text("".join(f"{a},{b}\n" for a, b in zip(lines, ["Kind", *kinds], strict=True)))

    run = iceman("neural", "train", path, "--class-column", "kind", "-o", net)
    assert run.status == 0
    assert "\x1b" not in run.out
    assert storage.load(net).encoding.columns == (*table.columns[1:], "protocol")

    assert iceman("neural", "scan", net, saved(table), "--levels", levels).status == 0
    named = [row["class"] for row, kind in zip(rows_of(levels), kinds, strict=True) if "=" in kind]
    assert set(named) == {"'=1+1"}


def test_scan_needs_no_labels_and_no_order_of_columns(
    iceman, net, saved, detector, fresh, tmp_path
):
    path = saved(replace(fresh, attack=None).aligned(fresh.columns[::-1], fresh.categories))
    levels, expected = tmp_path / "levels.csv", detector.score(fresh)
    run = iceman("neural", "scan", net, path, "--levels", levels, "--json", "--fail-on-alert")
    assert run.status == 1
    assert json.loads(run.out)["levels"] == np.bincount(expected, minlength=4).tolist()
    assert [int(row["level"]) for row in rows_of(levels)] == expected.tolist()
    quiet = saved(fresh[expected == 0])
    assert iceman("neural", "scan", net, quiet, "--fail-on-alert").status == 0


def test_scan_names_a_column_with_more_decimals_than_in_training(iceman, net, saved, fresh):
    table = fresh[~fresh.attack]
    table.values[:7, table.columns.index("packets")] += 0.25
    assert "in 7 flows: packets" in iceman("neural", "scan", net, saved(table)).out


def test_one_bad_table_does_not_lose_the_others(iceman, net, saved, fresh, tmp_path):
    bad, levels = saved(fresh.aligned(fresh.columns[2:], {}), "bad.csv"), tmp_path / "levels.csv"
    run = iceman("neural", "scan", net, bad, saved(fresh))
    assert run.status == 2
    assert "1,000 flows" in run.out
    assert "bad.csv" in run.err
    assert "sent, protocol" in run.err
    assert iceman("neural", "scan", net, bad, "--levels", levels).status == 2
    assert not levels.exists()


def test_evaluate_agrees_with_scikit_learn(iceman, net, saved, detector, fresh):
    table = fresh[:150]
    table = replace(table, attack=table.attack ^ (np.arange(150) % 10 == 0))
    found = json.loads(iceman("neural", "evaluate", net, saved(table), "--json").out)
    expected = precision_recall_fscore_support(
        table.attack, detector.score(table) > 0, average="binary"
    )
    figures = found["both_stages"]
    assert [figures[key] for key in ("precision", "recall", "f1")] == pytest.approx(expected[:3])
    assert found["informed_attacker"][0]["recall"] == pytest.approx(figures["recall"])
    assert found["evasions"]["recall"] > 0.9


def test_evaluate_takes_a_table_without_attacks(iceman, net, saved, fresh):
    run = iceman("neural", "evaluate", net, saved(fresh[~fresh.attack]))
    assert "0 labelled attack" in run.out
    assert "rewritten" not in run.out


def test_explain_a_table_and_a_row(iceman, net, saved, fresh):
    table = fresh[:30]
    path, row = saved(table), table.attack.argmax() + 1
    overall = json.loads(iceman("neural", "explain", net, path, "--json").out)
    assert list(overall["guard"].values()) == sorted(overall["guard"].values(), reverse=True)
    assert overall["classifier"]["ttl"] == 0

    one = json.loads(iceman("neural", "explain", net, path, "--row", row, "--json").out)
    assert (one["level"], one["guard"]) == (1, None)
    assert one["base"]["classifier"] + sum(one["classifier"].values()) > 0
    name = next(iter(one["classifier"]))
    cell = table.values[row - 1, table.columns.index(name)]
    assert f"{name} = {cell:g} " in iceman("neural", "explain", net, path, "--row", row).out


def test_each_page_holds_its_charts_and_keeps_words_as_text(iceman, net, saved, fresh, tmp_path):
    table = replace(fresh[:120], categories={"protocol": ("<script>a", "<script>b")})
    path, page = saved(table, "<i>.csv"), tmp_path / "page.html"
    for words, expected in [
        (["scan"], ['id="timeline"']),
        (["evaluate"], ["Recall against budget", "Classifier under JSMA", "One evasion"]),
        (["explain"], ["What moves the classifier", "What moves the guard"]),
        (["explain", "--row", 3], ["Flow 3, classifier"]),
    ]:
        assert iceman("neural", *words, net, path, "--html", page).status == 0
        html = page.read_text()
        assert all(text in html for text in [*expected, "&lt;i&gt;.csv"])
        assert "<script" not in html


def test_mistakes_are_one_line(iceman, net, saved, fresh, tmp_path):
    path, bare = saved(fresh), saved(replace(fresh, attack=None), "bare.csv")
    out, log = tmp_path / "out", tmp_path / "drive.log"
    log.write_text("(1.0) can0 123#11\n")
    for words, message in [
        (("train", bare, "-o", out), "bare.csv: no labels"),
        (("train", log, "-o", out), "drive.log"),
        (("train", path, "-o", path), "also an input"),
        (("train", path, "-o", out, "--class-column", "nope"), "nope"),
        (("train", path, "-o", out, "--recipe", "published", "--fpr", "0.1"), "no threshold"),
        (("evaluate", net, bare), "bare.csv: no labels"),
        (("explain", net, path, "--row", 0), "rows 1 to 1,000"),
        (("scan", path, net), "flows.csv: not a whole file"),
    ]:
        run = iceman("neural", *words)
        assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
        assert message in run.err
    assert not out.exists()


def test_without_the_extra_the_command_says_how_to_install_it():
    code = (
        "import sys; sys.modules['torch'] = None; from iceman_edge.cli import main;"
        " sys.exit(main(['neural', 'scan', 'net', 'flows.csv']))"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 2
    assert run.stderr.endswith("needs torch: pip install 'iceman-edge[neural]'\n")
