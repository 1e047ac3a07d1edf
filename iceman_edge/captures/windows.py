"""Labels a capture by a side file of attack windows."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from iceman_edge.captures.labels import Labels
from iceman_edge.captures.options import ReadOptions
from iceman_edge.captures.protocol import MAX_EXTENDED_ID, MAX_SECONDS
from iceman_edge.captures.sheet import (
    find_sheet,
    is_comment,
    is_number,
    lines_of,
    plain_name,
    require_utf8,
)
from iceman_edge.captures.source import open_source, quote, take_text
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath
from iceman_edge.frames import ERROR, FD_BYTES, SECOND, Frames

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 4 << 20
_HEADERS = {
    "start": "(elapsed)?(start|begin|from)(time|s)?",
    "end": "(elapsed)?(end|stop|to)(time|s)?",
    "id": "(can|arbitration)?ids?",
    "data": "data|payload",
    "channel": "channel",
    "file": "file|capture",
    "label": "label",
}
# Any other column is refused: passing over a misspelled `id` would label every ID as an attack.
_COMMENTS = "|notes?|comments?|remarks?|description|reason|name|attack|type|kind"
_SUFFIX = re.compile(r"(\.(log|txt|csv|asc|blf|trc|mf4|pcap|pcapng|crtd))?(\.gz)?$")
_ANY_ID = re.compile(r"\*|x*|any|all", re.IGNORECASE)


@dataclass(frozen=True)
class Window:
    """Frames from `start` to `end` inclusive. Empty `ids`, `data` and `channel` match any.

    `data` is hexadecimal digits, with X for any digit. `elapsed` times count from the first frame.
    """

    place: str
    start: int
    end: int
    elapsed: bool
    ids: tuple[int, ...]
    data: str
    channel: str

    def matches(self, frames: Frames, origin: int) -> NDArray[np.intp]:
        time = frames.time - origin
        rows = np.flatnonzero((time >= self.start) & (time <= self.end))
        part = frames[rows]
        found = (part.flags & ERROR) == 0
        if self.ids:
            found &= np.isin(part.id, self.ids)
        if self.channel:
            named = [name in (self.channel, f"can{self.channel}") for name in part.channels]
            found &= np.take(named, part.channel)
        mask = bytes.fromhex(re.sub("[^X]", "F", self.data).replace("X", "0"))
        wanted = bytes.fromhex(self.data.replace("X", "0"))
        data = part.payload(len(mask))[:, : len(mask)] & np.frombuffer(mask, np.uint8)
        found &= (data == np.frombuffer(wanted, np.uint8)).all(axis=1)
        return rows[found & (part.length >= len(mask.rstrip(b"\0")))]


def label_batches(
    batches: Iterable[Frames], capture: str, side_file: StrPath, options: ReadOptions
) -> Iterator[Frames]:
    """The batches, with the side file's labels in place of any of their own."""
    windows, benign = _read_windows(side_file, _stem(capture), options)
    if not (windows or benign):
        log.warning(
            "%s: no window is for %s, so all of it is benign", side_file, quote(_stem(capture))
        )
    unmatched = dict.fromkeys(windows)
    first = None
    for frames in batches:
        if not frames.timed:
            raise InputError(f"{capture}: time windows cannot label a capture without times")
        first = int(frames.time[0]) if first is None else first
        elapsed = _are_elapsed(windows, first)
        attack = np.zeros(len(frames), np.bool_)
        earliest, latest = frames.time.min(), frames.time.max()
        for window in windows:
            origin = first if elapsed or window.elapsed else 0
            if window.start + origin <= latest and window.end + origin >= earliest:
                rows = window.matches(frames, origin)
                attack[rows] = True
                if len(rows):
                    unmatched.pop(window, None)
        yield replace(frames, attack=attack)
    for window in unmatched:
        log.warning("%s: the window matches no frame of %s", window.place, capture)


def benign_frames(
    frames: Frames, capture: str, side_file: StrPath, options: ReadOptions
) -> NDArray[np.bool_] | None:
    """Of a whole capture, the frames in windows that are labelled benign.

    None if the side file has no such window, for any capture.
    """
    if not _read_windows(side_file, None, options)[1]:
        return None
    windows = _read_windows(side_file, _stem(capture), options)[1]
    benign, first = np.zeros(len(frames), np.bool_), int(frames.time[0])
    for window in windows:
        rows = window.matches(frames, first * (window.elapsed or _are_elapsed(windows, first)))
        benign[rows] = True
        if not len(rows):
            log.warning("%s: the window matches no frame of %s", window.place, capture)
    return benign


def _are_elapsed(windows: list[Window], first: int) -> bool:
    """Windows that all end before the capture starts cannot be on its clock."""
    return all(window.end < first for window in windows)


