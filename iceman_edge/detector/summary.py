"""A detector described: as JSON, and in words."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from textwrap import wrap
from typing import Any

from iceman_edge.alerts.wording import counted
from iceman_edge.checks.registry import MEANINGS
from iceman_edge.detector.coverage import coverage, format_coverage
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import KINDS, Features
from iceman_edge.detector.guarantee import describe_signals, signal_lines
from iceman_edge.errors import InputError, printable
from iceman_edge.policy.wording import policy_lines, protocol_lines
from iceman_edge.profile.profile import Profile

_CONFLICTS_SHOWN, _TEXT_WIDTH = 3, 84
_IDS_SHOWN, _IDS_A_LINE = 40, 3
_HOURS_TO_SHOW_ONE = 15  # three held-out hours without an incident, and four fifths to train on
_OUTCOMES = {
    "conflict": "can reach traffic that passes for clean",
    "evadable": "can evade otherwise",
    "undecided": "undecided",
    "missed": "missed even unchanged",
}


def summarize(detector: Detector) -> dict[str, Any]:
    features, ensemble = detector.features, detector.grader.ensemble
    return {
        **detector.report,
        "kind": "detector",
        "format": detector.format,
        "hash": detector.hash,
        "features": features.kind,
        "feature_names": list(features.names),
        "channels": list(features.channels),
        "trees": len(ensemble.roots),
        "nodes": len(ensemble.feature),
        "budget": detector.budget.as_dict(),
        "changed_checks": features.profile.changed_checks if features.profile else [],
        "profile": _profile(features.profile) if features.profile else None,
        "signals": describe_signals(features.profile, detector.report) if features.profile else [],
    }


def _profile(profile: Profile) -> dict[str, Any]:
    messages = profile.tables.messages
    return {
        "timed": profile.timed,
        "policy": profile.policy,
        "sample_bytes": profile.sample.nbytes,
        "protocols": protocol_lines(profile),
        "messages": [
            {
                "channel": profile.channels[message["channel"]],
                "message": profile.subject(index),
                "length": int(message["width"]),
                "period_ms": int(message["period"]) / 1000 if message["cyclic"] else None,
                "counter": bool(message["counter_mask"]),
                "checksum": bool(message["checksum"]),
                "multiplexer": bool(message["mux_mask"]),
                "silence": bool(message["silence"]),
                **checks,
            }
            for index, (message, checks) in enumerate(zip(messages, coverage(profile), strict=True))
        ],
    }


def format_summary(detector: Detector, each_message: bool = False) -> str:
    """What a user must act on comes first, then what is checked, and last how it is built."""
    summary = summarize(detector)
    kind, profile = summary["features"], summary["profile"] or {}
    try:
        trained, proved, built = [], [], []
        if detector.report:
            trained, proved = _training(summary), _proof(summary, detector.features)
            built = [("Regions", _regions(summary["hardening"]))]
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"the detector's training report is not valid: {error!r}") from error
    size = f"{counted(summary['trees'], 'tree')}, {counted(summary['nodes'], 'node')}"
    model = f"{summary['model']}: " if "model" in summary else ""
    text = labelled(
        [
            ("Detector", summary["hash"][:16]),
            *trained,
            *(("Bus", line) for line in (_bus(profile) if profile else [])),
            *(("Protocols", line) for line in profile.get("protocols", [])),
            *(("Policy", line) for line in policy_lines(profile.get("policy", {}))),
            *signal_lines(summary["signals"]),
            ("Budget", f"What an attacker may change: {detector.budget.describe(kind)}"),
            *proved,
            ("Ensemble", f"{model}{size}, on {kind} features"),
            *built,
            *(("Sample", _sample(size)) for size in [profile.get("sample_bytes")] if size),
        ]
    )
    if each_message and summary["profile"]:
        return f"{text}\n\n{format_coverage(summary['profile']['messages'])}"
    return text


def labelled(lines: Sequence[tuple[str, str]]) -> str:
    """Lines beside their labels, each of which is shown once."""
    return "\n".join(
        f"{label if label != before else '':13}{printable(text)}"
        for (before, _), (label, text) in pairwise([("", ""), *lines])
    )


def _sample(size: int) -> str:
    return f"{-(-size // 1000):,} kB of signal values, which `update` learns from or can drop"


def _bus(profile: dict[str, Any]) -> list[str]:
    messages = profile["messages"]
    cyclic, counters, checksums, multiplexers = (
        sum(bool(message[key]) for message in messages)
        for key in ("period_ms", "counter", "checksum", "multiplexer")
    )
    lines = [
        f"{counted(len(messages), 'ID')}: {cyclic} cyclic, {counters} with a counter, "
        f"{checksums} with a checksum, {multiplexers} multiplexed"
    ]
    lines += [] if profile["timed"] else ["No usable timestamps: timing is not checked."]
    return lines + _little_evidence(messages)


def _little_evidence(messages: list[dict[str, Any]]) -> list[str]:
    several = len({message["channel"] for message in messages}) > 1
    doubtful = [message for message in messages if message["little_evidence"]]
    named = [
        f"{m['channel']} " * several
        + f"{m['message'].split()[0]} ({counted(m['frames'], 'frame')})"
        for m in doubtful
        if m["frames"]
    ]
    lines = [f"Trusted on little evidence: {counted(len(doubtful), 'ID')}"] if doubtful else []
    shown = named[:_IDS_SHOWN]
    lines += [
        "  " + ", ".join(shown[at:][:_IDS_A_LINE]) for at in range(0, len(shown), _IDS_A_LINE)
    ]
    if len(named) > len(shown):
        lines.append(f"  {len(named) - len(shown):,} more, which `iceman inspect` marks")
    if unseen := len(doubtful) - len(named):
        lines.append(f"  {unseen:,} with no data frame, known from the DBC or from remote frames")
    return lines


def _left_out(note: dict[str, Any]) -> str:
    frames = counted(note["frames"], "frame")
    if note["kind"] == "doubled":
        return f"{note['file']}: {frames} that were logged twice"
    place = f"frame {note['first_frame'] + 1:,}"
    if note["start"] is not None:
        lasted = note["end"] - note["start"]
        place = f"{note['start']:.3f} ({note['offset']:.1f} s in) for {lasted:.1f} s"
    return f"{note['file']}: {frames} from {place}, where {note['reason']} on {note['channel']}"


def _lasting(seconds: float | None) -> str:
    if not seconds:
        return ""
    if seconds < 120:
        return f" ({seconds:.{2 if seconds < 2 else 0}f} s)"
    return f" ({seconds / 60:,.{1 if seconds < 600 else 0}f} minutes)"


def noun_of(result: dict[str, Any]) -> str:
    """What a row is called, in any JSON that names its kind of `features`."""
    return KINDS[result["features"]].noun


def _training(summary: dict[str, Any]) -> list[tuple[str, str]]:
    data, noun, measured = summary["data"], noun_of(summary), summary["calibration"]
    attacks = []
    if data["labelled_attacks"]:
        attacks.append(f"{data['labelled_attacks']:,} of them labelled as attacks")
    if summary["synthetic_attacks"]:
        attacks.append("plus attacks made up on the clean traffic")
    amount = f"{counted(data['rows'], noun)}{_lasting(data['seconds'])}"
    return [
        ("Training", ", ".join([amount, *attacks])),
        *(("Updated", _update(entry, noun)) for entry in summary.get("updates", [])),
        *(("Left out", _left_out(note)) for note in summary.get("left_out", [])),
        *(
            ("Not trusted", f"{seen['reason']} [{counted(seen['frames'], 'frame')} in training]")
            for seen in summary.get("untrusted", [])
        ),
        *(("False alarms", line) for line in (_calibration(measured, noun) if measured else [])),
        *(
            ("Record next", line)
            for sentence in (measured or {}).get("advice", [])
            for line in wrap(sentence, _TEXT_WIDTH)
        ),
    ]


def _update(entry: dict[str, Any], noun: str) -> str:
    amount = f"{counted(entry['rows'], noun)}{_lasting(entry['seconds'])}"
    added = [f"{', '.join(entry['files'])}: {amount}"] * bool(entry["files"])
    added += ["a new policy"] * entry["policy_changed"]
    stale = "" if entry["files"] else ", and not certified again"
    return f"from {entry['of'][:16]} with {' and '.join(added) or 'the same policy'}{stale}"


def _regions(hardening: dict[str, Any]) -> str:
    return (
        f"{hardening['rule']} rule: {hardening['evasion_boxes']} for evasions, "
        f"{hardening['false_alarm_boxes']} for false alarms, "
        f"{counted(hardening['intervals'], 'interval')}"
    )


def _proof(summary: dict[str, Any], features: Features) -> list[tuple[str, str]]:
    noun = noun_of(summary)
    lines = [("Certificate", line) for line in certificate_lines(summary["certificate"], noun)]
    if changed := summary["changed_checks"]:
        since = f"these checks have been corrected since: {', '.join(changed)}"
        lines.append(("Certificate", f"VOID, as {since}. Train again to renew it."))
    conflicts: Counter[str] = Counter()
    for conflict in summary["hardening"].get("conflicts", []):
        attack, clean = (_row(conflict[side], features) for side in ("attack", "clean"))
        like = f" (the clean {noun}: {clean})" * bool(clean)
        conflicts[f"{attack or 'nothing unusual'}{like}"] += conflict["rows"]
    texts = [
        f"The commonest attack {noun}s that can be made to pass for clean, by their features:"
    ] * bool(conflicts)
    for words, count in conflicts.most_common(_CONFLICTS_SHOWN):
        texts += wrap(f"{count:>7,}  {words}", _TEXT_WIDTH, subsequent_indent=" " * 9)
    return lines + [("Conflicts", text) for text in texts]


def _row(values: dict[str, float], features: Features) -> str:
    """A check's features by what they mean, and a frame's or a flow's own by their values."""
    if features.profile:
        return "; ".join(MEANINGS.get(name, name) for name in values)
    spelled = "{} {:g}" if features.noun == "flow" else "{} 0x{:X}"
    return ", ".join(spelled.format(name, value) for name, value in values.items())


