"""What the start of a request or an answer says, alone and with those before it."""

import numpy as np

from iceman_edge.checks import sessions as s
from iceman_edge.checks.check import Frame
from iceman_edge.checks.diagnostics.services import (
    ANSWER_BIT,
    IS_DEFINED,
    IS_READ,
    IS_READING_SESSION,
    READ_DATA,
    READ_LOCAL_DATA,
    REFUSAL,
    SECURITY_ACCESS,
    SESSION_CONTROL,
)
from iceman_edge.jit import inner

UNANSWERED, REFUSED, ACCEPTED = range(3)  # the last request's `outcome`

# A sweep is so many different values, told apart by five bits, without a pause of so many ticks.
SWEPT_IDS, SWEPT_DATA, SWEPT_SERVICES, SWEPT_OPTIONS, SWEEPS = range(5)
MANY_ECUS, MANY_IDENTIFIERS, MANY_SERVICES, MANY_OPTIONS = 20, 28, 16, 10
SHORT_SWEEP_TICKS, LONG_SWEEP_TICKS = 3072, 300 * 1024
UNDEFINED_WEIGHT = 4  # a reflash takes a dozen services, but hardly any that no standard has

# In ticks: about 120 reads a second, after a burst of 100. Only a request's first answer is free.
READ_COST, ANSWER_COST, READ_LIMIT = 8, 2, 768
KEY_COST, KEY_LIMIT = 16384, 49152  # the fourth wrong key in a row, or more than one in 17 s


@inner
def _sweeps(sweep: np.record, value: int, weight: int, ticks: int) -> int:
    """Note a value, and return the weight of all the different ones so far."""
    bit = (value ^ value >> 8 ^ value >> 12) & 31
    if not sweep.timer:
        sweep.seen = sweep.weight = 0
    if not sweep.timer or bit != sweep.last:
        sweep.timer, sweep.last = ticks, bit
    if not sweep.seen >> bit & 1:
        sweep.seen |= 1 << bit
        sweep.weight = min(sweep.weight + weight, 255)
    return sweep.weight


@inner
def floods(bus: np.record, cost: int) -> bool:
    bus.reads = min(bus.reads + cost, 2 * READ_LIMIT)
    return bus.reads > READ_LIMIT


@inner
def judge_answer(bus: np.record, frame: Frame) -> int:
    cost = 0 if bus.outcome == UNANSWERED else ANSWER_COST
    bus.outcome = REFUSED if frame.service == REFUSAL else ACCEPTED
    if frame.service == SECURITY_ACCESS | ANSWER_BIT and not frame.detail >> 8 & 1:
        bus.keys = 0
    if floods(bus, cost):
        return s.FLOODING
    return 0 if frame.role >= s.ANSWERS_ONLY else s.READING


@inner
def _judge_command(bus: np.record, sweeps: np.ndarray, frame: Frame, size: int, again: bool) -> int:
    """A request that could take effect keeps its own name, even in a sweep."""
    service, option = frame.service, frame.detail >> 8
    frame.lasting = service == SECURITY_ACCESS  # An ECU makes a tester wait between attempts.
    weight = 1 if IS_DEFINED[service] else UNDEFINED_WEIGHT
    # Only a scanner, which starts there, goes on from other services to a bare service 0.
    if again and not service and size == 1:
        sweeps[SWEPT_SERVICES].seen, weight = 0, MANY_SERVICES
    swept = _sweeps(sweeps[SWEPT_SERVICES], service, weight, LONG_SWEEP_TICKS)
    if swept >= MANY_SERVICES and (weight > 1 or not frame.detail):
        return s.SERVICE_SWEEP
    if size <= 2 and service in (SESSION_CONTROL, SECURITY_ACCESS):
        if _sweeps(sweeps[SWEPT_OPTIONS], option, 1, LONG_SWEEP_TICKS) >= MANY_OPTIONS:
            return s.OPTION_SWEEP
    elif service == SECURITY_ACCESS and not option & 1:
        bus.keys = min(bus.keys + KEY_COST, s.LONGEST_TIMER)
        if bus.keys > KEY_LIMIT:
            return s.KEY_GUESSING
    return s.COMMAND


@inner
def judge_request(bus: np.record, sweeps: np.ndarray, frame: Frame, key: int, size: int) -> int:
    """`frame.detail` holds the two bytes after the service."""
    service, detail, outcome = frame.service, frame.detail, bus.outcome
    elsewhere, bus.asked, bus.outcome = key != bus.asked, key, UNANSWERED
    reads = IS_READING_SESSION[detail >> 8] if service == SESSION_CONTROL else IS_READ[service]
    probes = elsewhere and outcome == UNANSWERED and frame.role != s.TRUSTED
    swept = _sweeps(sweeps[SWEPT_IDS], key, 1, SHORT_SWEEP_TICKS) if probes else 0
    if swept >= MANY_ECUS and (reads or not IS_DEFINED[service]):
        return s.ID_SWEEP
    if not reads:
        again = not elsewhere and (outcome != UNANSWERED or sweeps[SWEPT_SERVICES].last != 0)
        return _judge_command(bus, sweeps, frame, size, again)
    searches = outcome != ACCEPTED and service in (READ_LOCAL_DATA, READ_DATA)
    swept = _sweeps(sweeps[SWEPT_DATA], detail, 1, SHORT_SWEEP_TICKS) if searches else 0
    if floods(bus, READ_COST):
        return s.FLOODING
    if swept >= MANY_IDENTIFIERS:
        return s.DATA_SWEEP
    return 0 if frame.role == s.TRUSTED else s.READING
