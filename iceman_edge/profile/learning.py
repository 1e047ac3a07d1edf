"""Builds a bus profile from clean traffic and, where there is one, a DBC."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from iceman_edge.checks import checksums
from iceman_edge.dbc.database import Database, Declared
from iceman_edge.errors import InputError
from iceman_edge.frames import REMOTE, Frames
from iceman_edge.profile import payloads
from iceman_edge.profile.clocks import unbroken_stretches
from iceman_edge.profile.profile import MAX_MESSAGES, Profile
from iceman_edge.profile.tables import (
    LIMIT,
    MESSAGE,
    PAGE,
    REMOTE_FORM,
    RULE,
    Tables,
    frame_keys,
    group_rows,
    length_code,
    with_senders,
)
from iceman_edge.profile.timing import learn_margins, learn_period

# One page: its multiplexer value, its rules and its limits.
_Page = tuple[int, np.ndarray, list[tuple[int, int, int, int]]]


def learn_profile(captures: Sequence[Frames], dbc: Database | None = None) -> Profile:
    """`captures` hold clean data and remote frames. Timing is learned from those that are timed."""
    stretches = [stretch for capture in captures for stretch in unbroken_stretches(capture)]
    frames = Frames.concatenate(stretches)
    stretch_of = np.repeat(np.arange(len(stretches)), [len(stretch) for stretch in stretches])
    rows_of = group_rows(frame_keys(frames))
    if dbc:
        _add_unseen(rows_of, dbc)
    if len(rows_of) > MAX_MESSAGES:
        raise InputError(
            f"the clean traffic has {len(rows_of):,} IDs, and the limit is {MAX_MESSAGES:,}; "
            "does it hold an unlabelled fuzzing attack?"
        )
    timed = np.array([stretch.timed for stretch in stretches])
    spans = np.array([np.ptp(stretch.time) for stretch in stretches])
    channel_of = frames.channel[np.searchsorted(stretch_of, np.arange(len(stretches)))]
    messages = np.zeros(len(rows_of), MESSAGE).view(np.recarray)
    pages: list[_Page] = []
    declarations = []
    for message, (key, rows) in zip(messages, sorted(rows_of.items()), strict=True):
        message.channel, message.extended, message.id = key >> 32, key >> 31 & 1, key & 0x1FFFFFFF
        declared = dbc.find(int(message.id), bool(message.extended)) if dbc else None
        declarations.append(declared)
        remote = (frames.flags[rows] & REMOTE) != 0
        rows = rows[~remote]
        _learn_forms(message, frames.length[rows], remote.any(), declared)
        times, stretch = frames.time[rows], stretch_of[rows]
        runs = _runs(times, stretch, timed & (channel_of == message.channel), spans)
        learn_period(message, *runs, declared.period if declared else 0)
        data = frames[rows].payload(message.width)[:, : message.width].copy()
        _learn_integrity(message, data, (np.diff(stretch) == 0), np.diff(times))
        message.first_page = len(pages)
        pages += _learn_pages(message, data, stretch, declared)
        message.pages = len(pages) - message.first_page
    profile = Profile(
        _assemble(np.asarray(messages).view(MESSAGE), pages),
        frames.channels,
        tuple(declared.name if declared else "" for declared in declarations),
        tuple(declared.signals if declared else () for declared in declarations),
    )
    if timed.any():
        frames = frames if timed.all() else frames[timed[stretch_of]]
        starts = np.cumsum([0, *(len(stretch) for stretch in stretches if stretch.timed)])
        learn_margins(profile.tables, profile.find(frames), frames, starts)
    return profile


def _runs(
    times: np.ndarray, stretch: np.ndarray, own: np.ndarray, spans: np.ndarray
) -> tuple[list[np.ndarray], list[int]]:
    """A message's times in each of the stretches that `own` marks, and how long those last.

    Of the stretches that lack the message only the longest tells anything, and only it is listed.
    """
    edges = np.flatnonzero(np.diff(stretch, prepend=-1, append=-1)).tolist()
    runs = {stretch[a]: times[a:b] for a, b in pairwise(edges) if own[stretch[a]]}
    lacking = own.copy()
    lacking[list(runs)] = False
    if lacking.any():
        runs[np.where(lacking, spans, -1).argmax()] = times[:0]
    return list(runs.values()), spans[list(runs)].tolist()


def _add_unseen(rows_of: dict[int, np.ndarray], dbc: Database) -> None:
    """Know the DBC's other messages too, on the channel where most of its messages were seen.

    A J1939 DBC lists every group of the standard without senders, so it adds none.
    """
    matches = [key >> 32 for key in rows_of if dbc.find(key & 0x1FFFFFFF, bool(key >> 31 & 1))]
    channel = int(np.bincount(matches).argmax()) if matches else 0
    for declared in dbc.messages:
        if not declared.j1939:
            key = channel << 32 | declared.extended << 31 | declared.id
            rows_of.setdefault(key, np.zeros(0, np.intp))


def _learn_forms(
    message: np.record, lengths: np.ndarray, remote: bool, declared: Declared | None
) -> None:
    seen = np.flatnonzero(np.bincount(lengths)).tolist()
    if not seen and declared:
        seen = [declared.length]
    message.width = max(seen, default=0)
    if len(seen) > 1:
        # A message whose length varies, such as a transport segment, may take any.
        seen = list(range(max(message.width, 8) + 1))
    message.forms = sum({1 << length_code(n) for n in seen}) | int(remote) << REMOTE_FORM


def _learn_integrity(
    message: np.record, data: np.ndarray, unbroken: np.ndarray, gaps: np.ndarray
) -> None:
    if len(data) < 2 or not message.width:
        return
    adjacent = unbroken & (2 * gaps <= 3 * message.period) if message.period else unbroken
    (
        message.counter_byte,
        message.counter_shift,
        message.counter_mask,
        message.counter_step,
        message.counter_modulus,
    ) = payloads.find_counter(data[:-1][adjacent], data[1:][adjacent])
    (
        message.checksum,
        message.checksum_byte,
        message.checksum_shift,
        message.checksum_residue,
    ) = checksums.find_checksum(data)


def _learn_pages(
    message: np.record, data: np.ndarray, stretch: np.ndarray, declared: Declared | None
) -> list[_Page]:
    byte, mask = declared.multiplexer if declared else (0, 0)
    from_dbc = mask and byte < message.width
    if not from_dbc:
        byte, mask = payloads.find_multiplexer(data)
    message.mux_byte, message.mux_mask = byte, mask

    def page(value: int | None, rows: np.ndarray | slice) -> _Page:
        # The field's lowest bit scales it to the value that the DBC speaks of.
        selected = value // (mask & -mask) if from_dbc and value is not None else None
        limits = [
            (b, bits, low, span)
            for signal, (b, bits, low, span) in (declared.limits if declared else ())
            if b < message.width and (not signal.mux_values or selected in signal.mux_values)
            # A bound that clean traffic breaks is the DBC's mistake.
            if not ((data[rows, b] - low) & bits > span).any()
        ]
        return value or 0, payloads.learn_rules(data[rows], stretch[rows]), limits

    if not mask:
        return [page(None, slice(None))]
    selector = data[:, byte] & mask
    values = np.unique(selector)[: payloads.MAX_PAGES].tolist()
    # What an unseen multiplexer value carries is unknown, so its page learns from no payload.
    return [page(None, slice(0)), *(page(value, selector == value) for value in values)]


def _assemble(messages: np.ndarray, pages: list[_Page]) -> Tables:
    records, first_rule, first_limit = [], 0, 0
    for value, rules, limits in pages:
        records.append((value, first_rule, first_limit, len(limits)))
        first_rule, first_limit = first_rule + len(rules), first_limit + len(limits)
    return with_senders(
        messages,
        np.array(records, PAGE),
        np.concatenate([rules for _, rules, _ in pages], dtype=RULE),
        np.array([limit for _, _, limits in pages for limit in limits], LIMIT),
    )
