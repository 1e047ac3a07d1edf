"""Finds the diagnostic IDs in clean traffic. Only their roles are learned, never their content."""

import re

import numpy as np

from iceman_edge.checks import sessions as s
from iceman_edge.checks.check import Tables
from iceman_edge.checks.diagnostics import addresses as a
from iceman_edge.checks.diagnostics.requests import READ_COST, SWEEPS
from iceman_edge.checks.diagnostics.services import (
    ANSWER_BIT,
    IS_DEFINED,
    IS_READ,
    READ_DATA,
    READ_LOCAL_DATA,
    REFUSAL,
    SESSION_CONTROL,
    TESTER_PRESENT,
)
from iceman_edge.checks.diagnostics.transport import FIRST_FRAME, FLOW_CONTROL, extent
from iceman_edge.checks.traffic import Draft, Traffic, firsts
from iceman_edge.frames import CLASSIC_BYTES, SECOND, Frames
from iceman_edge.jit import kernel, wide

MOST_PACE = 4

_MALFORMED, _CONSECUTIVE, _FLOW = -1, -2, -3  # in place of a service
_WELL_FORMED_SHARE = 0.9
_FIRST_UNANSWERED_ID = 0x700
_BROADCAST_FRAMES = 8
_ROUNDS = _VARIED_SERVICES = 3
_DIAGNOSTIC_NAME = re.compile(r"diag|uds|obd|kwp|iso_?tp|^iso_|tester|req|resp", re.IGNORECASE)


@kernel
def _parse(data: np.ndarray, lengths: np.ndarray, at: int) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's service, and the byte after it; -1 if it has none."""
    services, options = np.empty(len(data), np.int16), np.empty(len(data), np.int16)
    for i in range(len(data)):
        kind, services[i], options[i] = data[i, at] >> 4, _MALFORMED, -1
        if kind <= FIRST_FRAME:
            start, size = extent(data[i], wide(lengths[i]), at)
            if size:
                services[i] = s.byte_at(data[i], start)
                options[i] = s.byte_at(data[i], start + 1) if size > 1 else -1
        elif kind <= FLOW_CONTROL:
            services[i] = _FLOW if kind == FLOW_CONTROL else _CONSECUTIVE
    return services, options


def is_standard(identifier: np.ndarray, extended: np.ndarray) -> np.ndarray:
    return a.is_normal.py_func(identifier, extended) | a.is_mixed.py_func(identifier, extended)  # type: ignore[attr-defined]


def learn(tables: Draft, traffic: Traffic) -> None:
    messages, channels = tables.messages, tables.channels
    channels["sweeps"] = SWEEPS
    channels["first_sweep"] = firsts(channels["sweeps"])
    standard = is_standard(messages["id"], messages["extended"] > 0)
    for at in (0, 1):
        roles, asked = _roles(messages, traffic, standard, at)
        new = (roles > 0) & (messages["role"] == 0)
        messages["role"][new], messages["addressed"][new] = roles[new], at
        _note_rates(channels, traffic, asked)
    for index, (message, sent) in enumerate(zip(messages, traffic.messages, strict=True)):
        if sent.declared and not len(sent.time) and not sent.declared.period:
            named = _DIAGNOSTIC_NAME.search(sent.declared.name) and not message["extended"]
            if standard[index] or (named and message["id"] >= a.FIRST_MAKER_ID):
                message["role"] = s.UNTRUSTED
        if message["role"]:
            traffic.withhold(index)


