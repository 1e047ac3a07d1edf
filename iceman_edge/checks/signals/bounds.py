"""How far an attacker can lower the disagreement between a signal and its honest witnesses.

The attacker's frames can pass those of other IDs, so a witness's reading is bounded by every write
that could be the latest. Where anything else is in doubt, the lower bound stays at 0.
"""

from typing import NamedTuple

import numpy as np

from iceman_edge.checks.check import Boxes, Tables
from iceman_edge.checks.reordering import steady_clock
from iceman_edge.checks.signals import following as f
from iceman_edge.checks.signals.catalogue import factors_of, owners_of, witnesses_of
from iceman_edge.checks.signals.records import MAX_AGE, MAX_READING
from iceman_edge.jit import inline, kernel

_MOST_WRITES = 8  # that could each be the latest
_LAST = MAX_READING << 8 | 0xFF


class _Interval(NamedTuple):
    low: np.ndarray
    high: np.ndarray


def reads(tables: Tables) -> np.ndarray:
    """A witness passes on doubts that its own witnesses raise, and shares its credit among those
    that read it. So each message counts as reading all that it is linked to.
    """
    message_of, signal_of = owners_of(tables)
    group = np.arange(len(tables.messages))
    for relation, signal in enumerate(signal_of):
        for witness in witnesses_of(tables, relation):
            group[group == group[message_of[witness]]] = group[message_of[signal]]
    linked = np.unique(message_of)
    return linked[np.argwhere(group[linked][:, None] == group[linked])]


def narrow(tables: Tables, boxes: Boxes) -> None:
    message_of, signal_of = owners_of(tables)

    def on(marks: np.ndarray) -> np.ndarray:
        counts = np.bincount(message_of[marks], minlength=len(tables.messages) + 1)
        return (counts[boxes.indices] > 0) & boxes.tracked

    boxes.high["signal_jump"] *= on(tables.signals["slope"] > 0)
    boxes.high["signal_range"] *= on(tables.signals["margin"] > 0)
    related = on(tables.signals["relations"] > 0)
    for name in ("signal_mismatch", "signal_frozen", "signal_duration"):
        boxes.high[name] *= related
    bus = _Bus(tables, boxes)
    for signal in np.unique(signal_of):
        if bus.changed[message_of[signal]]:
            _narrow_one(bus, signal)


