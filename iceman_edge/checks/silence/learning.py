"""How long each message may be away, and under which quorum."""

import numpy as np

from iceman_edge.checks.check import NEVER, Tables
from iceman_edge.checks.history import LEAST_CYCLES, LOG_GAP
from iceman_edge.checks.silence.listening import CHECK_EVERY, RUNNING_MARGIN
from iceman_edge.checks.traffic import Draft, Traffic
from iceman_edge.frames import SECOND

_SHORTEST_LIMIT, _LONGEST_EXTENSION, MAX_LIMIT = 2 * SECOND, 20 * SECOND, 300 * SECOND
_LEAST_BEATS, _BEAT_LIMIT = 32, 2_500_000
_LEAST_SWITCHED, _LONG_RUN = 4, 300 * SECOND
EIGHTHS = (4, 6, 7)  # Quorums to choose from, of the messages that usually run.
FEW = 1  # eighth of them


def learn(tables: Draft, traffic: Traffic) -> None:
    """Each capture is laid on a grid of checks, with its gaps closed."""
    messages, frames = tables.messages, traffic.frames
    steps = np.minimum(np.abs(np.diff(frames.time, prepend=frames.time[0])), LOG_GAP)
    cells = np.cumsum(steps) // CHECK_EVERY
    for channel in range(len(tables.channels)):
        stretches = np.flatnonzero(traffic.timed & (frames.channel[traffic.starts[:-1]] == channel))
        own = np.flatnonzero((messages["channel"] == channel) & (messages["gaps"] >= LEAST_CYCLES))
        if not len(stretches):
            continue
        firsts, lasts = cells[traffic.starts[stretches]], cells[traffic.starts[stretches + 1] - 1]
        sizes = lasts - firsts + 1
        offsets = np.zeros(len(traffic.timed), np.int64)
        offsets[stretches] = np.cumsum(sizes) - sizes - firsts
        begins = np.repeat(np.cumsum(sizes) - sizes, sizes)  # of each cell's stretch
        heard = {m: _cells_of(traffic, int(m), cells, offsets) for m in own}
        running = np.zeros(len(begins), np.int64)
        for m in own[messages["cyclic"][own] > 0]:
            last = _last_heard(heard[m], len(begins))
            away = (np.arange(len(begins)) - last) * CHECK_EVERY
            running += (last >= begins) & (away <= RUNNING_MARGIN + messages["period"][m])
        usual = int(np.quantile(running, 0.75, method="higher"))
        usual = max(usual, int(messages["usually_running"][own].max(initial=0)))  # in an update
        for m in own:
            messages["usually_running"][m] = usual
            last = _last_heard(heard[m], len(begins))
            for eighths in (FEW, *EIGHTHS):
                counted = np.append(0, np.cumsum(running > _quorum(usual, eighths)))
                absence = (counted[1:] - counted[np.maximum(last + 1, begins)]) * CHECK_EVERY
                messages[f"absence_{eighths}"][m] = _longest(absence[last >= begins])
                if eighths != FEW:
                    messages[f"delay_{eighths}"][m] = _longest(absence[last < begins])


def _longest(absences: np.ndarray) -> int:
    return int(min(absences.max(initial=0), NEVER))


def _cells_of(traffic: Traffic, message: int, cells: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    sent = traffic.messages[message]
    heard = (cells[sent.rows] + offsets[sent.stretch])[traffic.timed[sent.stretch]]
    return heard[np.diff(heard, prepend=-1) != 0]


def _last_heard(heard: np.ndarray, count: int) -> np.ndarray:
    last = np.full(count, -1)
    last[heard] = heard
    return np.maximum.accumulate(last)


def _quorum(usually_running: np.ndarray | int, eighths: np.ndarray | int) -> np.ndarray:
    """Of the others: a message that is missing does not run."""
    return np.maximum(np.subtract(usually_running, 1), 0) * eighths // 8


def derive(tables: Tables) -> None:
    """The lowest quorum under which a message never came near its limit; else a longer limit."""
    messages = tables.messages
    limit = np.maximum(_SHORTEST_LIMIT, 5 * messages["period"].astype(np.int64))
    absences, delays = (
        2 * np.array([messages[f"{name}_{eighths}"] for eighths in EIGHTHS], np.int64)
        for name in ("absence", "delay")
    )
    rung = np.minimum((absences > limit).sum(axis=0), len(EIGHTHS) - 1)
    off = np.maximum(absences[0], delays[0])
    absence, delay = np.choose(rung, absences), np.choose(rung, delays)
    # One that may start late is missed once it has started, if it was seen to keep going.
    lasted = messages["gaps"].astype(np.int64) * messages["period"] > _LONG_RUN
    lasted &= absence <= limit
    steady = np.maximum(absence, delay * ~lasted) <= np.maximum(limit, _LONGEST_EXTENSION)
    _find_switched(tables, off > 2 * limit)
    # One without a period is watched if it has a heartbeat beside what it sends on change.
    beats = (messages["gaps"] >= _LEAST_BEATS) & (off <= _BEAT_LIMIT)
    steady &= np.where(messages["cyclic"], messages["gaps"] >= LEAST_CYCLES, beats)
    messages["silence"] = limit = np.maximum(limit, absence) * steady
    messages["quorum"] = _quorum(messages["usually_running"], np.take(EIGHTHS, rung))
    messages["starts_with_bus"] = (limit > 0) & (delay <= limit)
    messages["outlasts"] = (limit > 0) & (rung == 0) & (messages[f"absence_{FEW}"] <= limit // 2)


def _find_switched(tables: Tables, were_off: np.ndarray) -> None:
    """The cyclic messages that were off while most of their bus ran, if there are several."""
    messages = tables.messages
    were_off &= (messages["cyclic"] > 0) & (messages["gaps"] >= LEAST_CYCLES)
    counts = np.bincount(messages["channel"][were_off], minlength=len(tables.channels))
    counts *= counts >= _LEAST_SWITCHED
    messages["switched"] = were_off & (counts[messages["channel"]] > 0)
    tables.channels["switched_on"] = np.maximum(
        counts - np.maximum(counts // 2, _LEAST_SWITCHED), 0
    ) + (counts > 0)
