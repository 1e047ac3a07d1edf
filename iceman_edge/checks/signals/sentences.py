"""What the signal checks found, and why they are off, in words."""

from collections.abc import Iterable

import numpy as np

from iceman_edge.checks.check import Tables
from iceman_edge.checks.signals.catalogue import Followed, owners_of, witnesses_of
from iceman_edge.checks.wording import Bus, Sighting


def listed(names: Iterable[str]) -> str:
    *most, last = dict.fromkeys(names)
    return f"{', '.join(most)} and {last}" if most else last


def _voices(bus: Bus, signal: int, relation: int, first_agrees: bool) -> list[str]:
    """The witnesses; and the first one's own, which settle that it is not the one that lies."""
    rows = witnesses_of(bus.tables, relation)
    further = Followed(bus, rows[0]).relations
    if first_agrees and len(rows) == len(further) == 1:
        third = witnesses_of(bus.tables, further[0])
        rows += third * (signal not in third)
    return list(dict.fromkeys(Followed(bus, row).name for row in rows))


def describe(seen: Sighting) -> list[str]:
    frame = seen.frame
    disagrees = frame.signal_mismatch or frame.signal_frozen or frame.signal_duration
    if not (disagrees or frame.signal_jump or frame.signal_range):
        return []
    signal = Followed(seen.bus, frame.signal)
    reading = int(signal.read(np.frombuffer(seen.payload, np.uint8)[None])[0])
    subject = f"signal {signal.declared.name if signal.declared else f'in {signal.place}'}"
    said = signal.spell(signal.value(reading))

    def bare(reading: int) -> str:
        return signal.spell(signal.value(reading), with_unit=False)

    if disagrees and frame.signal_relation >= 0:
        voices = _voices(seen.bus, frame.signal, frame.signal_relation, frame.witness_agrees)
        implied = bare(frame.signal_implied)
        if seen.bus.tables.relations[frame.signal_relation]["magnitude"]:
            implied = f"{bare(signal.signal.zero + frame.signal_implied)} in either direction"
        verb, imply = "stays at" if frame.signal_frozen else "says", ("implies", "imply")
        return [f"{subject} {verb} {said}, but {listed(voices)} {imply[len(voices) > 1]} {implied}"]
    if frame.signal_jump:
        return [f"{subject} jumped from {bare(frame.signal_before)} to {said}"]
    if not frame.signal_range:
        return []
    return [f"{subject} says {said}, far outside its usual {signal.usual}"]


def why_off(tables: Tables) -> np.ndarray:
    checked = (tables.signals["slope"] > 0) | (tables.signals["relations"] > 0)
    counts = np.bincount(owners_of(tables)[0][checked], minlength=len(tables.messages))
    cases = [counts > 0, tables.messages["fields"] > 0]
    return np.select(
        cases, ["", "training supports no check of its signals"], "no signal was found"
    )
