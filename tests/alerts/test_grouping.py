"""The rules by which flagged frames become incidents, on made-up columns."""

import numpy as np
import pytest

from iceman_edge.alerts.grouping import MOST_LISTED, MOST_OPEN
from iceman_edge.alerts.incidents import Flagged, Grouper, Incident, Update, count_incidents
from iceman_edge.checks.check import DISPUTE
from iceman_edge.checks.findings import UNKNOWN_ID
from iceman_edge.frames import SECOND, Frames

TIMING, PAYLOAD, SIGNALS = 4, 8, 16
WIDE = 1 << 31


def sent(ids, first, last=None, rate=1, checks=UNKNOWN_ID, level=1, subject=0):
    seconds = np.array([first]) if last is None else np.arange(first, last, 1 / rate)
    ids = ids(len(seconds)) if callable(ids) else ids
    return np.array(np.broadcast_arrays(seconds * SECOND, level, ids, checks, subject), np.int64)


def fuzzing(first, last, rate, seed=0):
    """One ID in twenty is known, and fails some checks at either urgent level."""
    random = np.random.default_rng(seed)
    columns = sent(lambda count: random.integers(2048, size=count), first, last, rate)
    known = columns[2] % 20 == 0
    columns[3, known] = 2 << random.integers(5, size=known.sum())
    columns[1, known & (np.arange(len(known)) > 3)] = 1 + seed % 2
    return columns


def grouped(*parts, batch=None):
    columns = np.hstack(parts)
    clock, levels, *rest = np.ascontiguousarray(columns[:, np.argsort(columns[0], kind="stable")])
    whole, grouper = Flagged(clock, levels.astype(np.uint8), *rest), Grouper()
    update, batch, frame = Update(whole.levels, [], []), batch or len(clock), Frames.zeros(1)
    for start in range(0, len(clock), batch):
        part = Flagged(*(column[start : start + batch] for column in whole))

        def describe(row, surged, part=part):
            time, level, key = (int(column[row]) for column in part[:3])
            subject = ("can0", key % WIDE, key >= WIDE, "")
            return Incident("frames", level, *subject, time, time, 1, "surge" * surged, frame)

        grouper.add(part, describe, update)
        update.closed.extend(grouper.expire(int(part.clock[-1])))
    assert len(update.closed + grouper.expire(None)) == len(update.opened)
    assert sum(incident.count for incident in update.opened) == len(clock)
    assert count_incidents(*whole) == len(update.opened)
    return update.opened


def starts(incidents):
    return [(incident.id, round(incident.start / SECOND, 1)) for incident in incidents]


