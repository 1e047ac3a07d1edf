"""The channels of one capture."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from iceman_edge.errors import InputError
from iceman_edge.frames import MAX_CHANNELS, Frames

DEFAULT_CHANNEL = "can0"


class Channels:
    """Numbers channels as they appear, so that an index means the same in every batch."""

    def __init__(self, names: tuple[str, ...] = ()) -> None:
        self._indices = {name: index for index, name in enumerate(names)}

    def __len__(self) -> int:
        return len(self._indices)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._indices) or (DEFAULT_CHANNEL,)

    def index(self, channel: object) -> int:
        """A bare number N is `canN`, as python-can and can-utils write it in a candump log."""
        name = DEFAULT_CHANNEL if channel in (None, "") else str(channel)
        if (number := name.lower().removeprefix("can")).isdecimal():
            name = f"can{number}"
        if name not in self._indices and len(self._indices) == MAX_CHANNELS:
            raise InputError(f"there are more than {MAX_CHANNELS} channels")
        return self._indices.setdefault(name, len(self._indices))

    def keep(self, count: int) -> None:
        """Forget all but the first `count`."""
        self._indices = dict(list(self._indices.items())[:count])


def counted_from_one(batches: Iterable[Frames]) -> Iterator[Frames]:
    """For formats whose first bus is 1. Some writers count from 0, which the first batch shows."""
    first = None
    for frames in batches:
        first = int(DEFAULT_CHANNEL not in frames.channels) if first is None else first
        yield replace(frames, channels=tuple(_shifted(name, first) for name in frames.channels))


def _shifted(name: str, first: int) -> str:
    number = name.removeprefix("can")
    if not number.isdecimal():
        return name
    return f"can{int(number) - first}" if int(number) >= first else f"bus{number}"
