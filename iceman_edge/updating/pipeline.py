"""`update`: the profile takes the new captures and the policy, and the trees stay."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from iceman_edge.alerts.incidents import Incident
from iceman_edge.captures.options import DEFAULTS, ReadOptions
from iceman_edge.checks.signals.records import OFF
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import BusFeatures
from iceman_edge.detector.guarantee import prove
from iceman_edge.detector.summary import format_summary
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath
from iceman_edge.frames import Frames
from iceman_edge.levels import is_urgent
from iceman_edge.policy.applying import with_policy
from iceman_edge.policy.policy import Policy, read_policy
from iceman_edge.profile.merging import can_be_extended, extended, without_sample
from iceman_edge.profile.profile import Profile
from iceman_edge.progress import progress
from iceman_edge.regions.shortcuts import with_shortcuts
from iceman_edge.training.sets import seconds_of, thinned
from iceman_edge.updating.captures import Capture, Piece, Source, pieces_of, read_captures
from iceman_edge.updating.certifying import certificate, guaranteeing
from iceman_edge.updating.refusals import refuse_attacks, refuse_forbidden


class Learned(NamedTuple):
    """What became of one capture: its frames, and its urgent incidents before and after."""

    name: str
    frames: int
    learned: int
    before: list[Incident]
    after: list[Incident]


def update(
    detector: Detector | StrPath,
    captures: Source | Iterable[Source] = (),
    *,
    policy: StrPath | None = None,
    keep_all: bool = False,
    sample: bool = True,
    channel_map: Mapping[str, str] | None = None,
    seed: int = 0,
    options: ReadOptions = DEFAULTS,
) -> Detector:
    """A new detector that also trusts these clean captures. `policy` replaces the one that it had.

    A flood or a forbidden service in them is an InputError, and so is what looks like another
    attack, unless `keep_all`. Stretches with labelled attacks are left out. Without `sample`, the
    new detector keeps no values of signals, and so later updates learn no new signals.
    """
    old = detector if isinstance(detector, Detector) else Detector.load(detector)
    return updated(old, captures, policy, keep_all, sample, channel_map, seed, options)[0]


def updated(
    old: Detector,
    sources: Source | Iterable[Source],
    policy_file: StrPath | None,
    keep_all: bool,
    sample: bool,
    channel_map: Mapping[str, str] | None,
    seed: int,
    options: ReadOptions,
) -> tuple[Detector, list[Learned]]:
    profile = _profile_of(old)
    if not 0 <= seed < 2**31:
        raise InputError(f"the seed is 0 to {2**31 - 1}")
    policy = read_policy(policy_file) if policy_file else None
    captures = list(read_captures(old, sources, options, channel_map))
    if sample and not (captures or policy):
        raise InputError("there is nothing to add: give a capture, or --policy")
    if not policy and profile.policy:
        policy = Policy.of(profile.policy)
    # What the new policy allows is no attack. It may name IDs that only the captures have.
    judge = replace(old, features=BusFeatures(with_policy(profile, policy, partial=bool(captures))))
    parts = [list(pieces_of(capture, judge)) for capture in captures]
    pieces = [piece for own in parts for piece in own]
    if captures and not pieces:
        raise InputError("the labels leave no clean stretch to learn from")
    new = _learn(judge, pieces, policy, keep_all, seed) if captures else judge
    if not sample:
        new = replace(new, features=BusFeatures(without_sample(_profile_of(new))))
    learned = [_learned(*both, old, new) for both in zip(captures, parts, strict=True)]
    return replace(new, report=_report(old, new, pieces, learned)), learned


def _profile_of(detector: Detector) -> Profile:
    if not (profile := detector.features.profile):
        raise InputError(
            f"a detector on {detector.features.kind} features has no bus profile to update; "
            "train it again"
        )
    if not can_be_extended(profile):
        raise InputError(
            "the detector is of format 1, which kept no observations to add to; train it again"
        )
    format_summary(detector)  # refuses a report that is not valid
    return profile


def _learn(
    old: Detector, pieces: Sequence[Piece], policy: Policy | None, keep_all: bool, seed: int
) -> Detector:
    assert old.features.profile
    captures = [piece.frames for piece in pieces]
    with progress("Learning the captures"):
        refuse_attacks(old.features.profile, pieces, keep_all)
        guarding = guaranteeing(old.grader)
        profile = extended(old.features.profile, captures, lambda r: is_urgent(guarding.levels(r)))
        features = BusFeatures(with_policy(profile, policy))
        for piece in pieces:
            refuse_forbidden(features.profile, piece)
    with progress("Certifying"):
        rows = np.concatenate([features.rows(frames) for frames in captures])
        unusual, grader = rows[rows.any(axis=1)], old.grader
        if guarding is not grader and (profile.tables.relations["band"] < OFF).any():
            splits = int((grader.shortcuts.feature >= 0).sum())
            grader = with_shortcuts(guarding, thinned(rows), splits)
        clean, random = np.concatenate([unusual, thinned(rows)]), np.random.default_rng(seed)
        counts = certificate(features, grader, old.budget, captures, clean, random)
    return Detector(features, grader, old.budget, old.report | {"certificate": counts})


def _learned(capture: Capture, pieces: Sequence[Piece], old: Detector, new: Detector) -> Learned:
    before, after = (_urgent(detector, capture.frames) for detector in (old, new))
    learned = sum(len(piece.frames) for piece in pieces)
    return Learned(capture.name, len(capture.frames), learned, before, after)


def _urgent(detector: Detector, frames: Frames) -> list[Incident]:
    monitor = detector.monitor()
    opened = monitor.process(frames).opened
    monitor.finish()
    return sorted((one for one in opened if is_urgent(one.level)), key=lambda one: one.start)


def _report(
    old: Detector, new: Detector, pieces: Sequence[Piece], learned: Sequence[Learned]
) -> dict[str, Any]:
    if not old.report:
        return {}
    before, after = old.features.profile, new.features.profile
    assert before
    assert after
    report = {key: value for key, value in new.report.items() if key != "guarantee"}
    if len(after.tables.relations) and (grades := prove(new.grader)):
        report["guarantee"] = grades._asdict()
    if before.policy != after.policy:
        report["untrusted"] = []  # The new policy may allow what they list.
    report["hardening"] = report["hardening"] | {"evasion_boxes": len(new.grader.evasions.low)}
    entry = {
        "of": old.hash,
        # A detector is passed on to others, who need not learn the user's folders from it.
        "files": [PurePath(one.name).name for one in learned],
        "rows": sum(one.learned for one in learned),
        "seconds": seconds_of([piece.frames for piece in pieces]),
        "policy_changed": before.policy != after.policy,
    }
    return report | {"updates": [*report.get("updates", []), entry]}
