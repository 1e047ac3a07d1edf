"""The largest lie in a signal that can last without an alert, and for how long.

The verifier proves that every row with a certain mismatch and duration is urgent, whatever its
other features. A signal's tables turn those two grades into its own units and frames.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product
from textwrap import wrap
from typing import Any, NamedTuple

import numpy as np

from iceman_edge.alerts.wording import counted
from iceman_edge.checks.check import MOST
from iceman_edge.checks.exemptions import OFF_SIGNALS
from iceman_edge.checks.registry import FEATURES
from iceman_edge.checks.signals.catalogue import Followed, Listed, factors_of, witnesses_of
from iceman_edge.checks.signals.following import widening
from iceman_edge.checks.signals.records import OFF
from iceman_edge.checks.signals.sentences import listed
from iceman_edge.checks.wording import plain
from iceman_edge.ensemble.tables import Ints
from iceman_edge.frames import SECOND
from iceman_edge.profile.profile import Profile
from iceman_edge.regions.grader import Grader

CONDITIONS = (
    "To each, add what the witnesses moved since the frame before. It holds while they are honest, "
    "keep coming, do not jump and imply what training showed, and while no message is flooded."
)

_CHECKED = {
    "rate": "for rate",
    "range": "for range",
    "frozen": "for freezing",
    "agreement": "against witnesses",
}
_MOST_SHOWN, _MOST_NAMED, _TEXT_WIDTH = 8, 4, 84


class Grades(NamedTuple):
    mismatch: int
    duration: int

    def box(self) -> tuple[Ints, Ints]:
        """Of all rows that have at least these."""
        low = np.zeros((1, len(FEATURES)), np.int32)
        low[0, [FEATURES.index("signal_mismatch"), FEATURES.index("signal_duration")]] = self
        return low, np.full_like(low, MOST)


class Guarantee(NamedTuple):
    """Of any `frames` in a row that are each further from what the relation implies than `lie`, and
    its widening, one is urgent. `widest` includes the most that the relation widens within the
    range of training.
    """

    signal: Followed
    relation: int
    lie: int
    widest: int
    frames: int


def prove(grader: Grader) -> Grades | None:
    """The least mismatch, and for it the least duration, from which on every row is urgent."""
    from iceman_edge.regions.search import ROBUST
    from iceman_edge.regions.verifier import find_evasions

    tried = [Grades(*grades) for grades in product(range(1, MOST + 1), repeat=2)]
    low, high = map(np.concatenate, zip(*(grades.box() for grades in tried), strict=True))
    proved = np.flatnonzero(find_evasions(grader, low, high).status == ROBUST)
    return tried[proved[0]] if len(proved) else None


def guarantees(profile: Profile, report: Mapping[str, Any]) -> Iterator[Guarantee]:
    """From a detector's report. A check that has changed since training voids them."""
    stored = report.get("guarantee")
    if not isinstance(stored, dict) or "signals" in profile.changed_checks:
        return
    grades = Grades(*(stored.get(name, 0) for name in Grades._fields))
    if not all(type(grade) is int and 0 < grade <= MOST for grade in grades):
        return
    for row in np.flatnonzero(profile.tables.signals["relations"]).tolist():
        signal = Followed(profile, row)
        if profile.tables.messages["exempt"][signal.message] & OFF_SIGNALS:
            continue
        record = signal.signal
        excess = max(-(-(grades.mismatch - 1 << 16) // max(record.scale, 1)), 1)
        longer = -(-(grades.duration - 1 << 12) // max(record.time_scale, 1))
        for index in signal.relations:
            relation = plain(profile.tables.relations[index])
            if relation.band < OFF and excess <= record.high - record.low:
                lie = relation.band + excess - 1
                ends = (relation.low, relation.high)
                slack = max(widening.py_func(relation, end) for end in ends)  # type: ignore[attr-defined]
                yield Guarantee(signal, index, lie, lie + slack, record.patience + longer)


def describe_signals(profile: Profile, report: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every signal as JSON: where it lies, which checks are off and why, and its guarantees."""
    proved: dict[int, list[dict[str, Any]]] = {}
    for guarantee in guarantees(profile, report):
        proved.setdefault(guarantee.signal.index, []).append(_described(profile, guarantee))
    described = []
    for signal in (Listed(profile, index) for index in range(len(profile.tables.fields))):
        bits, record = signal.field.bits, signal.record
        described.append(
            {
                "channel": profile.channels[profile.tables.messages["channel"][signal.message]],
                "message": profile.subject(signal.message),
                "name": signal.name,
                "source": "dbc" if signal.declared else "found",
                # As a DBC gives it: of a big-endian signal, the most significant bit.
                "start": bits[-1] if record.big_endian else bits[0],
                "length": len(bits),
                "byte_order": "big_endian" if record.big_endian else "little_endian",
                "signed": bool(record.signed),
                "page": record.page if record.page_mask else None,
                "unit": signal.declared.unit if signal.declared else "",
                "checks": signal.on,
                "off": signal.off,
                "guarantees": proved.get(signal.index, []),
            }
        )
    return described


def _described(profile: Profile, guarantee: Guarantee) -> dict[str, Any]:
    signal, tables = guarantee.signal, profile.tables
    relation, record = plain(tables.relations[guarantee.relation]), signal.signal
    names = [Followed(profile, row).name for row in factors_of(tables, guarantee.relation)]
    lie, widest = (float(signal.distance(d)) for d in (guarantee.lie, guarantee.widest))
    seconds = guarantee.frames * record.period / SECOND
    conditions = []
    if relation.gated:
        gate = Followed(profile, relation.gate)
        conditions.append(f"while {gate.name} is {gate.spell(gate.value(relation.gate_reading))}")
    if relation.magnitude:
        conditions.append("in size, not in sign")
    if record.unavailable_run:
        conditions.append(f"unless it says {signal.spell(signal.value(record.unavailable))}")
    heard = witnesses_of(tables, guarantee.relation)
    if any(Followed(profile, row).message == signal.message for row in heard):
        conditions.append("but its sender sends a witness in the same message")
    size = signal.spell(widest)
    if (least := signal.spell(lie)) != size:
        size = f"{signal.spell(lie, with_unit=False) if signal.unit else least} to {size}"
    return {
        "witnesses": list(dict.fromkeys(names)),
        "lie": lie,
        "widest_lie": widest,
        "frames": guarantee.frames,
        "seconds": seconds,
        "conditions": conditions,
        "text": ", ".join(
            [f"{signal.name}: at most {size} from {listed(names)} for {seconds:.1f} s", *conditions]
        ),
    }


def signal_lines(signals: list[dict[str, Any]]) -> list[tuple[str, str]]:
    """From `describe_signals`, as labelled lines."""
    if not signals:
        return []
    counts = Counter(check for signal in signals for check in signal["checks"])
    checked = ", ".join(f"{counts[check]} {words}" for check, words in _CHECKED.items())
    proved = [guarantee["text"] for signal in signals for guarantee in signal["guarantees"]]
    bare = [signal for signal in signals if not signal["guarantees"]]
    lines = proved[:_MOST_SHOWN] + [f"And {len(proved) - _MOST_SHOWN} more."] * (
        len(proved) > _MOST_SHOWN
    )
    lines += wrap(CONDITIONS, _TEXT_WIDTH) if proved else []
    if bare:
        names = [s["name"] for s in sorted(bare, key=lambda s: (not s["checks"], -s["length"]))]
        shown = "; ".join(names[:_MOST_NAMED]) + "; ..." * (len(names) > _MOST_NAMED)
        lines.append(f"None for {counted(len(bare), 'signal')}: {shown}")
        lines.append("`inspect --json` lists them all, with the checks that are off and why.")
    return [
        ("Signals", f"{len(signals):,} known; checked: {checked}"),
        *(("Guarantee", line) for line in lines),
    ]
