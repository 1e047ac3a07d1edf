"""The pieces of a line that both text parsers read: numbers, bytes and known words.

No loop steps past a line feed, no look ahead reaches more than eight bytes past one, and every text
ends with `PADDING`. So no index leaves the text.
"""

import numpy as np

from iceman_edge.captures.protocol import FD_LENGTHS
from iceman_edge.captures.text.fast_digits import Bytes
from iceman_edge.frames import CLASSIC_BYTES, FD_BYTES
from iceman_edge.jit import inline, wide

# Why a parser stopped. It goes on after the first three, once its caller has dealt with them.
(
    DONE,
    NEEDS_FD_WIDTH,
    NEW_WORD,
    BAD_LINE,
    BAD_TIME,
    BAD_ID,
    BAD_LENGTH,
    BAD_DATA,
    WRONG_LENGTH,
    EXTRA_FIELD,
    MISSING_FIELD,
) = range(11)

PADDING = b"\n" * 16
TAB, LINE_FEED, SPACE, QUOTE, HASH = b'\t\n "#'
PLUS, COMMA, MINUS, POINT, COLON, ZERO = b"+,-.:0"
LOWER_X = ord("x")
LOWER_CASE = 0x20


NOT_A_DIGIT = 0xFF
_DIGITS = np.full(256, NOT_A_DIGIT, np.uint8)
_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_IS_LENGTH = np.isin(np.arange(FD_BYTES + 1), FD_LENGTHS)

# A row of the table of known words: its kind, its meaning, its size, and then its bytes.
WORD_HEAD = 3
MAX_WORD_BYTES = 125


@inline
def byte_at(text: Bytes, at: int) -> int:
    # An unsigned index spares the test for a negative one.
    return wide(text[np.uintp(at)])


@inline
def digit_at(text: Bytes, at: int) -> int:
    return wide(_DIGITS[text[np.uintp(at)]])


@inline
def is_blank(byte: int) -> bool:
    return (byte == SPACE) | (byte == TAB)


@inline
def is_length(count: int) -> bool:
    """Whether a frame can carry this many bytes."""
    return count <= CLASSIC_BYTES or (count <= FD_BYTES and _IS_LENGTH[count])


@inline
def skip_blanks(text: Bytes, at: int) -> int:
    while is_blank(byte_at(text, at)):
        at += 1
    return at


@inline
def end_of_word(text: Bytes, at: int) -> int:
    while byte_at(text, at) > SPACE:
        at += 1
    return at


@inline
def end_of_line(text: Bytes, at: int) -> int:
    while byte_at(text, at) != LINE_FEED:
        at += 1
    return at


@inline
def read_digits(text: Bytes, at: int, base: int) -> tuple[int, int]:
    """A whole number, and where it ends. Reading stops early on one of more than 40 bits."""
    value = 0
    while digit_at(text, at) < base and value < 1 << 40:
        value = value * base + digit_at(text, at)
        at += 1
    return value, at


@inline
def read_pairs(text: Bytes, at: int, data: Bytes, row: int, count: int) -> tuple[int, int]:
    """Add pairs of hexadecimal digits to a row while they fit. Returns the count and the end."""
    while count < data.shape[1]:
        high, low = digit_at(text, at), digit_at(text, at + 1)
        if high | low >= 16:
            break
        data[np.uintp(row), np.uintp(count)] = high << 4 | low
        count += 1
        at += 2
    return count, at


@inline
def look_up(words: Bytes, kind: int, text: Bytes, start: int, end: int) -> int:
    """The meaning of a word, or -1 if it is new."""
    size = end - start
    meaning, row = -1, 0
    while meaning < 0 and row < len(words):
        word = np.uintp(row)
        if words[word, 0] == kind and words[word, 2] == size:
            same = 0
            while same < size and words[word, np.uintp(WORD_HEAD + same)] == byte_at(
                text, start + same
            ):
                same += 1
            if same == size:
                meaning = words[word, 1]
        row += 1
    return meaning
