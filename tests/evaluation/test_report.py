import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from iceman_edge.captures import write_capture
from iceman_edge.evaluation.evaluate import evaluate
from iceman_edge.evaluation.report import report_page, write_report
from iceman_edge.evaluation.survey import Collector, survey
from iceman_edge.frames import Frames
from iceman_edge.reports.page import Bar, Chart, Curve, Page, Table, render
from iceman_edge.simulation import vehicle
from tests.evaluation import scenes
from tests.vehicles import during

HOSTILE = ("<script>alert(1)</script>", "=1+1*/</style><img src=x onerror=alert(1)>'{{ 7 }}")


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self._texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._texts.append(" ")

    def handle_data(self, data):
        self._texts.append(data)

    @property
    def text(self):
        return " ".join("".join(self._texts).split())

    def values(self, attribute):
        return [found[attribute] for _, found in self.elements if attribute in found]

    def assert_inert(self):
        assert not {"script", "img", "link", "iframe", "a"} & {tag for tag, _ in self.elements}
        names = {name for _, attributes in self.elements for name in attributes}
        assert not [name for name in names if re.match("on|src|href|xlink", name)]
        assert not re.search(r"url\(|@import", self.text)


@pytest.fixture(scope="module")
def hostile_page(tmp_path_factory):
    """A DBC's long-name attributes can hold any text."""
    folder = tmp_path_factory.mktemp("hostile")
    (folder / "names.dbc").write_text(
        vehicle.DBC.read_text().replace(
            "BA_DEF_ ",
            'BA_DEF_ BO_ "SystemMessageLongSymbol" STRING ;\n'
            'BA_DEF_ SG_ "SystemSignalLongSymbol" STRING ;\nBA_DEF_ ',
            1,
        )
        + f'\nBA_ "SystemMessageLongSymbol" BO_ {vehicle.BRAKE} "{HOSTILE[0]}";'
        + f'\nBA_ "SystemSignalLongSymbol" SG_ {vehicle.BRAKE} Pressure "{HOSTILE[1]}";\n'
    )
    detector = scenes.bus_detector(folder / "names.dbc")
    frames = replace(scenes.drive(), channels=('"><script>',))
    surveys = [survey(detector, frames, name) for name in ("</title><script>", "\udcff\u202e.log")]
    write_report(folder / "report.html", detector, surveys)
    return folder / "report.html"


@pytest.fixture(scope="module")
def evaluation_page():
    detector = scenes.frame_detector()
    frames = replace(scenes.four_levels(), attack=np.array([False, True, True, False]))
    result = evaluate(detector, [frames])
    return report_page(detector, [survey(detector, frames, "four.log")], result)


def test_hostile_names_stay_text(hostile_page):
    document = Document(hostile_page.read_text("utf-8"))
    document.assert_inert()
    for text in (*HOSTILE, '"><script>', "</title><script>", r"\udcff\u202e.log"):
        assert text in document.text
    assert f"0x1A0 {HOSTILE[0]}" in document.values("title")


def test_hostile_columns_and_words_of_flows_stay_text():
    detector, table = scenes.flows(*HOSTILE)
    document = Document(render(report_page(detector, [survey(detector, table, "flows.csv")])))
    document.assert_inert()
    assert f"{HOSTILE[0]} = 1500" in document.text
    assert f"protocol {HOSTILE[1]}" in document.text
    assert "incident" not in document.text.partition("Iceman Edge")[2]


def test_an_evaluation_has_every_section(evaluation_page):
    document = Document(render(evaluation_page))
    sections = ["attention", "incidents", "timeline", "levels", "certificate", "metrics", "shap"]
    assert document.values("id") == sections
    assert "Level 2 · evasion attempt 1 25%" in document.text
    assert "Labelled attack 0 1 1 0" in document.text
    assert "50% of 2 attack frames proved caught" in document.text
    assert "Recall against budget" in document.text
    assert "7 known attacks" in document.text


def headline(detector, frames, **changes):
    found = replace(survey(detector, frames, "one.log"), **changes)
    return re.search("<h2>(.*?)</h2>", render(report_page(detector, [found])))[1]


def test_the_page_starts_with_what_needs_attention():
    detector, frames = scenes.frame_detector(), scenes.four_levels()
    assert headline(detector, frames) == "2 incidents need attention now, and 1 can wait"
    assert headline(detector, frames[3:]) == "Nothing urgent: 1 incident to look at later"
    assert headline(detector, frames[:1]) == "Nothing was flagged"
    assert "NOT all" in headline(detector, frames[:1], error="line 2 is damaged")
    assert headline(*scenes.flows()) == "2 flows need attention now"


def test_a_lost_ecu_leads_although_no_frame_was_flagged():
    detector, frames = scenes.bus_detector(), vehicle.simulate(12, seed=1)
    frames = frames[~during(frames, 4, 12, vehicle.GEARBOX)]
    page = report_page(detector, [survey(detector, frames, "lost.log")])
    assert page.levels == [len(frames), 0, 0, 0]
    text = Document(render(page)).text.partition("Iceman Edge")[2]
    assert (
        text.index("1 incident needs") < text.index("Gearbox sent nothing") < text.index("benign")
    )
    assert "do nothing" not in text.casefold()


