"""J1939, also as NMEA 2000 uses it: address claims, requests, transport and diagnostic commands."""

import numpy as np

from iceman_edge.checks.check import NEVER, Check, Column, Run, Slot, Tables
from iceman_edge.checks.j1939 import bounds, groups, learning, sentences, steps
from iceman_edge.checks.j1939.claims import NAME_MASK
from iceman_edge.checks.sessions import TICK_MASK, TIMER

_NAME = Slot(NAME_MASK + 1)


def is_valid(tables: Tables) -> bool:
    nodes = tables.channels["nodes"]
    numbers = tables.senders["node"].reshape(len(nodes), -1)
    return (numbers < np.maximum(nodes, 1)[:, None]).all()


def c_arrays(tables: Tables) -> dict[str, np.ndarray]:
    senders, channels = tables.senders, tables.channels
    places = channels["first_node"].repeat(256) + senders["node"]
    identities = np.zeros(channels["first_node"].max() + channels["nodes"].max(), np.int64)
    identities[places[senders["node"] > 0]] = senders["identity"][senders["node"] > 0]
    return {
        "node_numbers": senders["node"],
        "identities": identities,
        "cyclic_groups": senders["cyclic_groups"],
        "duties": groups.DUTIES,
        "sent_commands": groups.SENT_PGNS,
        "requested_commands": groups.REQUESTED_PGNS,
    }


CHECK = Check(
    "j1939",
    version=1,
    columns={
        "messages": {"lookalike": Column(1, merge=np.maximum, rare=True)},
        "channels": {
            "is_j1939": Column(1, merge=np.maximum, in_c=False),
            "first_node": Column(NEVER),
            "nodes": Column(),
        },
        "senders": {
            "node": Column(in_c=False),  # 0 for a stranger
            "identity": Column(NAME_MASK + 1, merge=np.maximum, in_c=False),  # see `name_of`
            "cyclic_groups": Column(0xFFFF, in_c=False),  # see `spot_of`
        },
    },
    runs={"nodes": Run("channels", "first_node", "nodes")},
    state={
        "channels": {
            "solicited": TIMER,  # while claims answer a request
            "contest": TIMER,  # while the holder of a contested address may give way
            "contested": Slot(),
            "holder": _NAME,
        },
        "nodes": {
            "ticks": Slot(TICK_MASK),
            "load": TIMER,
            "tenure": TIMER,  # how long it has been sending
            "pause": TIMER,  # its longest of late
            "identity": _NAME,
        },
        "transfers": {
            "group": Slot(groups.PGN_MASK),
            "packets": Slot(),  # 0 once it has ended
            "burst": Slot(),  # the most packets for one CTS
            "window": Slot(),  # the last packet that may come
            "furthest": Slot(),  # the highest packet that a CTS began with
            "stalls": Slot(),
            "spacing": Slot(),  # of its packets, in ticks
        },
    },
    notes=("node",),
    learn=learning.learn,
    derive=learning.derive,
    is_valid=is_valid,
    screen=steps.screen,
    judge=steps.judge,
    widen=bounds.widen,
    describe=sentences.describe,
    is_used=lambda tables: bool(tables.channels["nodes"].any()),
    c_bytes=2600,
    c_arrays=c_arrays,
)
