"""The parser of candump lines, in log format and in screen format."""

import numpy as np

from iceman_edge.captures.protocol import ERROR_FLAG, MAX_EXTENDED_ID, MAX_STANDARD_ID
from iceman_edge.captures.text.fields import (
    BAD_DATA,
    BAD_ID,
    BAD_LENGTH,
    BAD_LINE,
    BAD_TIME,
    DONE,
    EXTRA_FIELD,
    HASH,
    LINE_FEED,
    LOWER_CASE,
    MINUS,
    MISSING_FIELD,
    NEEDS_FD_WIDTH,
    NEW_WORD,
    POINT,
    SPACE,
    WRONG_LENGTH,
    Bytes,
    byte_at,
    digit_at,
    end_of_line,
    end_of_word,
    is_length,
    look_up,
    read_digits,
    read_pairs,
    skip_blanks,
)
from iceman_edge.captures.text.parsing import Columns, Stop
from iceman_edge.captures.text.times import NO_TIME, read_time
from iceman_edge.frames import (
    BITRATE_SWITCH,
    CLASSIC_BYTES,
    ERROR,
    ERROR_PASSIVE,
    EXTENDED,
    FD,
    FD_BYTES,
    REMOTE,
)
from iceman_edge.jit import inline, kernel

# Kinds of word. A note is what follows the data: a label (0 or 1), or a word that changes nothing.
CHANNEL, NOTE = range(2)
NO_LABEL = 2

OPEN, CLOSE, BRACKET, END_BRACKET, BRACE, END_BRACE = b"()[]{}"
UNDERSCORE, APOSTROPHE, LOWER_R, LOWER_T, LOWER_X, UPPER_B, UPPER_E = b"_'rtxBE"
_REMOTE_REQUEST = np.frombuffer(b"remote request", np.uint8)


@inline
def _read_log_body(text: Bytes, at: int, data: Bytes, row: int) -> tuple[int, int, int, int]:
    """What follows `ID#`. Returns a fault or DONE, the flags, the length and the end."""
    fault, flags, count = DONE, 0, 0
    if byte_at(text, at) | LOWER_CASE == LOWER_R:
        flags = REMOTE
        at += 1
        if digit_at(text, at) <= CLASSIC_BYTES:
            count = digit_at(text, at)
            at += 1
    else:
        if byte_at(text, at) == HASH and digit_at(text, at + 1) < 16:
            flags = FD | (digit_at(text, at + 1) & 3) * BITRATE_SWITCH
            at += 2
        count, at = read_pairs(text, at, data, row, 0)
        while byte_at(text, at) == POINT:
            count, at = read_pairs(text, at + 1, data, row, count)
    if byte_at(text, at) == UNDERSCORE and count == CLASSIC_BYTES and digit_at(text, at + 1) < 16:
        at += 2
    if flags & FD and data.shape[1] < FD_BYTES and digit_at(text, at) < 16:
        fault = NEEDS_FD_WIDTH
    elif byte_at(text, at) > SPACE or not is_length(count) or (count > CLASSIC_BYTES and not flags):
        fault = BAD_DATA
    return fault, flags, count, at


@inline
def _read_screen_body(text: Bytes, at: int, data: Bytes, row: int) -> tuple[int, int, int, int]:
    """`[2] 11 22`. A length of two digits marks CAN FD, and `{E}` is the raw DLC of 8 bytes."""
    raw = byte_at(text, at) == BRACE
    count, end = read_digits(text, at + 1, 16 if raw else 10)
    flags = FD if end == at + 3 else 0
    count = min(count, CLASSIC_BYTES) if raw else count
    closed = end > at + 1 and byte_at(text, end) == (END_BRACE if raw else END_BRACKET)
    if not closed or not is_length(count):
        return BAD_LENGTH, flags, count, at
    if count > data.shape[1]:
        return NEEDS_FD_WIDTH, flags, count, at
    at = skip_blanks(text, end + 1)
    same = 0
    while same < len(_REMOTE_REQUEST) and byte_at(text, at + same) | SPACE == _REMOTE_REQUEST[same]:
        same += 1
    if same == len(_REMOTE_REQUEST) and not flags:
        return DONE, REMOTE, count, at + same
    done = 0
    while done < count:
        high, low = digit_at(text, at), digit_at(text, at + 1)
        if high | low >= 16 or byte_at(text, at + 2) > SPACE:
            break
        data[np.uintp(row), np.uintp(done)] = high << 4 | low
        done += 1
        at = skip_blanks(text, at + 2)
    if byte_at(text, at) == APOSTROPHE:
        at = end_of_line(text, at)
    return DONE if done == count else WRONG_LENGTH, flags, count, at


