"""Whether a channel speaks J1939, who sends on it, and under which NAMEs."""

import numpy as np

from iceman_edge.checks import sessions as s
from iceman_edge.checks.check import Tables
from iceman_edge.checks.j1939 import groups as g
from iceman_edge.checks.j1939.claims import name_of
from iceman_edge.checks.traffic import Draft, Traffic, firsts
from iceman_edge.frames import CLASSIC_BYTES

_LAST_PAGE = 1  # J1939 leaves the extended data page to others
_PROPRIETARY_FORMAT, _USUAL_PRIORITY = 0xFF, 6
_NETWORK_DUTIES = (g.REQUESTS, g.MANAGES, g.CLAIMS)


def learn(tables: Draft, traffic: Traffic) -> None:
    messages = tables.messages
    pgns, extended = g.pgns_of(messages["id"]), messages["extended"] > 0
    duties = g.duties_of(pgns) * extended
    broadcast = (pgns >> 8 & 0xFF >= g.FIRST_BROADCAST_FORMAT) & (pgns >> 16 <= _LAST_PAGE)
    declared = [bool(sent.declared and sent.declared.j1939) for sent in traffic.messages]
    typical = broadcast | np.isin(duties, _NETWORK_DUTIES) | declared
    for number, channel in enumerate(tables.channels):
        own = extended & (messages["channel"] == number) & (messages["role"] == 0)
        # A maker's own 29-bit IDs fall among the broadcast groups one time in sixteen.
        channel["is_j1939"] = own.any() and 3 * typical[own].sum() >= own.sum()
    duties *= tables.channels["is_j1939"][messages["channel"]] > 0
    # On a bus that only some ECUs speak J1939 on, the others' IDs can look like its own by chance.
    senders = messages["channel"] << 8 | messages["id"] & 0xFF
    speakers = senders[extended & broadcast & (pgns >> 8 != _PROPRIETARY_FORMAT)]
    urgent = messages["id"] >> 26 < _USUAL_PRIORITY
    messages["lookalike"] = (duties > 0) & urgent & ~np.isin(senders, speakers)
    for index in np.flatnonzero((duties > 0) & (messages["lookalike"] == 0)).tolist():
        sent = traffic.messages[index]
        if duties[index] == g.CLAIMS and sent.data.shape[1] >= CLASSIC_BYTES and len(sent.data):
            sender = tables.senders[senders[index]]
            sender["identity"] = name_of.py_func(sent.data[-1])  # type: ignore[attr-defined]
        traffic.withhold(index)
    derive(tables)


def derive(tables: Tables) -> None:
    channels, messages = tables.channels, tables.messages
    senders = tables.senders.reshape(len(channels), -1)
    known = senders["known"] * channels["is_j1939"][:, None]
    known[:, g.NULL_ADDRESS :] = 0
    senders["node"] = known * np.cumsum(known, axis=1)
    channels["nodes"] = (known.sum(axis=1) + 1) * channels["is_j1939"]
    channels["first_node"] = firsts(channels["nodes"])
    roomy = np.minimum(2 * s.FEWEST_TRANSFERS + channels["nodes"], s.MOST_TRANSFERS)
    s.set_transfers(channels, np.where(channels["is_j1939"], roomy, channels["transfers"]))
    cyclic = messages[(messages["cyclic"] & messages["extended"]) > 0]
    rows, bits = g.spot_of.py_func(g.pgns_of(cyclic["id"]))  # type: ignore[attr-defined]
    senders["cyclic_groups"] = 0
    np.bitwise_or.at(senders["cyclic_groups"], (cyclic["channel"], rows), 1 << bits)