def _roles(
    messages: np.ndarray, traffic: Traffic, standard: np.ndarray, at: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each message's role, if its frames are ISO-TP from byte `at`; and the rows of its reads."""
    frames, indices = traffic.frames, traffic.indices
    services, options = _parse(frames.data, frames.length, at)

    def count(rows: np.ndarray) -> np.ndarray:
        return np.bincount(indices[rows], minlength=len(messages))

    total, rows = np.bincount(indices, minlength=len(messages)), np.flatnonzero(services >= 0)
    starts, rows = count(rows), rows[IS_DEFINED[services[rows]]]
    defined = count(rows)
    formed = total - count(services == _MALFORMED) >= _WELL_FORMED_SHARE * total
    formed &= (defined > 0) & (2 * defined >= starts)
    rows = rows[formed[indices[rows]]]
    asks = rows[services[rows] & ANSWER_BIT == 0]
    # Among a whole bus's counters and flags, some look like a conversation now and then. So both
    # sides must do little else, and where diagnostics are not usual, each answer must echo a value.
    usual = standard | (messages["id"] >= a.FIRST_MAKER_ID) & (messages["extended"] == 0)
    paired = usual | (defined >= _WELL_FORMED_SHARE * starts)
    rows = rows[usual[indices[rows]] | (options[rows] >= 0)]
    for _ in range(_ROUNDS):
        rows = rows[paired[indices[rows]] | standard[indices[rows]]]
        paired = 2 * count(_paired(traffic, rows, services, options)) >= defined
    found = formed & (standard | paired)
    if not at:
        found |= standard & (total > 0) & (count(services == _FLOW) == total)
        high = (messages["id"] >= _FIRST_UNANSWERED_ID) & (messages["extended"] == 0)
        for index in np.flatnonzero(high & formed & ~found & (count(asks) == total)):
            own = asks[indices[asks] == index]
            found[index] = _is_lone_tester(frames[own], services[own], options[own])
    roles = found * np.where(count(asks), s.TRUSTED, s.ANSWERS_ONLY)
    return roles, asks[found[indices[asks]] & IS_READ[services[asks]]]


def _is_lone_tester(frames: Frames, services: np.ndarray, options: np.ndarray) -> bool:
    """Nothing answers these requests, so they must look like a tester's in every other way."""
    padded = (frames.length == CLASSIC_BYTES) & (frames.data[:, 6] == frames.data[:, 7])
    whole = (services >= SESSION_CONTROL) & ((options > 0) | (services == TESTER_PRESENT))
    polls = np.isin(services, (TESTER_PRESENT, READ_LOCAL_DATA, READ_DATA)).mean() >= 0.5
    varied = whole.any() and len(np.unique(services)) >= _VARIED_SERVICES
    return padded.all() and (varied or (whole.all() and (polls or len(frames) < _BROADCAST_FRAMES)))


def _paired(
    traffic: Traffic, rows: np.ndarray, services: np.ndarray, options: np.ndarray
) -> np.ndarray:
    """Of rows that start a message: answers that echo a request just before, and those requests."""
    frames, service, option = traffic.frames, services[rows], options[rows]
    subject = np.where(service == REFUSAL, option, service & ~ANSWER_BIT)
    order = np.lexsort((rows, subject, frames.channel[rows]))
    rows, service, option, subject = rows[order], service[order], option[order], subject[order]
    asks = service & ANSWER_BIT == 0
    last = np.maximum.accumulate(np.where(asks, np.arange(len(rows)), 0))
    echoes = (service == REFUSAL) | (option[last] < 0) | ((option ^ option[last]) & 0x7F == 0)
    answers = ~asks & asks[last] & (subject == subject[last]) & echoes
    answers &= np.abs(frames.time[rows] - frames.time[rows[last]]) < SECOND
    answers &= frames.channel[rows] == frames.channel[rows[last]]
    answers &= traffic.indices[rows] != traffic.indices[rows[last]]
    return np.concatenate([rows[answers], np.unique(rows[last[answers]])])


def _note_rates(channels: np.ndarray, traffic: Traffic, reads: np.ndarray) -> None:
    stretches = np.searchsorted(traffic.starts, reads, "right") - 1
    for stretch in np.unique(stretches[traffic.timed[stretches]]):
        own = reads[stretches == stretch]
        channel = channels[traffic.frames.channel[own[0]]]
        busiest = np.unique(traffic.frames.time[own] // SECOND, return_counts=True)[1].max()
        channel["most_reads"] = max(channel["most_reads"], busiest)


def derive(tables: Tables) -> None:
    """A tester may read twice as fast as it did. On 29 bits, it is known by its address."""
    channels, messages = tables.channels, tables.messages
    ticks = (channels["most_reads"].astype(np.int64) * 2 * READ_COST << s.TICK_SHIFT) / SECOND
    channels["pace"] = np.clip(np.ceil(ticks), 1, MOST_PACE)
    testers = messages[messages["role"] == s.TRUSTED]
    wide = testers[(testers["extended"] > 0) & is_standard(testers["id"], testers["extended"] > 0)]
    tables.senders["tests"][wide["channel"] << 8 | wide["id"] & 0xFF] = 1
    functional = testers[(testers["extended"] == 0) & (testers["id"] == a.FUNCTIONAL_ID)]
    channels["asks_all"][functional["channel"]] = 1
