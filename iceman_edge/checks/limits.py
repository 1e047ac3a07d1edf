"""The bounds that the DBC gives signals, each tested on the signal's most significant byte."""

import numpy as np

from iceman_edge.checks.check import (
    MOST,
    NEVER,
    Check,
    Column,
    Frame,
    Payload,
    Payloads,
    Readings,
    Run,
    State,
    States,
    Tables,
)
from iceman_edge.checks.multiplexer import is_declared, may_be_of, paged
from iceman_edge.checks.traffic import Draft, Traffic, firsts
from iceman_edge.checks.wording import Sighting
from iceman_edge.frames import FD_BYTES
from iceman_edge.jit import inline, inner, wide


def learn(tables: Draft, traffic: Traffic) -> None:
    found = []
    for page, sent, rows in paged(tables, traffic):
        if not sent.declared:
            continue
        # The field's lowest bit scales it to the value that the DBC speaks of.
        mask, own_page = sent.declared.multiplexer[1], not isinstance(rows, slice)
        selected = page["mux_value"] // (mask & -mask) if is_declared(sent) and own_page else None
        own = [
            (b, bits, low, span)
            for signal, (b, bits, low, span) in sent.declared.limits
            if b < sent.data.shape[1] and (not signal.mux_values or selected in signal.mux_values)
            # A bound that clean traffic breaks is the DBC's mistake.
            if not ((sent.data[rows, b] - low) & bits > span).any()
        ]
        page["limits"] = len(own)
        found += own
    tables.pages["first_limit"] = firsts(tables.pages["limits"])
    tables.create("limits", len(found))[:] = np.array(found, tables.limits.dtype)


@inline
def _breaks(limit: np.record, value: int) -> bool:
    return (value - limit.low) & limit.mask > limit.span


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    page, broken = tables.pages[frame.page], 0
    for at in range(page.first_limit, page.first_limit + page.limits):
        broken += _breaks(tables.limits[at], wide(payload[tables.limits[at].byte]))
    frame.out_of_bounds = min(broken, MOST)


@inner
def bound(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    frames[0].out_of_bounds = MOST
    for page in range(frames[0].page, frames[1].page + 1):
        if may_be_of(frames, page):
            first, least, most = tables.pages[page].first_limit, 0, 0
            for limit in tables.limits[first : first + tables.pages[page].limits]:
                surely, maybe = True, False
                for value in range(wide(payloads[0][limit.byte]), payloads[1][limit.byte] + 1):
                    surely, maybe = surely & _breaks(limit, value), maybe | _breaks(limit, value)
                least, most = least + surely, most + maybe
            frames[0].out_of_bounds = min(frames[0].out_of_bounds, least)
            frames[1].out_of_bounds = max(frames[1].out_of_bounds, min(most, MOST))


def describe(seen: Sighting) -> list[str]:
    if not seen.frame.out_of_bounds:
        return []
    page = seen.bus.tables.pages[seen.frame.page]
    limits = seen.bus.tables.limits[page["first_limit"] :][: page["limits"]].tolist()
    broken = {b for b, mask, low, span in limits if (seen.payload[b] - low) & mask > span}
    return [f"is outside the DBC's bounds in {seen.places(sorted(broken))}"]


def why_off(tables: Tables) -> np.ndarray:
    counts = np.add.reduceat(tables.pages["limits"], tables.messages["first_page"])
    return np.where(counts, "", "no DBC bounds its signals")


def is_valid(tables: Tables) -> bool:
    return (tables.limits["byte"] < tables.pages["rules"].repeat(tables.pages["limits"])).all()


CHECK = Check(
    "limits",
    version=1,
    features={"out_of_bounds": "signals outside the DBC's bounds"},
    columns={
        "pages": {"first_limit": Column(NEVER), "limits": Column(8 * FD_BYTES)},
        # A payload keeps a limit if (payload[byte] - low) & mask <= span.
        "limits": {"byte": Column(), **dict.fromkeys(("mask", "low", "span"), Column(hex=True))},
    },
    runs={"limits": Run("pages", "first_limit", "limits")},
    learn=learn,
    is_valid=is_valid,
    measure=measure,
    bound=bound,
    describe=describe,
    why_off=why_off,
    optional=True,
    c_bytes=150,
)
