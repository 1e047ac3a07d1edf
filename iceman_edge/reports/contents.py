"""What `iceman inspect` says of a capture or a flow table."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from iceman_edge.captures.options import DEFAULTS, ReadOptions
from iceman_edge.captures.reader import read_batches
from iceman_edge.errors import printable
from iceman_edge.files import StrPath
from iceman_edge.flows.table import FlowTable, is_flow_table, read_flows
from iceman_edge.frames import ERROR, EXTENDED, FD, REMOTE, SECOND, Frames, format_id

BUSIEST = 10
# Random 29-bit IDs must not fill memory. Those that appear after this many are not counted.
MAX_COUNTED_IDS = 1 << 20

Summary = dict[str, Any]


def summarize(path: StrPath, options: ReadOptions = DEFAULTS) -> Summary:
    """A description that JSON can hold."""
    if is_flow_table(path, options):
        return _summarize_flows(read_flows(path, options))
    return _summarize_frames(read_batches(path, options))


def _summarize_flows(table: FlowTable) -> Summary:
    return {
        "kind": "flows",
        "flows": len(table),
        "attack_flows": None if table.attack is None else int(table.attack.sum()),
        "columns": list(table.columns),
        "categories": {name: list(words) for name, words in table.categories.items()},
    }


def _summarize_frames(batches: Iterable[Frames]) -> Summary:
    flags = np.zeros(256, np.int64)
    senders: Counter[int] = Counter()
    channels: Counter[str] = Counter()
    clocks: dict[int, int] = {}
    attacks = start = end = None
    steps_back = 0
    for batch in batches:
        flags += np.bincount(batch.flags, minlength=256)
        frames = batch.without_errors()
        if frames.attack is not None:
            attacks = (attacks or 0) + int(frames.attack.sum())
        if batch.timed:
            first, last = int(batch.time.min()), int(batch.time.max())
            start, end = (
                min(first, first if start is None else start),
                max(last, last if end is None else end),
            )
        for index, count in enumerate(np.bincount(frames.channel).tolist()):
            if count:
                channels[frames.channels[index]] += count
                time = frames.time[frames.channel == index]
                steps_back += int((np.diff(time, prepend=clocks.get(index, time[0])) < 0).sum())
                clocks[index] = time[-1]
        distinct, counts = np.unique(frames.id << 1 | frames.flags & EXTENDED, return_counts=True)
        for key, count in zip(distinct.tolist(), counts.tolist(), strict=True):
            if key in senders or len(senders) < MAX_COUNTED_IDS:
                senders[key] += count

    def having(flag: int) -> int:
        return int(flags[np.arange(256) & flag != 0].sum())

    return {
        "kind": "capture",
        "frames": channels.total(),
        "attack_frames": attacks,
        "error_frames": having(ERROR),
        "remote_frames": having(REMOTE),
        "extended_frames": having(EXTENDED),
        "fd_frames": having(FD),
        "start": None if start is None else start / SECOND,
        "seconds": None if start is None or end is None else (end - start) / SECOND,
        "clock_steps_back": steps_back,
        "channels": dict(channels),
        "ids": len(senders),
        "busiest_ids": {
            format_id(key >> 1, bool(key & 1)): count
            for key, count in sorted(senders.items(), key=lambda item: (-item[1], item[0]))[
                :BUSIEST
            ]
        },
    }


def format_summary(summary: Summary) -> str:
    lines = _flow_lines(summary) if summary["kind"] == "flows" else _capture_lines(summary)
    return "\n".join(f"{name:<12} {printable(value)}" for name, value in lines.items())


def _attacks(count: int | None) -> str:
    return "not labelled" if count is None else f"{count:,}"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in counts.items())


def _flow_lines(summary: Summary) -> dict[str, str]:
    words = {name: len(words) for name, words in summary["categories"].items()}
    return {
        "flows": f"{summary['flows']:,}",
        "attacks": _attacks(summary["attack_flows"]),
        "features": f"{len(summary['columns'])}: {', '.join(summary['columns'])}",
        "categories": _counts(words) or "none",
    }


def _capture_lines(summary: Summary) -> dict[str, str]:
    kinds = {"extended": "extended_frames", "remote": "remote_frames", "CAN FD": "fd_frames"}
    among = ", ".join(f"{summary[key]:,} {name}" for name, key in kinds.items() if summary[key])
    time = "none"
    if summary["seconds"] is not None:
        time = f"{summary['seconds']:,.3f} s from {summary['start']:.6f}"
    if summary["clock_steps_back"]:
        time += f"; steps back: {summary['clock_steps_back']:,}"
    return {
        "frames": f"{summary['frames']:,}" + (f" ({among})" if among else ""),
        "attacks": _attacks(summary["attack_frames"]),
        "error frames": f"{summary['error_frames']:,}",
        "time": time,
        "channels": _counts(summary["channels"]),
        "IDs": f"{summary['ids']:,}" + " or more" * (summary["ids"] == MAX_COUNTED_IDS),
        "busiest": _counts(summary["busiest_ids"]),
    }
