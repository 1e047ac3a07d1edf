"""The transport protocol of J1939-21: broadcasts (BAM), and connections (RTS and CTS)."""

import numpy as np

from iceman_edge.checks import sessions as s
from iceman_edge.checks.check import Frame, Payload
from iceman_edge.checks.j1939.groups import GLOBAL_ADDRESS, PGN_MASK, SENT_PGNS, is_among
from iceman_edge.jit import inner, wide

TP_RTS, TP_CTS, TP_END, TP_BAM, TP_ABORT = 16, 17, 19, 32, 255
PACKET_BYTES, LEAST_TP_BYTES, MOST_PACKETS = 7, 9, 255
TP_KEY = 2 << 29
BAM_SPACING = 49  # ticks
# A receiver may ask for a packet twice more, or hold the connection for about four seconds.
HOLD_STALL, RETRY_STALL, MOST_STALLS = 1, 3, 8


@inner
def pgn_in(payload: Payload, at: int) -> int:
    return (wide(payload[at]) | wide(payload[at + 1]) << 8 | wide(payload[at + 2]) << 16) & PGN_MASK


@inner
def _key(sender: int, receiver: int) -> int:
    return TP_KEY | sender << 8 | receiver


@inner
def _open(bus: np.record, transfers: np.ndarray, frame: Frame, key: int, packets: int) -> int:
    """As for a broadcast, whose packets may all come at once."""
    rank = s.TRUSTED_RANK if frame.role == s.TRUSTED else s.STRANGER_RANK
    place = s.open_transfer(bus, transfers, key, rank)
    if place >= 0:
        transfer = transfers[place]
        transfer.packets = transfer.window = packets
        transfer.sequence = transfer.furthest = transfer.stalls = 0
        transfer.group, transfer.burst, transfer.spacing = frame.service, MOST_PACKETS, BAM_SPACING
        transfer.verdict = s.COMMAND * is_among(frame.service, SENT_PGNS)
    return place


@inner
def _announce(bus: np.record, transfers: np.ndarray, frame: Frame, payload: Payload) -> int:
    size, packets = wide(payload[1]) | wide(payload[2]) << 8, wide(payload[3])
    target, connects = frame.id >> 8 & 0xFF, payload[0] == TP_RTS
    key, spare = _key(frame.id & 0xFF, target), packets * PACKET_BYTES - size
    place = s.find_transfer(transfers, key)
    if connects and place >= 0:
        busy = transfers[place]
        # The receiver refuses a second connection, and the first goes on.
        if busy.timer and busy.rank and busy.group != frame.service and busy.window > busy.sequence:
            return s.COMMAND * is_among(frame.service, SENT_PGNS)
    place = _open(bus, transfers, frame, key, packets)
    if place >= 0 and connects:
        transfers[place].window = 0
        transfers[place].burst = payload[4] if payload[4] else MOST_PACKETS
    sound = size >= LEAST_TP_BYTES and 0 <= spare < PACKET_BYTES
    if not sound or (connects and target == GLOBAL_ADDRESS):
        return s.MALFORMED
    return s.FLOODING if place < 0 else transfers[place].verdict


@inner
def _clear(transfer: np.record, frame: Frame, count: int, first: int) -> int:
    """A CTS for `count` packets from number `first`."""
    frame.detail = transfer.packets << 8 | transfer.burst
    broken = frame.service != transfer.group and transfer.group != 0
    if count:
        broken |= first == 0 or first + count - 1 > transfer.packets or count > transfer.burst
        transfer.sequence = max(first - 1, 0)
        transfer.window = min(first + count - 1, MOST_PACKETS)
    if count and first > transfer.furthest:
        transfer.furthest, transfer.stalls = first, 0
    else:
        transfer.stalls = min(transfer.stalls + (RETRY_STALL if count else HOLD_STALL), 255)
    transfer.timer = s.TRANSFER_TICKS
    if broken:
        return s.BROKEN_TERMS
    return s.HELD_OPEN if transfer.stalls > MOST_STALLS else 0


@inner
def judge_management(bus: np.record, transfers: np.ndarray, frame: Frame, payload: Payload) -> int:
    control, source, target = payload[0], frame.id & 0xFF, frame.id >> 8 & 0xFF
    frame.service = pgn_in(payload, 5)
    if control in (TP_RTS, TP_BAM):
        return _announce(bus, transfers, frame, payload)
    if control == TP_ABORT:
        # Either side may abort. The terms stay, for the packets that are on their way.
        for key in (_key(source, target), _key(target, source)):
            place = s.find_transfer(transfers, key)
            if place >= 0 and transfers[place].group == frame.service:
                transfers[place].rank = 0
        return 0
    if control not in (TP_CTS, TP_END):
        return s.MALFORMED
    place = s.find_transfer(transfers, _key(target, source))
    if place < 0 or not transfers[place].packets:
        if not bus.excuse:
            return s.STRAY
        place = _open(bus, transfers, frame, _key(target, source), MOST_PACKETS)
        if place < 0:
            return 0
    transfer = transfers[place]
    if control == TP_CTS:
        return _clear(transfer, frame, wide(payload[1]), wide(payload[2]))
    # Only the terms of a connection that was joined half-way are unknown.
    early = transfer.sequence < min(transfer.packets, wide(payload[3])) and not bus.excuse
    transfer.packets = transfer.rank = 0
    return s.BROKEN_TERMS if early else 0


@inner
def judge_packet(bus: np.record, transfers: np.ndarray, frame: Frame, number: int) -> int:
    target = frame.id >> 8 & 0xFF
    key, frame.service = _key(frame.id & 0xFF, target), 0
    place = s.find_transfer(transfers, key)
    if place < 0 or not transfers[place].packets:
        if not bus.excuse:
            return s.STRAY
        place = _open(bus, transfers, frame, key, MOST_PACKETS)
        if place < 0:
            return 0
    transfer, broadcast = transfers[place], target == GLOBAL_ADDRESS
    ticks, skipped = s.TRANSFER_TICKS - transfer.timer, number - transfer.sequence - 1
    frame.service, frame.detail = transfer.group, transfer.sequence + 1
    # A broadcast is never repeated, and a pause that fits the missing packets is the logger's loss.
    lost = broadcast and skipped > 0 and 2 * ticks >= (2 * skipped + 1) * transfer.spacing
    finding = transfer.verdict
    if number > transfer.packets or (number > transfer.window and not bus.excuse):
        finding, frame.detail = s.BROKEN_TERMS, min(transfer.packets, transfer.window)
    elif skipped and not (lost or bus.excuse):
        finding = s.OUT_OF_ORDER
    elif not skipped:
        transfer.spacing = min(max(ticks, 1), 255)
    transfer.sequence, transfer.timer = number, s.TRANSFER_TICKS
    if broadcast and number == transfer.packets:
        transfer.packets = transfer.rank = 0
    return finding
