"""The parser of table rows. What each column holds comes from a layout."""

from typing import NamedTuple

import numpy as np

from iceman_edge.captures.protocol import FD_LENGTHS, MAX_EXTENDED_ID, MAX_STANDARD_ID
from iceman_edge.captures.text.cells import is_missing, next_field, read_payload, whole_field
from iceman_edge.captures.text.fields import (
    BAD_DATA,
    BAD_ID,
    BAD_LENGTH,
    BAD_TIME,
    COMMA,
    DONE,
    EXTRA_FIELD,
    LINE_FEED,
    MISSING_FIELD,
    NEEDS_FD_WIDTH,
    NEW_WORD,
    QUOTE,
    WRONG_LENGTH,
    Bytes,
    byte_at,
    digit_at,
    is_blank,
    is_length,
    look_up,
    read_digits,
)
from iceman_edge.captures.text.parsing import Columns, Stop
from iceman_edge.captures.text.roles import (
    BARE_ERROR,
    BYTE,
    CHANNEL,
    ID,
    LABEL,
    LENGTH,
    PAYLOAD,
    SKIP,
    TIME,
)
from iceman_edge.captures.text.times import NO_TIME, read_time
from iceman_edge.frames import CLASSIC_BYTES, ERROR, EXTENDED, FD, FD_BYTES, REMOTE
from iceman_edge.jit import inline, kernel


class Dialect(NamedTuple):
    """`time_power` is a value of `TIME_UNITS`. `length_unit` is 8 where lengths are in bits.

    With `long_ids_are_extended`, eight digits mark an ID of 29 bits.
    """

    delimiter: int
    id_base: int
    data_base: int
    time_power: int
    length_unit: int
    long_ids_are_extended: bool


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


@inline
def _overflow(roles: Bytes, column: int, stated: int) -> int:
    """The role of a cell past the header, which names only eight of a CAN FD frame's bytes."""
    last = byte_at(roles, len(roles) - 1)
    role = last + column + 1 - len(roles)
    return role if last >= BYTE and stated > CLASSIC_BYTES and role < BYTE + FD_BYTES else SKIP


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
        time = identifier = digits = flag = channel = label = count = given = column = 0
        stated = -1
        more = True
        while stop == DONE and (more or column < len(roles)):
            # Most of a table is plain bytes, which need none of the care below.
            while more and column < len(roles) and byte_at(roles, column) >= BYTE:
                place = byte_at(roles, column) - BYTE
                high, low = digit_at(text, at), digit_at(text, at + 1)
                value, end = high * dialect.data_base + low, at + 2
                if max(high, low) >= dialect.data_base or byte_at(text, end) != dialect.delimiter:
                    value, end = read_digits(text, at, dialect.data_base)
                plain = end > at and byte_at(text, end) == dialect.delimiter
                if not plain or value > 0xFF or place >= data.shape[1]:
                    break
                data[np.uintp(row), np.uintp(place)] = value
                count, given, column, at = max(count, place + 1), given + 1, column + 1, end + 1

            role = (
                byte_at(roles, column) if column < len(roles) else _overflow(roles, column, stated)
            )
            present, field = more, at
            start = end = at
            if more:
                start, end, at = next_field(text, at, dialect.delimiter)
                more = byte_at(text, at) != LINE_FEED
                at += more
            if role >= BYTE:
                value, _ = whole_field(text, start, end, dialect.data_base)
                place = role - BYTE
                if 0 <= value <= 0xFF:
                    if place < data.shape[1]:
                        data[np.uintp(row), np.uintp(place)] = value
                    count, given = max(count, place + 1), given + 1
                elif not is_missing(text, start, end):
                    if value >= 0 or not 0 <= stated <= place:
                        stop = BAD_DATA
                    # Otherwise the frame is short, and the columns after it have moved left.
                    at, more = field, True
                    while column + 1 < len(roles) and roles[column + 1] >= BYTE:
                        column += 1
            elif role == SKIP:
                if column >= len(roles) and end > start:
                    stop = EXTRA_FIELD
            elif role == PAYLOAD:
                count = read_payload(text, start, end, dialect.data_base, data, row)
                if count < 0:
                    stop = BAD_DATA
            elif not present:
                stop = MISSING_FIELD
            elif role == TIME:
                comma = dialect.delimiter != COMMA or byte_at(text, end) == QUOTE
                time, last = read_time(text, start, dialect.time_power, comma)
                if time == NO_TIME or last != end:
                    stop = BAD_TIME
            elif role == ID and flag & BARE_ERROR:
                stated = 0
            elif role == ID:
                identifier, digits = whole_field(text, start, end, dialect.id_base)
                if not 0 <= identifier <= MAX_EXTENDED_ID:
                    stop = BAD_ID
            elif role == LENGTH:
                value, _ = whole_field(text, start, end, 10)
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

        length = -1 if 0 < given < count else _settle_length(stated, count, flag, given > 0)
        if length < 0 or length > data.shape[1]:
            stop = WRONG_LENGTH if length < 0 else NEEDS_FD_WIDTH
            break
        out = np.uintp(row)
        for unused in range(0 if flag & REMOTE else length, min(count, data.shape[1])):
            data[out, unused] = 0
        if length > CLASSIC_BYTES:
            flag |= FD
        if flag & ERROR:
            flag &= ~(EXTENDED | BARE_ERROR)
        elif identifier > MAX_STANDARD_ID or (digits == 8 and dialect.long_ids_are_extended):
            flag |= EXTENDED
        times[out], ids[out], flags[out] = time, identifier, flag
        lengths[out], channels[out], attacks[out] = length, channel, label
        row += 1
        at += 1
    return stop, row, line, role, start, end
