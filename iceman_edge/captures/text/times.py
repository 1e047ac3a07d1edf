"""Times in text, as exact microseconds."""

import numpy as np

from iceman_edge.captures.protocol import MAX_SECONDS
from iceman_edge.captures.text.fast_digits import decimal_digits
from iceman_edge.captures.text.fields import (
    COLON,
    COMMA,
    LOWER_CASE,
    MINUS,
    PLUS,
    POINT,
    SPACE,
    Bytes,
    byte_at,
    digit_at,
    read_digits,
)
from iceman_edge.frames import SECOND
from iceman_edge.jit import inline

NO_TIME = -(2**63)
LOWER_E, UPPER_T, UPPER_Z = b"eTZ"
_MAX_MANTISSA = MAX_SECONDS * SECOND
_DAY = 86_400 * SECOND
_LEAP_DAYS_BEFORE_1970 = 477
_MONTH_STARTS = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


@inline
def read_time(text: Bytes, start: int, power: int, comma: bool) -> tuple[int, int]:
    """A decimal number times 10**power, or a date and time, in microseconds; and where it ends.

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
    dated = byte_at(text, at) == MINUS and at == start + 4
    if dated or (byte_at(text, at) == COLON and first == start < at <= start + 2):
        days, hour = 0, value
        if dated:
            days, hour, at = _read_date(text, at, value)
        time, at = _read_clock(text, at, hour)
        return NO_TIME if time == NO_TIME else days * _DAY + time, at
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
def _read_date(text: Bytes, at: int, year: int) -> tuple[int, int, int]:
    """The rest of `2024-05-17 09`: days since 1970, the hour (-1 for a bad date) and the end."""
    month, at = _read_part(text, at, MINUS, 12)
    day, at = _read_part(text, at, MINUS, 31)
    hour, at = _read_part(text, at, UPPER_T if byte_at(text, at) == UPPER_T else SPACE, 23)
    if min(year, month, day) < 1 or year > 4000:
        return 0, -1, at
    leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))
    if day > _MONTH_STARTS[month] - _MONTH_STARTS[month - 1] + (leap & (month == 2)):
        return 0, -1, at
    past = year - (month <= 2)
    leap_days = past // 4 - past // 100 + past // 400 - _LEAP_DAYS_BEFORE_1970
    return (year - 1970) * 365 + leap_days + _MONTH_STARTS[month - 1] + day - 1, hour, at


@inline
def _read_clock(text: Bytes, at: int, hour: int) -> tuple[int, int]:
    """The rest of `09:30:00.25+02:00`, in UTC. The fraction and the zone are optional."""
    minute, at = _read_part(text, at, COLON, 59)
    second, at = _read_part(text, at, COLON, 60)
    tenths, weight = 0, SECOND
    if byte_at(text, at) == POINT:
        at += 1
        while digit_at(text, at) < 10:
            tenths += weight * digit_at(text, at)
            weight //= 10
            at += 1
    sign = byte_at(text, at)
    zone_hours = zone_minutes = 0
    if (sign == PLUS) | (sign == MINUS):
        zone_hours, at = _read_part(text, at, sign, 23)
        zone_minutes, at = _read_part(text, at, COLON, 59)
    if min(hour, minute, second, zone_hours, zone_minutes) < 0:
        return NO_TIME, at
    zone = (zone_hours * 60 + zone_minutes) * (-1 if sign == MINUS else 1)
    seconds = (hour * 60 + minute - zone) * 60 + second
    return seconds * SECOND + (tenths + 5) // 10, at + (sign == UPPER_Z)


@inline
def _read_part(text: Bytes, at: int, mark: int, most: int) -> tuple[int, int]:
    """A mark and two digits, or -1."""
    value, end = -1, at
    if byte_at(text, at) == mark:
        value, end = read_digits(text, at + 1, 10)
    return value if end == at + 3 and value <= most else -1, end