@pytest.mark.parametrize("delay", [0.3, 0.7, 5])
def test_a_harmless_id_hides_neither_a_flood_nor_one_frame(delay):
    found = grouped(sent(0x6A5, 0, 15), sent(0, delay, 7, 1000), sent(0x7E0, 6))
    assert starts(found) == [(0x6A5, 0), (0, delay), (0x7E0, 6)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rate", [50, 200, 4000])
def test_fuzzing_is_one_incident_that_lists_its_ids(rate, seed):
    columns = fuzzing(0, 20, rate, seed)
    [incident] = grouped(columns)
    first_ids = list(dict.fromkeys(columns[2].tolist()))[:MOST_LISTED]
    assert ([member.id for member in incident.members], incident.more_ids) == (first_ids, True)


@pytest.mark.parametrize(("rate", "lines"), [(5, 1), (1, 3)])
def test_slow_fuzzing_is_few_incidents(rate, lines):
    assert len(grouped(sent(np.arange, 0, 100, rate))) == lines


@pytest.mark.parametrize("checks", [UNKNOWN_ID, PAYLOAD])
@pytest.mark.parametrize("rate", [100, 2000])
def test_an_attack_amid_fuzzing_stands_out(rate, checks):
    noise = fuzzing(0, 10, 2000)
    _, attack = grouped(noise[:, noise[2] != 0x123], sent(0x123, 5, 8, rate, checks))
    assert (attack.id, attack.several_ids) == (0x123, False)
    assert attack.start < (5 + 24 / rate) * SECOND


def test_fuzzing_of_one_format_hides_no_frame_of_the_other():
    found = grouped(sent(lambda n: WIDE + 7919 * np.arange(n), 0, 4, 1000), sent(0x7E0, 2))
    assert starts(found) == [(0, 0), (0x7E0, 2)]


def test_a_pool_that_has_settled_takes_no_more_ids():
    together = [sent(0x500 + n, n / 100, 10, 10) for n in range(6)]
    pool, late = grouped(*together, sent(0x7E0, 1))
    assert (pool.ids, pool.more_ids) == ([f"0x50{n}" for n in range(6)], False)
    assert starts([late]) == [(0x7E0, 1)]


def test_known_ids_at_one_moment_are_one_incident_unless_they_go_on():
    assert len(grouped(*(sent(n, n / 1000, checks=TIMING) for n in range(30)))) == 1
    found = grouped(sent(1, 0, 5, 100, TIMING), sent(2, 0.001, 5, 100, TIMING))
    assert starts(found) == [(1, 0), (2, 0)]


def test_a_further_check_alerts_once_unless_it_fires_from_the_start():
    injected = sent(1, 0, 10, 100, TIMING)
    assert len(grouped(injected, sent(1, 0.2, 10, 1, PAYLOAD))) == 1
    assert starts(grouped(injected, sent(1, 3, 10, 1, PAYLOAD))) == [(1, 0), (1, 3)]


@pytest.mark.parametrize(("before", "after"), [(1, 50), (1, 4000), (100, 2000)])
@pytest.mark.parametrize("start", [1.1, 3.3, 3.45])
def test_a_surge_alerts_once(before, after, start):
    _, surge = grouped(sent(1, 0, 10, before), sent(1, start, 10, after))
    assert surge.reason == "surge"
    assert 0 <= surge.start / SECOND - start < 0.6


def test_bursts_are_one_incident_but_a_flood_after_a_long_lull_is_another():
    assert len(grouped(*(sent(1, 1.7 * n, 1.7 * n + 0.2, 1000) for n in range(30)))) == 1
    found = grouped(sent(1, 0, 1, 1000), sent(1, 1, 40), sent(1, 30, 31, 1000))
    assert starts(found) == [(1, 0), (1, 30)]


def test_a_subject_gathers_its_ids_and_no_others():
    visit = [sent(0x7E0 + n, 3 * n, subject=1) for n in range(4)]
    tester, other = grouped(*visit, sent(0x6A5, 0.001))
    assert (tester.ids, other.ids) == (["0x7E0", "0x7E1", "0x7E2", "0x7E3"], ["0x6A5"])
    assert len(grouped(fuzzing(0, 10, 1000), *visit)) == 2


def test_two_ids_that_contradict_each_other_are_one_incident():
    def disputing(own, witness, first):
        return sent(own, first, 9, 100, SIGNALS, subject=DISPUTE + witness)

    both = disputing(WIDE + 1, 2, 0), disputing(2, WIDE + 1, 0.7)
    (incident,) = grouped(*both, disputing(3, 2, 2))
    assert incident.ids == ["0x00000001", "0x002", "0x003"]
    # It hides no other check, no other pair, and nothing behind a witness's other trouble.
    assert starts(grouped(*both, sent(2, 4, checks=TIMING)))[1:] == [(2, 4)]
    assert starts(grouped(*both, disputing(3, 4, 2)))[1:] == [(3, 2)]
    assert starts(grouped(sent(2, 0, 9, 10, TIMING), disputing(1, 2, 3))) == [(2, 0), (1, 3)]


def test_open_incidents_are_bounded():
    found = grouped(*(sent(n, n, 100, 2, TIMING) for n in range(MOST_OPEN + 20)))
    assert [len(incident.members) for incident in found] == [1] * MOST_OPEN + [20]


@pytest.mark.parametrize("batch", [1, 13])
def test_batching_changes_nothing(batch):
    random = np.random.default_rng(0)
    parts = [fuzzing(20, 22, 300)]
    for first in random.uniform(0, 40, 40):
        span = (first, first + random.uniform(0.1, 3), random.choice([1, 10, 100]))
        kind = (1 << random.integers(4), random.integers(1, 4), random.random() < 0.1)
        parts.append(sent(random.integers(8), *span, *kind))
    whole = [incident.as_dict() for incident in grouped(*parts)]
    assert len(whole) > 20
    assert [incident.as_dict() for incident in grouped(*parts, batch=batch)] == whole
