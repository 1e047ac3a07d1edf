"""Masquerades made up on clean traffic: one signal is falsified, and all else is left right."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from iceman_edge.checks.check import Tables
from iceman_edge.checks.checksum import fails
from iceman_edge.checks.checksum.kinds import SIZES
from iceman_edge.checks.signals.catalogue import Followed, witnesses_of
from iceman_edge.frames import SECOND, Frames
from iceman_edge.jit import kernel
from iceman_edge.profile.profile import Profile

_LASTS = (1 * SECOND, 4 * SECOND)
_REST = 3 * SECOND  # between two lies in one signal, for its dissent to fade
_SMALLEST, _LARGEST = 0.15, 2.5  # of the signal's range
_HARMFUL = 0.1  # of the range: frames that are nearer the truth count as neither clean nor attack


class _Truth(NamedTuple):
    """A signal's readings during a lie, how far through it each is, and readings of other times."""

    readings: np.ndarray
    progress: np.ndarray
    history: np.ndarray


_Lie = Callable[[_Truth, float, np.random.Generator], np.ndarray]


def _offset(truth: _Truth, size: float, random: np.random.Generator) -> np.ndarray:
    return truth.readings + size


def _ramp(truth: _Truth, size: float, random: np.random.Generator) -> np.ndarray:
    return truth.readings + size * np.minimum(truth.progress * random.uniform(1, 3), 1)


def _swing(truth: _Truth, size: float, random: np.random.Generator) -> np.ndarray:
    return truth.readings + size * np.sin(np.pi * truth.progress * random.uniform(1, 3))


def _pinned(truth: _Truth, size: float, random: np.random.Generator) -> np.ndarray:
    return np.full(len(truth.readings), truth.readings[0] + size)


def _held(truth: _Truth, size: float, random: np.random.Generator) -> np.ndarray:
    return _pinned(truth, 0, random)


def _replayed(truth: _Truth, size: float, random: np.random.Generator) -> np.ndarray:
    start = random.integers(len(truth.history) - len(truth.readings) + 1)
    return truth.history[start : start + len(truth.readings)]


_LIES: tuple[_Lie, ...] = (_offset, _ramp, _ramp, _swing, _pinned, _held, _held, _replayed)


def checked_signals(profile: Profile) -> list[Followed]:
    signals = profile.tables.signals
    rows = np.flatnonzero((signals["slope"] > 0) | (signals["relations"] > 0))
    return [Followed(profile, row) for row in rows.tolist()]


def rows_of(signal: Followed, frames: Frames, indices: np.ndarray) -> np.ndarray:
    """The frames that carry a signal. `indices` are their messages."""
    rows = np.flatnonzero(indices == signal.message)
    whole = frames.length[rows] == signal.bus.tables.messages["width"][signal.message]
    return rows[whole & signal.carried(frames.data[rows])]


def falsify(signal: Followed, data: np.ndarray, rows: np.ndarray, readings: np.ndarray) -> None:
    """Write readings into some rows of `data`, and make their checksums right again."""
    payloads = data[rows]
    signal.write(payloads, np.clip(np.round(readings), 0, signal.signal.mask).astype(np.int64))
    repair(signal.bus.tables, signal.message, payloads)
    data[rows] = payloads


@kernel
def repair(tables: Tables, index: int, payloads: np.ndarray) -> None:
    """Make the checksums of a message's payloads right."""
    message = tables.messages[index]
    first, size = message.checksum_byte, SIZES[message.checksum] * (message.checksum > 0)
    for payload in payloads:
        for b in range(first, first + size):
            own = payload[b]
            for flipped in range(256):
                # The checksum's own nibble comes first, so that the other is left as it is.
                nibbles = flipped << message.checksum_shift
                payload[b] = own ^ (nibbles | nibbles >> 8) & 0xFF
                if not fails(tables, message, payload, b):
                    break


def _victims(profile: Profile, random: np.random.Generator) -> Iterator[Followed]:
    """As many signals as can lie at once, each in its own message and with honest witnesses."""
    lying, honest = set[int](), set[int]()
    signals = checked_signals(profile)
    for signal in (signals[at] for at in random.permutation(len(signals))):
        heard = {w for r in signal.relations for w in witnesses_of(profile.tables, r)}
        messages = {Followed(profile, witness).message for witness in heard} - {signal.message}
        if signal.message not in lying | honest and not messages & lying:
            lying.add(signal.message)
            honest |= messages
            yield signal


def with_lies(
    profile: Profile, clean: Frames, clock: np.ndarray, random: np.random.Generator
) -> Frames:
    """An unbroken stretch, fitted to the profile, with lies in it. `clock` times its frames."""
    indices, data, attack = profile.find(clean), clean.data.copy(), np.zeros(len(clean), bool)
    for signal in _victims(profile, random):
        rows = rows_of(signal, clean, indices)
        history, span = signal.read(clean.data[rows]), signal.signal.high - signal.signal.low
        start = clock[0] + random.uniform(0.1, 1) * SECOND
        while start < clock[-1]:
            lasts = random.uniform(*_LASTS)
            own = slice(*np.searchsorted(clock[rows], [start, start + lasts]))
            truth = _Truth(history[own], (clock[rows[own]] - start) / lasts, history)
            start += lasts + _REST
            if len(truth.readings):
                size = span * np.exp(random.uniform(np.log(_SMALLEST), np.log(_LARGEST)))
                size *= 1 if random.integers(signal.signal.mask + 1) >= truth.readings[0] else -1
                told = _LIES[random.integers(len(_LIES))](truth, size, random)
                falsify(signal, data, rows[own], told)
                apart = np.abs(signal.read(data[rows[own]]) - truth.readings)
                attack[rows[own]] = apart > _HARMFUL * span
    return replace(clean, data=data, attack=attack)
