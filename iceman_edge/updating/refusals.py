"""What must not become normal: floods, forbidden services, and evident injection or fuzzing.

An attack counts only where the detector flagged it. The rest of what it flagged is taken to be the
false alarms that the user came to clear.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from iceman_edge.checks import sessions
from iceman_edge.checks.check import NO_MESSAGE
from iceman_edge.checks.identity import STRANGER
from iceman_edge.checks.registry import FEATURES
from iceman_edge.checks.tracker import Tracker
from iceman_edge.checks.wording import plain
from iceman_edge.errors import InputError
from iceman_edge.frames import SECOND
from iceman_edge.profile.keys import frame_keys, group_rows
from iceman_edge.profile.profile import Profile
from iceman_edge.training.screening.buses import require_bus_of
from iceman_edge.training.screening.oddities import is_noise
from iceman_edge.training.screening.stretches import Cut, find_cuts
from iceman_edge.training.screening.timeline import is_on_demand, name_of
from iceman_edge.updating.captures import Piece, clock_of

_LEAVE_OUT = "leave that stretch out with --labels"
_FLOOD_FRAMES, _LONG_FLOOD, _FLOOD_SPACING = 100, 400, 2000
_BURST = 32  # frames
_BACKLOG = 3 * SECOND  # that a logger may hold back, and then deliver at once
_FASTER = 1.25  # than its period, while a message is being injected
_LEAST_GAPS = 50  # that a period must rest on
_LEAST_SURPLUS, _LEAST_FORGED = 20, 8  # frames
_TORN_SHARE = 0.7  # of the cycles
_LEAST_STRANGERS = 20
_EVEN_BITS = 0.9
_FOREIGN_BITS = 8  # more than a button changes
# A logger that loses a frame of a transfer causes these too.
_BY_LOSS = (sessions.MALFORMED, sessions.STRAY, sessions.OUT_OF_ORDER)


class Attack(NamedTuple):
    row: int
    what: str
    certain: bool = False


class _Track(NamedTuple):
    """The frames of one ID. `period` is 0 unless the ID is known to be cyclic."""

    times: np.ndarray
    payloads: np.ndarray
    urgent: np.ndarray
    period: int


def refuse_attacks(profile: Profile, pieces: Sequence[Piece], keep_all: bool) -> None:
    """By the profile from before the update. `keep_all` refuses only long floods."""
    flagged = not keep_all and any(piece.urgent.any() for piece in pieces)
    cuts = list(find_cuts([piece.frames for piece in pieces])) if flagged else []
    for at, piece in enumerate(pieces):
        _refuse(profile, piece, [cut for cut in cuts if cut.capture == at], keep_all)


def _refuse(profile: Profile, piece: Piece, cuts: Sequence[Cut], keep_all: bool) -> None:
    groups = group_rows(frame_keys(piece.frames))
    attacks = [*_by_message(profile, piece, groups)]
    if not keep_all:
        attacks = attacks or [*_fuzzing(profile, piece, groups)] or [*_oddities(piece, cuts)]
    for row, what, certain in sorted(attacks, key=lambda one: (not one.certain, one.row)):
        if certain:
            raise InputError(f"{piece.place(row)}: {what}, which is never learned; {_LEAVE_OUT}")
        if not keep_all:
            raise InputError(
                f"{piece.place(row)}: {what}, which looks like an attack; {_LEAVE_OUT}, "
                "or learn it anyway with --keep-all"
            )
    if not keep_all:
        require_bus_of(profile, piece.frames, piece.name)


def refuse_forbidden(profile: Profile, piece: Piece) -> None:
    """By the profile from after the update, which knows what each new ID is for."""
    frames = replace(piece.frames, data=piece.frames.payload(profile.width))
    indices = profile.find(frames)
    rows = Tracker(profile.tables).features(frames, indices, ("finding",))
    command, misuse, forbidden = (
        rows[:, FEATURES.index(name)] > 0 for name in ("command", "misuse", "forbidden")
    )
    refused = command | forbidden | (misuse & ~np.isin(rows[:, -1], _BY_LOSS))
    if refused.any():
        row, tracker = int(refused.argmax()), Tracker(profile.tables)
        tracker.features(frames[:row], indices[:row])
        (record,) = tracker.records(frames[row : row + 1], indices[row : row + 1])
        remedy = _LEAVE_OUT + ", or allow it with --policy" * (not misuse[row])
        reason = profile.reason(record, frames.data[row].tobytes())
        raise InputError(f"{piece.place(row)}: {reason}, which is never learned; {remedy}")


def _by_message(profile: Profile, piece: Piece, groups: dict[int, np.ndarray]) -> Iterator[Attack]:
    frames = piece.frames
    # Without times, a flood is half of all frames.
    clock, indices = clock_of(frames) * (1 if frames.timed else 2), profile.find(frames)
    for key, rows in groups.items():
        if piece.urgent[rows].sum() >= _LEAST_FORGED:
            index, width = indices[rows[0]], frames.length[rows].max()
            message = None if index == NO_MESSAGE else plain(profile.tables.messages[index])
            period = message.period if message and message.cyclic and frames.timed else 0
            own = _Track(clock[rows], frames.data[rows, :width], piece.urgent[rows], period)
            found = _flood(own) or (message and (_injection(own, message) or _random(own)))
            if found:
                yield Attack(rows[found.row], f"{name_of(key)} {found.what}", found.certain)


def _flood(track: _Track) -> Attack | None:
    spacing = min(track.period / 3 or _FLOOD_SPACING, _FLOOD_SPACING)
    run = _densest(track.times, spacing)
    size = min(_surplus(track, run), 2 * track.urgent[run].sum())
    numbered = _is_transfer(track.payloads[run])
    if size >= (_LONG_FLOOD if numbered else _FLOOD_FRAMES):
        what = f"floods the bus with {run.stop - run.start:,} frames"
        return Attack(run.start, what, size >= _LONG_FLOOD)
    dense = track.times[_BURST:] - track.times[:-_BURST] <= _BURST * spacing
    rows = _BURST + np.flatnonzero(dense & track.urgent[_BURST:])
    if (
        not numbered
        and min(len(rows), _surplus(track, slice(0, len(track.times)))) >= _FLOOD_FRAMES
    ):
        return Attack(rows[0] - _BURST, f"floods the bus in bursts, with {len(rows):,} frames")
    return None


def _is_transfer(payloads: np.ndarray) -> bool:
    """Whether the first byte numbers the frames of a burst, as in a fast packet of NMEA 2000."""
    return bool(3 * (np.diff(payloads[:, :1], axis=0) == 1).sum() > 2 * len(payloads))


def _injection(track: _Track, message: Any) -> Attack | None:
    """What is also sent on change may come faster, but not with two senders' values in turn."""
    if not track.period or message.gaps < _LEAST_GAPS:
        return None
    run = _densest(track.times, track.period / _FASTER)
    if run.stop - run.start >= _LEAST_FORGED and _is_transfer(track.payloads[run]):
        return None
    surplus, cycles = _surplus(track, run), np.ptp(track.times[run]) / track.period
    strict = not message.odd_limit and surplus >= max(_LEAST_SURPLUS, cycles / 5)
    torn = min(_blips(track, run), surplus) >= max(_LEAST_FORGED, _TORN_SHARE * cycles)
    if (strict or torn) and track.urgent[run].sum() >= _LEAST_FORGED:
        return Attack(run.start, f"has {surplus:,.0f} frames more than its sender sends")
    if len(rows := _intruders(track)) >= _LEAST_FORGED:
        return Attack(rows[0], f"has {len(rows):,} foreign payloads between its own")
    return None


