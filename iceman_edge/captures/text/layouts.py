"""The tables that open with no options. To add one, add a row here."""

import re
from dataclasses import dataclass

from iceman_edge.captures.sheet import plain_name
from iceman_edge.captures.text.roles import (
    BYTE,
    CHANNEL,
    ID,
    LABEL,
    LENGTH,
    OTIDS_TYPE,
    PAYLOAD,
    SKIP,
    TIME,
)


@dataclass(frozen=True)
class Layout:
    """What a table's own names and values leave unsaid.

    A table with a header is known by holding all of `header`'s plain names, which also give the
    roles. One without is known by `row`, a pattern for its fields joined by `|`, and has `roles`.
    """

    name: str
    header: str = ""
    row: str = ""
    roles: tuple[int, ...] = ()
    id_base: int = 16
    data_base: int = 16
    time_unit: str = "s"
    length_unit: int = 1


_TIME = r"\d+(?:[.,]\d+)?(?:e[-+]?\d+)?"
_DLC = r"\d(?:[.,]0)?"
_HEX = "[0-9a-f]"

LAYOUTS = (
    Layout("Iceman", header="channel id extended remote error fd bitrateswitch length data"),
    Layout(
        "python-can", header="timestamp arbitrationid extended remote error dlc data", data_base=64
    ),
    Layout("SavvyCAN", header="timestamp id extended bus len d1 d8", time_unit="us"),
    Layout("CANedge", header="timestampepoch buschannel id ide dlc datalength databytes"),
    Layout(
        "CICIoV2024",
        header="id data0 data7 label category specificclass",
        id_base=10,
        data_base=10,
    ),
    Layout("Survival", header="timestamp canid dlc data0 data7 flag"),
    Layout("ROAD", header="time id byte1 byte8 label"),
    Layout("DAGA", header="timestamp canid dlc payloadhex payloadbin anomaly", length_unit=8),
    Layout("Car Hacking Challenge", header="timestamp arbitrationid dlc data class subclass"),
    Layout("can-train-and-test", header="timestamp arbitrationid datafield attack"),
    Layout(
        "Car-Hacking",
        row=rf"{_TIME}\|{_HEX}+\|{_DLC}(?:\|{_HEX}{{1,2}}){{0,8}}\|+[rt]\|*",
        roles=(TIME, ID, LENGTH, *[BYTE] * 8, LABEL),
    ),
    Layout(
        "ReCAN",
        row=rf"{_TIME}\|[a-z]+\d+\|{_HEX}+\|{_DLC}\|(?:[01]{{8}})*\|*",
        roles=(TIME, CHANNEL, ID, LENGTH, PAYLOAD),
        data_base=2,
    ),
    Layout(
        "OTIDS",
        row=rf"timestamp:\|{_TIME}\|id:\|{_HEX}+\|[01]00\|dlc:\|.*",
        roles=(SKIP, TIME, SKIP, ID, OTIDS_TYPE, SKIP, LENGTH, *[BYTE] * 8),
    ),
)


def layout_of_header(names: list[str]) -> Layout | None:
    plain = {plain_name(name) for name in names}
    return next((one for one in LAYOUTS if one.header and plain >= set(one.header.split())), None)


def layout_of_row(cells: list[str]) -> Layout | None:
    row = "|".join(cells).lower()
    return next((one for one in LAYOUTS if one.row and re.fullmatch(one.row, row)), None)
