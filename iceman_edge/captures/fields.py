"""The pieces of a line that both text parsers read: times, numbers and known words.

No loop steps past a line feed, no look ahead reaches more than eight bytes past one, and every text
ends with `PADDING`. So no index leaves the text.
"""

import numpy as np

from iceman_edge.captures.eights import Bytes, decimal_digits
from iceman_edge.captures.protocol import FD_LENGTHS
from iceman_edge.frames import CLASSIC_BYTES, FD_BYTES, SECOND
from iceman_edge.jit import inline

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
LOWER_E, LOWER_X, UPPER_T, UPPER_Z = b"exTZ"
LOWER_CASE = 0x20

NO_TIME = -(2**63)
_MAX_MANTISSA = 10**17

NOT_A_DIGIT = 0xFF
_DIGITS = np.full(256, NOT_A_DIGIT, np.uint8)
_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_IS_LENGTH = np.isin(np.arange(FD_BYTES + 1), FD_LENGTHS)
_MONTH_STARTS = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])

# A row of the table of known words: its kind, its meaning, its size, and then its bytes.
WORD_HEAD = 3
MAX_WORD_BYTES = 125


@inline
def byte_at(text: Bytes, at: int) -> int:
    # An unsigned index spares the test for a negative one.
    return np.int64(text[np.uintp(at)])  # type: ignore[return-value]


@inline
def digit_at(text: Bytes, at: int) -> int:
    return np.int64(_DIGITS[text[np.uintp(at)]])  # type: ignore[return-value]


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
def read_time(text: Bytes, start: int, power: int, comma: bool) -> tuple[int, int]:
    """A decimal number times 10**power, or a date, in microseconds; and where it ends.

    The arithmetic is on integers, and rounds to nearest. `comma` allows a decimal comma.
    """
    negative = byte_at(text, start) == MINUS
    at = first = start + negative
    value = decimal_digits(text, at, 8)
    at, value = at + 8 * (value >= 0), max(value, 0)
    while digit_at(text, at) < 10:
        if value < _MAX_MANTISSA:
            value = value * 10 + digit_at(text, at)
        else:
            power += 1
        at += 1
    if byte_at(text, at) == MINUS and at == start + 4:
        return _read_date(text, at, value)
    digits = at - first
    if byte_at(text, at) == POINT or (comma and byte_at(text, at) == COMMA):
        at += 1
        micros = decimal_digits(text, at, 6)
        if micros >= 0 and value < _MAX_MANTISSA // SECOND:
            value, power, digits, at = value * SECOND + micros, power - 6, digits + 6, at + 6
        while digit_at(text, at) < 10:
            if value < _MAX_MANTISSA:
                value = value * 10 + digit_at(text, at)
                power -= 1
            digits += 1
            at += 1
    if byte_at(text, at) | LOWER_CASE == LOWER_E:
        sign = byte_at(text, at + 1)
        first = at + 1 + ((sign == MINUS) | (sign == PLUS))
        exponent, at = read_digits(text, first, 10)
        power += -exponent if sign == MINUS else exponent
        if at == first or exponent > 99:
            digits = 0
    while power < 0:
        value = (value + 5 * (power == -1)) // 10
        power += 1
    while power > 0 and 0 < value < _MAX_MANTISSA and digits:
        value *= 10
        power -= 1
    if digits == 0 or value >= _MAX_MANTISSA:
        return NO_TIME, at
    return -value if negative else value, at


@inline
def _read_date(text: Bytes, at: int, year: int) -> tuple[int, int]:
    """The rest of `2024-05-17 09:30:00.25`, taken as UTC."""
    month, at = _read_part(text, at, MINUS, 12)
    day, at = _read_part(text, at, MINUS, 31)
    hour, at = _read_part(text, at, UPPER_T if byte_at(text, at) == UPPER_T else SPACE, 23)
    minute, at = _read_part(text, at, COLON, 59)
    second, at = _read_part(text, at, COLON, 60)
    if min(year - 1, month - 1, day - 1, hour, minute, second) < 0:
        return NO_TIME, at
    leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))
    if day > _MONTH_STARTS[month] - _MONTH_STARTS[month - 1] + (leap & (month == 2)):
        return NO_TIME, at
    tenths, weight = 0, SECOND
    if byte_at(text, at) == POINT:
        at += 1
        while digit_at(text, at) < 10:
            tenths += weight * digit_at(text, at)
            weight //= 10
            at += 1
    past = year - (month <= 2)
    leap_days = past // 4 - past // 100 + past // 400 - 477
    days = (year - 1970) * 365 + leap_days + _MONTH_STARTS[month - 1] + day - 1
    seconds = ((days * 24 + hour) * 60 + minute) * 60 + second
    return seconds * SECOND + (tenths + 5) // 10, at + (byte_at(text, at) == UPPER_Z)


@inline
def _read_part(text: Bytes, at: int, mark: int, most: int) -> tuple[int, int]:
    value, end = -1, at
    if byte_at(text, at) == mark:
        value, end = read_digits(text, at + 1, 10)
    return value if end == at + 3 and value <= most else -1, end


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