def _intruders(track: _Track) -> np.ndarray:
    """Flagged frames between two that are one period apart, and much more alike."""
    before, own, after = track.payloads[:-2], track.payloads[1:-1], track.payloads[2:]
    extra = np.abs(track.times[2:] - track.times[:-2] - track.period) < track.period / 4
    apart = np.minimum(_flips(before, own), _flips(own, after)) - _flips(before, after)
    return 1 + np.flatnonzero(track.urgent[1:-1] & extra & (apart >= _FOREIGN_BITS))


def _flips(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.bitwise_count(one ^ other).sum(axis=1, dtype=np.int64)


def _random(track: _Track) -> Attack | None:
    """Flagged payloads in which every bit is as often set as not, unlike those that passed."""
    payloads, width = track.payloads, track.payloads.shape[1]
    flips = _flips(payloads[1:], payloads[:-1])
    rows = 1 + np.flatnonzero(track.urgent[1:] & (flips > 2 * width))
    if len(rows) < _LEAST_FORGED or not is_noise(payloads[rows], width) or _is_transfer(payloads):
        return None
    if _are_even(payloads[rows]) and not _are_even(payloads[~track.urgent]):
        return Attack(rows[0], f"has {len(rows):,} payloads that look random")
    return None


def _are_even(payloads: np.ndarray) -> bool:
    """Whether nearly every bit is set in about half of them, within what chance allows."""
    if len(payloads) < _LEAST_FORGED:
        return False
    shares = np.unpackbits(payloads, axis=1).mean(axis=0)
    return bool(np.mean(np.abs(shares - 0.5) < 0.1 + len(payloads) ** -0.5) >= _EVEN_BITS)


def _densest(times: np.ndarray, spacing: float) -> slice:
    """The run of frames that gains most on one frame in each `spacing`."""
    lead = np.arange(len(times)) - (times - times[0]) / spacing
    last = int((lead - np.minimum.accumulate(lead)).argmax())
    return slice(int(lead[: last + 1].argmin()), last + 1)


def _surplus(track: _Track, run: slice) -> float:
    """The frames of a run that neither the period nor a stall just before explains."""
    if not track.period:
        return run.stop - run.start
    since, until = track.times[run.start] - _BACKLOG, track.times[run.stop - 1]
    return run.stop - np.searchsorted(track.times, since) - (until - since) / track.period


def _blips(track: _Track, run: slice) -> int:
    """How often a byte leaves its commonest value for one frame, a period after it last did."""
    most = 0
    for column in track.payloads[run].T:
        same = column == np.bincount(column).argmax()
        gaps = np.diff(track.times[run][1:-1][same[:-2] & ~same[1:-1] & same[2:]])
        most = max(most, int((np.abs(gaps - track.period) < track.period / 4).sum()))
    return most


def _fuzzing(profile: Profile, piece: Piece, groups: dict[int, np.ndarray]) -> Iterator[Attack]:
    """ECUs that wake bring new IDs too, but each again and again, with payloads of its own."""
    frames, indices = piece.frames, profile.find(piece.frames)
    firsts = np.sort([rows[0] for rows in groups.values()])
    features = Tracker(profile.tables).features(
        replace(frames[firsts], data=frames[firsts].payload(profile.width)), indices[firsts]
    )
    strange = set(firsts[features[:, FEATURES.index("unknown_id")] == STRANGER].tolist())
    erratic = [
        rows[0]
        for key, rows in groups.items()
        if rows[0] in strange and piece.urgent[rows].any() and not is_on_demand(key)
        if len(rows) <= 2 or is_noise(frames.data[rows], frames.length[rows])
    ]
    if len(erratic) >= _LEAST_STRANGERS:
        yield Attack(min(erratic), f"{len(erratic):,} unknown IDs come as if at random")


def _oddities(piece: Piece, cuts: Sequence[Cut]) -> Iterator[Attack]:
    """Of what training would leave out of a piece, that which was flagged."""
    for cut in cuts:
        rows = cut.rows.start + np.flatnonzero(piece.urgent[cut.rows])
        keys = frame_keys(piece.frames[rows])
        own = [key for key in np.unique(keys).tolist() if name_of(key) in cut.ids]
        if len(rows := rows[np.isin(keys, own)]):
            yield Attack(rows[0], cut.reason)