def _stem(name: str) -> str:
    return _SUFFIX.sub("", Path(name).name.casefold())


def _read_windows(
    path: StrPath, capture: str | None, options: ReadOptions
) -> tuple[list[Window], list[Window]]:
    """The attack windows and the benign ones: of a capture, or with None of every one."""
    with open_source(path) as source:
        text = take_text(source, MAX_FILE_BYTES)
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"{source.name}: a label file may hold {MAX_FILE_BYTES >> 20} MiB at most")
    road = text.lstrip().startswith(b"{")
    windows: tuple[list[Window], list[Window]] = [], []
    if road and capture is None:
        return windows
    rows = _road_rows(source.name, text, capture or "") if road else _table_rows(source.name, text)
    for place, row in rows:
        try:
            attack = "label" not in row or Labels(options).is_attack(row["label"])
            window = _window(place, row)
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
        if capture is None or _stem(row.get("file", "")) in ("", capture):
            windows[not attack].append(window)
    return windows


def _table_rows(name: str, text: bytearray) -> Iterator[tuple[str, dict[str, str]]]:
    def key(cell: str) -> str | None:
        return next((k for k, one in _HEADERS.items() if re.fullmatch(one, plain_name(cell))), None)

    sheet = find_sheet(name, lines_of(text), lambda cells: {"start", "end"} <= {*map(key, cells)})
    if sheet is None:
        raise InputError(f"{name}: a label file needs a header with the columns start and end")
    keys = [key(cell) for cell in sheet.cells]
    for cell, found in zip(sheet.cells, keys, strict=True):
        if keys.count(found) > 1 if found else not re.fullmatch(_COMMENTS, plain_name(cell)):
            raise InputError(
                f"{name}, line {sheet.first + 1}: the column {quote(cell)} is unknown or repeated;"
                f" the columns are {', '.join(_HEADERS)} and note"
            )
    elapsed = "yes" if plain_name(sheet.cells[keys.index("start")]).startswith("elapsed") else ""
    for number, cells in sheet.rows(sheet.first + 1):
        if is_comment(cells[0]) or cells == sheet.cells:
            continue
        if any(cells[len(keys) :]):
            raise InputError(f"{name}, line {number}: the row has more cells than the header")
        row = {k: cell for k, cell in zip(keys, cells + [""] * len(keys), strict=False) if k}
        require_utf8(name, number, row.values())
        yield f"{name}, line {number}", row | {"elapsed": elapsed}


def _road_rows(name: str, text: bytearray, capture: str) -> list[tuple[str, dict[str, str]]]:
    """ROAD's `capture_metadata.json`."""
    try:
        entries = {_stem(key): entry for key, entry in json.loads(text).items()}
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: this is not JSON ({error})") from None
    place = f"{name}, entry {quote(capture)}"
    entry = entries.get(capture, {"injection_interval": "missing"})
    match entry:
        case {"injection_interval": [start, end]}:
            row = {"start": start, "end": end, "elapsed": "yes"}
            row |= {"id": entry.get("injection_id"), "data": entry.get("injection_data_str")}
            return [(place, {key: str(cell) for key, cell in row.items() if cell is not None})]
        case dict() if entry.get("injection_interval") is None:
            return []
    raise InputError(f"{place}: it is missing, or its injection_interval is not [start, end]")


def _window(place: str, row: dict[str, str]) -> Window:
    start, end = _microseconds(row.get("start", "")), _microseconds(row.get("end", ""))
    if end < start:
        raise ValueError("the window ends before it starts")
    ids = "" if _ANY_ID.fullmatch(row.get("id", "")) else row["id"]
    data = "".join(row.get("data", "").upper().split())
    if not re.fullmatch(f"([0-9A-FX]{{2}}){{0,{FD_BYTES}}}", data):
        raise ValueError(f"{quote(data)} is not whole hexadecimal bytes, with X for any digit")
    identifiers = tuple(map(_identifier, ids.split()))
    return Window(
        place, start, end, bool(row["elapsed"]), identifiers, data, row.get("channel", "")
    )


def _identifier(word: str) -> int:
    if not re.fullmatch("(0x)?[0-9a-f]{1,8}", word.lower()) or int(word, 16) > MAX_EXTENDED_ID:
        raise ValueError(f"{quote(word)} is not a hexadecimal ID of up to 29 bits")
    return int(word, 16)


def _microseconds(cell: str) -> int:
    if is_number(cell) and abs(float(cell.replace(",", "."))) < MAX_SECONDS:
        return round(Decimal(cell.replace(",", ".")) * SECOND)
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        raise ValueError(f"{quote(cell)} is not a time in seconds, nor an ISO date") from None
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    return since // timedelta(microseconds=1)
