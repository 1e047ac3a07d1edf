"""The three ways to turn input into rows of integers, behind one interface."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from iceman_edge.budgets.budget import Budget, Reach
from iceman_edge.captures import ReadOptions, read_capture
from iceman_edge.checks import registry
from iceman_edge.checks.check import MOST
from iceman_edge.checks.tracker import Tracker
from iceman_edge.detector.channels import ChannelMatcher
from iceman_edge.detector.scorers import BusScorer, FrameScorer, Scorer
from iceman_edge.ensemble import floats
from iceman_edge.ensemble.tables import Ints, require
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath
from iceman_edge.flows.table import FlowTable, is_flow_table, read_flows
from iceman_edge.frames import CLASSIC_BYTES, FD_BYTES, Frames, format_id
from iceman_edge.profile.profile import Profile
from iceman_edge.regions.grader import Grader
from iceman_edge.validation import checked

Arrays = Mapping[str, np.ndarray]
Mask = NDArray[np.bool_]
Data = Frames | FlowTable


class Features(ABC):
    """The defaults here are those for CAN frames. Only the bus features have a `profile`."""

    kind: ClassVar[str]
    noun: ClassVar[str] = "frame"
    names: tuple[str, ...]
    channels: tuple[str, ...]
    profile: Profile | None

    def read(self, path: StrPath, options: ReadOptions) -> Any:
        if is_flow_table(path, options):
            raise InputError(f"{path}: is a flow table, and the detector is for CAN frames")
        return read_capture(path, options)

    def fitted(self, data: Data) -> Any:
        """The rows of `data` that get features, in the form that these features take."""
        if not isinstance(data, Frames):
            raise InputError("the detector is for CAN frames, not for a flow table")
        return checked(data).without_errors()

    @abstractmethod
    def rows(self, data: Any) -> Ints: ...

    @abstractmethod
    def bounds(self, data: Any, budget: Budget, movable: Mask) -> tuple[Ints, Ints]:
        """The least and the most that an attacker who changes the `movable` rows makes of each."""

    @abstractmethod
    def domain(self, feature: int) -> tuple[int, int]: ...

    @abstractmethod
    def scorer(self, grader: Grader) -> Scorer:
        """For a new run over a stream of frames."""

    @property
    @abstractmethod
    def data_bytes(self) -> int:
        """How much of a payload the generated C takes."""

    def meaning(self, feature: int) -> str:
        return ""

    def spell(self, feature: int, low: int, high: int, data: Any) -> str:
        """A range of a feature's values, or one value, as the user knows them in `data`."""
        least, most = self.domain(feature)
        start, end = self._spell(feature, max(low, least)), self._spell(feature, min(high, most))
        if low == high:
            return start
        if low <= least:
            return "any" if high >= most else start if high == least else f"up to {end}"
        return start + " or more" * (low < most) if high >= most else f"{start} to {end}"

    def _spell(self, feature: int, key: int) -> str:
        return str(key)

    @abstractmethod
    def saved(self) -> tuple[Arrays, dict[str, Any]]: ...

    @classmethod
    @abstractmethod
    def restore(cls, arrays: Arrays, texts: dict[str, Any]) -> Self: ...


@dataclass(frozen=True)
class FrameFeatures(Features):
    """The paper's features. Each name is `dlc` (the length in bytes), `id`, or `byte0` and up."""

    names: tuple[str, ...] = ("dlc", "id", *(f"byte{b}" for b in range(CLASSIC_BYTES)))
    channels: tuple[str, ...] = ("can0",)
    kind = "frame"
    profile = None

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

    @property
    def data_bytes(self) -> int:
        return FD_BYTES if self.width > CLASSIC_BYTES else CLASSIC_BYTES

    def rows(self, data: Frames) -> Ints:
        payloads = data.payload(self.data_bytes)
        rows = np.empty((len(data), len(self.names)), np.int32)
        header: Arrays = {"dlc": data.length, "id": data.id}
        for at, name in enumerate(self.names):
            rows[:, at] = header[name] if name in header else payloads[:, int(name[4:])]
        return rows

    def bounds(self, data: Frames, budget: Budget, movable: Mask) -> tuple[Ints, Ints]:
        reach = budget.reach(data, movable, None)
        return self.rows(replace(data, data=reach.low)), self.rows(replace(data, data=reach.high))

    def domain(self, feature: int) -> tuple[int, int]:
        return 0, {"id": 0x1FFFFFFF, "dlc": FD_BYTES}.get(self.names[feature], 0xFF)

    def scorer(self, grader: Grader) -> Scorer:
        return FrameScorer(self.names, self.width, self.rows, grader)

    def _spell(self, feature: int, key: int) -> str:
        spellings = {"dlc": str(key), "id": format_id(key, key > 0x7FF)}
        return spellings.get(self.names[feature], f"0x{key:02X}")

    def saved(self) -> tuple[Arrays, dict[str, Any]]:
        return {}, {"channels": self.channels}

    @classmethod
    def restore(cls, arrays: Arrays, texts: dict[str, Any]) -> Self:
        return cls(tuple(texts["names"]), tuple(texts["channels"]))


