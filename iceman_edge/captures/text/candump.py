"""candump's log format and screen format."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from iceman_edge.captures import printing
from iceman_edge.captures.channels import Channels
from iceman_edge.captures.labels import Labels
from iceman_edge.captures.last_line import checking_last_line
from iceman_edge.captures.omissions import CUT, LOST
from iceman_edge.captures.options import ReadOptions
from iceman_edge.captures.protocol import ERROR_FLAG
from iceman_edge.captures.source import Source, quote
from iceman_edge.captures.text import fields, terminal
from iceman_edge.captures.text.candump_kernel import CHANNEL, NO_LABEL, parse_candump
from iceman_edge.captures.text.parsing import Format, Parser
from iceman_edge.frames import BITRATE_SWITCH, ERROR, EXTENDED, FD, REMOTE, Frames

_LOG_NOTES = re.compile(rb"[^\[{#]*\w#\S*[ \t]*(.*)")
_NEUTRAL_NOTES = {"r", "t", "rx", "tx", "errorframe"}
# What `candump -e` prints under an error frame.
_ERROR_DETAIL = re.compile(r"\t[a-z-]+(\{.*\})?\s*")
_COMPLAINTS = {
    fields.BAD_LINE: "{line} is not a candump line like the first",
    fields.BAD_TIME: "{field} is not a time",
    fields.BAD_ID: "{field} does not start with a CAN ID",
    fields.BAD_LENGTH: "{field} is not the length of a frame",
    fields.BAD_DATA: "the data of {field} is not whole bytes of a CAN or CAN FD frame",
    fields.WRONG_LENGTH: "the data is not the {field} bytes that the line states",
    fields.EXTRA_FIELD: "{field} follows the frame, but the first line has no label",
    fields.MISSING_FIELD: "the label is missing",
}


def read_candump(
    source: Source, head: bytearray, blocks: Iterable[bytearray], options: ReadOptions
) -> Iterator[Frames]:
    """The first whole line says whether the log has times and labels."""
    channels, labels = Channels(), Labels(options)
    first, *others = terminal.first_candump_lines(head)
    if others and terminal.is_cut(first, others[0]):
        source.omissions.add(CUT, quote(first.decode(errors="replace")))
        head, first = terminal.without_codes(head).replace(first, b"", 1), others[0]
    notes = _LOG_NOTES.match(first)
    words = notes[1].decode(errors="replace").lower().split() if notes else []
    timed, labelled = first.lstrip().startswith(b"("), not _NEUTRAL_NOTES.issuperset(words)

    def meaning(kind: int, word: str) -> int:
        if kind == CHANNEL:
            return channels.index(word)
        if word.lower() in _NEUTRAL_NOTES:
            return NO_LABEL
        if not labelled:
            raise ValueError(f"{quote(word)} follows the end of the frame")
        return labels.is_attack(word)

    def ignores(line: str) -> bool:
        if line.startswith("DROPCOUNT:"):
            source.omissions.add(LOST, quote(line, 120))
            return True
        return bool(_ERROR_DETAIL.fullmatch(line))

    parse = partial(parse_candump, timed, labelled)
    excuses = terminal.Surroundings(source.omissions).excuses
    form = Format(parse, meaning, _COMPLAINTS, ignores, channels, timed, labelled, excuses)
    text = (terminal.without_codes(block, source.omissions) for block in chain([head], blocks))
    batches = Parser(source, form).batches(text)
    return checking_last_line(batches, source) if notes else batches


def format_frames(frames: Frames) -> bytes:
    """Lines as `candump -L` writes them."""
    remote, fd, error = ((frames.flags & flag) != 0 for flag in (REMOTE, FD, ERROR))
    names = [re.sub(r"[\s\x00-\x1f]", "_", name) for name in frames.channels]
    marks = ["", *(f"#{bits}" for bits in range(4)), "R", *(f"R{size}" for size in range(1, 9))]
    fd_bits = frames.flags // BITRATE_SWITCH & 3
    return printing.lines(
        "(",
        printing.seconds(frames.time),
        ") ",
        printing.choice(names, frames.channel),
        " ",
        printing.identifiers(
            frames.id | error * np.uint32(ERROR_FLAG), (frames.flags & (EXTENDED | ERROR)) != 0
        ),
        "#",
        printing.choice(marks, np.where(remote, 5 + frames.length, fd * (1 + fd_bits))),
        printing.payloads(frames, spaced=False),
    )
