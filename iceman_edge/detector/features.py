"""The three ways in which a detector turns its input into rows of integers.

Each has `names`, `rows(data)`, and `bounds(data, budget, movable)`: the least and the most that an
attacker who changes the `movable` frames can make of each row.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from iceman_edge.budgets.budget import Budget, Reach
from iceman_edge.checks import signs
from iceman_edge.checks.tracker import new_state, track_all
from iceman_edge.detector.channels import ChannelMatcher
from iceman_edge.ensemble import floats
from iceman_edge.ensemble.tables import Ints, require
from iceman_edge.flows.table import FlowTable
from iceman_edge.frames import CLASSIC_BYTES, FD_BYTES, Frames
from iceman_edge.profile.clocks import with_usable_clock
from iceman_edge.profile.profile import Profile
from iceman_edge.validation import checked

Arrays = Mapping[str, np.ndarray]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class FrameFeatures:
    """The paper's features. Each name is `dlc` (the length in bytes), `id`, or `byte0` and up."""

    names: tuple[str, ...] = ("dlc", "id", *(f"byte{b}" for b in range(CLASSIC_BYTES)))
    channels: tuple[str, ...] = ("can0",)
    kind: ClassVar[str] = "frame"

    def __post_init__(self) -> None:
        for name in self.names:
            require(re.fullmatch(r"dlc|id|byte([1-5]?\d|6[0-3])", name), f"no feature {name!r}")
        require(self.channels and all(type(name) is str for name in self.channels), "bad channels")

    @classmethod
    def fitting(cls, captures: Sequence[Frames]) -> "FrameFeatures":
        """Features that cover the longest of the frames."""
        width = max(CLASSIC_BYTES, *(int(frames.length.max()) for frames in captures))
        return cls(("dlc", "id", *(f"byte{b}" for b in range(width))), captures[0].channels)

    @property
    def width(self) -> int:
        """How many payload bytes the features reach."""
        return max((int(name[4:]) + 1 for name in self.names if name[0] == "b"), default=0)

    def rows(self, frames: Frames) -> Ints:
        data = frames.payload(FD_BYTES if self.width > CLASSIC_BYTES else 0)
        rows = np.empty((len(frames), len(self.names)), np.int32)
        header: Arrays = {"dlc": frames.length, "id": frames.id}
        for at, name in enumerate(self.names):
            rows[:, at] = header[name] if name in header else data[:, int(name[4:])]
        return rows

    def bounds(self, frames: Frames, budget: Budget, movable: Mask) -> tuple[Ints, Ints]:
        reach = budget.reach(frames, movable, None)
        return self.rows(replace(frames, data=reach.low)), self.rows(
            replace(frames, data=reach.high)
        )

    def saved(self) -> tuple[Arrays, dict[str, Any]]:
        return {}, {"names": self.names, "channels": self.channels}

    @classmethod
    def restore(cls, arrays: Arrays, texts: dict[str, Any]) -> "FrameFeatures":
        return cls(tuple(texts["names"]), tuple(texts["channels"]))


@dataclass(frozen=True)
class BusFeatures:
    """How each frame departs from the bus profile. Frames must come in the order of the bus."""

    profile: Profile
    kind: ClassVar[str] = "bus"
    names: ClassVar[tuple[str, ...]] = signs.NAMES

    @property
    def channels(self) -> tuple[str, ...]:
        return self.profile.channels

    def fitted(self, frames: Frames) -> Frames:
        """The frames with the profile's channel numbers, and payloads wide enough for it."""
        frames = checked(frames, in_order=True)
        frames = ChannelMatcher(self.channels).renumber(with_usable_clock(frames))
        return replace(frames, data=frames.payload(self.profile.width))

    def rows(self, frames: Frames) -> Ints:
        frames, tables = self.fitted(frames), self.profile.tables
        indices = self.profile.find(frames)
        return track_all(
            tables, new_state(tables), indices, frames.timed, *frames.headers, frames.data
        )

    def bounds(self, frames: Frames, budget: Budget, movable: Mask) -> tuple[Ints, Ints]:
        frames = self.fitted(frames)
        return self.bounds_within(frames, budget.reach(frames, movable, self.profile))

    def bounds_within(self, frames: Frames, reach: Reach) -> tuple[Ints, Ints]:
        """`bounds`, for frames that are `fitted` already."""
        from iceman_edge.checks.bounds import bound_all

        tables, indices = self.profile.tables, self.profile.find(frames)
        states = (new_state(tables), new_state(tables))
        both = bound_all(
            tables, states, indices, frames.timed, frames.headers, reach[:2], reach[2:]
        )
        return both[:, 0].copy(), both[:, 1].copy()

    def saved(self) -> tuple[Arrays, dict[str, Any]]:
        return self.profile.arrays(), self.profile.texts()

    @classmethod
    def restore(cls, arrays: Arrays, texts: dict[str, Any]) -> "BusFeatures":
        return cls(Profile.restore(dict(arrays), texts))


@dataclass(frozen=True)
class FlowFeatures:
    """A flow table's columns. `least` and `most` are their ranges in training."""

    names: tuple[str, ...]
    categories: Mapping[str, tuple[str, ...]]
    least: tuple[float, ...]
    most: tuple[float, ...]
    kind: ClassVar[str] = "flow"
    channels: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        words = [word for group in self.categories.values() for word in group]
        require(all(type(text) is str for text in (*self.names, *words)), "bad column names")
        require(len(self.names) == len(self.least) == len(self.most), "bad column ranges")

    @classmethod
    def fitting(cls, table: FlowTable) -> "FlowFeatures":
        categories = {name: tuple(words) for name, words in table.categories.items()}
        least, most = table.values.min(axis=0).tolist(), table.values.max(axis=0).tolist()
        return cls(table.columns, categories, tuple(least), tuple(most))

    def rows(self, table: FlowTable) -> Ints:
        return floats.encode(table.aligned(self.names, self.categories).values)

    def bounds(self, table: FlowTable, budget: Budget, movable: Mask) -> tuple[Ints, Ints]:
        """Words stay as they are, and no number is moved further out of its range in training."""
        values = table.aligned(self.names, self.categories).values
        numeric = np.array([name not in self.categories for name in self.names])
        step = budget.epsilon * np.subtract(self.most, self.least) * numeric * movable[:, None]
        low = np.maximum(values - step, np.minimum(values, self.least))
        high = np.minimum(values + step, np.maximum(values, self.most))
        return floats.encode(low.astype(np.float32)), floats.encode(high.astype(np.float32))

    def saved(self) -> tuple[Arrays, dict[str, Any]]:
        return {}, {name: getattr(self, name) for name in ("names", "categories", "least", "most")}

    @classmethod
    def restore(cls, arrays: Arrays, texts: dict[str, Any]) -> "FlowFeatures":
        categories = {name: tuple(words) for name, words in texts["categories"].items()}
        least, most = (tuple(map(float, texts[end])) for end in ("least", "most"))
        return cls(tuple(texts["names"]), categories, least, most)


Features = FrameFeatures | BusFeatures | FlowFeatures
KINDS: dict[str, type[Features]] = {
    "frame": FrameFeatures,
    "bus": BusFeatures,
    "flow": FlowFeatures,
}
