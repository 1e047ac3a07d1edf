"""Diagnostics over ISO-TP: OBD-II, UDS and KWP2000. Their IDs are judged by the protocol alone."""

import numpy as np

from iceman_edge.checks.check import NEVER, Check, Column, Run, Slot, Tables, observed
from iceman_edge.checks.diagnostics import (
    addresses,
    bounds,
    learning,
    sentences,
    services,
    transport,
)
from iceman_edge.checks.diagnostics.requests import ACCEPTED, LONG_SWEEP_TICKS, SWEEPS
from iceman_edge.checks.sessions import TIMER, TRUSTED, is_used


def is_valid(tables: Tables) -> bool:
    sweeps = tables.channels["sweeps"]
    judged = tables.messages["channel"][tables.messages["role"] > 0]
    return bool(np.isin(sweeps, (0, SWEEPS)).all() and sweeps[judged].all())


def c_arrays(tables: Tables) -> dict[str, np.ndarray]:
    sets = {
        "testers": tables.senders["tests"],
        "read_services": services.IS_READ,
        "defined_services": services.IS_DEFINED,
        "reading_sessions": services.IS_READING_SESSION,
    }
    return {name: np.packbits(members, bitorder="little") for name, members in sets.items()}


CHECK = Check(
    "diagnostics",
    version=1,
    columns={
        "messages": {
            "role": Column(TRUSTED, merge=np.maximum, rare=True),
            "addressed": Column(1, merge=np.maximum, rare=True),  # its first byte is an address
        },
        "channels": {
            "first_sweep": Column(NEVER),
            "sweeps": Column(SWEEPS),
            "most_reads": observed(np.maximum),  # in one second
            "pace": Column(learning.MOST_PACE),  # how many times faster than usual they may come
            "asks_all": Column(1),  # a known tester uses the functional ID
        },
        "senders": {"tests": Column(1, in_c=False)},  # the address is a known tester's
    },
    runs={"sweeps": Run("channels", "first_sweep", "sweeps")},
    state={
        "channels": {
            "asked": Slot(0xFFFFFFFF),  # the key of the last request
            "outcome": Slot(ACCEPTED),
            "reads": TIMER,
            "keys": TIMER,
            "flow": TIMER,  # while flow control has a transfer to answer
            "waits": Slot(),  # flow control frames since the last data
        },
        "transfers": {"service": Slot()},
        "sweeps": {
            "seen": Slot(0xFFFFFFFF),
            "timer": Slot(LONG_SWEEP_TICKS),
            "weight": Slot(),
            "last": Slot(),
        },
    },
    notes=("addressed", "flaw"),  # a flaw is a finding that only adds to an unknown ID's sentence
    small_notes=("addressed",),
    flags=("standard",),  # of an unknown ID: a standard reserves it for diagnostics
    learn=learning.learn,
    derive=learning.derive,
    is_valid=is_valid,
    screen=addresses.screen,
    judge=transport.judge,
    widen=bounds.widen,
    describe=sentences.describe,
    is_used=is_used,
    c_bytes=2000,
    c_arrays=c_arrays,
)
