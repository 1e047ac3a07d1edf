"""DBC text, a line at a time, so that a flaw costs only the line or the message that has it.

cantools refuses a whole file for one, even in a comment. Only what a profile uses is read here,
into records with the attributes that cantools gives its own.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field

from iceman_edge.captures.protocol import MAX_EXTENDED_ID, MAX_STANDARD_ID

_EXTENDED = 1 << 31
_NO_MESSAGE = "VECTOR__INDEPENDENT_SIG_MSG"  # holds the signals that belong to none
_J1939_FORMAT = 3  # where VFrameFormat is a number
_MOST_PAGES = 1024

_ID = r"(0[xX][0-9A-Fa-f]{1,8}|\d{1,10})\b"
_NUMBER = r"\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_VALUE = r'("[^"\n]*"|[^\s;]+)'
_COMMENT = re.compile(r'^[ \t]*CM_[ \t][^"\n]*+\s*+"(?:\\"|[^"])*+"\s*;', re.MULTILINE)
_MESSAGE = re.compile(rf"BO_\s+{_ID}\s+([^\s:][^:]*):\s*(\d{{1,9}})\b")
_SIGNAL = re.compile(
    r"SG_\s+([^\s:]+)(?:\s+(?:m(\d{1,20}))?([Mm])?)?\s*:"
    r"\s*(\d{1,9})\s*\|\s*(\d{1,9})\s*@\s*([01])\s*([-+])"
    rf'\s*\({_NUMBER},{_NUMBER}\)\s*\[{_NUMBER}\|{_NUMBER}\]\s*(?:"([^"]*)")?'
)
_ATTRIBUTE = re.compile(rf'\bBA_\s+"(\w+)"\s+(?:BO_\s+{_ID}\s+|SG_\s+{_ID}\s+(\S+)\s+)?{_VALUE}')
_DEFAULT = re.compile(rf'\bBA_DEF_DEF_\s+"(\w+)"\s+{_VALUE}')
_FORMATS = re.compile(r'"VFrameFormat"\s+ENUM((?:[\s,]*"[^"]*")+)')
_FLOAT = re.compile(rf"\bSIG_VALTYPE_\s+{_ID}\s+([^\s:]+)[\s:]+[12]\b")
_PAGES = re.compile(rf"\bSG_MUL_VAL_\s+{_ID}\s+(\S+)\s+\S+([-\d\s,]+)")


@dataclass
class ParsedSignal:
    name: str
    start: int
    length: int
    byte_order: str
    is_signed: bool
    scale: float
    offset: float
    minimum: float
    maximum: float
    unit: str | None
    is_multiplexer: bool
    multiplexer_ids: list[int]
    is_float: bool = False


@dataclass
class ParsedMessage:
    name: str
    frame_id: int
    is_extended_frame: bool
    length: int
    signals: list[ParsedSignal] = field(default_factory=list)
    cycle_time: str | None = None
    protocol: str | None = None


def parse(text: str, flaws: list[str]) -> list[ParsedMessage]:
    """The messages. What cannot be understood is added to `flaws`."""
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    text = re.sub(r"(?m)^[ \t]*//.*", "", text)
    messages: list[ParsedMessage] = []
    signals: list[ParsedSignal] | None = None
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if re.match(r"SG_\s", line):
            if signals is not None and (signal := _signal(line)):
                signals.append(signal)
            else:
                flaws.append(f"the signal on line {number}")
        elif re.match(r"BO_\s", line):
            signals = []
            if message := _message(line):
                messages.append(message)
                signals = message.signals
            elif _NO_MESSAGE not in line:
                flaws.append(f"the message on line {number}")
        elif ":" in line:  # It may be a misspelt message, whose signals are not the last one's.
            signals = None
    _add_attributes(text, messages)
    return messages


def _key(text: str) -> int:
    """An ID with its flag, which many files leave out of one that needs 29 bits."""
    number = int(text, 16 if "x" in text.lower() else 10)
    return number | _EXTENDED if number > MAX_STANDARD_ID else number


def _number(text: str) -> float:
    """The bounds of a 64-bit signal need more digits than a float has."""
    return int(text) if re.fullmatch(r"[-+]?\d{1,20}", text) else float(text)


def _message(line: str) -> ParsedMessage | None:
    found = _MESSAGE.match(line)
    if not found or _NO_MESSAGE in line or (key := _key(found[1])) & ~_EXTENDED > MAX_EXTENDED_ID:
        return None
    return ParsedMessage(found[2].strip(), key & ~_EXTENDED, key >= _EXTENDED, int(found[3]))


def _signal(line: str) -> ParsedSignal | None:
    if not (found := _SIGNAL.match(line)):
        return None
    name, page, selects, start, length, order, sign, *numbers, unit = found.groups()
    scale, offset, low, high = map(_number, numbers)
    return ParsedSignal(
        name=name,
        start=int(start),
        length=int(length),
        byte_order="little_endian" if order == "1" else "big_endian",
        is_signed=sign == "-",
        scale=scale,
        offset=offset,
        minimum=low,
        maximum=high,
        unit=unit or None,
        is_multiplexer=bool(selects),
        multiplexer_ids=[int(page)] if page else [],
    )


def _add_attributes(text: str, messages: list[ParsedMessage]) -> None:
    """All that the lines after the messages say of them. Those that name nothing do no harm."""
    values = {(name, -1, ""): value.strip('"') for name, value in _DEFAULT.findall(text)}
    for name, of_message, of_signal, signal, value in _ATTRIBUTE.findall(text):
        owner = of_message or of_signal
        values[name, _key(owner) if owner else -1, signal] = value.strip('"')
    floats = {(_key(owner), signal) for owner, signal in _FLOAT.findall(text)}
    pages: dict[tuple[int, str], list[int]] = {}
    for owner, signal, ranges in _PAGES.findall(text):
        for low, high in re.findall(r"(\d{1,20})\s*-\s*(\d{1,20})", ranges):
            span = range(int(low), int(high) + 1)[:_MOST_PAGES]
            pages.setdefault((_key(owner), signal), []).extend(span)
    j1939_formats = {"J1939PG", str(_J1939_FORMAT)}
    if formats := _FORMATS.search(text):
        j1939_formats = {"J1939PG"}
        with suppress(ValueError):
            j1939_formats.add(str(re.findall(r'"([^"]*)"', formats[1]).index("J1939PG")))

    def value_of(name: str, key: int) -> str:
        return values.get((name, key, ""), values.get((name, -1, ""), ""))

    for message in messages:
        key = message.frame_id | _EXTENDED * message.is_extended_frame
        message.name = value_of("SystemMessageLongSymbol", key) or message.name
        message.cycle_time = value_of("GenMsgCycleTime", key)
        by_format = value_of("VFrameFormat", key) in j1939_formats
        message.protocol = "j1939" if by_format else value_of("ProtocolType", -1).lower()
        multiplexed = any(signal.is_multiplexer for signal in message.signals)
        for signal in message.signals:
            ids = {*signal.multiplexer_ids, *pages.get((key, signal.name), ())}
            signal.multiplexer_ids = sorted(ids) if multiplexed else []
            signal.is_float = (key, signal.name) in floats
            signal.name = values.get(("SystemSignalLongSymbol", key, signal.name)) or signal.name
        message.signals.sort(key=lambda s: s.start ^ 7 * (s.byte_order == "big_endian"))
