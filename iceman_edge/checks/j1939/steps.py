"""Hands each J1939 frame to the part that judges it, and follows requests to their answers."""

import numpy as np

from iceman_edge.checks import sessions as s
from iceman_edge.checks.check import NO_MESSAGE, Frame, Payload, State, Tables
from iceman_edge.checks.j1939 import groups as g
from iceman_edge.checks.j1939.claims import CLAIM_TICKS, hear, judge_claim
from iceman_edge.checks.j1939.transport import TP_CTS, judge_management, judge_packet, pgn_in
from iceman_edge.frames import CLASSIC_BYTES, EXTENDED
from iceman_edge.jit import inner, wide

# In ticks: each sender may make about 60 requests a second, after a burst of 128.
REQUEST_COST, NOTICE_COST, SENDER_LIMIT = 16, 8, 2048
REQUEST_BYTES = 3
QUESTION_KEY = 3 << 29
FIRST_ANSWER_FORMAT = 0x80  # the groups below control the engine, the gears and the brakes
# Frames that answer a request: NMEA 2000's fast packets have up to 32, and all nodes may answer.
FAST_PACKET_FRAMES, ANSWERING_NODES = 32, 16
# A DM7 with one of these tests asks for results, and a DM22 with one of these commands clears.
FIRST_RESULTS_TEST, LAST_RESULTS_TEST, MAKERS_TEST = 246, 250, 248
CLEAR_EARLIER, CLEAR_ACTIVE = 1, 17


@inner
def screen(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    if frame.flags & EXTENDED and tables.channels[frame.channel].nodes:
        frame.node = tables.senders[frame.channel << 8 | frame.id & 0xFF].node
        if frame.message == NO_MESSAGE or not tables.messages[frame.message].lookalike:
            frame.duty = g.duty_of(g.pgn_of(frame.id))
        if frame.duty:
            frame.tracked, frame.role = False, s.TRUSTED if frame.node else s.GUESSED
            if frame.node:
                frame.unknown_id = frame.crowding = 0


@inner
def _request(bus: np.record, transfers: np.ndarray, frame: Frame, pgn: int, cyclic: int) -> int:
    """A group that is broadcast anyway, or that controls the vehicle, is not awaited."""
    frame.service, target = pgn, frame.id >> 8 & 0xFF
    if g.is_among(pgn, g.REQUESTED_PGNS):
        return s.COMMAND
    if pgn == g.CLAIM_PGN:
        bus.solicited = CLAIM_TICKS
    elif not cyclic and pgn >> 8 >= FIRST_ANSWER_FORMAT:
        key = QUESTION_KEY | target << 18 | pgn
        place = s.open_transfer(bus, transfers, key, s.QUESTION_RANK)
        if place >= 0:
            frames = FAST_PACKET_FRAMES if pgn >> 16 else 1
            transfers[place].left = frames * (ANSWERING_NODES if target == g.GLOBAL_ADDRESS else 1)
            transfers[place].verdict = 0 if frame.role == s.TRUSTED else s.READING
    return 0


@inner
def _answer(transfers: np.ndarray, frame: Frame) -> int:
    """An unknown ID of a known sender, which is as good as the request that it answers."""
    for target in (frame.id & 0xFF, g.GLOBAL_ADDRESS):
        place = s.find_transfer(transfers, QUESTION_KEY | target << 18 | frame.service)
        if place >= 0 and transfers[place].timer and transfers[place].left:
            question = transfers[place]
            question.left -= 1
            question.rank = s.QUESTION_RANK if question.left else 0
            if not question.verdict:
                frame.unknown_id = frame.crowding = 0
            return question.verdict
    return 0


@inner
def _only_informs(pgn: int, first: int) -> bool:
    if pgn == g.DM7_PGN:
        return FIRST_RESULTS_TEST <= first <= LAST_RESULTS_TEST and first != MAKERS_TEST
    return pgn == g.DM22_PGN and first not in (CLEAR_EARLIER, CLEAR_ACTIVE)


@inner
def judge(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    channel = tables.channels[frame.channel]
    if not (frame.flags & EXTENDED and channel.nodes):
        return
    node, duty = state.nodes[channel.first_node + frame.node], frame.duty
    ticks = s.ticks_since(node, frame)
    in_use, node.load = hear(node, ticks), max(node.load - ticks, 0)
    if not (duty or (frame.unknown_id and not frame.role)):
        return
    bus, first, length = state.channels[frame.channel], wide(payload[0]), s.carried(frame)
    transfers = state.transfers[channel.first_transfer :][: channel.transfers]
    ticks = s.pass_time(bus, transfers, frame)
    bus.solicited, bus.contest = max(bus.solicited - ticks, 0), max(bus.contest - ticks, 0)
    frame.service, finding, cost = g.pgn_of(frame.id), 0, NOTICE_COST
    if not duty:
        if frame.node:
            s.report(bus, frame, _answer(transfers, frame))
        else:
            bus.garble = s.NOISE_TICKS
        return
    if bus.garble and not frame.node:
        return
    if duty == g.INFORMS or (duty == g.COMMANDS and _only_informs(frame.service, first)):
        pass
    elif duty == g.COMMANDS:
        finding, cost = s.COMMAND, 0
    elif length < (REQUEST_BYTES if duty == g.REQUESTS else CLASSIC_BYTES):
        finding = s.MALFORMED
    elif duty == g.REQUESTS:
        row, bit = g.spot_of(pgn_in(payload, 0))
        cyclic = tables.senders[frame.channel << 8 | row].cyclic_groups >> bit & 1
        finding, cost = _request(bus, transfers, frame, pgn_in(payload, 0), cyclic), REQUEST_COST
    elif duty == g.CLAIMS:
        learned = tables.senders[frame.channel << 8 | frame.id & 0xFF].identity
        finding = judge_claim(bus, node, frame, payload, learned, in_use)
    elif duty == g.MANAGES:
        finding, cost = judge_management(bus, transfers, frame, payload), cost * (first != TP_CTS)
    else:
        finding, cost = judge_packet(bus, transfers, frame, first), 0
    node.load = min(node.load + cost, 2 * SENDER_LIMIT)
    if finding <= s.READING and cost and node.load > SENDER_LIMIT:
        finding = s.FLOODING
    s.report(bus, frame, finding if finding or frame.node else s.READING)
