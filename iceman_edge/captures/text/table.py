"""Reads and writes tables of frames."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice

import numpy as np

from iceman_edge.captures import printing
from iceman_edge.captures.channels import Channels, counted_from_one
from iceman_edge.captures.clock import refusing_impossible_rates
from iceman_edge.captures.labels import TRUTH, Labels, plain_label
from iceman_edge.captures.last_line import checking_last_line
from iceman_edge.captures.options import TIME_UNITS, ReadOptions
from iceman_edge.captures.sheet import is_comment, is_number, split, text_cell
from iceman_edge.captures.source import Damage, Source, quote
from iceman_edge.captures.text import fields, roles
from iceman_edge.captures.text.parsing import Format, Parser
from iceman_edge.captures.text.table_kernel import Dialect, parse_rows
from iceman_edge.captures.text.table_plan import Plan
from iceman_edge.frames import EXTENDED, FD_BYTES, Frames

_BASE_NAMES = {2: "binary", 10: "decimal", 16: "hexadecimal", 64: "base64"}
_FLAG_COLUMNS = ("extended", "remote", "error", "fd", "bitrate_switch", "error_passive")


def read_table(
    source: Source, plan: Plan, head: bytearray, blocks: Iterable[bytearray], options: ReadOptions
) -> Iterator[Frames]:
    sheet, layout = plan.sheet, plan.layout
    channels, labels = Channels(), Labels(options)
    numbered = None

    def channel_name(word: str) -> str:
        """A spreadsheet may spell bus 1 as `1.0`, or leave `#N/A` among the numbers."""
        nonlocal numbered
        if word and numbered not in (None, is_number(word)) and len(channels):
            raise ValueError(f"{quote(word)} is not a channel like those before it")
        numbered = is_number(word) if word else numbered
        if is_number(word) and (number := float(word.replace(",", "."))).is_integer():
            return str(int(number))
        return word.replace('""', '"').removeprefix("'")

    def meaning(role: int, word: str) -> int:
        if role == roles.CHANNEL:
            return channels.index(channel_name(word))
        if role == roles.LABEL:
            return labels.is_attack(word)
        if role == roles.TYPE:
            if plain_label(word) not in layout.types:
                raise ValueError(f"{quote(word)} is no known type of frame")
            return layout.types[plain_label(word)]
        truth = TRUTH.get(plain_label(word))
        if truth is None:
            raise ValueError(f"{quote(word)} is neither true nor false")
        return roles.FLAGS[role] * truth

    def ignores(line: str) -> bool:
        """Comments, rows of empty quotes, and the header again where files were joined."""
        cells = split(line.removeprefix("\ufeff"), sheet.delimiter)
        repeated = plan.body > sheet.first and cells == sheet.cells
        if layout.other_networks:
            channel = dict(zip(layout.roles, cells, strict=False)).get(roles.CHANNEL, "")
            if re.match(layout.other_networks, channel.lower()):
                return True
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
        plan.long_ids_are_extended,
    )
    parse = partial(parse_rows, np.array(layout.roles, np.uint8), dialect)
    timed, labelled = roles.TIME in layout.roles, roles.LABEL in layout.roles
    form = Format(parse, meaning, complaints, ignores, channels, timed, labelled)
    body = head.split(b"\n", plan.body)[-1]
    batches = Parser(source, form, plan.body + 1).batches(chain([body], blocks))
    if not layout.name:
        batches = _doubting_format(batches)
    if layout.roles[-1] == roles.PAYLOAD or layout.roles[-1] >= roles.BYTE:
        batches = batches if roles.LENGTH in layout.roles else checking_last_line(batches, source)
    if timed and not (options.time_unit or options.time_deltas or layout.name == "Iceman"):
        batches = refusing_impossible_rates(batches, source.name, layout.time_unit)
    return counted_from_one(batches) if layout.first_bus else batches


def _doubting_format(batches: Iterator[Frames]) -> Iterator[Frames]:
    """Any text may have the words "ID" and "data" in a line. A table also has rows that fit."""
    try:
        yield from islice(batches, 1)
    except Damage as damage:
        what = f"this is no known format of capture, and as a table it fails: {damage}"
        raise Damage(what, damage.place) from damage
    yield from batches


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
