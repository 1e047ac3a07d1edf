"""The cells of a table row, however they are quoted, spaced and spelled."""

import numpy as np

from iceman_edge.captures.protocol import MAX_EXTENDED_ID
from iceman_edge.captures.text.fast_digits import binary_digits, holds_byte
from iceman_edge.captures.text.fields import (
    COLON,
    COMMA,
    LINE_FEED,
    LOWER_CASE,
    LOWER_X,
    MINUS,
    POINT,
    QUOTE,
    SPACE,
    TAB,
    ZERO,
    Bytes,
    byte_at,
    digit_at,
    is_blank,
    read_pairs,
)
from iceman_edge.jit import inline, wide

_SEXTETS = np.full(256, 64, np.uint8)
_SEXTETS[list(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")] = range(64)
_MISSING = tuple(int.from_bytes(word) for word in (b"", b"-", b"na", b"n/a", b"nan", b"null"))
EQUALS, BRACKET, END_BRACKET = b"=[]"


@inline
def ends_field(text: Bytes, at: int, delimiter: int) -> bool:
    return (byte_at(text, at) == delimiter) | (byte_at(text, at) == LINE_FEED)


@inline
def next_field(text: Bytes, at: int, delimiter: int) -> tuple[int, int, int]:
    """A field without its blanks and quotes, and the delimiter or line feed after it."""
    while byte_at(text, at) == SPACE or (byte_at(text, at) == TAB and delimiter != TAB):
        at += 1
    start = at
    quoted = byte_at(text, at) == QUOTE
    inside = quoted
    while inside and byte_at(text, at) != LINE_FEED:
        at += 1
        inside = byte_at(text, at) != QUOTE
        if not inside and byte_at(text, at + 1) == QUOTE:
            at += 1
            inside = True
    while not holds_byte(text, at, delimiter) | holds_byte(text, at, LINE_FEED):
        at += 8
    while not ends_field(text, at, delimiter):
        at += 1
    end = at
    while end > start and is_blank(byte_at(text, end - 1)):
        end -= 1
    if quoted and end > start + 1 and byte_at(text, end - 1) == QUOTE:
        start, end = start + 1, end - 1
        while end > start and is_blank(byte_at(text, end - 1)):
            end -= 1
        while end > start and is_blank(byte_at(text, start)):
            start += 1
    return start, end, at


@inline
def _read_number(text: Bytes, at: int, end: int, base: int) -> tuple[int, int, int]:
    """A number, which `0x` makes hexadecimal; how many digits it has; and where it ends."""
    if end > at + 2 and byte_at(text, at + 1) | LOWER_CASE == LOWER_X and byte_at(text, at) == ZERO:
        at, base = at + 2, 16
    value, first = 0, at
    while at < end and digit_at(text, at) < base and value <= MAX_EXTENDED_ID:
        value = value * base + digit_at(text, at)
        at += 1
    return value, at - first, at


@inline
def whole_field(text: Bytes, start: int, end: int, base: int) -> tuple[int, int]:
    """The number that fills a field, or -1. A data frame may have saved it as `290.0`."""
    value, digits, at = _read_number(text, start, end, base)
    if at + 1 < end and (byte_at(text, at) == POINT) | (byte_at(text, at) == COMMA):
        zeros = at + 1
        while zeros < end and byte_at(text, zeros) == ZERO:
            zeros += 1
        # Three zeros may be a group of thousands.
        at = at if zeros == at + 4 else zeros
    return value if at == end and digits else -1, digits


@inline
def is_missing(text: Bytes, start: int, end: int) -> bool:
    """Whether a field is empty, or one of the ways that tools spell an empty one."""
    spelling = 0
    for at in range(start, min(end, start + 5)):
        spelling = spelling << 8 | byte_at(text, at) | LOWER_CASE
    missing = False
    for known in _MISSING:
        missing |= spelling == known
    return missing


@inline
def _is_separator(byte: int) -> bool:
    marks = (byte == COMMA) | (byte == COLON) | (byte == MINUS)
    return marks | is_blank(byte) | (byte == BRACKET) | (byte == END_BRACKET)


@inline
def read_payload(text: Bytes, at: int, end: int, base: int, data: Bytes, row: int) -> int:
    """Bytes in one field, run together or apart. Returns how many there are, or -1."""
    step = 6 if base == 64 else 4 if base == 16 else 1
    count = value = bits = 0
    if base == 16:
        count, at = read_pairs(text, at, data, row, 0)
        # An odd digit is left over: the loop below must see the whole group to refuse it.
        if at < end and digit_at(text, at) < 16:
            count, at = 0, at - 2 * count
    while base == 2 and count < data.shape[1] and at + 8 <= end:
        if binary_digits(text, at) < 0:
            break
        data[np.uintp(row), np.uintp(count)] = binary_digits(text, at)
        count += 1
        at += 8
    while at < end and count >= 0:
        if _is_separator(byte_at(text, at)) or (base == 64 and byte_at(text, at) == EQUALS):
            at += 1
            continue
        if base == 10:
            value, digits, at = _read_number(text, at, end, base)
            if digits == 0 or value > 0xFF:
                count = -1
                break
            if count < data.shape[1]:
                data[row, count] = value
            count += 1
            continue
        if base == 16 and end > at + 1 and byte_at(text, at) == ZERO:
            at += 2 * (byte_at(text, at + 1) | LOWER_CASE == LOWER_X)
            if at == end and count == 0:
                break
        first, value, bits = at, 0, 0
        while at < end:
            digit = wide(_SEXTETS[byte_at(text, at)]) if base == 64 else digit_at(text, at)
            if digit >= base:
                break
            value = (value << step | digit) & 0xFFFF
            bits += step
            at += 1
            lone_digit = base == 16 and at == first + 1 and (at == end or digit_at(text, at) >= 16)
            if bits >= 8 or lone_digit:
                bits = max(bits - 8, 0)
                if count < data.shape[1]:
                    data[np.uintp(row), np.uintp(count)] = value >> bits & 0xFF
                count += 1
        if at == first or (bits and base != 64):
            count = -1
    return count