@inline
def _read_extra_info(text: Bytes, at: int) -> tuple[int, int]:
    """The `RX B E` that `candump -x` prints before the ID."""
    flags = 0
    first = byte_at(text, at) | LOWER_CASE
    if (first == LOWER_R) | (first == LOWER_T) and byte_at(text, at + 1) | LOWER_CASE == LOWER_X:
        at = skip_blanks(text, at + 2)
        for letter, flag in ((UPPER_B, BITRATE_SWITCH), (UPPER_E, ERROR_PASSIVE)):
            if (byte_at(text, at) == letter) | (byte_at(text, at) == MINUS):
                flags |= flag if byte_at(text, at) == letter else 0
                at = skip_blanks(text, at + 1)
    return flags, at


@kernel
def parse_candump(
    timed: bool, labelled: bool, text: Bytes, at: int, row: int, words: Bytes, columns: Columns
) -> Stop:
    times, ids, flags, lengths, channels, data, attacks = columns
    stop, line, kind, start = DONE, at, CHANNEL, at
    while at < len(text):
        line = at
        start = at = skip_blanks(text, at)
        if (byte_at(text, at) == LINE_FEED) | (byte_at(text, at) == HASH):
            at = end_of_line(text, at) + 1
            continue
        if timed != (byte_at(text, at) == OPEN):
            stop = BAD_LINE
            break
        time = 0
        if timed:
            time, at = read_time(text, skip_blanks(text, at + 1), 6, True)
            if time == NO_TIME or byte_at(text, at) != CLOSE:
                stop = BAD_TIME
                break
            at = skip_blanks(text, at + 1)

        name, name_end = at, end_of_word(text, at)
        extra, start = _read_extra_info(text, skip_blanks(text, name_end))
        identifier, at = read_digits(text, start, 16)
        digits = at - start
        if digits == 0 or digits > 8 or identifier > ERROR_FLAG | MAX_EXTENDED_ID:
            stop = BAD_ID if digits else BAD_LINE
            break
        if byte_at(text, at) == HASH:
            stop, flag, length, at = _read_log_body(text, at + 1, data, row)
        else:
            at = skip_blanks(text, at)
            if (byte_at(text, at) != BRACKET) & (byte_at(text, at) != BRACE):
                stop = BAD_LINE
                break
            start = at
            stop, flag, length, at = _read_screen_body(text, at, data, row)
        if stop != DONE:
            break
        if identifier & ERROR_FLAG:
            flag |= ERROR
        elif digits == 8 or identifier > MAX_STANDARD_ID:
            flag |= EXTENDED

        channel = look_up(words, CHANNEL, text, name, name_end)
        if channel < 0:
            stop, start = NEW_WORD, name
            break
        label = NO_LABEL
        at = skip_blanks(text, at)
        while byte_at(text, at) != LINE_FEED and stop == DONE:
            start, at = at, end_of_word(text, at)
            note = look_up(words, NOTE, text, start, at)
            if at == start:
                stop = BAD_LINE
            elif note < 0:
                stop, kind = NEW_WORD, NOTE
            elif label == NO_LABEL:
                label = note
            at = skip_blanks(text, at)
        if stop == DONE and labelled == (label == NO_LABEL):
            stop = MISSING_FIELD if labelled else EXTRA_FIELD
        if stop != DONE:
            break

        out = np.uintp(row)
        times[out], ids[out], flags[out] = time, identifier & MAX_EXTENDED_ID, flag | extra
        lengths[out], channels[out], attacks[out] = length, channel, label == 1
        row += 1
        at += 1
    return stop, row, line, kind, start, end_of_word(text, start) if stop else start
