"""Which part of a frame, or which column of a table, each input of a user's model is."""

import logging
import re
from collections.abc import Sequence

from iceman_edge.ensemble.native import NativeModel
from iceman_edge.errors import InputError
from iceman_edge.flows.table import FlowTable

_HEADER_NAMES = {
    **dict.fromkeys(("id", "canid", "arbitrationid", "identifier"), "id"),
    **dict.fromkeys(("dlc", "len", "length"), "dlc"),
}
_BYTE_NAME = re.compile(r"(?:databyte|data|byte|d|b)(\d{1,2})")
_BYTES = tuple(f"byte{b}" for b in range(8))
_FROM_ONE = ([*range(1, 9)], [*range(1, 65)])
_HOW = "list its inputs in order, as with --columns id,dlc,byte0..byte7"


def frame_columns(model: NativeModel, given: Sequence[str] | None) -> tuple[str, ...]:
    """Names of frame features. Bytes named from 1 to 8, as in some data sets, count from 0 here."""
    if given:
        names = _checked(model, tuple(_expanded(given)))
        if _byte_numbers(names) in _FROM_ONE:
            raise InputError(f"--columns numbers the bytes from 0, not from 1; {_HOW}")
        return tuple(_feature(name, 0) for name in names)
    if model.feature_names is None:
        if model.n_features not in (8, 9):
            raise InputError(f"the model does not name its {model.n_features} inputs; {_HOW}")
        names = ("id", *_BYTES)[-model.n_features :]
        logging.getLogger(__name__).warning(
            "the model does not name its inputs, so they are taken to be %s; if not, use --columns",
            ",".join(names),
        )
        return names
    numbers = _byte_numbers(model.feature_names)
    if numbers and 0 not in numbers and numbers not in _FROM_ONE:
        raise InputError(f"the model's bytes could be numbered from 0 or from 1; {_HOW}")
    return tuple(_feature(name, min(numbers, default=0)) for name in model.feature_names)


def flow_columns(
    model: NativeModel, given: Sequence[str] | None, table: FlowTable
) -> tuple[str, ...]:
    names = _checked(model, tuple(given or model.feature_names or table.columns))
    if words := [name for name in names if name in table.categories]:
        raise InputError(
            f"column {words[0]} holds words, and how the model numbered them is not known; "
            "give the table as the model saw it, in numbers"
        )
    return names


def _checked(model: NativeModel, names: tuple[str, ...]) -> tuple[str, ...]:
    if len(names) != model.n_features:
        raise InputError(
            f"the model has {model.n_features} inputs, but there are {len(names)} columns; "
            "list its inputs in order with --columns"
        )
    return names


def _expanded(names: Sequence[str]) -> list[str]:
    expanded = []
    for name in names:
        span = re.fullmatch(r"byte(\d{1,2})\.\.(?:byte)?(\d{1,2})", name.strip().lower())
        expanded += [f"byte{b}" for b in range(int(span[1]), int(span[2]) + 1)] if span else [name]
    return expanded


def _byte_numbers(names: Sequence[str]) -> list[int]:
    return sorted(int(match[1]) for name in names if (match := _BYTE_NAME.fullmatch(_plain(name))))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _feature(name: str, first_byte: int) -> str:
    byte = _BYTE_NAME.fullmatch(_plain(name))
    if byte and int(byte[1]) - first_byte < 64:
        return f"byte{int(byte[1]) - first_byte}"
    if _plain(name) not in _HEADER_NAMES:
        raise InputError(f"the input {name!r} is not a frame's ID, length or byte; {_HOW}")
    return _HEADER_NAMES[_plain(name)]
