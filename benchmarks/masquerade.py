"""Falsified signals: how many the default detector catches, and what that costs in false alarms.

Episodes come from `forge.py` in the shared folder, which training never sees. The folds are
those of `benchmarks.drives`.

- The other lies are those of `OTHER_LIES`, on the same signals. No rule was chosen on them.
- An incident is "added" if it is urgent, and none of its frames is so once the signal features are
  set to 0. ROAD's drives bear traces of attacks, so their incidents are left out of the total.
- The labelled masquerades are scored frame by frame, by a detector trained on clean frames alone.
- A signal of a DBC counts as found if one field holds just those of its bits that changed, in their
  order. Its sign is right if the field's values differ from the true ones only by a constant.
"""

import importlib.util
from collections import Counter
from collections.abc import Iterator
from functools import cache
from types import ModuleType

import numpy as np

import iceman_edge
from benchmarks.cases import clean, load
from benchmarks.common import DATA, SHARED, Row, arguments, show
from benchmarks.detection import detected, f1
from benchmarks.drives import VEHICLES, folds
from benchmarks.drives import drives as drives_of
from iceman_edge.checks import signals
from iceman_edge.checks.registry import FEATURES
from iceman_edge.checks.signals.catalogue import Listed
from iceman_edge.dbc.database import read_dbc
from iceman_edge.frames import SECOND, Frames
from iceman_edge.levels import is_urgent
from iceman_edge.profile.learning import learn_profile
from iceman_edge.signals.fields import Field

DBCS = {"leaf": DATA / "leaf/EV-can_ZE1.dbc", "racecar": DATA / "dbc/racecar.dbc"}
OF_SIGNALS = np.isin(FEATURES, list(signals.CHECK.features))


def _away(true: np.ndarray, low: int, high: int) -> int:
    """The signal's range, signed towards the end that is further off."""
    return (high - low) * (1 if 2 * true[0] < low + high else -1)


# From the true values, the seconds since the start, and the ends of the signal's range.
OTHER_LIES = {
    "halved": lambda true, t, *ends: true * 0.5,
    "raised": lambda true, t, *ends: true * 1.6,
    "mirrored": lambda true, t, *ends: sum(ends) - true,
    "reversed": lambda true, t, *ends: 2 * true[0] - true,
    "ramp": lambda true, t, *ends: true + 0.35 * _away(true, *ends) * np.minimum(t / 1.5, 1),
    "sine": lambda true, t, *ends: true + 0.4 * _away(true, *ends) * np.sin(np.pi * t / 2) ** 2,
    "late": lambda true, t, *ends: np.interp(t - 2, t, true),
    "bursts": lambda true, t, *ends: true + 0.3 * _away(true, *ends) * (t % 1.5 < 0.6),
    "noisy freeze": lambda true, t, *ends: (
        true[0] + np.random.default_rng(0).integers(-1, 2, len(t))
    ),
}


