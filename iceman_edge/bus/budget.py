"""What an attacker may change in the frames that they send."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.bus.profile import Profile
from iceman_edge.bus.tables import NO_MESSAGE
from iceman_edge.errors import InputError
from iceman_edge.frames import REMOTE, Frames


class Reach(NamedTuple):
    """Per frame: the range of each payload byte, and of the shift in time in microseconds.

    A frame's ID and length are fixed, and it keeps its place among the frames of its ID.
    """

    low: NDArray[np.uint8]
    high: NDArray[np.uint8]
    earliest: NDArray[np.int64]
    latest: NDArray[np.int64]


@dataclass(frozen=True)
class Budget:
    """Each byte moves by up to `bytes`, and a cyclic frame by the share `timing` of its period.

    In a flow table, each numeric column moves by the share `epsilon` of its range in training.
    """

    bytes: int = 4
    timing: float = 0.1
    epsilon: float = 0.001

    def __post_init__(self) -> None:
        if type(self.bytes) is not int or not 0 <= self.bytes <= 255:
            raise InputError(f"a byte's budget is a whole number from 0 to 255, not {self.bytes}")
        if not (0 <= self.timing <= 1 and 0 <= self.epsilon <= 1):
            raise InputError("timing and epsilon are shares, from 0 to 1")

    @classmethod
    def of_epsilon(cls, epsilon: float) -> "Budget":
        """The paper's budget: a share of each feature's range, which for a byte is 255."""
        return cls(bytes=int(255 * epsilon) if 0 <= epsilon <= 1 else 0, epsilon=epsilon)

    def describe(self, features: str) -> str:
        """In words, as far as it bears on a kind of features."""
        if features == "flow":
            return f"{self.epsilon:g} of each column's range"
        timing = f", and {100 * self.timing:g}% of the period" if features == "bus" else ""
        return f"{self.bytes} per byte{timing}"

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Budget":
        return cls(**fields)

    def reach(self, frames: Frames, movable: NDArray[np.bool_], profile: Profile | None) -> Reach:
        """Frames that are not `movable` stay as they are. Channels are numbered as in `profile`."""
        carried = np.arange(frames.data.shape[1]) < frames.length[:, None]
        free = carried & (movable & (frames.flags & REMOTE == 0))[:, None]
        step = free * np.uint8(self.bytes)
        low = frames.data - np.minimum(step, frames.data)
        high = frames.data + np.minimum(step, 255 - frames.data)
        shift = np.zeros(len(frames), np.int64)
        if profile and frames.timed:
            messages, indices = profile.tables.messages, profile.find(frames)
            shifts = (messages["period"] * messages["cyclic"] * self.timing).astype(np.int64)
            shift = np.where(movable & (indices != NO_MESSAGE), shifts[indices], 0)
        return Reach(low, high, -shift, shift)
