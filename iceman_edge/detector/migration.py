"""Brings what a file of an earlier format stored into today's form."""

from typing import Any

import numpy as np

from iceman_edge.checks.traffic import firsts
from iceman_edge.ensemble.tables import require
from iceman_edge.frames import FD_BYTES

Stored = tuple[dict[str, Any], dict[str, np.ndarray]]

# Format 1 stored features and columns by position. These are today's names for them; "-" is a
# column that no check reads any more.
_FEATURES = (
    "unknown_id wrong_length early ahead crowding repeat jumps unseen_bytes far_bytes "
    "wrong_counter wrong_checksum out_of_bounds"
)
_COLUMNS = {
    "messages": "channel extended id forms width cyclic period jitter tolerance spacing odd_limit "
    "allowance unit_shift burst - silence far_rejections counter_byte counter_shift counter_mask "
    "counter_step counter_modulus checksum checksum_byte checksum_shift checksum_residue mux_byte "
    "mux_mask first_page pages",
    "pages": "mux_value first_rule first_limit limits",
    "rules": "low high constant_mask constant_bits step far",
    "limits": "byte mask low span",
}
_CHECKS = (
    "identity length history multiplexer schedule payload counter checksum limits acceptance "
    "silence"
)


def migrated(version: int, texts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Stored:
    if version == 1 and texts["features"]["kind"] == "bus":
        return _bus_of_format_1(texts, arrays)
    return texts, arrays


def _bus_of_format_1(texts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Stored:
    arrays, features = dict(arrays), texts["features"]
    for table, names in _COLUMNS.items():
        columns = zip(names.split(), arrays.pop(table).T, strict=True)
        arrays |= {f"{table}.{name}": column for name, column in columns if name != "-"}
    widths, pages = arrays["messages.width"], arrays["messages.pages"]
    require(pages.sum() == len(arrays["pages.limits"]), "the profile's pages are not valid")
    require(widths.max() <= FD_BYTES, "the profile's widths are not valid")
    senders = np.zeros((len(features["channels"]), 256), np.int32)
    extended, channels = arrays["messages.extended"] == 1, arrays["messages.channel"]
    bytes_ = firsts(widths).repeat(widths)
    senders[channels[extended], arrays["messages.id"][extended] & 0xFF] = 1
    arrays |= {
        "channels.number": np.arange(len(senders)),
        "senders.known": senders.ravel(),
        "messages.first_byte": firsts(widths),
        "messages.quorum": np.bincount(channels, arrays["messages.silence"] > 0)[channels].astype(
            int
        )
        // 2,
        "bytes.place": np.arange(len(bytes_)) - bytes_,
        "pages.rules": widths.repeat(pages),
    }
    features = features | {
        "names": _FEATURES.split(),
        "message_names": features["names"],
        "checks": {name: {"version": 1, "constants": {}} for name in _CHECKS.split()},
    }
    return texts | {"features": features}, arrays
