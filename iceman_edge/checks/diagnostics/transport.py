"""ISO-TP (ISO 15765-2), on classic CAN and CAN FD. A request is judged by its first frame."""

import numpy as np

from iceman_edge.checks import sessions as s
from iceman_edge.checks.check import Frame, Payload, State, Tables
from iceman_edge.checks.diagnostics.requests import (
    READ_COST,
    SWEEPS,
    floods,
    judge_answer,
    judge_request,
)
from iceman_edge.checks.diagnostics.services import ANSWER_BIT, IS_DEFINED
from iceman_edge.checks.sessions import byte_at
from iceman_edge.frames import CLASSIC_BYTES, EXTENDED
from iceman_edge.jit import inner

SINGLE_FRAME, FIRST_FRAME, CONSECUTIVE_FRAME, FLOW_CONTROL = range(4)
FLOW_WAIT, FLOW_OVERFLOW = 1, 2
LONGEST_PLAIN_SIZE = 4095  # a longer message has its size in four more bytes
ENDLESS = 0xFFFF  # as the bytes left: too many to count
ISO_TP_KEY = 1 << 29
FLOW_TICKS, MOST_WAITS = 5120, 32


@inner
def extent(payload: Payload, length: int, at: int) -> tuple[int, int]:
    """Of a single or first frame: where its message starts, and its size; 0 if it is malformed."""
    low, following = byte_at(payload, at) & 15, byte_at(payload, at + 1)
    if byte_at(payload, at) >> 4 == SINGLE_FRAME:
        escaped = low == 0 and length > CLASSIC_BYTES
        start, size = (at + 2, following) if escaped else (at + 1, low)
        return start, size if start + size <= length else 0
    start, size = at + 2, low << 8 | following
    fits_one = length - at - 1 - (length > CLASSIC_BYTES)
    if size == 0:
        for b in range(start, start + 4):
            size = min(size << 8 | byte_at(payload, b), ENDLESS)
        start, fits_one = start + 4, LONGEST_PLAIN_SIZE
    return start, size if length >= CLASSIC_BYTES and size > fits_one else 0


@inner
def _open(bus: np.record, transfers: np.ndarray, frame: Frame, key: int, left: int) -> int:
    rank = s.TRUSTED_RANK if frame.role >= s.ANSWERS_ONLY else s.STRANGER_RANK
    place = s.open_transfer(bus, transfers, key, rank)
    if place >= 0:
        transfer = transfers[place]
        transfer.left, transfer.sequence, transfer.service = left, 0, frame.service
        transfer.verdict = frame.finding
    bus.flow, bus.waits = FLOW_TICKS, 0
    return place


@inner
def _continue(bus: np.record, transfers: np.ndarray, frame: Frame, key: int, number: int) -> int:
    """A consecutive frame shares its first frame's finding, which is `frame.finding` if unknown."""
    place = s.find_transfer(transfers, key)
    if place < 0 or not transfers[place].left:
        # On a guessed ID, a short frame is rather some other message.
        if not bus.excuse or (frame.role == s.GUESSED and frame.length < CLASSIC_BYTES):
            return s.STRAY
        place = _open(bus, transfers, frame, key, LONGEST_PLAIN_SIZE)
        if place < 0:
            return frame.finding
        transfers[place].sequence = (number - 1) & 15
    transfer = transfers[place]
    expected, frame.service = (transfer.sequence + 1) & 15, transfer.service
    excused = bus.excuse and number != transfer.sequence
    if transfer.left != ENDLESS:
        transfer.left = max(transfer.left - (frame.length - frame.addressed - 1), 0)
    if not transfer.left:
        transfer.rank = 0
    transfer.sequence, transfer.timer = number, s.TRANSFER_TICKS
    bus.flow, bus.waits = FLOW_TICKS, 0
    if number == expected or excused:
        return transfer.verdict
    frame.detail = expected
    return s.OUT_OF_ORDER


@inner
def _control(bus: np.record, frame: Frame, status: int) -> int:
    """Pairs of IDs are the maker's secret, so flow control may be for any transfer."""
    if not (bus.flow or bus.excuse):
        return s.STRAY
    # One follows each block. Any more are waits, or cost as a read does.
    bus.waits = min(bus.waits + 1, 255)
    if status == FLOW_WAIT:
        bus.flow = FLOW_TICKS
        return s.HELD_OPEN if bus.waits > MOST_WAITS else frame.finding
    return s.FLOODING if bus.waits > 1 and floods(bus, READ_COST) else frame.finding


@inner
def _follow(
    bus: np.record, transfers: np.ndarray, sweeps: np.ndarray, frame: Frame, payload: Payload
) -> int:
    length, at, guessed = s.carried(frame), frame.addressed, frame.role == s.GUESSED
    kind, low = byte_at(payload, at) >> 4, byte_at(payload, at) & 15
    key = (frame.id ^ at * byte_at(payload, 0) << 12) | (frame.flags & EXTENDED) << 31 | ISO_TP_KEY
    padded = kind <= FIRST_FRAME and length == CLASSIC_BYTES and payload[6] == payload[7]
    if guessed and bus.garble and not padded:
        if kind > FLOW_CONTROL:
            bus.garble = s.NOISE_TICKS
        return 0
    frame.finding, finding = 0 if frame.role >= s.ANSWERS_ONLY else s.READING, s.MALFORMED
    if kind <= FIRST_FRAME:
        start, size = extent(payload, length, at)
        if size:
            service = frame.service = byte_at(payload, start)
            frame.detail = byte_at(payload, start + 1) * (size > 1) << 8
            frame.detail |= byte_at(payload, start + 2) * (size > 2)
            if service & ANSWER_BIT:
                finding = judge_answer(bus, frame)
            else:
                finding = judge_request(bus, sweeps, frame, key, size)
            # On a guessed ID, what no standard defines may be anything.
            if guessed and finding <= s.COMMAND and not (frame.standard or IS_DEFINED[service]):
                finding = 0
            if kind == FIRST_FRAME:
                frame.finding = finding
                _open(bus, transfers, frame, key, size - (length - start) * (size != ENDLESS))
    elif kind == CONSECUTIVE_FRAME and length > at + 1:
        finding = _continue(bus, transfers, frame, key, low)
    elif kind == FLOW_CONTROL and length > at + 2 and low <= FLOW_OVERFLOW:
        finding = _control(bus, frame, low)
    # Such a frame stays an unknown ID, so that fuzzing is one incident.
    if guessed and finding in (s.MALFORMED, s.STRAY):
        bus.garble, frame.flaw, finding = s.NOISE_TICKS, finding * frame.standard, 0
    return finding


@inner
def judge(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    if frame.role and not frame.duty:
        channel, bus = tables.channels[frame.channel], state.channels[frame.channel]
        transfers = state.transfers[channel.first_transfer :][: channel.transfers]
        sweeps = state.sweeps[channel.first_sweep :][:SWEEPS]
        s.pass_time(bus, transfers, frame)
        ticks, bus.unspent = bus.unspent, 0
        bus.reads, bus.keys = max(bus.reads - ticks * channel.pace, 0), max(bus.keys - ticks, 0)
        bus.flow = max(bus.flow - ticks, 0)
        for at in range(SWEEPS):
            sweeps[at].timer = max(sweeps[at].timer - ticks, 0)
        s.report(bus, frame, _follow(bus, transfers, sweeps, frame, payload))
