"""Searches the bytes and times of one message's attack frames, against the real tracker.

What a frame can get away with depends on the frames before it, so several histories are kept. From
each, a hill climb looks for an evasion of the next frame, aimed at the verifier's witness. Every
try that leaves the tracker in a new kind of state competes for a place among the next histories:
some places go to the most evasions so far, and others to unlike states that promise more later.

The search is repeated with other weights for what is promising. Each pass keeps a place for the
states of the best course so far, so that it inherits that course's set-ups and can only add.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.attacker import moves
from iceman_edge.attacker.histories import (
    CAUGHT_WORTH,
    LOWEST,
    OUTLOOK_WEIGHTS,
    POOL,
    TRY,
    WIDTH,
    Weights,
    offer,
    outlook,
    pick,
)
from iceman_edge.attacker.legitimate import is_legitimate
from iceman_edge.attacker.moves import draw
from iceman_edge.attacker.signal_moves import into_band
from iceman_edge.budgets.spans import Spans, confine
from iceman_edge.checks import registry, tracker
from iceman_edge.checks.check import State, Tables
from iceman_edge.checks.passing import borrowed
from iceman_edge.checks.registry import FEATURES, FRAME
from iceman_edge.checks.tracker import Header
from iceman_edge.checks.words import WORD
from iceman_edge.frames import Frames
from iceman_edge.jit import inline, inner, kernel, wide
from iceman_edge.levels import ATTACK, EVASION
from iceman_edge.regions.grader import level_of

_COUNT = len(FEATURES)


class Plan(NamedTuple):
    """Per attack frame. Shifts are in microseconds."""

    low: NDArray[np.uint8]
    high: NDArray[np.uint8]
    earliest: NDArray[np.int64]
    latest: NDArray[np.int64]  # leaves room for every later frame of the ID
    slack: NDArray[np.int64]  # the logged time since the attack frame before it
    neighbours: NDArray[np.uint8]
    aim: NDArray[np.int32]  # features up to which the frame is known to evade
    worth: NDArray[np.int64]  # of its evasion
    tries: NDArray[np.int64]  # for each history; with 1, it stays as it is if it can
    number: NDArray[np.intp]  # in `spans`


class Course(NamedTuple):
    """What is sent for each attack frame, and the kind of state that it leaves."""

    shifts: NDArray[np.int64]
    payloads: NDArray[np.uint8]
    kinds: NDArray[np.int64]


def search(
    tables: Tables,
    index: int,
    program: np.ndarray,
    frames: Frames,
    indices: np.ndarray,
    plan: Plan,
    spans: Spans,
    passes: int,
    seed: int,
) -> Course:
    """`frames` are those of message `index`, whose attacks are marked, and of its witnesses.

    They stay as they are unless that gains an evasion.
    """
    assert frames.attack is not None
    memory, state = _in_one_block(tables, np.unique(indices).tolist())
    capture = (frames.timed, indices, frames.headers, frames.data, frames.attack)
    nothing = np.zeros(len(plan.low), np.int64)
    best, most = Course(nothing, frames.data[frames.attack], nothing), CAUGHT_WORTH - 1
    random, records = np.random.default_rng(seed), np.zeros(1, FRAME)
    for number in range(passes):
        weights = Weights(*(int(random.choice(w)) if number else w[0] for w in OUTLOOK_WEIGHTS))
        memory.words[:], lot = 0, int(random.integers(2**31))
        bus = (tables, state, memory, records)
        *found, gain = _search(bus, index, program, capture, plan, spans, best, weights, lot)
        if gain > most:
            best, most = Course(*found), gain
    return best


class Memory(NamedTuple):
    """A whole state as one block, and the few places in it that some messages can change."""

    words: NDArray[np.int32]
    places: NDArray[np.intp]


def _in_one_block(tables: Tables, messages: list[int]) -> tuple[Memory, State]:
    parts = registry.new_state(tables)._asdict()
    starts = np.cumsum([0, *(-(-part.nbytes // 8) * 2 for part in parts.values())])
    words, places = np.zeros(starts[-1] + WORD // 4, np.int32), []
    for (table, part), start in zip(parts.items(), starts, strict=False):
        parts[table] = np.ndarray(part.shape, part.dtype, words, 4 * start)
        for rows in (registry.rows_of(tables, table, index) for index in messages):
            places.append(
                start + np.arange(rows.start * part.itemsize, rows.stop * part.itemsize) // 4
            )
    return Memory(words, np.unique(np.concatenate(places))), registry.StateTuple(**parts)


@inline
def _save(memory: Memory, saved: np.ndarray) -> None:
    for at, place in enumerate(memory.places):
        saved[at] = memory.words[place]


@inline
def _restore(saved: np.ndarray, memory: Memory) -> None:
    for at, place in enumerate(memory.places):
        memory.words[place] = saved[at]


@inline
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(target)):
        target[at] = source[at]


@inner
def _vary(
    tables: Tables,
    state: State,
    index: int,
    turn: int,
    ranges: tuple,
    shifts: tuple,
    payload: np.ndarray,
) -> int:
    """Change a payload, and return a shift. `shifts` are the earliest, latest and current ones."""
    earliest, latest, shift = shifts
    width, choice = tables.messages[index].width, draw(0, 15)
    if turn == 0:
        return shift
    move, start, stop = draw(0, moves.MOVES - 1), 0, width
    if turn <= moves.TO_USUAL:
        move, shift = turn, latest
    elif choice < 5:
        ends = (
            earliest,
            latest,
            draw(earliest, shift),
            draw(shift, latest),
            draw(earliest, latest),
        )
        return ends[choice]
    elif choice < 13 and width:
        start = draw(0, width - 1)
        stop = start + 1
    moves.move_bytes(tables, state, index, move, start, stop, ranges, payload)
    if tables.messages[index].signals and not draw(0, 2):
        into_band(tables, state, index, ranges, payload)
    if turn <= moves.TO_USUAL or draw(0, 3):
        moves.repair(tables, state, index, ranges, payload)
    return shift


# Not inlined: the search calls it from three places, and the tracker is slow to compile.
@kernel
def _send(
    bus: tuple, index: int, timed: bool, header: Header, shift: int, payload: np.ndarray
) -> None:
    tables, state, _, records = borrowed(bus)
    time, channel, flags, identifier, length = header
    moved = (time + shift, channel, flags, identifier, length)
    tracker.begin(records[0], index, timed, moved)
    tracker.screen(tables, state, records[0], payload)
    tracker.follow(tables, state, records[0], payload)


@kernel
def _search(
    bus: tuple[Tables, State, Memory, np.ndarray],
    index: int,
    program: np.ndarray,
    capture: tuple,
    plan: Plan,
    spans: Spans,
    known: Course,
    weights: Weights,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    np.random.seed(seed)
    timed, indices, (time, channel, flags, ids, length), data, attack = capture
    count, width = plan.low.shape
    parents, shifts = np.zeros((count, WIDTH), np.uint8), np.zeros((count, WIDTH), np.int64)
    payloads, kinds = np.zeros((count, WIDTH, width), np.uint8), np.zeros((count, WIDTH), np.int64)
    own = borrowed(bus)
    tables, state, memory, records = own
    saved = np.zeros((WIDTH, len(memory.places)), np.int32)
    fresh, gains, features = saved.copy(), np.zeros(WIDTH, np.int64), records.view(np.int32)
    pool, pooled = np.zeros(POOL, TRY), np.zeros((POOL, width), np.uint8)
    current, payload = np.zeros(width, np.uint8), np.zeros(width, np.uint8)
    histories, k = 1, 0
    for i in range(len(ids)):
        header = (time[i], channel[i], flags[i], ids[i], length[i])
        if not attack[i]:
            for h in range(histories):
                _restore(saved[h], memory)
                _send(own, wide(indices[i]), timed, header, wide(0), data[i])
                _save(memory, saved[h])
            continue
        ranges, neighbours = (plan.low[k], plan.high[k], data[i]), plan.neighbours[k]
        size = wide(0)
        for h in range(histories):
            earliest, latest = plan.earliest[k], plan.latest[k]
            if k:
                earliest = max(earliest, shifts[k - 1, h] - plan.slack[k])
            before, best = saved[h], LOWEST
            shift_now = min(max(earliest, known.shifts[k]), latest)
            _copy(known.payloads[k], current)
            for turn in range(plan.tries[k]):
                _restore(before, memory)
                _copy(current, payload)
                shift = _vary(
                    tables, state, index, turn, ranges, (earliest, latest, shift_now), payload
                )
                confine(spans, plan.number[k], payload)
                if is_legitimate(payload, ranges[2], neighbours):
                    continue
                _send(own, index, timed, header, shift, payload)
                level = level_of(program, features)
                evades = level != ATTACK and level != EVASION
                kind, promise = outlook(tables, state, records[0], shift, payload, weights)
                suspicion = 0
                for f in range(_COUNT):
                    suspicion += features[f] + 4 * max(features[f] - plan.aim[k, f], 0)
                merit = (
                    promise - 64 * suspicion if evades else -(1 << 40) - 1024 * suspicion + promise
                )
                if merit >= best:
                    shift_now, best = shift, merit
                    _copy(payload, current)
                gain, promise = gains[h] + plan.worth[k] * evades, promise - 8 * suspicion
                at = offer(pool, size, kind, gain, promise)
                if at >= 0:
                    pool[at].kind, pool[at].gain, pool[at].promise = kind, gain, promise
                    pool[at].parent, pool[at].shift = h, shift
                    size += at == size
                    _copy(payload, pooled[at])
        histories = min(size, WIDTH if plan.tries[k] > 1 else 1)
        for h in range(histories):
            at = pick(pool, size, kinds[k, :h], known.kinds[k], weights.evasion)
            parents[k, h], shifts[k, h] = pool[at].parent, pool[at].shift
            kinds[k, h], gains[h] = pool[at].kind, pool[at].gain
            _copy(pooled[at], payloads[k, h])
            _restore(saved[parents[k, h]], memory)
            _send(own, index, timed, header, shifts[k, h], payloads[k, h])
            _save(memory, fresh[h])
            size -= 1
            pool[at] = pool[size]
            _copy(pooled[size], pooled[at])
        saved, fresh, k = fresh, saved, k + 1
    course, h = Course(known.shifts.copy(), known.payloads.copy(), known.kinds.copy()), 0
    for k in range(count - 1, -1, -1):
        course.shifts[k], course.kinds[k] = shifts[k, h], kinds[k, h]
        _copy(payloads[k, h], course.payloads[k])
        h = wide(parents[k, h])
    return course.shifts, course.payloads, course.kinds, gains[0]
