"""What a user can say about a file that does not describe itself."""

from dataclasses import dataclass

from iceman_edge.errors import InputError
from iceman_edge.files import StrPath

BASES = {"hex": 16, "dec": 10, "bin": 2}
# The power of ten that turns each unit into microseconds.
TIME_UNITS = {"s": 6, "ms": 3, "us": 0, "ns": -3}


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """How to read a capture or a flow table. Known formats need none of this.

    A column is named by its header or by its number, counted from 1. An item of `data_columns`
    may be a range, `FIRST..LAST`. `base` and `data_base` are keys of `BASES`, and `time_unit` is a
    key of `TIME_UNITS`. `labels` is a side file of attack windows. `skip_damaged` reads on past
    damage in a capture.
    """

    time_column: str | None = None
    id_column: str | None = None
    length_column: str | None = None
    data_columns: tuple[str, ...] = ()
    channel_column: str | None = None
    label_column: str | None = None
    ignore_columns: tuple[str, ...] = ()
    base: str | None = None
    data_base: str | None = None
    time_unit: str | None = None
    time_deltas: bool = False
    attack_labels: tuple[str, ...] = ()
    benign_labels: tuple[str, ...] = ()
    labels: StrPath | None = None
    skip_damaged: bool = False

    def __post_init__(self) -> None:
        for name, choices in ("base", BASES), ("data_base", BASES), ("time_unit", TIME_UNITS):
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{name} must be one of {', '.join(choices)}")
        for name in "data_columns", "ignore_columns", "attack_labels", "benign_labels":
            if isinstance(getattr(self, name), str):
                raise InputError(f"{name} must be a tuple of strings, not one string")


DEFAULTS = ReadOptions()
