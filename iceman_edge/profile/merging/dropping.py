"""Drops the found structure that clean captures still break, after their observations are in."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from iceman_edge.checks import checksum, counter, signals
from iceman_edge.checks.check import Check, Tables
from iceman_edge.checks.registry import FEATURES, rows_of
from iceman_edge.checks.tracker import Tracker
from iceman_edge.frames import Frames
from iceman_edge.profile.learning import derive_margins, tables_of
from iceman_edge.profile.merging.pool import Pool
from iceman_edge.profile.merging.structure import switch_off
from iceman_edge.profile.profile import Profile
from iceman_edge.signals.learning import Lack

Alarms = Callable[[np.ndarray], np.ndarray]  # for rows of features, which are urgent

_LOST_SHARE = 0.02  # of frames, whose counter a logger's losses may explain
_MOST_ROUNDS = 6
_BATCH = 1 << 16
_NOTES = ("message", "signal", "signal_relation")
_ROW = np.dtype([(name, np.int32) for name in (*FEATURES, *_NOTES)])


def unusual(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows.any(axis=1))


def without_broken(profile: Profile, captures: Sequence[Frames], alarms: Alarms) -> Profile:
    """One fault can hide another, so this goes on until nothing more is dropped.

    A frame with a wrong checksum or counter is rejected, and its signals with it; so they wait.
    """
    for _ in range(_MOST_ROUNDS):
        rows, tables = _unusual_rows(profile, captures), SimpleNamespace(**profile.tables._asdict())
        features = np.ascontiguousarray(rows[:, : len(FEATURES)])
        records = rows.view(_ROW)[:, 0]
        miscounted, lying = (_blamed(own.CHECK, features, alarms) for own in (counter, signals))
        noisy = alarms(features) & (records["noise"] > 0)
        if not (
            _drop_integrity(tables, records, miscounted)
            or _drop_calm(tables, records[noisy])
            or _drop_signals(tables, records[lying])
        ):
            break
        derive_margins(tables)
        profile = replace(profile, tables=tables_of(tables))
    return profile


def _unusual_rows(profile: Profile, captures: Sequence[Frames]) -> np.ndarray:
    parts = []
    for frames in captures:
        tracker, indices = Tracker(profile.tables), profile.find(frames)
        for batch in (slice(at, at + _BATCH) for at in range(0, len(frames), _BATCH)):
            rows = tracker.features(frames[batch], indices[batch], _NOTES)
            parts.append(rows[unusual(rows[:, : len(FEATURES)])])
    return np.concatenate(parts)


def _blamed(check: Check, rows: np.ndarray, alarms: Alarms) -> np.ndarray:
    """The rows that are urgent by a check's findings alone, or would not be without them."""
    own = rows * np.isin(FEATURES, list(check.features))
    return alarms(rows) & own.any(axis=1) & (alarms(own) | ~alarms(rows - own))


def _drop_integrity(tables: Tables, rows: np.ndarray, miscounted: np.ndarray) -> bool:
    def count(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(rows["message"][chosen], minlength=len(tables.messages))

    checksums = count(rows["wrong_checksum"] > 0) > 0
    counters = count(miscounted | (rows["miscounts"] >= counter.LASTING_MISCOUNTS)) > 0
    counters |= count(rows["wrong_counter"] > 0) > _LOST_SHARE * tables.messages["frames"]
    switch_off(tables, checksum.CHECK, checksums)
    switch_off(tables, counter.CHECK, counters)
    return bool(checksums.any() or counters.any())


def _drop_calm(tables: Tables, rows: np.ndarray) -> bool:
    """No bit of these messages is calm after all."""
    for message in np.unique(rows["message"]).tolist():
        tables.bytes["restless_bits"][rows_of(tables, "bytes", message)] = 0xFF
    return len(rows) > 0


def _drop_signals(tables: Tables, rows: np.ndarray) -> bool:
    """Each row names its worst signal, and the relation if that is what it broke."""
    if len(rows):
        pool, related = Pool.of(tables), rows["signal_relation"] >= 0
        for check in ("rate_lack", "range_lack"):
            pool.fields[check][pool.signals["field"][rows["signal"][~related]]] = Lack.STEPS
        pool.keep_relations(~np.isin(range(len(pool.relations)), rows["signal_relation"]))
        pool.install(tables)
    return len(rows) > 0
