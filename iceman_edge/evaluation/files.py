"""`attack` and `evaluate` on files."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from iceman_edge.attacker.slow_lies import slow_lies
from iceman_edge.budgets.budget import Budget
from iceman_edge.captures import ReadOptions, write_capture
from iceman_edge.captures.options import DEFAULTS
from iceman_edge.detector.channels import ChannelMatcher, watched
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.guarantee import guarantees
from iceman_edge.errors import InputError
from iceman_edge.evaluation.attack import Data, attack, labels_of, plain
from iceman_edge.evaluation.evaluate import evaluate
from iceman_edge.evaluation.report import write_report
from iceman_edge.evaluation.survey import survey
from iceman_edge.files import StrPath
from iceman_edge.flows.table import FlowTable, write_flows
from iceman_edge.frames import Frames
from iceman_edge.levels import is_urgent

log = logging.getLogger(__name__)


def _read(
    detector: Detector, path: StrPath, options: ReadOptions, channel_map: Mapping[str, str]
) -> Data:
    """With a map, frames get the channels of training, and skipped ones are left out."""
    data = detector.features.read(path, options)
    if not (channel_map and isinstance(data, Frames)):
        return data
    data = data[watched(data.channels, channel_map)[data.channel]]
    matcher = ChannelMatcher(detector.channels, channel_map)
    return matcher.renumber(data) if detector.features.profile else data


def evaluate_files(
    detector: Detector,
    paths: Sequence[StrPath],
    html: StrPath | None,
    options: ReadOptions,
    channel_map: Mapping[str, str],
    budget: Budget,
    effort: float,
    seed: int,
) -> dict[str, Any]:
    """Read one file at a time, after a check that none is missing."""
    for path in paths:
        if os.fspath(path) != "-":
            Path(path).stat()
    surveys = []

    def captures() -> Iterator[Data]:
        for path in paths:
            data = _read(detector, path, options, channel_map)
            if data.attack is None:
                log.warning("%s: has no labels, so all of it is taken to be clean", path)
            if html:
                surveys.append(survey(detector, data, os.fspath(path)))
            yield data

    result = evaluate(detector, captures(), budget, effort, seed)
    if html:
        write_report(html, detector, surveys, evaluation=result)
    return result


def attack_file(
    detector: Detector,
    path: StrPath,
    output: StrPath,
    options: ReadOptions,
    channel_map: Mapping[str, str],
    budget: Budget,
    against_plain: bool,
    effort: float,
    seed: int,
    slow_lie: bool = False,
) -> dict[str, Any]:
    """Rewrite a file, and judge the attack by reading and scanning what was written.

    The slow lies are tried on its clean frames. With `slow_lie`, the largest is written instead.
    """
    special = Path(output).exists() and not Path(output).is_file()
    if special or not os.fspath(output).lower().endswith((".csv", ".csv.gz")):
        raise InputError(f"{output}: must be a .csv or .csv.gz file, which keeps the labels")
    data = _read(detector, path, options, channel_map)
    target = plain(detector) if against_plain else detector
    if slow_lie:
        lies, lying = _slow_lies(target, data)
        if lying is None:
            raise InputError(f"{path}: carries no signal with a guarantee, beside its witnesses")
        write_capture(lying, output)
        return {"detector": detector.hash, "output": os.fspath(output), "slow_lies": lies}
    if not labels_of(data).any():
        raise InputError(f"{path}: nothing is labelled as an attack; --labels can label a raw log")
    evasion = attack(target, data, budget, effort, seed)
    if isinstance(evasion.data, FlowTable):
        write_flows(evasion.data, output)
    else:
        write_capture(evasion.data, output)
    written = detector.features.read(output, DEFAULTS)
    evasion = evasion.rescanned(target, written)
    stopped = evasion.evaded & is_urgent(evasion.rescanned(detector, written).levels)
    return {
        "detector": detector.hash,
        "features": detector.features.kind,
        "plain": against_plain,
        "budget": budget.as_dict(),
        "budget_text": budget.describe(detector.features.kind),
        "output": os.fspath(output),
        "evasion": evasion.counts,
        "stopped_by_regions": int(stopped.sum()),
        "slow_lies": _slow_lies(detector, data)[0],
    }


def _slow_lies(detector: Detector, data: Data) -> tuple[list[dict[str, Any]], Frames | None]:
    """Largest first, as shares of their signals' ranges; and the capture with the first in it."""
    profile = detector.features.profile
    stated = list(guarantees(profile, detector.report)) if profile else []
    if not stated or not isinstance(data, Frames):
        return [], None
    clean = data[~labels_of(data)].without_errors()
    found: list[dict[str, Any]] = []
    lying = None
    for lie in slow_lies(detector, detector.features.fitted(clean), stated):
        signal = lie.guarantee.signal
        size, most = signal.distance(lie.size), signal.distance(lie.guarantee.lie)
        share = lie.size / max(signal.signal.high - signal.signal.low, 1)
        if all(share > other["share_of_range"] for other in found):
            payloads = np.ascontiguousarray(lie.data.data[:, : clean.data.shape[1]])
            lying = replace(clean, data=payloads, attack=lie.data.attack)
        passed, proved = signal.spell(size), signal.spell(most)
        found.append(
            {
                "signal": signal.name,
                "unit": signal.unit,
                "passed": size,
                "guarantee": most,
                "share_of_range": share,
                "broken": lie.breaks,
                "text": f"{signal.name}: {passed} passed, of at most {proved}",
            }
        )
    return sorted(found, key=lambda lie: -lie["share_of_range"]), lying
