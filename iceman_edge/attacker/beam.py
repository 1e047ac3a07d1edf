"""Searches the bytes and times of one message's attack frames, against the real tracker.

What a frame can get away with depends on the frames before it, so several histories are kept. From
each, a hill climb looks for an evasion of the next frame, aimed at the verifier's witness. Every
try that leaves the tracker in a new kind of state competes for a place among the next histories:
some places go to the most evasions so far, and others to unlike states that promise more later.

The search is repeated with other notions of promise. Each pass keeps a place for the states of the
best course so far, so that it inherits that course's set-ups and can only add to them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.attacker import moves
from iceman_edge.attacker.histories import (
    CAUGHT_WORTH,
    GAIN,
    KIND,
    LOWEST,
    PARENT,
    POOL,
    PROMISE,
    SHIFT,
    TASTES,
    WIDTH,
    offer,
    outlook,
    pick,
)
from iceman_edge.attacker.legitimate import is_legitimate
from iceman_edge.attacker.moves import draw, wide
from iceman_edge.budgets.spans import Spans, confine
from iceman_edge.checks import signs as s
from iceman_edge.checks.tracker import Header, State, new_state, track
from iceman_edge.frames import Frames
from iceman_edge.jit import inline, kernel
from iceman_edge.levels import ATTACK, EVASION
from iceman_edge.profile.tables import Tables
from iceman_edge.regions.grader import level_of


class Plan(NamedTuple):
    """Per attack frame. Shifts are in microseconds."""

    low: NDArray[np.uint8]
    high: NDArray[np.uint8]
    earliest: NDArray[np.int64]
    latest: NDArray[np.int64]  # leaves room for every later frame of the ID
    slack: NDArray[np.int64]  # the logged time since the attack frame before it
    neighbours: NDArray[np.uint8]
    aim: NDArray[np.int32]  # signs up to which the frame is known to evade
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
    plan: Plan,
    spans: Spans,
    passes: int,
    seed: int,
) -> Course:
    """`frames` are those of message `index`. They stay as they are unless that gains an evasion."""
    assert frames.attack is not None
    own = _alone(tables, index)
    memory, state = _in_one_block(new_state(own))
    capture = (frames.timed, frames.headers, frames.data, frames.attack)
    start, nothing = memory.copy(), np.zeros(len(plan.low), np.int64)
    best, most = Course(nothing, frames.data[frames.attack], nothing), CAUGHT_WORTH - 1
    random = np.random.default_rng(seed)
    for number in range(passes):
        taste = np.array([random.choice(values) if number else values[0] for values in TASTES])
        memory[:], lot = start, int(random.integers(2**31))
        *found, gain = _search(own, state, memory, program, capture, plan, spans, best, taste, lot)
        if gain > most:
            best, most = Course(*found), gain
    return best


def _alone(tables: Tables, index: int) -> Tables:
    """Tables of one message, whose state is small enough to copy for every try."""
    message = tables.messages[index : index + 1].copy()
    first, count, width = message[["first_page", "pages", "width"]][0].tolist()
    pages = tables.pages[first : first + count].copy()
    rules = tables.rules[pages["first_rule"][0] :][: count * width]
    pages["first_rule"] -= pages["first_rule"][0]
    message["first_page"] = 0
    return tables._replace(messages=message, pages=pages, rules=rules)


def _in_one_block(state: State) -> tuple[NDArray[np.int64], State]:
    """A new state whose arrays are views of one block. Unknown IDs play no part in it."""
    parts = {name: part for name, part in state._asdict().items() if name != "unknown"}
    starts = np.cumsum([0, *(-(-part.nbytes // 8) for part in parts.values())])
    memory = np.zeros(starts[-1], np.int64)
    for (name, part), start in zip(parts.items(), starts, strict=False):
        parts[name] = np.ndarray(part.shape, part.dtype, memory, 8 * start)
        parts[name][...] = part
    return memory, state._replace(**parts)


@inline
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(target)):
        target[at] = source[at]


@inline
def _vary(
    tables: Tables, state: State, turn: int, ranges: tuple, shifts: tuple, payload: np.ndarray
) -> int:
    """Change a payload, and return a shift. `shifts` are the earliest, latest and current ones."""
    earliest, latest, shift = shifts
    width, choice = tables.messages[0].width, draw(0, 15)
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
    moves.move_bytes(tables, state, move, start, stop, ranges, payload)
    if turn <= moves.TO_USUAL or draw(0, 3):
        moves.repair(tables, state, ranges, payload)
    return shift


# Not inlined: the search calls it from three places, and the tracker is slow to compile.
@kernel
def _send(
    tables: Tables,
    state: State,
    timed: bool,
    header: Header,
    shift: int,
    payload: np.ndarray,
    signs: np.ndarray,
) -> None:
    for sign in range(s.COUNT):
        signs[sign] = 0
    time, channel, flags, identifier, length = header
    track(
        tables, state, 0, timed, (time + shift, channel, flags, identifier, length), payload, signs
    )


@kernel
def _search(
    tables: Tables,
    state: State,
    memory: np.ndarray,
    program: np.ndarray,
    capture: tuple,
    plan: Plan,
    spans: Spans,
    known: Course,
    taste: np.ndarray,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    np.random.seed(seed)
    timed, (time, channel, flags, ids, length), data, attack = capture
    count, width = plan.low.shape
    parents, shifts = np.zeros((count, WIDTH), np.uint8), np.zeros((count, WIDTH), np.int64)
    payloads, kinds = np.zeros((count, WIDTH, width), np.uint8), np.zeros((count, WIDTH), np.int64)
    saved, fresh = (
        np.zeros((WIDTH, len(memory)), np.int64),
        np.zeros((WIDTH, len(memory)), np.int64),
    )
    gains, signs = np.zeros(WIDTH, np.int64), np.zeros(s.COUNT, np.int32)
    pool, pooled = np.zeros((POOL, 5), np.int64), np.zeros((POOL, width), np.uint8)
    current, payload = np.zeros(width, np.uint8), np.zeros(width, np.uint8)
    _copy(memory, saved[0])
    histories, k = 1, 0
    for i in range(len(ids)):
        header = (time[i], channel[i], flags[i], ids[i], length[i])
        if not attack[i]:
            for h in range(histories):
                _copy(saved[h], memory)
                _send(tables, state, timed, header, wide(0), data[i], signs)
                _copy(memory, saved[h])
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
                _copy(before, memory)
                _copy(current, payload)
                shift = _vary(tables, state, turn, ranges, (earliest, latest, shift_now), payload)
                confine(spans, plan.number[k], payload)
                if is_legitimate(payload, ranges[2], neighbours):
                    continue
                _send(tables, state, timed, header, shift, payload, signs)
                level = level_of(program, signs)
                evades = level != ATTACK and level != EVASION
                kind, promise = outlook(tables, state, shift, payload, taste)
                suspicion = 0
                for sign in range(s.COUNT):
                    suspicion += signs[sign] + 4 * max(signs[sign] - plan.aim[k, sign], 0)
                merit = (
                    promise - 64 * suspicion if evades else -(1 << 40) - 1024 * suspicion + promise
                )
                if merit >= best:
                    shift_now, best = shift, merit
                    _copy(payload, current)
                gain, promise = gains[h] + plan.worth[k] * evades, promise - 8 * suspicion
                at = offer(pool, size, kind, gain, promise)
                if at >= 0:
                    pool[at, KIND], pool[at, GAIN], pool[at, PROMISE] = kind, gain, promise
                    pool[at, PARENT], pool[at, SHIFT] = h, shift
                    size += at == size
                    _copy(payload, pooled[at])
        histories = min(size, WIDTH if plan.tries[k] > 1 else 1)
        for h in range(histories):
            at = pick(pool, size, kinds[k, :h], known.kinds[k], taste[4])
            parents[k, h], shifts[k, h] = pool[at, PARENT], pool[at, SHIFT]
            kinds[k, h], gains[h] = pool[at, KIND], pool[at, GAIN]
            _copy(pooled[at], payloads[k, h])
            _copy(saved[parents[k, h]], memory)
            _send(tables, state, timed, header, shifts[k, h], payloads[k, h], signs)
            _copy(memory, fresh[h])
            size -= 1
            _copy(pool[size], pool[at])
            _copy(pooled[size], pooled[at])
        saved, fresh, k = fresh, saved, k + 1
    course, h = Course(known.shifts.copy(), known.payloads.copy(), known.kinds.copy()), 0
    for k in range(count - 1, -1, -1):
        course.shifts[k], course.kinds[k] = shifts[k, h], kinds[k, h]
        _copy(payloads[k, h], course.payloads[k])
        h = wide(parents[k, h])
    return course.shifts, course.payloads, course.kinds, gains[0]