def certificate_lines(counts: dict[str, int], noun: str) -> list[str]:
    share = counts["proved"] / max(counts["attacks"], 1)
    rest = [f"{counts[key]:,} {words}" for key, words in _OUTCOMES.items() if counts[key]]
    return [
        f"{counts['proved']:,} of {counted(counts['attacks'], f'known attack {noun}')} "
        f"({int(1000 * share) / 10}%) stay at level 1 or 2 under every change within budget",
        *([", ".join(rest)] if rest else []),
    ]


def _calibration(measured: dict[str, Any], noun: str) -> list[str]:
    minor = measured.get("level_3_incidents")
    found = counted(measured["false_incidents"], "incident" if minor is None else "urgent incident")
    found += f" and {minor:,} at level 3" if minor else ""
    lines = [
        f"{found} in {measured['frames']:,} held-out clean {noun}s{_lasting(measured['seconds'])}"
        + f", with {counted(measured['false_frames'], noun)} flagged"
        * bool(measured["false_frames"])
    ]
    if measured["false_frames"] < measured["false_frames_before"]:
        lines.append(
            f"The threshold was raised to get there, from {measured['false_incidents_before']:,}."
        )
    if unknown := measured["unknown_id_frames"]:
        lines.append(f"The rest of training lacks the IDs of {counted(unknown, 'frame')}.")
    budget, bound = measured["budget_per_hour"], measured["bound_per_hour"]
    advised = bool(measured.get("advice"))
    if measured["budget_met"] is False:
        remedy = "" if advised else " Train on more, and more varied, traffic."
        lines.append(f"The budget of {budget:g} an hour is not met.{remedy}")
    if bound is None:
        return [*lines, "Without timestamps, no rate per hour can be given."]
    lines.append(
        f"That shows fewer than {bound:,.{1 if bound < 10 else 0}f} an hour "
        "(95% confidence), in the vehicle states captured."
    )
    if budget and bound > budget and not advised:
        lines.append(
            f"To show {budget:g} an hour takes about "
            f"{_HOURS_TO_SHOW_ONE / budget:,.3g} hours of captures."
        )
    return lines
