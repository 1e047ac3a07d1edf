"""The whole job on the simulated vehicle, told step by step."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from iceman_edge.captures import write_capture
from iceman_edge.captures.text.candump import format_frames
from iceman_edge.codegen.fitting import footprint
from iceman_edge.codegen.render import generate
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.summary import format_summary
from iceman_edge.evaluation.attack import Evasion, attack, plain
from iceman_edge.evaluation.evaluate import evaluate
from iceman_edge.evaluation.report import write_report
from iceman_edge.evaluation.survey import survey
from iceman_edge.files import write_together
from iceman_edge.frames import SECOND, Frames, format_id
from iceman_edge.levels import BENIGN, EVASION
from iceman_edge.overwriting import DETECTOR, LABELLED, REPORT, Guard, Kind
from iceman_edge.scanning import printing
from iceman_edge.scanning.scan import Scanner
from iceman_edge.simulation import vehicle
from iceman_edge.simulation.synthesis import with_attacks
from iceman_edge.training.pipeline import train

# What to tell, and the same as JSON.
Step = tuple[str, dict[str, Any]]

_RESULTS = {
    "car.iceman": DETECTOR,
    "attacked.csv": LABELLED,
    "evasion.csv": LABELLED,
    "report.html": REPORT,
}


def attacked_drive() -> Frames:
    """A minute with a flood, wheel speeds forged just after the real ones, an ECU that lets one
    wheel's speed creep up, and a silenced ECU.
    """
    frames = vehicle.simulate(60, seed=1)
    start = frames.time[0]

    def during(first: int, last: int, identifier: int) -> np.ndarray:
        seconds = (frames.time - start) / SECOND
        return (frames.id == identifier) & (first <= seconds) & (seconds < last)

    lying = during(36, 42, vehicle.WHEELS)
    speeds = frames.data.view("<u2")  # FrontLeft comes first, in hundredths of a km/h
    speeds[lying, 0] += np.linspace(0, 6000, lying.sum()).astype(np.uint16)
    frames = replace(frames, attack=lying)[~during(45, 52, vehicle.GEARBOX)]
    just_after = frames.time[during(25, 32, vehicle.WHEELS)] + 300
    frames = vehicle.inject(frames, vehicle.WHEELS, just_after, np.zeros(8, np.uint8))
    flood = start + np.arange(10 * SECOND, 12 * SECOND, 500)
    return vehicle.inject(frames, 0x000, flood, np.zeros(8, np.uint8))


def _check_folder(folder: Path, guard: Guard, inputs: dict[str, bytes]) -> None:
    """A user's own drive.log or car.iceman is not the demo's, though it is of the same format."""
    same = Kind("from an earlier demo", lambda path: path.read_bytes() == inputs.get(path.name))
    for name in inputs:
        guard.check(folder / name, same)
    again = all((folder / name).exists() for name in inputs)
    for name, kind in _RESULTS.items():
        guard.check(folder / name, kind if again else same)


def run(folder: Path, guard: Guard) -> Iterator[Step]:
    folder.mkdir(parents=True, exist_ok=True)
    drive = format_frames(vehicle.simulate(120))
    inputs = {"drive.log": drive, "vehicle.dbc": vehicle.DBC.read_bytes()}
    _check_folder(folder, guard, inputs)
    yield (
        "All data here is SIMULATED: it shows the workflow, and proves nothing about a real bus.",
        {"simulated": True},
    )
    write_together({folder / name: content for name, content in inputs.items()})
    detector = train(folder / "drive.log", dbc=folder / "vehicle.dbc")
    detector.save(folder / "car.iceman")
    yield (
        f"1. Train on a clean drive, without labels\n{format_summary(detector)}",
        {"detector": detector.hash},
    )

    attacked = attacked_drive()
    write_capture(attacked, folder / "attacked.csv")
    result = Scanner(detector).scan(folder / "attacked.csv")
    story = "\n".join(
        [
            "2. Scan another drive, with four attacks",
            *printing.incident_lines([result]),
            *printing.summary_lines(result, "frame"),
        ]
    )
    yield story, {"incidents": [incident.as_dict() for incident in result.incidents]}

    probed = with_attacks(vehicle.simulate(30, seed=2), np.random.default_rng(0), 150)
    evasion = attack(plain(detector), probed)
    assert isinstance(evasion.data, Frames)
    write_capture(evasion.data, folder / "evasion.csv")
    yield _tell_evasion(detector, probed, evasion, evasion.data)

    generate(detector, folder / "c", "host", guard=guard)
    size = footprint(detector)
    yield (
        (
            f"4. Write it as C: {size.ram_bytes:,} B of RAM, up to {size.flash_bytes:,} of flash\n"
            f"   make -C {folder / 'c'} && {folder / 'c/iceman_host'} < {folder / 'drive.log'}"
        ),
        {"c": str(folder / "c")},
    )

    shown = {"attacked.csv": attacked, "evasion.csv": evasion.data}
    surveys = [survey(detector, frames, f"{name} (simulated)") for name, frames in shown.items()]
    title = "Two scans, and the attacks behind evasion.csv"
    write_report(folder / "report.html", detector, surveys, evaluate(detector, [probed]), title)
    yield f"5. Read the report: {folder / 'report.html'}", {"report": str(folder / "report.html")}


def _tell_evasion(detector: Detector, frames: Frames, evasion: Evasion, changed: Frames) -> Step:
    fooled = evasion.evaded & (evasion.levels == BENIGN)
    stopped = fooled & (detector.score(changed)[evasion.places] == EVASION)
    lines = [
        f"3. Change many small attacks by up to {detector.budget.describe('bus')}",
        f"   Of {evasion.counts['caught']:,} frames that the plain ensemble caught, "
        f"{fooled.sum():,} now pass it. The regions catch {stopped.sum():,} of those at level 2.",
    ]
    if stopped.any():
        before = frames[frames.attack][stopped][:1]  # type: ignore[index]
        after = changed[evasion.places[stopped][:1]]
        lines.append(f"   {_shown(before)}  plain ensemble: level 1")
        lines.append(
            f"   {_shown(after)}  plain ensemble: level 0, hardened: level 2 "
            f"(sent {(after.time[0] - before.time[0]) / 1000:+.2f} ms)"
        )
    return "\n".join(lines), {
        "fooled_plain": int(fooled.sum()),
        "caught_at_level_2": int(stopped.sum()),
    }


def _shown(frame: Frames) -> str:
    payload = frame.data[0, : frame.length[0]].tobytes().hex(" ").upper()
    return f"{format_id(int(frame.id[0]), False)} {payload}"