class BusFeatures(Features):
    """How each frame departs from the bus profile. Frames must come in the order of the bus."""

    kind = "bus"
    names = registry.FEATURES
    profile: Profile

    def __init__(self, profile: Profile) -> None:
        self.profile, self.channels = profile, profile.channels

    @property
    def data_bytes(self) -> int:
        return self.profile.width

    def fitted(self, data: Data) -> Frames:
        """With the profile's channel numbers, and payloads wide enough for it."""
        frames = checked(super().fitted(data), in_order=True)
        frames = ChannelMatcher(self.channels).renumber(frames)
        return replace(frames, data=frames.payload(self.profile.width))

    def rows(self, data: Frames) -> Ints:
        frames = self.fitted(data)
        return Tracker(self.profile.tables).features(frames, self.profile.find(frames))

    def bounds(self, data: Frames, budget: Budget, movable: Mask) -> tuple[Ints, Ints]:
        frames = self.fitted(data)
        return self.bounds_within(frames, budget.reach(frames, movable, self.profile))

    def bounds_within(self, frames: Frames, reach: Reach) -> tuple[Ints, Ints]:
        """`bounds`, for frames that are `fitted` already."""
        from iceman_edge.checks.bounds import bound_features

        return bound_features(self.profile.tables, frames, self.profile.find(frames), reach)

    def domain(self, feature: int) -> tuple[int, int]:
        return 0, MOST

    def scorer(self, grader: Grader) -> Scorer:
        return BusScorer(self.profile, grader)

    def meaning(self, feature: int) -> str:
        return registry.MEANINGS[self.names[feature]]

    def saved(self) -> tuple[Arrays, dict[str, Any]]:
        return self.profile.arrays(), self.profile.texts()

    @classmethod
    def restore(cls, arrays: Arrays, texts: dict[str, Any]) -> Self:
        return cls(Profile.restore(arrays, texts))


@dataclass(frozen=True)
class FlowFeatures(Features):
    """A flow table's columns. `least` and `most` are their ranges in training."""

    names: tuple[str, ...]
    categories: Mapping[str, tuple[str, ...]]
    least: tuple[float, ...]
    most: tuple[float, ...]
    kind = noun = "flow"
    channels = ()
    profile = None

    def __post_init__(self) -> None:
        words = [word for group in self.categories.values() for word in group]
        require(all(type(text) is str for text in (*self.names, *words)), "bad column names")
        require(len(self.names) == len(self.least) == len(self.most), "bad column ranges")

    @classmethod
    def fitting(cls, table: FlowTable) -> "FlowFeatures":
        categories = {name: tuple(words) for name, words in table.categories.items()}
        least, most = table.values.min(axis=0).tolist(), table.values.max(axis=0).tolist()
        return cls(table.columns, categories, tuple(least), tuple(most))

    @property
    def data_bytes(self) -> int:
        raise InputError("the detector is for flow tables; only one for CAN frames can become C")

    def read(self, path: StrPath, options: ReadOptions) -> FlowTable:
        return read_flows(path, options, self.names, self.categories)

    def fitted(self, data: Data) -> FlowTable:
        if not isinstance(data, FlowTable):
            raise InputError(_NOT_FOR_FRAMES)
        return data.aligned(self.names, self.categories)

    def rows(self, data: FlowTable) -> Ints:
        return floats.encode(self.fitted(data).values)

    def bounds(self, data: FlowTable, budget: Budget, movable: Mask) -> tuple[Ints, Ints]:
        """Words stay as they are, and no number is moved further out of its range in training."""
        values = self.fitted(data).values
        numeric = np.array([name not in self.categories for name in self.names])
        step = budget.epsilon * np.subtract(self.most, self.least) * numeric * movable[:, None]
        low = np.maximum(values - step, np.minimum(values, self.least))
        high = np.minimum(values + step, np.maximum(values, self.most))
        return floats.encode(low.astype(np.float32)), floats.encode(high.astype(np.float32))

    def domain(self, feature: int) -> tuple[int, int]:
        return 1 - floats.INFINITY, floats.INFINITY - 1

    def scorer(self, grader: Grader) -> Scorer:
        raise InputError(_NOT_FOR_FRAMES)

    def spell(self, feature: int, low: int, high: int, data: FlowTable) -> str:
        """The table knows the words that training did not."""
        text, words = (
            super().spell(feature, low, high, data),
            data.categories.get(self.names[feature], ()),
        )
        codes = floats.encode(np.arange(len(words)))
        admitted = ", ".join(compress(words, (low <= codes) & (codes <= high)))
        return admitted if admitted and text != "any" else text

    def _spell(self, feature: int, key: int) -> str:
        return f"{floats.decode(key)[()]:.7g}"

    def saved(self) -> tuple[Arrays, dict[str, Any]]:
        return {}, {name: getattr(self, name) for name in ("categories", "least", "most")}

    @classmethod
    def restore(cls, arrays: Arrays, texts: dict[str, Any]) -> Self:
        categories = {name: tuple(words) for name, words in texts["categories"].items()}
        least, most = (tuple(map(float, texts[end])) for end in ("least", "most"))
        return cls(tuple(texts["names"]), categories, least, most)


_NOT_FOR_FRAMES = "the detector is for flow tables, not for CAN frames"
KINDS: dict[str, type[Features]] = {f.kind: f for f in (FrameFeatures, BusFeatures, FlowFeatures)}
