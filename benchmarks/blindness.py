"""Whether crude attacks on any cyclic ID are seen, also behind something that could excuse them.

Each fold of `benchmarks.drives` attacks its longest drive, on every ID that comes at a steady rate
throughout a window of it, whatever the detector has learned of that ID. The window holds 3 s or
three periods of warm-up, the cover, and then the attack.

- A filling replaces the ID's payloads, on time. So do random bytes, and one frame repeated. An
  attack is left out where the ID has that payload in clean traffic, or repeats frames there.
- A doubled rate adds a copy of each frame half a period later.
- An attack is seen if a frame of the ID is at level 1 or 2 within 1 s of the first changed frame,
  and is not so with the cover alone. A silence is seen within 1 s of its limit, counted from the
  end of the cover. That is 2 s or five periods, or the longer one of an ID that paused in training.
- The covers: the ID pauses for 2 s; the log lacks 0.6 s; 50 ms are lost to an overrun; the clock
  steps back 0.73 s; ID 0 floods out all else for 1 s; the clock ticks every 10 ms.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.common import Row, arguments, show
from benchmarks.drives import OTHERS, VEHICLES, drives, folds
from iceman_edge import Detector
from iceman_edge.frames import SECOND, Frames
from iceman_edge.levels import is_urgent

# Each takes the traffic, the ID's frames and the time at which the attack begins.
Cover = Callable[[Frames, np.ndarray, int], Frames]


def before(frames: Frames, start: int, seconds: float) -> np.ndarray:
    return (frames.time >= start - seconds * SECOND) & (frames.time < start)


def merged(*parts: Frames) -> Frames:
    frames = Frames.concatenate(parts)
    return frames[np.argsort(frames.time, kind="stable")]


def flooded(frames: Frames, _: np.ndarray, start: int) -> Frames:
    flood = replace(Frames.zeros(4000), channels=frames.channels)
    flood.time[:], flood.length[:] = start - SECOND + 250 * np.arange(len(flood)), 8
    return merged(frames[~before(frames, start, 1)], flood)


COVERS: dict[str, Cover] = {
    "plain": lambda frames, own, start: frames,
    "pause": lambda frames, own, start: frames[~(own & before(frames, start, 2))],
    "log gap": lambda frames, own, start: frames[~before(frames, start, 0.6)],
    "overrun": lambda frames, own, start: frames[~before(frames, start, 0.05)],
    "step back": lambda frames, own, start: frames,
    "flood": flooded,
    "10 ms clock": lambda frames, own, start: frames,
}
FILLINGS = {"EE": 0xEE, "FF": 0xFF, "00": 0}


def attacks(
    frames: Frames, own: np.ndarray, period: int, clean: np.ndarray
) -> Iterator[tuple[str, Frames, int]]:
    """Each attack on the rows `own`, with the time of its first changed frame."""
    width, first = clean.shape[1], int(frames.time[own[0]])
    payloads = {
        name: value for name, value in FILLINGS.items() if not (clean == value).all(axis=1).any()
    }
    payloads["random"] = np.random.default_rng(first).integers(256, size=(len(own), width))
    if not (clean[1:] == clean[:-1]).all(axis=1).any():
        payloads["repeated"] = frames.data[own[0], :width]
    for name, payload in payloads.items() if width else ():
        data = frames.data.copy()
        data[own, :width] = payload
        yield name, replace(frames, data=data), int(frames.time[own[int(name == "repeated")]])
    copies = frames[own]
    yield (
        "doubled",
        merged(frames, replace(copies, time=copies.time + period // 2)),
        first + period // 2,
    )
    yield "silence", frames[~np.isin(np.arange(len(frames)), own)], 0


def urgent_times(
    detector: Detector, frames: Frames, cover: str, start: int, identifier: int, silence: bool
) -> np.ndarray:
    """When a frame of the ID is urgent, or its silence is reported."""
    later = frames.time >= start
    time = frames.time - 730_000 * later * (cover == "step back")
    logged = replace(frames, time=time - time % 10_000 * (cover == "10 ms clock"))
    monitor, found = detector.monitor(), []
    for part in (~later, later):
        update = monitor.process(logged[part])
        found.append(update)
        if cover == "overrun":
            monitor.reset()
    if not silence:
        levels = np.concatenate([update.levels for update in found])
        return frames.time[is_urgent(levels) & (frames.id == identifier) & later]
    opened = [
        incident for update in found for incident in update.opened if incident.kind == "silence"
    ]
    return frames.time[[incident.position - 1 for incident in opened if incident.id == identifier]]


def windows(drive: Frames, limits: dict[int, int]) -> Iterator[tuple[int, int, int, int, Frames]]:
    """Each cyclic ID, its period and limit, when its attack begins, and the traffic around that."""
    drive = drive[np.argsort(drive.time, kind="stable")]
    for identifier in np.unique(drive.id).tolist():
        times = drive.time[drive.id == identifier]
        if len(times) < 10:
            continue
        period = int(np.median(times[8:] - times[:-8])) // 8
        limit = max(2 * SECOND, 5 * period, limits.get(identifier, 0))
        lead, tail = (
            max(3 * SECOND, 3 * period) + 2 * SECOND,
            limit + 2 * SECOND,
        )
        for share in (0.5, 0.3, 0.7):
            start = int(drive.time[0] + lead + share * (np.ptp(drive.time) - lead - tail))
            own = times[(times >= start - lead) & (times < start + tail)]
            gaps = np.diff([start - lead, *own, start + tail])
            if (
                gaps.max() <= 2 * period + 60_000
                and abs(len(own) * period / (lead + tail) - 1) < 0.15
            ):
                around = (drive.time >= start - lead) & (drive.time < start + tail)
                yield identifier, period, limit, start, drive[around]
                break


def trials(vehicle: str, detector: Detector, drive: Frames) -> Iterator[tuple[str, str, int, bool]]:
    """Attack, cover, ID, and whether it was seen."""
    everything = Frames.concatenate(drives(vehicle))
    limits = dict(detector.features.profile.tables.messages[["id", "silence"]].tolist())
    for identifier, period, limit, start, window in windows(drive, limits):
        clean = everything[everything.id == identifier]
        for cover, covered in COVERS.items():
            frames = covered(window, window.id == identifier, start)
            own = np.flatnonzero((frames.id == identifier) & (frames.time >= start))
            anyway = urgent_times(detector, frames, cover, start, identifier, False)
            for name, attacked, visible in attacks(
                frames, own, period, clean.data[:, : clean.length.max()]
            ):
                times = urgent_times(
                    detector, attacked, cover, start, identifier, name == "silence"
                )
                if name == "silence":
                    visible = start + limit
                seen = np.setdiff1d(times, anyway) <= visible + SECOND
                yield name, cover, identifier, bool(seen.any())


def shares(results: list[tuple[str, str, bool]]) -> list[Row]:
    """A row for each attack, and one for all; a column for each cover."""
    tried, seen = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for attack, cover, found in results:
        for key in ((attack, cover), ("all", cover)):
            tried[key], seen[key] = tried[key] + 1, seen[key] + found
    names = sorted({name for name, _ in tried}, key=lambda name: name == "all")
    return [
        {"attack": name, "IDs": tried[name, "plain"]}
        | {cover: 100 * seen[name, cover] / tried[name, cover] for cover in COVERS}
        for name in sorted(names, key=lambda name: (name == "all", name))
    ]


def measure(vehicles: list[str]) -> list[list[Row]]:
    results = {
        vehicle: [
            (attack, cover, seen)
            for detector, tests in folds(vehicle)
            for attack, cover, _, seen in trials(vehicle, detector, max(tests, key=len))
        ]
        for vehicle in vehicles
    }
    by_vehicle = [{**shares(own)[-1], "attack": vehicle} for vehicle, own in results.items()]
    return [shares([result for own in results.values() for result in own]), by_vehicle]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=(*VEHICLES, *OTHERS), default=list(VEHICLES))
    args = parser.parse_args()
    for table in measure(args.only):
        show(table, args.json)


if __name__ == "__main__":
    main()
