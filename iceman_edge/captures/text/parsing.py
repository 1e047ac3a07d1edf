"""Runs a text parser over blocks of lines, and turns its stops into batches or messages."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from iceman_edge.captures.channels import Channels
from iceman_edge.captures.source import Damage, fault_at, quote
from iceman_edge.captures.text import fields
from iceman_edge.captures.text.fields import Bytes
from iceman_edge.frames import CLASSIC_BYTES, FD_BYTES, Frames

MAX_WORDS = 1024

Columns = tuple[np.ndarray, ...]
# Why the parser stopped; frames so far; the start of the line; the kind, start and end of a field.
Stop = tuple[int, int, int, int, int, int]


@dataclass(frozen=True)
class Format:
    """A text format.

    `parse(text, at, row, words, columns)` fills the columns from `row` on, with the lines from
    `at` on. `meaning(kind, word)` explains a new word with a byte, or raises ValueError.
    `complaints` words each fault, and `ignores(line)` picks faulty lines that hold no frame.
    """

    parse: Callable[[Bytes, int, int, Bytes, Columns], Stop]
    meaning: Callable[[int, str], int]
    complaints: Mapping[int, str]
    ignores: Callable[[str], bool]
    channels: Channels
    timed: bool
    labelled: bool


class Parser:
    def __init__(self, name: str, form: Format, first_line: int = 1) -> None:
        self.line = first_line
        self._name = name
        self._format = form
        self._frames_read = 0
        self._width = CLASSIC_BYTES
        self._words = np.zeros((0, fields.WORD_HEAD + fields.MAX_WORD_BYTES), np.uint8)

    def batches(self, blocks: Iterable[bytearray]) -> Iterator[Frames]:
        """The frames of each block. Those before a fault are yielded before it is raised."""
        try:
            for block in blocks:
                frames, fault = self._parse(block)
                self._frames_read += len(frames)
                if len(frames):
                    yield frames
                if fault:
                    raise Damage(fault)
        except Damage as damage:
            raise fault_at(self._name, self.line, str(damage), self._frames_read) from None

    def _parse(self, block: bytearray) -> tuple[Frames, str | None]:
        block += fields.PADDING
        text = np.frombuffer(block, np.uint8)
        lines = int(np.count_nonzero(text == fields.LINE_FEED)) - len(fields.PADDING)
        frames, attack = Frames.zeros(lines, self._width), np.zeros(lines, np.bool_)
        at = row = 0
        fault = None
        while not fault:
            columns = frames.time, frames.id, frames.flags, frames.length, frames.channel
            stop, row, at, kind, start, end = self._format.parse(
                text, at, row, self._words, (*columns, frames.data, attack)
            )
            if stop == fields.DONE:
                break
            frames.data[row] = 0
            line_end = block.index(b"\n", at)
            line = block[at:line_end].decode(errors="replace")
            if stop == fields.NEEDS_FD_WIDTH:
                self._width = FD_BYTES
                frames = replace(frames, data=frames.payload(FD_BYTES))
            elif self._format.ignores(line):
                at = line_end + 1
            elif stop == fields.NEW_WORD:
                fault = self._learn(kind, block[start:end])
            else:
                field = quote(block[start:end].decode(errors="replace"))
                fault = self._format.complaints[stop].format(field=field, line=quote(line))
        self.line += block.count(b"\n", 0, at) if fault else lines
        frames = replace(
            frames,
            attack=attack if self._format.labelled else None,
            channels=self._format.channels.names,
            timed=self._format.timed,
        )
        return frames[:row], fault

    def _learn(self, kind: int, word: bytearray) -> str | None:
        if len(word) > fields.MAX_WORD_BYTES:
            return f"a label or a channel's name is longer than {fields.MAX_WORD_BYTES} bytes"
        if len(self._words) == MAX_WORDS:
            return f"there are more than {MAX_WORDS:,} different labels and channels"
        try:
            meaning = self._format.meaning(kind, word.decode(errors="replace"))
        except ValueError as error:
            return str(error)
        entry = bytes([kind, meaning, len(word)]) + word.ljust(fields.MAX_WORD_BYTES)
        self._words = np.vstack([self._words, np.frombuffer(entry, np.uint8)])
        return None
