"""candump's log format and screen format."""

import logging
import re
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from iceman_edge.captures import printing
from iceman_edge.captures.channels import Channels
from iceman_edge.captures.labels import Labels
from iceman_edge.captures.options import ReadOptions
from iceman_edge.captures.source import Source, fault_at, quote
from iceman_edge.captures.text import fields
from iceman_edge.captures.text.candump_kernel import CHANNEL, ERROR_FLAG, NO_LABEL, parse_candump
from iceman_edge.captures.text.parsing import Format, Parser
from iceman_edge.frames import BITRATE_SWITCH, ERROR, EXTENDED, FD, REMOTE, Frames

log = logging.getLogger(__name__)

_LOG_NOTES = re.compile(rb"\w#\S*[ \t]+(.*)")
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
    source: Source, first: bytes, blocks: Iterable[bytearray], options: ReadOptions
) -> Iterator[Frames]:
    """The first line says whether the log has times and labels."""
    channels, labels = Channels(), Labels(options)
    notes = _LOG_NOTES.search(first)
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
            log.warning("%s: the logger lost frames: %s", source.name, quote(line, 120))
            return True
        return bool(_ERROR_DETAIL.fullmatch(line))

    parse = partial(parse_candump, timed, labelled)
    parser = Parser(
        source.name, Format(parse, meaning, _COMPLAINTS, ignores, channels, timed, labelled)
    )
    earlier, count = Frames.zeros(0), 0
    for frames in parser.batches(blocks):
        if source.ends_mid_line:
            _check_last_line(source.name, parser.line - 1, frames, earlier, count)
        earlier, count = frames, count + len(frames)
        yield frames


def _check_last_line(name: str, line: int, last: Frames, earlier: Frames, count: int) -> None:
    """A logger that is killed between two bytes leaves a line that still looks whole."""
    lengths = earlier.length[earlier.id == last.id[-1]]
    if len(lengths) and last.length[-1] < lengths.min():
        raise fault_at(name, line, "the log ends in the middle of this line", count)
    log.warning("%s, line %d: the line has no end, so the log may have been cut short", name, line)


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
