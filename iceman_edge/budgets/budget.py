"""What an attacker may change in the frames that they send."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iceman_edge.budgets import spans as bit_groups
from iceman_edge.budgets.spans import MAX_BITS, Span, Spans
from iceman_edge.captures.source import quote
from iceman_edge.checks.check import NO_MESSAGE
from iceman_edge.checks.reordering import Reach
from iceman_edge.errors import InputError
from iceman_edge.frames import FD_BYTES, REMOTE, SECOND, Frames
from iceman_edge.profile.keys import frame_keys, group_rows
from iceman_edge.profile.profile import Profile

FREE = 255
MAX_SHIFT = 60 * SECOND
MAX_RULES = 16_384
# Masks for a key, which is an ID with bit 31 set if it is extended.
EVERY_ID, ONE_ID = 0, 0xFFFFFFFF

Rows = NDArray[np.intp]


def _require_whole(what: str, most: int, *values: object) -> None:
    for value in values:
        if type(value) is not int or not 0 <= value <= most:
            raise InputError(f"{what} is a whole number from 0 to {most}, not {value!r:.60}")


def _require_share(what: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise InputError(f"{what} is a share from 0 to 1, not {value!r:.60}")


@dataclass(frozen=True)
class SignalBudget:
    """A signal's raw value moves by up to `step`. `bits` are as in `dbc.Signal`.

    A multiplexed signal is present where the multiplexer's masked byte is one of `pages`.
    """

    name: str
    bits: tuple[int, ...]
    signed: bool
    step: int
    pages: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if type(self.name) is not str or type(self.signed) is not bool:
            raise InputError("a signal has a name, and is signed or not")
        _require_whole("a bit's position", 8 * FD_BYTES - 1, *self.bits)
        if not 0 < len(self.bits) <= MAX_BITS:
            raise InputError(f"{quote(self.name)} is not 1 to {MAX_BITS} bits; budget its bytes")
        for lower, upper in zip(self.bits, self.bits[1:], strict=False):
            seen = {bit >> 3 for bit in self.bits[: self.bits.index(lower) + 1]}
            if upper != lower + 1 if upper >> 3 == lower >> 3 else upper >> 3 in seen:
                raise InputError(f"the bits of {quote(self.name)} are out of order")
        _require_whole("a signal's budget", (1 << len(self.bits)) - 1, self.step)
        _require_whole("a multiplexer's value", 255, *self.pages)


@dataclass(frozen=True)
class Rule:
    """The whole budget of the IDs whose key, under `mask`, is `key`. See `Budget` for the rest.

    `bytes` has an entry for each of 64 bytes. `multiplexer` is a byte and a mask.
    """

    key: int
    mask: int
    bytes: tuple[int, ...]
    timing: float
    shift: int = 0
    signals: tuple[SignalBudget, ...] = ()
    multiplexer: tuple[int, int] = (0, 0)

    def __post_init__(self) -> None:
        _require_whole("an ID", ONE_ID, self.key, self.mask)
        if len(self.bytes) != FD_BYTES or len(self.multiplexer) != 2 or self.key & ~self.mask:
            raise InputError("a rule of the budget is not valid")
        _require_whole("a byte's budget", FREE, *self.bytes)
        _require_share("timing", self.timing)
        _require_whole("a shift in microseconds", MAX_SHIFT, self.shift)
        _require_whole("a multiplexer's byte", FD_BYTES - 1, self.multiplexer[0])
        _require_whole("a multiplexer's mask", 255, self.multiplexer[1])
        for one, other in combinations(self.signals, 2):
            apart = one.pages and other.pages and set(one.pages).isdisjoint(other.pages)
            if not (apart or set(one.bits).isdisjoint(other.bits)):
                raise InputError(f"the signals {quote(one.name)} and {quote(other.name)} overlap")

    def spans(self, frames: Frames, rows: Rows) -> Iterator[Span]:
        """The signals that each frame carries whole, and what they leave of their bytes."""
        if not self.signals:
            return
        byte, mask = self.multiplexer
        selectors = frames[rows].payload(byte + 1)[:, byte] & mask
        for form, at in group_rows(256 * frames.length[rows].astype(np.int64) + selectors).items():
            length, page = divmod(form, 256)
            data, covered = frames.data[rows[at]], set[int]()
            for s in self.signals:
                if max(s.bits) < 8 * length and (page in s.pages or not s.pages):
                    covered.update(s.bits)
                    yield bit_groups.signal_span(rows[at], data, s.bits, s.signed, s.step)
            for b in sorted({bit >> 3 for bit in covered}):
                if rest := tuple(bit for bit in range(8 * b, 8 * b + 8) if bit not in covered):
                    yield bit_groups.rest_span(rows[at], data, rest, self.bytes[b])


@dataclass(frozen=True)
class Budget:
    """Each byte moves by up to `bytes`, and a cyclic frame by the share `timing` of its period.

    A frame of any known ID may move by `shift` microseconds more. Where `rules` match an ID, the
    one with the fullest mask holds instead. In a flow table, each numeric column moves by the share
    `epsilon` of its range in training.
    """

    bytes: int = 4
    timing: float = 0.1
    epsilon: float = 0.001
    shift: int = 0
    rules: tuple[Rule, ...] = ()

    def __post_init__(self) -> None:
        _require_whole("a byte's budget", FREE, self.bytes)
        _require_share("timing", self.timing)
        _require_share("epsilon", self.epsilon)
        _require_whole("a shift in microseconds", MAX_SHIFT, self.shift)
        if len(self.rules) > MAX_RULES:
            raise InputError(f"a budget has at most {MAX_RULES:,} rules")
        if len({(rule.key, rule.mask) for rule in self.rules}) < len(self.rules):
            raise InputError("the budget has two rules for one ID")

    @classmethod
    def of_epsilon(cls, epsilon: float) -> "Budget":
        """The paper's budget: a share of each feature's range, which for a byte is 255."""
        _require_share("epsilon", epsilon)
        return cls(bytes=int(255 * epsilon), epsilon=epsilon)

    def describe(self, features: str) -> str:
        """In words, as far as it bears on a kind of features."""
        if features == "flow":
            return f"{self.epsilon:g} of each column's range"
        text = "every byte free" if self.bytes == FREE else f"{self.bytes} per byte"
        if features == "bus":
            share, time = f"{100 * self.timing:g}% of the period", f"{self.shift / 1000:g} ms"
            both = f"{share} plus {time}" if self.timing else time
            text += f", and {both if self.shift else share}"
        count = len(self.rules)
        return f"{text}, with {count:,} exception{'s' * (count > 1)}" if count else text

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Budget":
        """Raises InputError for a bad value, and TypeError or KeyError for a bad structure."""

        def frozen(entry: dict[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in entry.items()}

        def rule(entry: dict[str, Any]) -> Rule:
            signals = tuple(SignalBudget(**frozen(signal)) for signal in entry["signals"])
            return Rule(**frozen(entry | {"signals": signals}))

        return cls(**frozen(fields | {"rules": [rule(entry) for entry in fields.get("rules", ())]}))

    def reach(self, frames: Frames, movable: NDArray[np.bool_], profile: Profile | None) -> Reach:
        """Frames that are not `movable` stay as they are. Channels are numbered as in `profile`.

        Under a signal's budget, the ranges enclose what `spans` allows, and may hold more.
        """
        width = frames.data.shape[1]
        step = np.full(frames.data.shape, self.bytes, np.uint8)
        timing, shift = np.full(len(frames), self.timing, float), np.full(len(frames), self.shift)
        for rule, rows in self._ruled(frames, movable):
            step[rows], timing[rows], shift[rows] = rule.bytes[:width], rule.timing, rule.shift
        step *= np.arange(width) < frames.length[:, None]
        step *= (movable & (frames.flags & REMOTE == 0))[:, None]
        low = frames.data - np.minimum(step, frames.data)
        high = frames.data + np.minimum(step, 255 - frames.data)
        bit_groups.enclose(self._spans(frames, movable), low, high)
        if profile and frames.timed:
            messages, indices = profile.tables.messages, profile.find(frames)
            shift += ((messages["period"] * messages["cyclic"])[indices] * timing).astype(np.int64)
            shift *= movable & (indices != NO_MESSAGE)
        else:
            shift[:] = 0
        return Reach(low, high, -shift, shift)

    def spans(self, frames: Frames, movable: NDArray[np.bool_]) -> Spans:
        """What a payload must keep to, beside the ranges of `reach`."""
        return bit_groups.pack(self._spans(frames, movable), len(frames))

    def _spans(self, frames: Frames, movable: NDArray[np.bool_]) -> list[Span]:
        ruled = self._ruled(frames, movable & (frames.flags & REMOTE == 0))
        return [span for rule, rows in ruled for span in rule.spans(frames, rows)]

    def _ruled(self, frames: Frames, movable: NDArray[np.bool_]) -> Iterator[tuple[Rule, Rows]]:
        if not self.rules or not movable.any():
            return
        rows = np.flatnonzero(movable)
        keys = frame_keys(frames)[rows]
        for mask in sorted({rule.mask for rule in self.rules}, key=int.bit_count, reverse=True):
            rules = {rule.key: rule for rule in self.rules if rule.mask == mask}
            hit = np.isin(keys & mask, list(rules))
            if hit.any():
                matched = rows[hit]
                yield from (
                    (rules[k], matched[at]) for k, at in group_rows(keys[hit] & mask).items()
                )
            rows, keys = rows[~hit], keys[~hit]
