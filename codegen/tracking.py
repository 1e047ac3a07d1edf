"""A bus profile as C tables."""

from dataclasses import dataclass

import numpy as np

from iceman_edge.checks import checksums
from iceman_edge.codegen.ctext import Array, Records, comment, type_of, width_of
from iceman_edge.frames import format_id
from iceman_edge.profile.profile import Profile

_MULTIPLIERS_TRIED = 256
_TRACK_BYTES = _CHANNEL_BYTES = 16


@dataclass(frozen=True)
class Directory:
    """A hash table with linear probing. The slots run on past the last hash, and never wrap."""

    slots: Array
    multiplier: int
    shift: int
    probes: int


class Tracking:
    def __init__(self, profile: Profile) -> None:
        messages, pages, rules, limits, senders = profile.tables
        widest = int(messages["width"].max(initial=1))
        columns = _columns(messages)
        keys = columns.pop("id") | columns.pop("extended") << 31
        first_bytes = np.cumsum(messages["width"]) - messages["width"]

        kinds = columns["checksum"]
        crcs = np.unique(kinds[kinds >= checksums.FIRST_CRC])
        renumbered = checksums.FIRST_CRC + np.searchsorted(crcs, kinds)
        columns["checksum"] = np.where(kinds >= checksums.FIRST_CRC, renumbered, kinds)
        self.checksums = bool(kinds.any())
        self.crc_tables = Array(checksums.CRC_TABLES[crcs - checksums.FIRST_CRC])
        if not self.checksums:
            columns = {name: c for name, c in columns.items() if not name.startswith("checksum")}

        notes = [
            f"{format_id(m['id'], m['extended'])} {comment(name) if name else ''}".rstrip()
            for m, name in zip(messages, profile.names, strict=True)
        ]
        self.messages = Records({"key": keys, **columns, "first_byte": first_bytes}, notes)
        self.pages = _padded(pages, messages["first_page"], messages["pages"].max())
        self.rules = _padded(rules, pages["first_rule"], widest)
        self.limits = _padded(limits, pages["first_limit"], pages["limits"].max())
        self.senders = Array(np.packbits(senders[: len(profile.channels)], 1, bitorder="little"))
        self.directory = _directory(keys + columns["channel"])

        most_held = int(messages["hold"].max(initial=1)) + 1
        self.held_type = type_of(most_held)
        self.previous_bytes = int(first_bytes.max()) + widest
        self.state_bytes = (
            _CHANNEL_BYTES * len(profile.channels)
            + _TRACK_BYTES * len(messages)
            + width_of(most_held) * len(self.pages)
            + len(self.rules)
            + self.previous_bytes
        )

    @property
    def table_bytes(self) -> int:
        tables = (self.messages, self.pages, self.rules, self.limits, self.senders, self.crc_tables)
        return sum(table.size for table in tables) + self.directory.slots.size


def _columns(records: np.ndarray) -> dict[str, np.ndarray]:
    return {name: records[name].astype(np.int64) for name in records.dtype.names or ()}


def _padded(records: np.ndarray, firsts: np.ndarray, longest: int) -> Records:
    """With room for the longest run from the last start, which is all that an analyser can see."""
    missing = max(int(firsts.max() + longest) - len(records), 0)
    return Records(_columns(np.append(records, np.zeros(missing, records.dtype))))


def _directory(keys: np.ndarray) -> Directory:
    """Of some multipliers, the one with the shortest worst look-up, and then the shortest mean."""
    bits = (2 * len(keys)).bit_length()
    ranks = np.arange(len(keys))

    def placed(multiplier: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        homes = (keys.astype(np.uint32) * np.uint32(multiplier) >> 32 - bits).astype(np.int64)
        order = np.argsort(homes, kind="stable")
        places = np.maximum.accumulate(homes[order] - ranks) + ranks
        return order, places, places - homes[order]

    def cost(multiplier: int) -> tuple[int, int]:
        return (detours := placed(multiplier)[2]).max(), detours.sum()

    golden = 0x9E3779B1
    multiplier = min(
        (golden * (2 * n + 1) & 0xFFFFFFFF for n in range(_MULTIPLIERS_TRIED)), key=cost
    )
    order, places, detours = placed(multiplier)
    slots = np.full((1 << bits) + detours.max(), len(keys))
    slots[places] = order
    return Directory(Array(slots), multiplier, 32 - bits, int(detours.max()) + 1)