class _Bus:
    def __init__(self, tables: Tables, boxes: Boxes) -> None:
        self.tables, self.boxes, reach = tables, boxes, boxes.reach
        self.message_of, self.signal_of = owners_of(tables)
        clock = steady_clock(boxes.frames.time)
        if not boxes.frames.timed:
            clock = np.arange(len(clock))
        self.first, self.last = clock + reach.earliest, clock + reach.latest
        moves = (reach.low != reach.high).any(axis=1) | (self.first != clock) | (self.last != clock)
        self.changed = np.zeros(len(tables.messages) + 1, bool)
        self.changed[boxes.indices[moves]] = True

    def frames_of(self, signal: int) -> np.ndarray:
        return np.flatnonzero((self.boxes.indices == self.message_of[signal]) & self.boxes.tracked)

    def carrying(self, signal: int) -> np.ndarray:
        """The frames that carry it, up to the first whose page is in doubt."""
        record, rows = self.tables.signals[signal], self.frames_of(signal)
        byte = self.tables.messages["mux_byte"][self.message_of[signal]]
        low, high = (end[rows, byte] for end in (self.boxes.reach.low, self.boxes.reach.high))
        sure = np.logical_and.accumulate((low == high) | (record["page_mask"] == 0))
        return rows[sure & (low & record["page_mask"] == record["page"])]

    def readings(self, signal: int, rows: np.ndarray) -> _Interval:
        record, reach = self.tables.signals[signal], self.boxes.reach
        shift, mask = int(record["shift"]), int(record["mask"])
        low, high = np.zeros((2, len(rows)), np.int64)
        for place, name in enumerate(("low_byte", "middle_byte", "high_byte")):
            used = mask << shift >> 8 * place & 0xFF
            least, most = (
                end[rows, record[name]].astype(np.int64) for end in (reach.low, reach.high)
            )
            wraps = least >> used.bit_length() != most >> used.bit_length()
            low += np.where(wraps, 0, least & used) << 8 * place
            high += np.where(wraps, used, most & used) << 8 * place
        low, high = (low >> shift) + record["bias"], (high >> shift) + record["bias"]
        wraps = low & ~mask != high & ~mask
        return _Interval(np.where(wraps, 0, low & mask), np.where(wraps, mask, high & mask))

    def testimony(self, witness: int, asking: np.ndarray) -> tuple[_Interval, np.ndarray]:
        """Its accepted reading at some frames, and whether it surely testifies then."""
        rows = self.carrying(witness)
        if self.changed[self.message_of[witness]] or not len(rows):
            return _Interval(*np.zeros((2, len(asking)), np.int64)), np.zeros(len(asking), bool)
        values, times = self.readings(witness, rows).low, self.first[rows]
        doubts = np.append(0, np.cumsum(~self._accepted(witness, rows, values)))
        oldest = np.searchsorted(times, self.first[asking]) - 1
        newest = np.searchsorted(times, self.last[asking], "right") - 1
        sure = (
            (oldest >= 0)
            & (newest - oldest < _MOST_WRITES)
            & (doubts[newest + 1] == doubts[oldest])
        )
        writes = values[np.minimum(oldest[:, None] + np.arange(_MOST_WRITES), newest[:, None])]
        spent = np.zeros(len(asking), np.int64)
        for reader in np.unique(self.signal_of):
            own = np.flatnonzero(self.signal_of == reader)
            if count := max(witnesses_of(self.tables, r).count(witness) for r in own.tolist()):
                theirs = self.frames_of(reader)
                begun = np.searchsorted(np.sort(self.first[theirs]), self.last[asking], "right")
                spent += count * (
                    begun - np.searchsorted(np.sort(self.last[theirs]), times[oldest])
                )
        sure &= spent <= self.tables.signals["credit"][witness]
        return _Interval(writes.min(axis=1), writes.max(axis=1)), sure

    def _accepted(self, witness: int, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Which readings surely give it credit. After one that may be a jump, none does."""
        record = self.tables.signals[witness]
        valid = (values != record["unavailable"]) | (record["unavailable_run"] == 0)
        good, places = self.boxes.takes_slot[rows] & valid, np.arange(len(rows))
        if not record["slope"]:
            return good
        start = int(valid.argmax())
        calm = np.abs(np.diff(values, prepend=values[0])) <= record["slope"]
        calm[: start + 1] = start <= record["unavailable_run"]
        calm &= places - np.maximum.accumulate(np.where(good, places, start)) < MAX_AGE - 1
        return good & np.logical_and.accumulate(calm)


def _narrow_one(bus: _Bus, signal: int) -> None:
    tables, rows = bus.tables, bus.carrying(signal)
    record, said = tables.signals[signal], bus.readings(signal, rows)
    applies, factors = np.full(len(rows), -1), np.zeros((len(rows), 4, 2), np.int64)
    undecided = (said.low > record["unavailable"]) | (said.high < record["unavailable"])
    undecided |= record["unavailable_run"] == 0
    for relation in np.flatnonzero(bus.signal_of == signal).tolist():
        heard = undecided.copy()
        if tables.relations["gated"][relation]:
            gate, sure = bus.testimony(tables.relations["gate"][relation], rows)
            wanted = tables.relations["gate_reading"][relation]
            heard &= sure & (gate.low == wanted) & (gate.high == wanted)
            undecided &= sure & ((gate.low > wanted) | (gate.high < wanted))
        else:
            undecided[:] = False
        for place, witness in enumerate(factors_of(tables, relation)):
            interval, sure = bus.testimony(witness, rows)
            heard &= sure
            factors[heard, place] = (
                np.column_stack(interval)[heard] - tables.signals["zero"][witness]
            )
        applies[heard] = relation
    own = (tables.signals[signal : signal + 1], tables.relations, tables.terms)
    least = _least_grades(*own, applies, factors, said.low, said.high)
    for name, grades in zip(("signal_mismatch", "signal_duration"), least, strict=True):
        bus.boxes.low[name][rows] = np.maximum(bus.boxes.low[name][rows], grades)


@inline
def _sizes(low: int, high: int, magnitude: int) -> tuple[int, int]:
    return (max(low, -high, 0), max(-low, high)) if magnitude else (low, high)


@inline
def _predictions(relation: np.record, terms: np.ndarray, factors: np.ndarray) -> tuple[int, int]:
    least = most = place = 0
    for at in range(relation.first_term, relation.first_term + relation.terms):
        term = terms[at]
        low, high = _sizes(factors[place, 0], factors[place, 1], term.first_magnitude)
        place += 1
        if term.product:
            a, b = _sizes(factors[place, 0], factors[place, 1], term.second_magnitude)
            corners = (low * a, low * b, high * a, high * b)
            low, high, place = min(corners), max(corners), place + 1
        ends = (f.term_value(term, low), f.term_value(term, high))
        least, most = least + min(ends), most + max(ends)
    return f.prediction(relation, least), f.prediction(relation, most)


@kernel
def _least_grades(
    signals: np.ndarray,
    relations: np.ndarray,
    terms: np.ndarray,
    applies: np.ndarray,
    factors: np.ndarray,
    lowest: np.ndarray,
    highest: np.ndarray,
) -> np.ndarray:
    """Each frame's mismatch and duration. `applies` is -1 unless a relation surely does."""
    signal, grades = signals[0], np.zeros((2, len(applies)), np.int32)
    low, high, dissent = 0, _LAST, 0
    for i in range(len(applies)):
        mismatch = 0
        if applies[i] < 0:
            low, high = 0, _LAST
        else:
            relation = relations[applies[i]]
            least, most = _predictions(relation, terms, factors[i])
            before = (low >> 8, high >> 8)
            low, high = f.filtered(signal, low, least), f.filtered(signal, high, most)
            origin = signal.zero * relation.magnitude
            said = _sizes(lowest[i] - origin, highest[i] - origin, relation.magnitude)
            slack = max(f.widening(relation, low >> 8), f.widening(relation, high >> 8))
            slack += max((high >> 8) - before[0], before[1] - (low >> 8))
            apart = max(said[0] - (high >> 8), (low >> 8) - said[1])
            mismatch = f.grade(signal, apart - relation.band - slack)
        dissent = f.next_dissent(signal, dissent, mismatch > 0)
        if mismatch and f.duration(signal, dissent):
            grades[0, i], grades[1, i] = mismatch, f.duration(signal, dissent)
    return grades
