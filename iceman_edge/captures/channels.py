"""The channels of one capture."""

from iceman_edge.errors import InputError
from iceman_edge.frames import MAX_CHANNELS

DEFAULT_CHANNEL = "can0"


class Channels:
    """Numbers channels as they appear, so that an index means the same in every batch."""

    def __init__(self, names: tuple[str, ...] = ()) -> None:
        self._indices = {name: index for index, name in enumerate(names)}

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
