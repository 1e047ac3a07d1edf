"""Structure is found, not merged. The old stays, unless it rested on little or is refuted."""

from collections.abc import Callable

import numpy as np

from iceman_edge.checks import registry
from iceman_edge.checks.check import Check, Tables
from iceman_edge.checks.history import LEAST_CYCLES
from iceman_edge.checks.multiplexer import MAX_PAGES, paged
from iceman_edge.checks.traffic import firsts
from iceman_edge.profile.merging.merger import NEW, Merger

_FEW_FRAMES = 48  # too few to have shown a counter, a checksum or a multiplexer
_SAME_PERIOD = 0.1
_OUTWEIGHS = 4  # times the old pauses, to give a period to a message that had none


def _diagnostics(merger: Merger, check: Check) -> None:
    """A short capture need not show what an ID is for, and can give a false idea of it."""
    messages, past, traffic = merger.draft.messages, merger.past("messages"), merger.traffic
    for index, sent in enumerate(merger.sent):
        if past["role"][index]:
            traffic.withhold(index)
        elif messages["role"][index] and past["frames"][index] > max(len(sent.time), _FEW_FRAMES):
            messages["role"][index] = messages["addressed"][index] = 0
            traffic.messages[index] = sent
    merger.keep(check)


def _history(merger: Merger, check: Check) -> None:
    """Periods that agree are averaged. Otherwise the one with more evidence stays.

    A longer one never replaces a shorter, under which the old traffic would be early.
    """
    new, old = merger.draft.messages, merger.past("messages")
    gaps, known = new["gaps"].astype(np.int64), old["gaps"].astype(np.int64)
    shown, both = gaps >= LEAST_CYCLES, (new["cyclic"] & old["cyclic"]) > 0
    agree = shown & both & (abs(new["period"] - old["period"]) <= _SAME_PERIOD * old["period"])
    mean = (gaps * new["period"] + known * old["period"]) // np.maximum(gaps + known, 1)
    shorter = (gaps > known) & (new["period"] < old["period"])
    wins = (new["cyclic"] > 0) & np.where(old["cyclic"], shorter, gaps > _OUTWEIGHS * known)
    merger.keep(check, (old["period"] > 0) & ~(shown & (wins | (known < LEAST_CYCLES))))
    new["period"][agree] = mean[agree]


def _multiplexer(merger: Merger, check: Check) -> None:
    """New values get pages. Where a multiplexer is new, each page starts from the old habits."""
    messages, past = merger.draft.messages, merger.past("messages")
    merger.keep(check, (past["mux_mask"] > 0) | (past["frames"] >= _FEW_FRAMES))
    pages: list[tuple[int, int]] = []
    for message, was, sent in zip(messages, past, merger.traffic.messages, strict=True):
        rows = range(was["first_page"], was["first_page"] + was["pages"])
        first = rows[0] if rows else NEW
        own = {int(merger.old.pages["mux_value"][row]): row for row in rows[1:]}
        spread = bool(message["mux_mask"] and not was["mux_mask"])
        if message["mux_mask"]:
            seen = np.unique(sent.data[:, message["mux_byte"]] & message["mux_mask"]).tolist()
            fresh = [value for value in seen if value not in own][: MAX_PAGES - len(own)]
            own |= dict.fromkeys(fresh, first if spread else NEW)
        pages += [(0, NEW if spread else first), *sorted(own.items())]
        message["pages"] = 1 + len(own)
    messages["first_page"] = firsts(messages["pages"])
    values, origins = np.array(pages).T
    merger.draft.create("pages", len(pages))["mux_value"] = values
    merger.align("pages", origins)


def _payload(merger: Merger, check: Check) -> None:
    """Bytes that a message did not have count as zeros in its old frames."""
    merger.keep(check)
    had_frames = np.repeat(merger.past("pages")["payloads"] > 0, merger.draft.pages["rules"])
    grown = had_frames & (merger.origin("rules") == NEW)
    merger.draft.rules["lowest"][grown], merger.draft.rules["zeros"][grown] = 0, 0xFF


def _counter(merger: Merger, check: Check) -> None:
    past = merger.past("messages")
    merger.keep(check, (past["counter_mask"] > 0) | (past["frames"] > _FEW_FRAMES))


def _checksum(merger: Merger, check: Check) -> None:
    new, old = merger.draft.messages, merger.past("messages")
    untested = (old["checksum_untested"] > 0) | (old["frames"] <= _FEW_FRAMES)
    merger.keep(check, (old["checksum"] > 0) | ~(untested & (new["checksum"] > 0)))
    new["checksum_untested"] |= untested & (new["checksum"] == 0) & (new["frames"] > _FEW_FRAMES)
    switch_off(merger.draft, check, (old["checksum"] > 0) & (new["width"] != old["width"]))


def _limits(merger: Merger, check: Check) -> None:
    """A bound that clean traffic breaks is the DBC's mistake."""
    merger.keep(check)
    draft: Tables = merger.draft
    holds = np.ones(len(draft.limits), bool)
    for page, sent, rows in paged(draft, merger.traffic):
        for at in range(page["first_limit"], page["first_limit"] + page["limits"]):
            byte, mask, low, span = draft.limits[["byte", "mask", "low", "span"]][at].item()
            holds[at] = not ((sent.data[rows, byte] - low) & mask > span).any()
    draft.limits = _thinned(draft, "limits", holds)
    merger.align("limits", merger.origin("limits")[holds])


def _silence(merger: Merger, check: Check) -> None:
    """A message that the old traffic all but lacked can stay away for a whole capture."""
    merger.keep(check)
    messages, old = merger.draft.messages, merger.old.messages
    timed = np.isin(messages["channel"], old["channel"][old["gaps"] > 0])
    missed = timed & (merger.past("messages")["gaps"] < LEAST_CYCLES)
    for name, column in check.columns["messages"].items():
        if column.merge and name.startswith("delay"):
            messages[name][missed] = column.most


# Every other check keeps all of its structure.
RECONCILERS: dict[str, Callable[[Merger, Check], None]] = {
    "diagnostics": _diagnostics,
    "history": _history,
    "multiplexer": _multiplexer,
    "payload": _payload,
    "counter": _counter,
    "checksum": _checksum,
    "limits": _limits,
    "silence": _silence,
}


def switch_off(tables: Tables, check: Check, messages: np.ndarray) -> None:
    for table, run in check.runs.items():
        kept = np.repeat(~messages, tables.messages[run.length])
        setattr(tables, table, _thinned(tables, table, kept))
    pointers = {run.first for run in check.runs.values()}
    for name, column in check.columns["messages"].items():
        if name not in pointers:
            tables.messages[name][messages] = column.default


def _thinned(tables: Tables, table: str, kept: np.ndarray) -> np.ndarray:
    """The `kept` rows of a table, to which their owners then point."""
    run = registry.RUNS[table]
    owners = getattr(tables, run.owner)
    own = np.arange(len(owners)).repeat(owners[run.length])[kept]
    owners[run.length] = np.bincount(own, minlength=len(owners))
    owners[run.first] = firsts(owners[run.length])
    return getattr(tables, table)[kept]
