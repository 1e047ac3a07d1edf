"""How far a frame's time stamp may be off, because the clock is coarse or the adapter batches.

Such a clock stamps frames closer together than any bus carries them, and then takes a long step.
Only frames that come half a period after their ID's last are evidence, so a flood is none.
"""

import numpy as np

from iceman_edge.checks.check import Check, Frame, Payload, Slot, State, Tables, fixed
from iceman_edge.checks.history import COARSE_STEP, REORDERING, TIE, elapsed, is_spaced
from iceman_edge.checks.reordering import Reach, steady_clock
from iceman_edge.frames import Frames
from iceman_edge.jit import inline, inner, kernel

MAX_BLUR = 1_100_000
# Blur fades four times as fast as time passes, but its last part lingers: a host that stamps frames
# late does so again and again.
FADING, LINGERING_BLUR, LINGERING_SHIFT = 4, 60_000, 3
# Evidence that the clock is fine: what a short step and a long one add, and what a tie takes.
SHORT_WEIGHT, LONG_WEIGHT, TIE_WEIGHT = 8, 1, 2
LEAST_SHORT_STEP = 200  # A shorter one may be a few ties, of frames that are no evidence.
# A clock that has batched for long is slow to be believed again, since it has fine spells too.
FIRST_FINENESS, FINE, MAX_FINENESS = 1008, 1024, 1056


@inline
def _next_fineness(fineness: int, step: int) -> int:
    if step < TIE:
        return max(fineness - TIE_WEIGHT, 0)
    weight = SHORT_WEIGHT * (step >= LEAST_SHORT_STEP) if step < COARSE_STEP else LONG_WEIGHT
    return min(fineness + weight, MAX_FINENESS)


@inline
def _next_blur(blur: int, step: int) -> int:
    step = min(step, MAX_BLUR)
    lingering = min(blur - (step >> LINGERING_SHIFT), LINGERING_BLUR)
    return max(blur - FADING * step, lingering, step if step >= COARSE_STEP else 0)


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    bus = state.channels[frame.channel]
    if frame.timed and is_spaced(tables.messages[frame.message], frame.gap):
        step = abs(elapsed(bus.tick_time, frame.time)) if bus.ticking else MAX_BLUR
        fineness = bus.fineness if bus.ticking else FIRST_FINENESS
        bus.fineness, bus.blur = _next_fineness(fineness, step), _next_blur(bus.blur, step)
        bus.tick_time, bus.ticking = frame.time, 1
    frame.blur = bus.blur if bus.fineness < FINE else 0


def bound_blur(
    tables: Tables,
    frames: Frames,
    indices: np.ndarray,
    reach: Reach,
    tracked: np.ndarray,
    nominal: np.ndarray,
) -> np.ndarray:
    """Per frame, the least and the most blur. `nominal` is that of the unchanged frames.

    It depends on every ID of a channel, and on frames that are logged later but can come sooner.
    """
    blur = np.tile(nominal, (2, 1))
    clock, shift = steady_clock(frames.time), np.maximum(reach.latest, -reach.earliest)
    for channel in np.unique(frames.channel[tracked & (shift > 0)]):
        rows = np.flatnonzero(tracked & (frames.channel == channel))
        time, moves, places = frames.time[rows], shift[rows] > 0, np.arange(len(rows))
        first, last = places.copy(), places.copy()
        first[moves] = np.searchsorted(clock[rows], (clock + reach.earliest)[rows[moves]], "left")
        last[moves] = np.searchsorted(clock[rows], (clock + reach.latest)[rows[moves]], "right")
        surely, maybe = _evidence(tables, indices[rows], time, shift[rows])
        anchors = surely & ~moves
        most = _most_blur(time, time - clock[rows], first, last, anchors, maybe & ~anchors)
        reached = first[moves].min()
        blur[0, rows[reached:]], blur[1, rows[reached:]] = 0, most[reached:]
    return blur


def _evidence(
    tables: Tables, indices: np.ndarray, time: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each frame is surely evidence, and whether it may be."""
    order = np.argsort(indices, kind="stable")
    own, play = indices[order], shift[order] + np.roll(shift[order], 1)
    first, gap = np.diff(own, prepend=-1) != 0, np.diff(time[order], prepend=0)
    back = ~first & (gap < 0)
    lag = REORDERING * np.isin(own, own[back])  # The time that `history` keeps may run ahead.
    period, surely, maybe = tables.messages["period"][own], *np.zeros((2, len(own)), np.bool_)
    surely[order] = first | (2 * (gap - play - lag) >= period)
    maybe[order] = first | back | (2 * (gap + play) >= period) | (np.abs(gap) >= 1 << 30)
    return surely, maybe


@kernel
def _most_blur(
    time: np.ndarray,
    epoch: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    anchor: np.ndarray,
    loose: np.ndarray,
) -> np.ndarray:
    """Follows the anchors, which are surely evidence and stay where they are.

    A `loose` frame may be evidence, and lands before one of the frames `first` to `last`. There it
    splits a step, and at worst adds a tie. Nothing is known across a step back, which changes
    `epoch`.
    """
    count = len(time)
    opened, closed, rough = np.zeros((3, count + 2), np.int64)
    for i in range(count):
        opened[first[i]] += loose[i]
        closed[last[i]] += loose[i]
        if loose[i] and epoch[first[i]] != epoch[min(last[i], count - 1)]:
            for at in range(first[i], last[i] + 1):
                rough[at] = 1
    most, before, unknown = np.zeros(count + 1, np.int64), -1, True
    pending, landed, fineness, blur = 0, 0, FIRST_FINENESS, 0
    for i in range(count + 1):
        pending, landed, unknown = pending + opened[i], landed + closed[i], unknown or rough[i] > 0
        if i < count and not anchor[i]:
            continue
        step = abs(time[min(i, count - 1)] - time[before])
        unknown |= (
            i == count
            or step >= 1 << 30
            or (pending > 0 and epoch[min(i, count - 1)] != epoch[before])
        )
        widest = MAX_BLUR if unknown else max(blur, _next_blur(0, step))
        for at in range(before + 1, i + 1):
            most[at] = widest if fineness - TIE_WEIGHT * (pending + 1) < FINE else 0
        piece = 0 if unknown else step // (pending + 1)  # One is at least so long.
        sure_step = step if piece >= LEAST_SHORT_STEP else piece
        fineness = max(_next_fineness(fineness, sure_step) - TIE_WEIGHT * landed, 0)
        blur = MAX_BLUR if unknown else _next_blur(blur, step) + pending  # for rounding
        before, pending, landed, unknown = i, pending - landed, 0, False
    reached = np.zeros(count, np.int64)
    for i in range(count):
        for at in range(first[i], last[i] + 1):
            reached[i] = max(reached[i], most[at])
    return reached


CHECK = Check(
    "clock",
    version=2,
    state={
        "channels": {
            "tick_time": Slot(0xFFFFFFFF),
            "ticking": Slot(1),
            "blur": Slot(0xFFFFFFFF),
            "fineness": Slot(MAX_FINENESS),
        }
    },
    notes=("blur",),
    measure=measure,
    bound=fixed,
    c_bytes=250,
)
