import pickle
from dataclasses import replace

import numpy as np
import pytest

from iceman_edge.evaluation.cases import RowStream
from iceman_edge.evaluation.report import report_page
from iceman_edge.evaluation.survey import INCIDENTS_KEPT, Collector, Sample, survey
from iceman_edge.frames import SECOND, Frames
from iceman_edge.reports.page import render
from iceman_edge.reports.timeline import BINS, LANES_SHOWN, SILENCE
from iceman_edge.simulation import vehicle
from tests.evaluation import scenes


def collected(detector, batches):
    collector, monitor = Collector(detector, "drive"), detector.monitor()
    for batch in batches:
        collector.add(batch, monitor.process(batch))
    return collector.finish(monitor.finish())


def extent(timeline, label, column):
    """From the first bin of a lane that holds something to the last, in seconds."""
    bins = np.flatnonzero(dict(timeline.lanes)[label][:, column])
    return (bins[[0, -1]] * timeline.step / SECOND).tolist()


@pytest.mark.parametrize("clock", ["fine", "coarse", "none"])
def test_the_rows_are_those_that_the_detector_scores(clock):
    detector, frames = scenes.bus_detector(), scenes.drive()
    tick = {"fine": 1, "coarse": SECOND, "none": 1 << 62}[clock]
    frames = replace(frames, time=frames.time // tick * tick, timed=clock != "none")
    stream = RowStream(detector.features, None)
    rows = [stream.measure(part, {0, 5, 6, 900})[0] for part in (frames[:3000], frames[3000:])]
    assert np.array_equal(np.concatenate(rows), detector.features.rows(frames))
    assert np.array_equal(detector.grader.levels(np.concatenate(rows)), detector.score(frames))


def test_the_timeline_shows_each_incident_when_it_happened():
    detector, frames = scenes.bus_detector(), scenes.drive()
    found = survey(detector, frames, "drive")
    assert found.levels == np.bincount(detector.score(frames), minlength=4).tolist()
    assert extent(found.timeline, "0x666", 1) == pytest.approx([2, 3], abs=0.1)
    assert extent(found.timeline, "0x1A0 Brake", 1) == pytest.approx([6, 6], abs=0.1)
    assert extent(found.timeline, "0x260 Gearbox", SILENCE) == pytest.approx([9, 14], abs=0.15)


@pytest.mark.parametrize("jump", [-10 * SECOND, 10**9 * SECOND])
def test_the_timeline_leaves_out_a_jump_of_the_clock(jump):
    frames = scenes.drive()
    later = frames.time > frames.time[0] + 4 * SECOND
    timeline = survey(
        scenes.bus_detector(), replace(frames, time=frames.time + jump * later), ""
    ).timeline
    assert timeline.jumps == 1
    assert extent(timeline, "0x260 Gearbox", SILENCE) == pytest.approx([9, 14], abs=0.15)


def test_the_page_depends_neither_on_batches_nor_on_pickling():
    detector, frames = scenes.bus_detector(), scenes.drive()
    pieces = collected(detector, (frames[at : at + 97] for at in range(0, len(frames), 97)))
    pieces, whole = pickle.loads(pickle.dumps(pieces)), survey(detector, frames, "drive")
    assert render(report_page(detector, [pieces])) == render(report_page(detector, [whole]))


def test_merged_samples_are_even_over_all_rows():
    def sample(name, count):
        rows = np.column_stack([np.full(count, name), np.arange(count)]).astype(np.int32)
        lots = np.random.default_rng(0).random(count)
        return Sample.empty(500, 2).offered(lots, rows, np.ones(count, bool))

    rows = Sample.merged([sample(0, 90_000), sample(1, 10_000), sample(2, 0)]).rows
    assert np.bincount(rows[:, 0]) == pytest.approx([450, 50], abs=20)
    assert rows[rows[:, 0] == 0, 1].mean() == pytest.approx(45_000, abs=4000)
    alike = Sample.merged([sample(name, 1000) for name in range(600)]).rows
    assert alike[:, 0].mean() == pytest.approx(300, abs=25)
    assert len(set(alike[:, 1])) > 250


def test_ten_million_frames_with_thousands_of_incidents_make_a_small_page():
    random, size = np.random.default_rng(0), 100_000
    batch = Frames.zeros(size)
    batch.id[:], batch.length[:] = random.integers(0x200, 0x800, size), 8

    def batches():
        for number in range(100):
            batch.time[:] = 500 * (number * size + np.arange(size))
            batch.data[:, 0] = 0
            batch.data[random.integers(size, size=50), 0] = 255
            if number == 70:
                batch.id[5], batch.data[5, 0] = 0x1A0, 198
            yield batch
            batch.id[5] = 0x200

    detector = scenes.frame_detector()
    found = collected(detector, batches())
    assert sum(found.levels) == 10**7
    assert found.incidents > 4000
    assert len(found.findings) == INCIDENTS_KEPT
    assert [finding.incident.level for finding in found.findings].count(2) == 1
    assert len(found.timeline.traffic) <= BINS
    assert len(found.timeline.lanes) == LANES_SHOWN + 1
    assert sum(bins.sum() for _, bins in found.timeline.lanes) == sum(found.levels[1:])
    assert len(pickle.dumps(found)) < 1 << 20
    assert len(render(report_page(detector, [found]))) < 150_000


def test_a_fleet_makes_a_small_page_that_leads_with_what_needs_attention():
    detector = scenes.bus_detector()
    quiet = survey(detector, vehicle.simulate(1, seed=2), "")
    surveys = [replace(quiet, name=f"car{n}.log") for n in range(1000)]
    surveys.append(survey(detector, scenes.drive(), "attacked.log"))
    surveys.append(replace(collected(detector, []), name="torn.log", error="line 1 is damaged"))
    page = report_page(detector, surveys)
    assert page.levels == np.sum([found.levels for found in surveys], axis=0).tolist()
    assert {"attacked.log", "torn.log"} <= {file["name"] for file in page.files}
    assert "attacked.log" in [timeline.name for timeline in page.timelines]
    assert page.warnings == ["torn.log was NOT scanned to its end: line 1 is damaged."]
    assert len(render(page)) < 150_000
