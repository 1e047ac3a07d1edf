"""Runs a text parser over blocks of lines, and turns its stops into batches or messages."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from iceman_edge.captures.channels import Channels
from iceman_edge.captures.source import UNREADABLE, Damage, Source, quote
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
    `excuses(line, following, number, frames_read)` picks those that are expected where they are.
    """

    parse: Callable[[Bytes, int, int, Bytes, Columns], Stop]
    meaning: Callable[[int, str], int]
    complaints: Mapping[int, str]
    ignores: Callable[[str], bool]
    channels: Channels
    timed: bool
    labelled: bool
    excuses: Callable[[str, str, int, int], bool] = lambda *_: False


class Parser:
    def __init__(self, source: Source, form: Format, first_line: int = 1) -> None:
        self._line = first_line
        self._source = source
        self._format = form
        self._frames_read = 0
        self._width = CLASSIC_BYTES
        self._words = np.zeros((0, fields.WORD_HEAD + fields.MAX_WORD_BYTES), np.uint8)

    def batches(self, blocks: Iterable[bytearray]) -> Iterator[Frames]:
        """The frames of each block. Those before damage are yielded before it is raised."""
        try:
            for block in blocks:
                frames, damage = self._parse(block)
                self._frames_read += len(frames)
                if len(frames):
                    yield frames
                if damage:
                    raise damage
        except Damage as damage:
            damage.place = f"line {self._line}"
            raise

    def _parse(self, block: bytearray) -> tuple[Frames, Damage | None]:
        block += fields.PADDING
        text = np.frombuffer(block, np.uint8)
        lines = int(np.count_nonzero(text == fields.LINE_FEED)) - len(fields.PADDING)
        frames, attack = Frames.zeros(lines, self._width), np.zeros(lines, np.bool_)
        at = row = 0
        counted, after, damage = -1, self._line + lines, None
        while not damage:
            columns = frames.time, frames.id, frames.flags, frames.length, frames.channel
            stop, row, at, kind, start, end = self._format.parse(
                text, at, row, self._words, (*columns, frames.data, attack)
            )
            if stop == fields.DONE:
                self._line = after
                break
            frames.data[row] = 0
            if at > counted:
                self._line += block.count(b"\n", max(counted, 0), at)
                counted, words, channels = at, self._words, len(self._format.channels)
            line_end = block.index(b"\n", at)
            line = block[at:line_end].decode(errors="replace")
            if stop == fields.NEEDS_FD_WIDTH:
                self._width = FD_BYTES
                frames = replace(frames, data=frames.payload(FD_BYTES))
                continue
            if not self._format.ignores(line):
                if stop != fields.NEW_WORD:
                    field = quote(block[start:end].decode(errors="replace"))
                    fault = self._format.complaints[stop].format(field=field, line=quote(line))
                elif not (fault := self._learn(kind, block[start:end])):
                    continue
                following = block[line_end + 1 : block.index(b"\n", line_end + 1)]
                damage = self._bad_line(line, following, fault, row, self._line == after - 1)
            # A line that gave no frame names no channel.
            at, self._words = line_end + 1, words
            self._format.channels.keep(channels)
        frames = replace(
            frames,
            attack=attack if self._format.labelled else None,
            channels=self._format.channels.names,
            timed=self._format.timed,
        )
        return frames[:row], damage

    def _bad_line(
        self, line: str, following: bytearray, fault: str, row: int, last: bool
    ) -> Damage | None:
        place = (following.decode(errors="replace"), self._line, self._frames_read + row)
        try:
            if line.startswith(UNREADABLE) or not self._format.excuses(line, *place):
                self._source.bad_line(line, self._line, fault, last)
        except Damage as damage:
            return damage
        return None

    def _learn(self, kind: int, word: bytearray) -> str:
        """Returns what is wrong with the word, if anything is."""
        if len(word) > fields.MAX_WORD_BYTES:
            return f"a label or a channel's name is longer than {fields.MAX_WORD_BYTES} bytes"
        if len(self._words) == MAX_WORDS:
            return f"there are more than {MAX_WORDS:,} different labels and channels"
        try:
            meaning = self._format.meaning(kind, word.decode())
        except UnicodeDecodeError:
            return f"{quote(word.decode(errors='replace'))} is not UTF-8; save the file as UTF-8"
        except ValueError as error:
            return str(error)
        entry = bytes([kind, meaning, len(word)]) + word.ljust(fields.MAX_WORD_BYTES)
        self._words = np.vstack([self._words, np.frombuffer(entry, np.uint8)])
        return ""
