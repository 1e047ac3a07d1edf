"""Builds a bus profile from clean traffic and, where there is one, a DBC."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from iceman_edge.checks import registry
from iceman_edge.checks.check import Tables
from iceman_edge.checks.registry import CHECKS, FRAME
from iceman_edge.checks.tracker import Tracker
from iceman_edge.checks.traffic import Draft, Sent, Traffic
from iceman_edge.dbc.database import Database, Declared
from iceman_edge.errors import InputError
from iceman_edge.frames import REMOTE, Frames
from iceman_edge.profile.clocks import tick_of, unbroken_stretches
from iceman_edge.profile.keys import frame_keys, group_rows
from iceman_edge.profile.profile import MAX_MESSAGES, Profile
from iceman_edge.signals import sample


def learn_profile(
    captures: Sequence[Frames], dbc: Database | None = None, sampled: bool = True
) -> Profile:
    """`captures` hold clean data and remote frames. Timing is learned from those that are timed."""
    draft, traffic = begin(captures, dbc)
    traffic = replace(traffic, earlier=[] if sampled else None)
    for stage in ("learn", "refine"):
        for learn in filter(None, (getattr(check, stage) for check in CHECKS)):
            learn(draft, traffic)
        derive_margins(draft)
    declarations = [sent.declared for sent in traffic.messages]
    return Profile(
        tables_of(draft),
        traffic.frames.channels,
        tuple(declared.name if declared else "" for declared in declarations),
        tuple(declared.signals if declared else () for declared in declarations),
        sample=sample.pack(draft.sample),
    )


def begin(
    captures: Sequence[Frames], dbc: Database | None = None, widths: Mapping[int, int] | None = None
) -> tuple[Draft, Traffic]:
    """Tables that hold only the IDs. `widths` has those that are known already, by their keys."""
    keys, traffic = _gather(captures, dbc, widths or {})
    draft = Draft(registry.blank, _peaks)
    channels = draft.create("channels", len(traffic.frames.channels))
    channels["number"] = range(len(channels))
    messages = draft.create("messages", len(keys))
    messages["channel"], messages["extended"] = keys >> 32, keys >> 31 & 1
    messages["id"] = keys & 0x1FFFFFFF
    return draft, traffic


def derive_margins(tables: Tables) -> None:
    for derive in filter(None, (check.derive for check in CHECKS)):
        derive(tables)


def tables_of(draft: Tables) -> Tables:
    return registry.TableTuple(*(getattr(draft, table) for table in registry.COLUMNS))


def _gather(
    captures: Sequence[Frames], dbc: Database | None, widths: Mapping[int, int]
) -> tuple[np.ndarray, Traffic]:
    """The messages' keys, and their traffic."""
    stretches = [stretch for capture in captures for stretch in unbroken_stretches(capture)]
    frames, sizes = Frames.concatenate(stretches), [len(stretch) for stretch in stretches]
    stretch_of = np.repeat(np.arange(len(stretches), dtype=np.int32), sizes)
    rows_of = dict.fromkeys(widths, np.zeros(0, np.intp)) | group_rows(frame_keys(frames))
    if dbc:
        _add_unseen(rows_of, dbc)
    if len(rows_of) > MAX_MESSAGES:
        raise InputError(
            f"the clean traffic has {len(rows_of):,} IDs, and the limit is {MAX_MESSAGES:,}; "
            "does it hold an unlabelled fuzzing attack?"
        )
    keys, indices, messages = sorted(rows_of), np.zeros(len(frames), np.int32), []
    for index, key in enumerate(keys):
        rows = rows_of.pop(key)
        indices[rows], remote = index, frames.flags[rows] & REMOTE != 0
        rows = rows[~remote]
        length, declared = frames.length[rows], _declared(dbc, key)
        width = int(length.max()) if len(rows) else declared.length if declared else 0
        width = max(width, widths.get(key, 0))
        data = frames.data.take(rows, axis=0)[:, :width]
        data = np.pad(data, ((0, 0), (0, width - data.shape[1])))
        sent = (frames.time[rows], stretch_of[rows], length, data, bool(remote.any()), declared)
        messages.append(Sent(rows.astype(np.int32), *sent))
    timed = np.array([stretch.timed for stretch in stretches])
    ticks, starts = (
        np.array([tick_of(stretch.time) for stretch in stretches]),
        np.cumsum([0, *sizes]),
    )
    return np.array(keys), Traffic(frames, indices, starts, timed, ticks, messages)


def _declared(dbc: Database | None, key: int) -> Declared | None:
    return dbc.find(key & 0x1FFFFFFF, bool(key >> 31 & 1)) if dbc else None


def _add_unseen(rows_of: dict[int, np.ndarray], dbc: Database) -> None:
    """Know the DBC's other messages too, on the channel where most of its messages were seen.

    A J1939 DBC lists every group of the standard without senders, so it adds none.
    """
    matches = [key >> 32 for key in rows_of if _declared(dbc, key)]
    channel = int(np.bincount(matches).argmax()) if matches else 0
    for declared in dbc.messages:
        if not declared.j1939:
            key = channel << 32 | declared.extended << 31 | declared.id
            rows_of.setdefault(key, np.zeros(0, np.intp))


def _peaks(draft: Draft, traffic: Traffic) -> np.ndarray:
    tracker, peaks = Tracker(tables_of(draft)), np.zeros(len(draft.messages), FRAME)
    data = traffic.frames.payload(draft.messages["width"].max())
    frames = replace(traffic.frames, data=data, timed=True)
    for stretch in np.flatnonzero(traffic.timed):
        rows = slice(*traffic.starts[stretch : stretch + 2])
        for records in tracker.state:
            records.view(np.uint8)[:] = 0
        tracker.raise_peaks(frames[rows], traffic.indices[rows], peaks)
    return peaks
