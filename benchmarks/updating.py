"""A detector that is updated drive by drive, beside one that is trained on all those drives.

The folds are those of `benchmarks.drives`. A fold's training drives are taken in the order of their
names. The "start" detector is trained on the first two, or with `--start half` on the first half,
and "updated" then takes the others one at a time. All three meet the fold's test drives.

- "Urgent" and "level 3" are incidents on the test drives. ROAD's drives hold traces of attacks, so
  they count only for detection, and are added with `keep_all`.
- "Left" are urgent incidents on a drive just after it was added, and "own" those on all training
  drives at the end. "Refused" drives looked like an attack, and were not added.
- Masquerades are the episodes of `benchmarks.masquerade`. Crude attacks are those of
  `benchmarks.blindness` without a cover, on every third cyclic ID.

A further table follows a new user, who trains on a vehicle's first two drives, and then scans each
further one before adding it; with `keep_all` if it was refused.
"""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np

import iceman_edge
from benchmarks import blindness, quiet
from benchmarks.common import Row, arguments, laps_of, show
from benchmarks.drives import FOLDS, OTHERS, VEHICLES, drives, folds
from benchmarks.masquerade import episodes, forge
from iceman_edge import Detector, Frames, InputError
from iceman_edge.frames import SECOND

WAYS = ("start", "updated", "trained on all")
CLEAN = (*quiet.CLEAN, *OTHERS)
_EVERY = 3


def masquerades(vehicle: str, detector: Detector, tests: list[Frames]) -> Iterator[bool]:
    for drive in tests:
        levels = detector.score(drive)
        for episode in episodes(vehicle, drive):
            found = detector.score(episode.frames)
            yield bool(forge().is_caught(episode, found, levels[: len(found)]))


def crude_attacks(
    vehicle: str, detector: Detector, drive: Frames, limits: dict[int, int]
) -> Iterator[bool]:
    """`limits` are the same for every detector, so that a longer one counts as a miss."""
    everything = Frames.concatenate(drives(vehicle))
    chosen = islice(blindness.windows(drive, limits), 0, None, _EVERY)
    for identifier, period, limit, start, frames in chosen:
        clean = everything[everything.id == identifier]
        own = np.flatnonzero((frames.id == identifier) & (frames.time >= start))
        anyway = blindness.urgent_times(detector, frames, "plain", start, identifier, False)
        payloads = clean.data[:, : clean.length.max()]
        for name, attacked, visible in blindness.attacks(frames, own, period, payloads):
            silence = name == "silence"
            times = blindness.urgent_times(detector, attacked, "plain", start, identifier, silence)
            deadline = (start + limit if silence else visible) + SECOND
            yield bool((np.setdiff1d(times, anyway) <= deadline).any())


def drive_by_drive(
    detector: Detector, added: list[Frames], clean: bool
) -> tuple[Detector, Counter]:
    counts = Counter[str]()
    for drive in added:
        try:
            detector = iceman_edge.update(detector, drive, keep_all=not clean)
            counts.update(added=1, left=quiet.counts([(detector, [drive])])[1] * clean)
        except InputError:
            counts.update(refused=1)
    return detector, counts


def of_vehicle(vehicle: str, half: bool) -> dict[str, Counter]:
    found, clean = {way: Counter() for way in WAYS}, vehicle in CLEAN
    for fold, (whole, tests) in enumerate(folds(vehicle)):
        own = [drive for k, drive in enumerate(drives(vehicle)) if k % FOLDS != fold]
        first = len(own) // 2 if half else min(2, len(own) - 1)
        start = iceman_edge.train(own[:first])
        updated, counts = drive_by_drive(start, own[first:], clean)
        found["updated"].update(counts)
        limits = dict(whole.features.profile.tables.messages[["id", "silence"]].tolist())
        for way, detector in zip(WAYS, (start, updated, whole), strict=True):
            if clean:
                minutes, urgent, later = quiet.counts([(detector, tests)])
                found[way].update({"minutes": minutes, "urgent": urgent, "level 3": later})
                found[way].update(own=quiet.counts([(detector, own)])[1])
            for name, seen in (
                ("masquerades", list(masquerades(vehicle, detector, tests))),
                ("crude", list(crude_attacks(vehicle, detector, max(tests, key=len), limits))),
            ):
                found[way].update({name: len(seen), f"{name} caught": sum(seen)})
    return found


def row(vehicle: str, way: str, counts: Counter) -> Row:
    names = ("minutes", "urgent", "level 3", "own", "added", "refused", "left")
    caught = {n: f"{counts[f'{n} caught']}/{counts[n]}" for n in ("masquerades", "crude")}
    return {"vehicle": vehicle, "detector": way} | {name: counts[name] for name in names} | caught


def measure(vehicles: list[str], half: bool) -> list[Row]:
    found = {vehicle: of_vehicle(vehicle, half) for vehicle in vehicles}
    found["all"] = {way: sum((own[way] for own in found.values()), Counter()) for way in WAYS}
    return [row(vehicle, way, own[way]) for vehicle, own in found.items() for way in WAYS]


def in_turn(vehicle: str) -> Row:
    first, rest = drives(vehicle)[:2], drives(vehicle)[2:]
    detector, counts = iceman_edge.train(first), Counter[str]()
    for drive in rest:
        minutes, urgent, later = quiet.counts([(detector, [drive])])
        detector, added = drive_by_drive(detector, [drive], clean=True)
        if added["refused"]:
            detector = iceman_edge.update(detector, drive, keep_all=True)
        counts.update({"minutes": minutes, "urgent": urgent, "level 3": later}, **added)
    return {"vehicle": vehicle} | {
        n: counts[n] for n in ("minutes", "urgent", "level 3", "refused")
    }


def speed(vehicle: str) -> Row:
    """Copies of one drive. They stay apart, since their seams could pass for injection."""
    detector, tests = next(folds(vehicle))
    laps = list(laps_of(max(tests, key=len), 1_000_000))
    iceman_edge.update(detector, laps[0][:10_000], keep_all=True)
    before = time.process_time()
    iceman_edge.update(detector, laps, keep_all=vehicle not in CLEAN)
    return {"vehicle": vehicle, "CPU seconds for a million frames": time.process_time() - before}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=(*VEHICLES, *OTHERS), default=list(VEHICLES))
    parser.add_argument("--start", nargs="*", choices=["two", "half"], default=["two", "half"])
    args = parser.parse_args()
    for start in args.start:
        show(measure(args.only, start == "half"), args.json)
    show([in_turn(vehicle) for vehicle in args.only if vehicle in CLEAN], args.json)
    show(list(map(speed, args.only)), args.json)


if __name__ == "__main__":
    main()
