"""Reads and writes tables of frames."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from iceman_edge.captures import printing
from iceman_edge.captures.channels import Channels
from iceman_edge.captures.labels import TRUTH, Labels, plain_label
from iceman_edge.captures.options import TIME_UNITS, ReadOptions
from iceman_edge.captures.sheet import is_comment, split, text_cell
from iceman_edge.captures.source import quote
from iceman_edge.captures.text import fields, roles
from iceman_edge.captures.text.parsing import Format, Parser
from iceman_edge.captures.text.table_kernel import Dialect, parse_rows
from iceman_edge.captures.text.table_plan import Plan
from iceman_edge.frames import EXTENDED, FD_BYTES, Frames

_BASE_NAMES = {2: "binary", 10: "decimal", 16: "hexadecimal", 64: "base64"}
_OTIDS_TYPES = {"0": False, "000": False, "100": True}
_FLAG_COLUMNS = ("extended", "remote", "error", "fd", "bitrate_switch", "error_passive")


def read_table(
    plan: Plan, head: bytearray, blocks: Iterable[bytearray], options: ReadOptions
) -> Iterator[Frames]:
    sheet, layout = plan.sheet, plan.layout
    channels, labels = Channels(), Labels(options)

    def meaning(role: int, word: str) -> int:
        if role == roles.CHANNEL:
            return channels.index(word.replace('""', '"').removeprefix("'"))
        if role == roles.LABEL:
            return labels.is_attack(word)
        truth = (_OTIDS_TYPES if role == roles.OTIDS_TYPE else TRUTH).get(plain_label(word))
        if truth is None:
            raise ValueError(f"{quote(word)} is neither true nor false")
        return roles.FLAGS[role] * truth

    def ignores(line: str) -> bool:
        """Comments, rows of empty quotes, and the header again where files were joined."""
        cells = split(line.removeprefix("\ufeff"), sheet.delimiter)
        repeated = plan.body > sheet.first and cells == sheet.cells
        return repeated or not any(cells) or is_comment(line)

    complaints = {
        fields.BAD_TIME: f"{{field}} is not a time in {layout.time_unit}",
        fields.BAD_ID: f"{{field}} is not a {_BASE_NAMES[layout.id_base]} ID of up to 29 bits",
        fields.BAD_LENGTH: "{field} is not the length of a frame",
        fields.BAD_DATA: f"{{field}} is not data in {_BASE_NAMES[layout.data_base]} bytes",
        fields.WRONG_LENGTH: "the data does not fit the length of the frame in {line}",
        fields.EXTRA_FIELD: "{field} comes after the last column",
        fields.MISSING_FIELD: "the row {line} ends too soon",
    }
    dialect = Dialect(
        ord(sheet.delimiter),
        layout.id_base,
        layout.data_base,
        TIME_UNITS[layout.time_unit],
        layout.length_unit,
        roles.EXTENDED in layout.roles,
    )
    parse = partial(parse_rows, np.array(layout.roles, np.uint8), dialect)
    timed, labelled = roles.TIME in layout.roles, roles.LABEL in layout.roles
    form = Format(parse, meaning, complaints, ignores, channels, timed, labelled)
    body = head.split(b"\n", plan.body)[-1]
    return Parser(sheet.name, form, plan.body + 1).batches(chain([body], blocks))


def format_header(frames: Frames) -> bytes:
    names = ["time"] * frames.timed + ["channel", "id", *_FLAG_COLUMNS, "length", "data"]
    return ",".join(names + ["label"] * (frames.attack is not None)).encode() + b"\n"


def format_rows(frames: Frames) -> bytes:
    """Rows that keep every field. The `0x` and the spaces keep a spreadsheet off the digits."""
    bits = len(_FLAG_COLUMNS)
    flags = [",".join(f"{value:0{bits}b}"[::-1]) for value in range(1 << bits)]
    return printing.lines(
        *((printing.seconds(frames.time), ",") if frames.timed else ()),
        printing.choice([text_cell(name) for name in frames.channels], frames.channel),
        ",0x",
        printing.identifiers(frames.id, (frames.flags & EXTENDED) != 0),
        ",",
        printing.choice(flags, frames.flags),
        printing.choice([f",{length}," for length in range(FD_BYTES + 1)], frames.length),
        printing.payloads(frames, spaced=True),
        *(
            ()
            if frames.attack is None
            else [printing.choice([",benign", ",attack"], frames.attack)]
        ),
    )
