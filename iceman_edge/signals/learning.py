"""From the clean traffic of a bus to its signals, and the checks that the traffic can support."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from iceman_edge.signals.discovery import Changes, changes_of, find_fields, looks_signed
from iceman_edge.signals.fields import Field
from iceman_edge.signals.grid import busiest_times, every_time, on_grid
from iceman_edge.signals.relations import Course, Relation, course_of, fit
from iceman_edge.signals.series import Series, series_of
from iceman_edge.signals.streams import Stream
from iceman_edge.signals.threads import one_blas_thread
from iceman_edge.signals.witnesses import (
    find_relations,
    has_sibling,
    holds,
    is_close,
    is_worth_trying,
)

_MOST_CANDIDATES = 384
_MOST_DECLARED_BITS = 32
_LEAST_VALUES = 64
_MOST_STEP = 0.15  # of the range
# The larger a signal's steps, the more moves it takes to trust that none will be much larger. One
# with a witness needs fewer, since a jump towards what that implies does not count.
_LEAST_MOVES, _MOVES_PER_STEP, _MOVES_PER_WITNESSED_STEP = 10, 400, 150
_LEAST_VISITS = 8
_FROZEN_MOVES, _FROZEN_VALUES, _MOST_UNANSWERED = 15, 100, 0.05


class Lack(IntEnum):
    """Why a check is off for a signal."""

    NONE = 0
    MOVEMENT = 1
    CYCLES = 2
    ONE_WAY = 3
    VALUES = 4
    STEPS = 5
    VISITS = 6
    WITNESS = 7
    CLOSENESS = 8
    PAUSES = 9
    ROOM = 10


class Witnessed(NamedTuple):
    relation: Relation
    course: Course
    agreement: Lack
    frozen: Lack


class Found(NamedTuple):
    """A signal, the state of its checks, and its relations, which number signals as found."""

    series: Series
    rate: Lack
    range: Lack
    agreement: Lack
    frozen: Lack
    relations: list[Witnessed]


@one_blas_thread()
def learn(streams: Sequence[Stream]) -> list[Found]:
    """In the order of the messages."""
    signals = find_series(streams)
    lively = [row for row, s in enumerate(signals) if s.moves >= 2 and not s.cycles]
    lively.sort(key=lambda row: (signals[row].is_state, -signals[row].moves))
    pool, left_out = sorted(lively[:_MOST_CANDIDATES]), set(lively[_MOST_CANDIDATES:])
    witnessed = dict(_witnessed(signals, pool)) if len(pool) > 1 else {}
    return [
        _judged(series, witnessed.get(row, []), row in left_out)
        for row, series in enumerate(signals)
    ]


def related_rows(found: Sequence[Found]) -> list[int]:
    """The signals that have a witness, or are one."""
    forms = [one.relation.form for signal in found for one in signal.relations]
    return sorted({row for form in forms for row in (form.target.signal, *form.witnesses)})


def find_series(streams: Sequence[Stream]) -> list[Series]:
    """The signals of the DBC, and those found in the bits that it leaves."""
    changes = [changes_of(s.track, s.reserved | s.track.described) for s in streams]
    found = []
    for stream, fields in zip(streams, find_fields(changes), strict=True):
        own = [*_declared(stream), *(series_of(stream, field) for field in fields)]
        found += sorted(filter(None, own), key=lambda series: min(series.field.bits))
    return found


def _declared(stream: Stream) -> Iterator[Series | None]:
    """What was observed comes first: a signal that the DBC calls unsigned may prove signed."""
    reserved = np.unpackbits(stream.reserved, bitorder="little")
    changes: Changes | None = None
    for signal in {signal.bits: signal for signal in reversed(stream.declared)}.values():
        bits = signal.bits
        fits = len(bits) <= _MOST_DECLARED_BITS and max(bits) < len(reserved)
        if fits and not reserved[list(bits)].any():
            changes = changes or changes_of(stream.track, stream.reserved)
            signed = signal.signed or looks_signed(changes, bits)
            yield series_of(stream, Field(bits, signed), signal)


def _witnessed(signals: Sequence[Series], pool: list[int]) -> Iterator[tuple[int, list[Witnessed]]]:
    """Relations are chosen on the busiest traffic, and must then hold on all of it."""
    candidates = [signals[row] for row in pool]
    chosen = find_relations(candidates, on_grid(candidates, busiest_times(candidates)))
    forms = {pool[row]: [r.form.settled(signals, pool) for r in own] for row, own in chosen.items()}
    used = {*forms, *(w for own in forms.values() for form in own for w in form.witnesses)}
    grid = on_grid(signals, every_time(signals), used)
    for row, own in forms.items():
        relations = [r for form in own if (r := fit(signals, grid, form)) and holds(signals, r)]
        yield row, [_judged_relation(signals, r, course_of(signals, grid, r)) for r in relations]


def _judged_relation(signals: Sequence[Series], relation: Relation, course: Course) -> Witnessed:
    """A loose relation can still show that a signal which always follows it has stopped."""
    series, close = signals[relation.form.target.signal], is_close(signals, relation)
    restless = (
        course.unanswered <= _MOST_UNANSWERED * series.span and len(series.values) >= _FROZEN_VALUES
    )
    frozen = _first(
        (series.is_state, Lack.VALUES),
        (relation.moves < _FROZEN_MOVES, Lack.MOVEMENT),
        (not close and has_sibling(signals, relation.form), Lack.CLOSENESS),
        (not (close or restless), Lack.PAUSES),
    )
    return Witnessed(relation, course, Lack.NONE if close else Lack.CLOSENESS, frozen)


def _judged(series: Series, relations: list[Witnessed], left_out: bool) -> Found:
    step = series.largest_step / max(series.span, 1)
    needed = _LEAST_MOVES + step * (_MOVES_PER_WITNESSED_STEP if relations else _MOVES_PER_STEP)
    kind = _first(
        (not series.changes, Lack.MOVEMENT),
        (series.cycles, Lack.CYCLES),
        (not (series.returns or series.is_state), Lack.ONE_WAY),
    )
    rate = kind or _first(
        (len(series.values) < _LEAST_VALUES, Lack.VALUES),
        (step > _MOST_STEP, Lack.STEPS),
        (series.moves < needed, Lack.MOVEMENT),
    )
    alone = kind or _first(
        (not is_worth_trying(series), Lack.MOVEMENT), (left_out, Lack.ROOM), (True, Lack.WITNESS)
    )
    return Found(
        series,
        rate,
        range=rate or _first((series.visits < _LEAST_VISITS, Lack.VISITS)),
        agreement=min((r.agreement for r in relations), default=alone),
        frozen=min((r.frozen for r in relations), default=alone),
        relations=[r for r in relations if not (r.agreement and r.frozen)],
    )


def _first(*cases: tuple[bool, Lack]) -> Lack:
    return next((lack for applies, lack in cases if applies), Lack.NONE)
