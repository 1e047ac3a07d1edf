"""`train` and `harden`: fit or import an ensemble, calibrate it, harden it and certify it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from iceman_edge.budgets.budget import Budget
from iceman_edge.budgets.budget_file import as_budget
from iceman_edge.captures.options import DEFAULTS, ReadOptions
from iceman_edge.codegen.fitting import Shape, fit_within
from iceman_edge.dbc.database import read_dbc
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import FrameFeatures
from iceman_edge.detector.guarantee import prove
from iceman_edge.ensemble import floats, imports
from iceman_edge.ensemble.fit import MODELS, fit
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.ensemble.tables import Ints, distinct
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath
from iceman_edge.flows.table import FlowTable
from iceman_edge.frames import Frames
from iceman_edge.policy.policy import read_policy
from iceman_edge.progress import progress
from iceman_edge.regions import rules
from iceman_edge.regions.certificate import certify
from iceman_edge.regions.examples import Examples
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.shortcuts import with_shortcuts
from iceman_edge.regions.table import MAX_BOXES
from iceman_edge.training import columns as model_columns
from iceman_edge.training import memory
from iceman_edge.training.bus_set import bus_set
from iceman_edge.training.calibration import calibrate
from iceman_edge.training.distrust import untrusted
from iceman_edge.training.evidence import OF_SIGNALS, by_check, without_excuses
from iceman_edge.training.false_alarms import estimate
from iceman_edge.training.fixed_levels import are_excused, with_fixed_levels, with_veto
from iceman_edge.training.inputs import Source, gather
from iceman_edge.training.row_sets import flow_set, frame_set
from iceman_edge.training.screening import screened
from iceman_edge.training.sets import TrainingSet, join, seconds_of, select, thinned, unmoved

FEATURES = ("bus", "frame")
DEPTHS = {"xgboost": 6, "forest": 10}

_EMPHASIS = 10
_CONFLICTS_KEPT = 20
_SHORTCUT_SPLITS = 320
_MOST_FITS = 4
_LEAST_GAIN = 200  # Later trees would only polish, and each costs time in the worst frame.


def train(
    captures: Source | Iterable[Source],
    *,
    dbc: StrPath | None = None,
    policy: StrPath | None = None,
    model: str = "xgboost",
    features: str = "bus",
    budget: Budget | int | StrPath = Budget(),
    rule: str = "certified",
    false_alarms: float = 1.0,
    trees: int = 50,
    depth: int | None = None,
    max_regions: int = 32,
    max_flash: int | None = None,
    max_ram: int | None = None,
    keep_all: bool = False,
    seed: int = 0,
    options: ReadOptions = DEFAULTS,
) -> Detector:
    """Learn a detector from captures, which need no labels, or from labelled flow tables.

    `false_alarms` is the budget of false incidents per hour. `max_flash` and `max_ram` limit the
    generated C, in bytes. `keep_all` skips the screening of captures for the bus features.
    The same inputs and seed give the same detector, byte for byte.
    """
    _check_choices(rule, max_regions, seed, model=(model, MODELS), features=(features, FEATURES))
    depth = DEPTHS[model] if depth is None else depth
    if not (0 < trees <= 1000 and 0 < depth <= 16 and 0 <= false_alarms < np.inf):
        raise InputError("trees are 1 to 1000, depth 1 to 16, and false alarms 0 or more")
    budget = as_budget(budget, dbc)
    database = read_dbc(dbc) if dbc else None
    decided = read_policy(policy) if policy else None
    (data, names), random = gather(captures, options), np.random.default_rng(seed)
    report = {"model": model, "seed": int(seed), "data": _describe(data)}
    if (database or decided) and (features != "bus" or isinstance(data[0], FlowTable)):
        raise InputError(f"a {'DBC' if database else 'policy'} serves the bus features only")
    if isinstance(data[0], FlowTable):
        prepared = flow_set(data, budget)
    elif features == "frame":
        prepared = frame_set(FrameFeatures.fitting(data), data, budget, random)
    else:
        kept, report["left_out"] = (data, []) if keep_all else screened(data, names)
        prepared = bus_set(kept, database, budget, random, rule == "paper", decided)
        report["untrusted"] = untrusted(prepared.features, data)

    target = float(false_alarms) if rule == "certified" else None

    def build(shape: Shape) -> Detector:
        ensemble = _fit(prepared, model, shape.trees, shape.depth, seed)
        return _finish(ensemble, prepared, budget, rule, target, shape.max_regions, seed, report)

    memory.release()
    with progress("Fitting and hardening"):
        return fit_within(build, Shape(trees, depth, max_regions), max_flash, max_ram)


def harden(
    model: object,
    data: Source | Iterable[Source],
    *,
    columns: Sequence[str] | None = None,
    attack_class: object | None = None,
    budget: Budget | int | StrPath = Budget(),
    rule: str = "certified",
    max_regions: int = 32,
    seed: int = 0,
    options: ReadOptions = DEFAULTS,
) -> Detector:
    """Make a detector of a fitted classifier, or of its file, and leave its verdicts as they are.

    `columns` lists the model's inputs in order, where their names do not settle it. It may be one
    string with commas.
    """
    _check_choices(rule, max_regions, seed)
    budget = as_budget(budget)
    columns = columns.split(",") if isinstance(columns, str) else columns
    native = imports.load_model(model)
    loaded, _ = gather(data, options)
    if isinstance(loaded[0], FlowTable):
        names = model_columns.flow_columns(native, columns, loaded[0])
        tables = [table.aligned(names, {}) for table in loaded]
        prepared = flow_set(tables, budget)
    else:
        features = FrameFeatures(model_columns.frame_columns(native, columns), loaded[0].channels)
        random = np.random.default_rng(seed)
        prepared = frame_set(features, loaded, budget, random)
    with progress("Importing and hardening"):
        rows = np.concatenate([prepared.fitted.rows, prepared.held_out.rows])
        ensemble = imports.convert(native, rows, prepared.features.kind == "flow", attack_class)
        report = {
            "model": f"imported from {native.library}",
            "seed": int(seed),
            "data": _describe(loaded),
        }
        return _finish(ensemble, prepared, budget, rule, None, max_regions, seed, report)


def _check_choices(
    rule: str, max_regions: int, seed: int, **more: tuple[str, Sequence[str]]
) -> None:
    for name, (value, choices) in {"rule": (rule, rules.RULES), **more}.items():
        if value not in choices:
            raise InputError(f"{name} is one of {', '.join(choices)}, not {value}")
    if not (0 <= max_regions <= MAX_BOXES and 0 <= seed < 2**31):
        raise InputError(f"regions are 0 to {MAX_BOXES}, and the seed 0 to {2**31 - 1}")


def _describe(data: Sequence[Frames | FlowTable]) -> dict[str, Any]:
    return {
        "files": len(data),
        "rows": sum(map(len, data)),
        "labelled_attacks": sum(int(part.attack.sum()) for part in data if part.attack is not None),
        "seconds": seconds_of([part for part in data if isinstance(part, Frames)]),
    }


def _fit(prepared: TrainingSet, model: str, trees: int, depth: int, seed: int) -> Ensemble:
    """Fit again, with more weight on them, while firm rows come out wrong."""
    (rows, attack, weights, firm), kind = prepared.lesson, prepared.features.kind
    settings: dict[str, Any] = {
        "model": model,
        "trees": trees,
        "depth": depth,
        "seed": seed,
        "floats": kind == "flow",
        "least_gain": _LEAST_GAIN if kind == "bus" else 0,
    }
    # Under constraints, scikit-learn's trees stop after a few splits and miss most kinds of attack.
    monotone = [1] * rows.shape[1] if (kind, model) == ("bus", "xgboost") else None
    for _ in range(_MOST_FITS):
        ensemble = fit(rows, attack, weights=weights, monotone=monotone, **settings)
        wrong = firm & (ensemble.predict(rows) != attack)
        if not wrong.any():
            break
        weights = np.where(wrong, _EMPHASIS * weights, weights)
    # A few trees have no room for every feature that is an alarm on its own, and a forest may
    # flag one value of it and pass a higher one.
    unsure = rows[(wrong if monotone else firm) & attack]
    missed = {int(row.argmax()): int(row.max()) - 1 for row in unsure}
    return with_veto(ensemble, missed) if missed else ensemble


def _calibrated(fitted: Ensemble, prepared: TrainingSet, per_hour: float) -> Ensemble:
    """Signals aside, each check keeps the least row that makes it an alarm on its own."""
    if not (quiet := prepared.quiet):
        return fitted
    kinds, lesson = [prepared.held_out.rows[prepared.held_out.attack]], prepared.lesson
    if prepared.features.profile:
        least = lesson.rows[lesson.firm & lesson.attack]
        kinds = [*by_check(kinds[0]), *least[~least[:, OF_SIGNALS].any(axis=1), None]]
        quiet = replace(
            quiet, rows=quiet.rows * ~are_excused(quiet.rows, prepared.features)[:, None]
        )
    return calibrate(fitted, quiet, kinds, per_hour)


def _finish(
    fitted: Ensemble,
    prepared: TrainingSet,
    budget: Budget,
    rule: str,
    false_alarms: float | None,
    max_regions: int,
    seed: int,
    report: dict[str, Any],
) -> Detector:
    features, quiet = prepared.features, prepared.quiet
    ensemble = fitted if false_alarms is None else _calibrated(fitted, prepared, false_alarms)
    grader, hardening, clean = _hardened(ensemble, prepared, rule, max_regions, seed)
    learned, grader = (grader.evasions, grader.false_alarms), with_fixed_levels(grader, features)
    seen = (prepared.fitted, prepared.held_out)
    typical = thinned(np.concatenate([part.rows for part in seen])).copy()
    grader = with_shortcuts(grader, typical, max_splits=_SHORTCUT_SPLITS)
    attacks = join([select(part, part.attack) for part in seen])
    uncalibrated, measured = grader, None
    if ensemble.bias != fitted.bias:
        uncalibrated = with_fixed_levels(Grader(fitted, *learned), features)
    if quiet:
        measured = estimate(prepared.trials, grader, uncalibrated, false_alarms)
    report = report | {
        "synthetic_attacks": prepared.synthetic,
        "calibration": measured,
        "hardening": hardening,
        "certificate": certify(grader, attacks, clean).counts,
    }
    if _is_witnessed(prepared) and (grades := prove(grader)):
        report["guarantee"] = grades._asdict()
    return Detector(prepared.features, grader, budget, report)


def _is_witnessed(prepared: TrainingSet) -> bool:
    return bool(prepared.features.profile and len(prepared.features.profile.tables.relations))


def _hardened(
    ensemble: Ensemble, prepared: TrainingSet, rule: str, max_regions: int, seed: int
) -> tuple[Grader, dict[str, Any], Ints]:
    """The grader with its regions, their report, and the distinct clean rows that they know."""
    harmless = prepared.lesson.harmless[~ensemble.predict(prepared.lesson.harmless)]
    parts, held_out = [prepared.fitted, unmoved(harmless)], join([prepared.held_out])
    measured = sum(map(len, parts))
    if _is_witnessed(prepared) and (grades := prove(Grader(ensemble))):
        # No false-alarm region may take a piece out of the guarantee.
        low, high = grades.box()
        parts.append(Examples(high, np.ones(1, bool), low, high))
    training = join(parts)
    if prepared.features.profile:
        _clear_excuses(training, measured)
        _clear_excuses(held_out, len(held_out))
    grader, hardening = rules.harden(
        ensemble, training, held_out, rule=rule, max_regions=max_regions, seed=seed
    )
    rows = np.concatenate([training.rows, held_out.rows])
    attack = np.concatenate([training.attack, held_out.attack])
    if "conflicts" in hardening:
        hardening["conflicts"] = _commonest(hardening["conflicts"], rows, prepared)
    first = distinct(rows, attack).first
    return grader, hardening, rows[first[~attack[first]]]


def _clear_excuses(examples: Examples, count: int) -> None:
    """In place, in the first rows."""
    for rows in (examples.rows, examples.low, examples.high):
        rows[:count] = without_excuses(rows[:count])


def _commonest(
    conflicts: list[dict[str, int]], rows: np.ndarray, prepared: TrainingSet
) -> list[dict[str, Any]]:
    """Conflicts by their values, not their row numbers. Rows that differ only in budget are one."""
    counts: Counter[tuple[tuple[int, ...], ...]] = Counter()
    for conflict in conflicts:
        counts[tuple(rows[conflict["attack"]]), tuple(rows[conflict["clean"]])] += conflict["rows"]
    return [
        {"attack": _named(prepared, attack), "clean": _named(prepared, clean), "rows": count}
        for (attack, clean), count in counts.most_common(_CONFLICTS_KEPT)
    ]


def _named(prepared: TrainingSet, row: Sequence[int]) -> dict[str, float]:
    """The features of a row that are not zero."""
    keys = np.array(row, np.int32)
    values = floats.decode(keys) if prepared.features.kind == "flow" else keys
    return {name: v for name, v in zip(prepared.features.names, values.tolist(), strict=True) if v}
