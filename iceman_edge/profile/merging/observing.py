"""Adds what signals and their relations did in new traffic to what was observed of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from iceman_edge.checks import registry, signals
from iceman_edge.checks.check import State, Tables
from iceman_edge.checks.passing import borrowed
from iceman_edge.checks.signals import following
from iceman_edge.checks.signals.catalogue import Followed
from iceman_edge.checks.tracker import Tracker
from iceman_edge.frames import REMOTE, Frames
from iceman_edge.jit import kernel
from iceman_edge.profile.keys import group_rows
from iceman_edge.profile.merging.merger import merge_rows
from iceman_edge.profile.profile import Profile
from iceman_edge.signals.grid import sustained
from iceman_edge.signals.series import NO_VALUE, series_of
from iceman_edge.signals.streams import Stream

_LOST_PERIODS = 2.5  # after a longer gap, frames were lost
_SUSTAINED = 250_000  # for which an error must last to count
_TESTING = 1 / 3  # of all that a relation has implied
_RARE = 0.001  # of the readings
_BATCH = 1 << 14
# `relation` is -1 where no witness was heard. `said` is the reading as the relation compares it.
_SEEN = np.dtype([(name, "i4") for name in ("signal", "reading", "relation", "said", "implied")])


def observe_signals(profile: Profile, captures: Sequence[Frames]) -> np.ndarray:
    """In the profile's own tables. Returns which relations the captures put to the test."""
    tables = profile.tables
    travel = np.zeros(len(tables.relations))
    followed = [Followed(profile, row) for row in range(len(tables.signals))]
    grouped = [(frames, group_rows(profile.find(frames))) for frames in captures]
    for message in dict.fromkeys(signal.message for signal in followed):
        parts = [frames[rows[message]] for frames, rows in grouped if message in rows]
        parts = [part[part.flags & REMOTE == 0] for part in parts]
        for signal in (signal for signal in followed if signal.message == message and parts):
            _observe_readings(signal, [part[signal.carried(part.data)] for part in parts])
    signals.learning.derive(tables)  # A witness that jumps is not heard.
    for frames, _ in grouped if len(tables.relations) else ():
        seen = _testimony(profile, frames)
        for row, own in group_rows(seen["signal"]).items() if len(seen) else ():
            _observe_relations(followed[row], seen[own], travel)
    return travel > _TESTING * (tables.relations["high"] - tables.relations["low"])


def _testimony(profile: Profile, frames: Frames) -> np.ndarray:
    """Each reading of a signal that has relations, and what its witnesses implied then."""
    tables, indices = profile.tables, profile.find(frames)
    rows = np.flatnonzero(np.append(tables.messages["signals"], 0)[indices])
    tracker, state, parts = Tracker(tables), registry.new_state(tables), [np.zeros(0, _SEEN)]
    for start in range(0, len(rows), _BATCH):
        own = rows[start : start + _BATCH]
        batch, seen = frames[own], np.zeros(tables.messages["signals"][indices[own]].sum(), _SEEN)
        count = _follow(tables, state, tracker.records(batch, indices[own]), batch.data, seen)
        parts.append(seen[:count])
    return np.concatenate(parts)


@kernel
def _follow(
    tables: Tables, state: State, records: np.ndarray, data: np.ndarray, seen: np.ndarray
) -> int:
    own_tables, own_state, payloads = borrowed((tables, state, data))
    count = 0
    for i, frame in enumerate(records):
        message = tables.messages[frame.message]
        first = message.first_signal
        for row in range(first, first + message.signals * (frame.tracked > 0)):
            signal, past = tables.signals[row], state.signals[row]
            index = following.open_relation(own_tables, own_state, signal)
            following.follow(own_tables, own_state, frame, payloads[i], row)
            if signal.relations and following.is_carried(message, signal, payloads[i]):
                one, count = seen[count], count + 1
                one.signal, one.reading, one.relation = row, past.latest, -1
                if past.followed and index >= 0:
                    one.relation, one.implied = index, past.implied >> 8
                    one.said = following.compared(signal, tables.relations[index], past.latest)
    return count


def _note(table: str, record: np.void, **values: float) -> None:
    for name, value in values.items():
        record[name] = merge_rows(table, name, record[name], np.array(value, np.int64))


def _observe_readings(signal: Followed, parts: Sequence[Frames]) -> None:
    record, period = signal.bus.tables.signals[signal.row], signal.signal.period
    payloads = np.concatenate([part.data for part in parts])
    if not len(payloads):
        return
    follows = [np.diff(p.time, prepend=-np.inf) <= _LOST_PERIODS * period for p in parts]
    adjacent, readings = np.concatenate(follows)[1:], signal.read(payloads)
    if not record["longest_unavailable"]:
        unavailable = _unavailable(signal, payloads, adjacent)
        known = unavailable != NO_VALUE and not record["low"] <= unavailable <= record["high"]
        record["unavailable"] = unavailable if known else record["unavailable"]
    else:
        known = True
    valid = (readings != record["unavailable"]) | (not known)
    edges = np.flatnonzero(np.diff(valid, prepend=True, append=True))
    _note(
        "signals",
        record,
        longest_unavailable=(edges[1::2] - edges[::2]).max(initial=0),
        lapses=(valid[:-1] & ~valid[1:] & adjacent).any(),
        largest_step=np.abs(np.diff(readings))[adjacent & valid[:-1] & valid[1:]].max(initial=0),
    )
    if valid.any():
        low, least, most, high = np.quantile(readings[valid], [0, _RARE, 1 - _RARE, 1])
        _note("signals", record, low=low, high=high, usual_span=most - least)


def _unavailable(signal: Followed, payloads: np.ndarray, adjacent: np.ndarray) -> int:
    """The reading that training would take for "no value"."""
    record = signal.signal
    none: Any = None  # in place of what a series does not need
    stream = Stream(0, 0, 0, none, none, payloads, none, none, (), adjacent, record.period)
    series = series_of(stream, signal.field)
    if series.unavailable == NO_VALUE or series.bits != signal.bits:
        return NO_VALUE
    return (series.unavailable - series.bias + record.bias) & record.mask


def _observe_relations(signal: Followed, seen: np.ndarray, travel: np.ndarray) -> None:
    """`travel` becomes the widest range that each relation implied."""
    implied = seen["implied"].astype(np.int64)
    count = max(_SUSTAINED // signal.signal.period, 1) + 1
    still = np.append(False, (np.diff(seen["reading"]) == 0) & (np.diff(seen["relation"]) == 0))
    since = np.maximum.accumulate(np.where(still, 0, np.arange(len(still))))
    for index in signal.relations:
        record, own = signal.bus.tables.relations[index], seen["relation"] == index
        if own.sum() < count:
            continue
        _note("relations", record, low=implied[own].min(), high=implied[own].max())
        travel[index] = max(travel[index], np.ptp(implied[own]))
        spread = np.abs(implied - record["rest"]) * record["spread"] >> 4
        error, unanswered = (
            sustained(excess * own, count).max()
            for excess in (
                np.abs(seen["said"] - implied) - spread,
                np.abs(implied - implied[since]),
            )
        )
        _note("relations", record, error=error, unanswered=unanswered)