def test_urgent_incidents_stay_in_view_among_many_that_can_wait():
    frames = scenes.four_levels()[np.array([3] * 20 + [1])]
    frames.time[:] = 10_000_000 * np.arange(21)
    frames = Frames.concatenate(
        [replace(frames[n : n + 1], channels=(f"c{n}",)) for n in range(21)]
    )
    detector = scenes.frame_detector()
    page = report_page(detector, [survey(detector, frames, "many.log")])
    assert [incident["number"] for incident in page.incidents if incident["chief"]] == [21]
    assert "20 more" in Document(render(page)).text


def test_the_recall_lines_are_drawn_where_their_values_lie(evaluation_page):
    curve = [
        {"budget": 0, "plain": 1.0, "hardened": 1.0, "proved": 1.0},
        {"budget": 4, "plain": 0.25, "hardened": 0.9, "proved": 0.5},
    ]
    document = Document(render(replace(evaluation_page, evaluation={"curve": curve})))
    assert document.values("points") == ["0,0 100,75 ", "0,0 100,10 ", "0,0 100,50 "]


def test_plain_data_makes_a_page_without_a_detector():
    chart = Chart("Row 5", "", [Bar("duration", 3.0), Bar("service", -1.0)], level=2)
    page = Page(
        "Neural",
        "test.csv",
        "flow",
        [999_999, 0, 1, 0],
        tables=[Table("Stages", ["", "recall"], [["guard", "91%"]])],
        curves=[Curve("Accuracy", "", ["1", "2"], {"test": [0.5, 1]})],
        cases=[chart],
    )
    document = Document(render(page))
    bars = [(found["x"], found["width"]) for tag, found in document.elements if tag == "rect"]
    assert bars == [("25%", "75%"), ("0%", "25%")]
    for text in ("guard 91%", "Accuracy", "999,999 >99.99%", "1 <0.01%"):
        assert text in document.text


def test_a_file_that_could_not_be_read_is_not_called_clean():
    detector = scenes.bus_detector()
    nothing = replace(Collector(detector, "torn.log").finish(), error="line 1 is damaged")
    assert "torn.log was NOT scanned" in Document(render(report_page(detector, [nothing]))).text


@pytest.mark.parametrize("timed", [True, False])
def test_a_single_frame_makes_a_page(timed):
    frame = replace(Frames.zeros(1), timed=timed)
    detector = scenes.bus_detector()
    text = Document(render(report_page(detector, [survey(detector, frame, "one.log")]))).text
    assert "1 frame · 1 incident" in text
    assert ("By position" in text) != timed


def test_scan_writes_one_page_for_files_scanned_side_by_side(iceman, tmp_path):
    scenes.bus_detector().save(tmp_path / "car.iceman")
    write_capture(scenes.drive(), tmp_path / "attacked.csv")
    write_capture(vehicle.simulate(1, seed=2), tmp_path / "clean.log")
    files = [tmp_path / name for name in ("car.iceman", "attacked.csv", "clean.log", "absent.log")]
    assert iceman("scan", *files, "--html", tmp_path / "one.html").status == 2
    iceman("scan", *files, "--html", tmp_path / "two.html", "--jobs", 2)
    text = Document((tmp_path / "one.html").read_text("utf-8")).text
    assert text == Document((tmp_path / "two.html").read_text("utf-8")).text
    for part in ("3 files", "3 incidents", "absent.log was NOT scanned", "Gearbox sent nothing"):
        assert part in text


def chromium(folder, *words):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is not on the PATH"
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync hide-scrollbars window-size=1200,1600"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [program, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder}"]
    return subprocess.run([*command, *words], capture_output=True, check=True, timeout=120).stdout


@pytest.mark.browser
def test_chromium_reads_hostile_names_as_text(hostile_page, tmp_path):
    document = Document(chromium(tmp_path, "--dump-dom", hostile_page.as_uri()).decode())
    document.assert_inert()
    assert all(text in document.text for text in HOSTILE)


@pytest.mark.browser
@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_chromium_draws_the_timeline_in_both_schemes(hostile_page, tmp_path, scheme):
    from PIL import Image

    preference = f"--blink-settings=preferredColorScheme={int(scheme == 'light')}"
    shot = tmp_path / "page.png"
    chromium(tmp_path / "profile", preference, f"--screenshot={shot}", hostile_page.as_uri())
    pixels = np.asarray(Image.open(shot).convert("RGB"))
    assert (np.median(pixels) > 200) if scheme == "light" else (np.median(pixels) < 50)
    # Only a silence on the timeline is a wide bar of this colour, and it lasts 5 s of 16.
    light, dark = re.findall("--slate: #([0-9a-f]{6})", hostile_page.read_text("utf-8"))
    colour = list(bytes.fromhex(light if scheme == "light" else dark))
    assert 200 < (pixels == colour).all(axis=2).sum(axis=1).max() < 350