@cache
def forge() -> ModuleType:
    spec = importlib.util.spec_from_file_location("forge", SHARED / "forge.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def _targets(vehicle: str) -> list[tuple]:
    targets = forge().targets(DATA / "drives/targets.csv", vehicle)
    return [(target, *forge().span(drives_of(vehicle), target)) for target in targets]


def episodes(vehicle: str, drive: Frames, lies: dict | None = None) -> Iterator:
    """Each ends at its deadline, since later frames cannot count."""
    most = 2 if len(drives_of(vehicle)) >= 10 else 6
    for target in _targets(vehicle):
        for episode in forge().episodes(drive, *target, lies or forge().LIES, most):
            last = np.flatnonzero(drive.time <= episode.harm + forge().DEADLINE_US)[-1]
            yield episode._replace(frames=episode.frames[: last + 1])


def incidents_in(drive: Frames, flagged: np.ndarray) -> list[np.ndarray]:
    """The rows of each: flagged frames of one ID, until 2 s pass without one."""
    found = []
    for identifier in np.unique(drive.id[flagged]):
        rows = np.flatnonzero(flagged & (drive.id == identifier))
        found += np.split(rows, np.flatnonzero(np.diff(drive.time[rows]) > 2 * SECOND) + 1)
    return found


def added_incidents(detector: iceman_edge.Detector, drive: Frames, levels: np.ndarray) -> int:
    anyway = is_urgent(detector.grader.levels(detector.features.rows(drive) * ~OF_SIGNALS))
    return sum(not anyway[rows].any() for rows in incidents_in(drive, is_urgent(levels)))


def forged(vehicle: str, with_dbc: bool = False, lies: dict | None = None) -> Row:
    tried, caught, added = Counter(), Counter(), 0
    for detector, drives in folds(vehicle, DBCS[vehicle] if with_dbc else None):
        for drive in drives:
            levels = detector.score(drive)
            added += added_incidents(detector, drive, levels)
            for episode in episodes(vehicle, drive, lies):
                found = detector.score(episode.frames)
                tried[episode.kind] += 1
                caught[episode.kind] += forge().is_caught(episode, found, levels[: len(found)])
    return {
        "vehicle": vehicle + ", with the DBC" * with_dbc,
        "episodes": tried.total(),
        "caught": caught.total(),
        "share": caught.total() / tried.total() if tried else None,
        **{kind: f"{caught[kind]}/{count}" for kind, count in tried.items()},
        "urgent incidents added": added,
    }


def total(rows: list[Row]) -> Row:
    tried, caught = (sum(row[name] for row in rows) for name in ("episodes", "caught"))
    added = sum(row["urgent incidents added"] for row in rows if row["vehicle"] != "road")
    counts = {"episodes": tried, "caught": caught, "share": caught / max(tried, 1)}
    return {"vehicle": "all", **counts, "urgent incidents added": added}


def labelled() -> Iterator[Row]:
    road = iceman_edge.train(drives_of("road"))
    cases = [
        (f"ROAD {path.name.split('.')[0]}", road, load(f"road-untimed/{path.name}"))
        for path in sorted((DATA / "road-untimed").iterdir())
    ]
    benign, attacked = load("crysys/benign.log"), load("crysys/masquerade_410.log")
    # The two are one drive, so training ends a second before the attack and the test begins there.
    split = attacked.time[attacked.attack][0] - SECOND
    crysys = iceman_edge.train(clean(benign[benign.time < split]))
    for name, detector, frames in [*cases, ("CrySyS", crysys, attacked[attacked.time >= split])]:
        flagged = detected(detector, frames)
        yield {
            "capture": name,
            "attack frames": int(frames.attack.sum()),
            "caught": int((flagged & frames.attack).sum()),
            "false frames": int((flagged & ~frames.attack).sum()),
            "F1": f1(frames.attack, flagged),
        }


def discovery(vehicle: str) -> Row:
    drives, database = drives_of(vehicle), read_dbc(DBCS[vehicle])
    profile, frames = learn_profile(drives), Frames.concatenate(drives)
    fields = [Listed(profile, index) for index in range(len(profile.tables.fields))]
    counts, indices = Counter(), profile.find(frames)
    for index, message in enumerate(profile.tables.messages):
        declared = database.find(int(message["id"]), bool(message["extended"]))
        data = frames.data[indices == index]
        for signal in declared.signals if declared else ():
            true = Field(signal.bits, signal.signed)
            if signal.mux_values or len(signal.bits) > 32 or _is_integrity(message, signal.bits):
                continue
            changed = int(np.bitwise_or.reduce(true.read(data) ^ true.read(data[:1])))
            bits = tuple(bit for k, bit in enumerate(signal.bits) if changed >> k & 1)
            found = [f.field for f in fields if f.message == index and f.field.bits == bits]
            lowest = max((changed & -changed).bit_length() - 1, 0)
            signed = found and np.ptp((true.read(data) >> lowest) - found[0].read(data)) == 0
            if bits:
                kind = "numbers" if len(np.unique(true.read(data))) >= 64 else "others"
                counts.update([kind, *[f"{kind} found"] * bool(found)])
                counts[f"{kind} found with their sign"] += bool(signed)
    return {"vehicle": vehicle, **dict(sorted(counts.items()))}


def _is_integrity(message: np.void, bits: tuple[int, ...]) -> bool:
    """Counters and checksums have checks of their own."""
    reserved = np.unpackbits(signals.learning.reserved_bits(message), bitorder="little")
    return max(bits) >= len(reserved) or bool(reserved[list(bits)].any())


def main() -> None:
    parser = arguments(__doc__)
    parts = ("forged", "others", "dbc", "labelled", "discovery")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--vehicles", nargs="+", default=VEHICLES, help="folders of drives")
    args = parser.parse_args()
    described = [vehicle for vehicle in args.vehicles if vehicle in DBCS]
    for part, lies in (("forged", None), ("others", OTHER_LIES)):
        if part in args.parts:
            rows = [forged(vehicle, lies=lies) for vehicle in args.vehicles]
            show([*rows, total(rows)], args.json)
    if "dbc" in args.parts:
        show([forged(vehicle, with_dbc=True) for vehicle in described], args.json)
    if "labelled" in args.parts:
        show(list(labelled()), args.json)
    if "discovery" in args.parts:
        show(list(map(discovery, described)), args.json)


if __name__ == "__main__":
    main()
