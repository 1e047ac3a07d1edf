"""The parser of table rows. What each column holds comes from a layout."""

from typing import NamedTuple

import numpy as np

from iceman_edge.captures.fields import (
    BAD_DATA,
    BAD_ID,
    BAD_LENGTH,
    BAD_TIME,
    COLON,
    COMMA,
    DONE,
    EXTRA_FIELD,
    LINE_FEED,
    LOWER_CASE,
    LOWER_X,
    MINUS,
    MISSING_FIELD,
    NEEDS_FD_WIDTH,
    NEW_WORD,
    NO_TIME,
    POINT,
    QUOTE,
    SPACE,
    TAB,
    WRONG_LENGTH,
    ZERO,
    Bytes,
    byte_at,
    digit_at,
    is_blank,
    is_length,
    look_up,
    read_time,
)
from iceman_edge.captures.parsing import Columns, Stop
from iceman_edge.captures.protocol import FD_LENGTHS, MAX_EXTENDED_ID, MAX_STANDARD_ID
from iceman_edge.captures.roles import BYTE, CHANNEL, ID, LABEL, LENGTH, PAYLOAD, SKIP, TIME
from iceman_edge.frames import CLASSIC_BYTES, ERROR, EXTENDED, FD, FD_BYTES, REMOTE
from iceman_edge.jit import inline, kernel

_SEXTETS = np.full(256, 64, np.uint8)
_SEXTETS[list(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")] = range(64)
_MISSING = tuple(int.from_bytes(word) for word in (b"", b"-", b"na", b"n/a", b"nan", b"null"))
EQUALS, BRACKET, END_BRACKET = b"=[]"


class Dialect(NamedTuple):
    """`time_power` is a value of `TIME_UNITS`. `length_unit` is 8 where lengths are in bits."""

    delimiter: int
    id_base: int
    data_base: int
    time_power: int
    length_unit: int
    states_format: bool


@inline
def _next_field(text: Bytes, at: int, delimiter: int) -> tuple[int, int, int]:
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
    while byte_at(text, at) != delimiter and byte_at(text, at) != LINE_FEED:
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
def _whole_field(text: Bytes, start: int, end: int, base: int) -> tuple[int, int]:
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
def _is_missing(text: Bytes, start: int, end: int) -> bool:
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
def _read_payload(text: Bytes, at: int, end: int, base: int, data: Bytes, row: int) -> int:
    """Bytes in one field, run together or apart. Returns how many there are, or -1."""
    step = 6 if base == 64 else 4 if base == 16 else 1
    count = value = bits = 0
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
        if base == 16 and end > at + 2 and byte_at(text, at) == ZERO:
            at += 2 * (byte_at(text, at + 1) | LOWER_CASE == LOWER_X)
        first, value, bits = at, 0, 0
        while at < end:
            digit = np.int64(_SEXTETS[byte_at(text, at)]) if base == 64 else digit_at(text, at)
            if digit >= base:
                break
            value = (value << step | digit) & 0xFFFF  # type: ignore[assignment]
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


@inline
def _settle_length(stated: int, count: int, flags: int, padded: bool) -> int:
    """The length of a frame with `count` bytes in its row, or -1. A DLC may be a CAN FD code."""
    length = count if stated < 0 else stated
    if CLASSIC_BYTES < stated < len(FD_LENGTHS) and stated != count:
        classic = count <= CLASSIC_BYTES and not flags & FD
        length = CLASSIC_BYTES if classic else FD_LENGTHS[stated]
    if flags & REMOTE:
        return length if length <= CLASSIC_BYTES else -1
    if flags & ERROR:
        length = min(length, count)
    fits = count == length or (count > length and (padded or count == CLASSIC_BYTES))
    return length if fits and is_length(length) else -1


@kernel
def parse_rows(
    roles: Bytes, dialect: Dialect, text: Bytes, at: int, row: int, words: Bytes, columns: Columns
) -> Stop:
    times, ids, flags, lengths, channels, data, attacks = columns
    stop, line, role, start, end = DONE, at, SKIP, at, at
    while at < len(text):
        line = at
        while is_blank(byte_at(text, at)) or byte_at(text, at) == dialect.delimiter:
            at += 1
        if byte_at(text, at) == LINE_FEED:
            at += 1
            continue
        at = line
        time = identifier = digits = flag = channel = label = count = column = 0
        stated = -1
        more, padded, gap = True, False, False
        while stop == DONE and (more or column < len(roles)):
            role = byte_at(roles, column) if column < len(roles) else SKIP
            present, field = more, at
            start = end = at
            if more:
                start, end, at = _next_field(text, at, dialect.delimiter)
                more = byte_at(text, at) != LINE_FEED
                at += more
            if role == BYTE:
                value, _ = _whole_field(text, start, end, dialect.data_base)
                padded = True
                if value < 0 and _is_missing(text, start, end):
                    gap = True
                elif 0 <= value <= 0xFF and not gap:
                    if count < data.shape[1]:
                        data[np.uintp(row), np.uintp(count)] = value
                    count += 1
                elif 0 <= stated <= count and value < 0:
                    # A short frame, after which the other columns have moved left.
                    at, more = field, True
                    while column + 1 < len(roles) and roles[column + 1] == BYTE:
                        column += 1
                else:
                    stop = BAD_DATA
            elif role == SKIP:
                if column >= len(roles) and end > start:
                    stop = EXTRA_FIELD
            elif role == PAYLOAD:
                count = _read_payload(text, start, end, dialect.data_base, data, row)
                if count < 0:
                    stop = BAD_DATA
            elif not present:
                stop = MISSING_FIELD
            elif role == TIME:
                comma = dialect.delimiter != COMMA or byte_at(text, end) == QUOTE
                time, last = read_time(text, start, dialect.time_power, comma)
                if time == NO_TIME or last != end:
                    stop = BAD_TIME
            elif role == ID:
                identifier, digits = _whole_field(text, start, end, dialect.id_base)
                if not 0 <= identifier <= MAX_EXTENDED_ID:
                    stop = BAD_ID
            elif role == LENGTH:
                value, _ = _whole_field(text, start, end, 10)
                stated = value // dialect.length_unit
                if not 0 <= stated <= FD_BYTES or stated * dialect.length_unit != value:
                    stop = BAD_LENGTH
            else:
                meaning = look_up(words, role, text, start, end)
                if meaning < 0:
                    stop = NEW_WORD
                elif role == CHANNEL:
                    channel = meaning
                elif role == LABEL:
                    label = meaning
                else:
                    flag |= meaning
            column += 1
        if stop != DONE:
            break

        length = _settle_length(stated, count, flag, padded)
        if length < 0 or length > data.shape[1]:
            stop = WRONG_LENGTH if length < 0 else NEEDS_FD_WIDTH
            break
        out = np.uintp(row)
        for unused in range(0 if flag & REMOTE else length, min(count, data.shape[1])):
            data[out, unused] = 0
        if length > CLASSIC_BYTES:
            flag |= FD
        spelled_long = digits == 8 and dialect.id_base == 16 and not dialect.states_format
        if flag & ERROR:
            flag &= ~EXTENDED
        elif identifier > MAX_STANDARD_ID or spelled_long:
            flag |= EXTENDED
        times[out], ids[out], flags[out] = time, identifier, flag
        lengths[out], channels[out], attacks[out] = length, channel, label
        row += 1
        at += 1
    return stop, row, line, role, start, end
