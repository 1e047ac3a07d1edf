"""The tables that open with no options. To add one, add a row here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from iceman_edge import frames
from iceman_edge.captures.sheet import plain_name
from iceman_edge.captures.text.roles import (
    BARE_ERROR,
    BYTE,
    CHANNEL,
    ID,
    LABEL,
    LENGTH,
    PAYLOAD,
    REMOTE,
    SKIP,
    TIME,
    TYPE,
    roles_by_name,
)


@dataclass(frozen=True)
class Layout:
    """What a table's own names and values leave unsaid.

    A table with a header is known by holding all of `header`'s plain names, which also give the
    roles. One without is known by `row`, a pattern for its fields joined by `|`, and has `roles`.
    `names` gives the roles of unusual headers, and `types` the flags of each word in a TYPE column.
    A channel that matches `other_networks` is not CAN. An ID with `0x` is
    hexadecimal whatever `id_base` says.
    """

    name: str
    header: str = ""
    row: str = ""
    roles: tuple[int, ...] = ()
    id_base: int = 16
    data_base: int = 16
    time_unit: str = "s"
    length_unit: int = 1
    names: Mapping[str, int] = field(default_factory=dict)
    types: Mapping[str, int] = field(default_factory=dict)
    other_networks: str = ""
    first_bus: int = 0


_TIME = r"\d+(?:[.,]\d+)?(?:e[-+]?\d+)?"
_DLC = r"\d(?:[.,]0)?"
_HEX = "[0-9a-f]"

LAYOUTS = (
    Layout("Iceman", header="channel id extended remote error fd bitrateswitch length data"),
    Layout(
        "python-can", header="timestamp arbitrationid extended remote error dlc data", data_base=64
    ),
    Layout("SavvyCAN", header="timestamp id extended bus len d1 d8", time_unit="us"),
    Layout(
        "CANedge", header="timestampepoch buschannel id ide dlc datalength databytes", first_bus=1
    ),
    Layout("Cabana", header="time addr bus data", names={"addr": ID}, id_base=10),
    Layout(
        "panda",
        header="bus messageid message",
        names={"message": PAYLOAD, "messagelength": LENGTH},
        id_base=10,
    ),
    Layout(
        "Vehicle Spy",
        header="abstimesec er network arbid xtd b1 b8",
        names={"er": TYPE, "network": CHANNEL, "remoteedlbrsesi": REMOTE},
        types={"f": 0, "t": frames.ERROR | BARE_ERROR},
        # Each kind of network also has a header of its own.
        other_networks="network$|(lin|j1708|j1850|flexray|ethernet|iso9141)(?![a-z])",
    ),
    Layout(
        "ParserFlags",
        header="parserflags ch time flags canid len data",
        names={"ch": CHANNEL, "flags": TYPE},
        types={"": 0},
        time_unit="ms",
    ),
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
        roles=(SKIP, TIME, SKIP, ID, TYPE, SKIP, LENGTH, *[BYTE] * 8),
        types={"0": 0, "000": 0, "100": frames.REMOTE},
    ),
)


def layout_of_header(names: list[str]) -> Layout | None:
    plain = {plain_name(name) for name in names}
    return next((one for one in LAYOUTS if one.header and plain >= set(one.header.split())), None)


def roles_of_header(names: list[str]) -> list[int]:
    known = layout_of_header(names)
    unusual = known.names if known else {}
    pairs = zip(names, roles_by_name(names), strict=True)
    return [unusual.get(plain_name(name), role) for name, role in pairs]


def layout_of_row(cells: list[str]) -> Layout | None:
    row = "|".join(cells).lower()
    return next((one for one in LAYOUTS if one.row and re.fullmatch(one.row, row)), None)
