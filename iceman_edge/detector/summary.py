"""A detector described: as JSON, and in words."""

from typing import Any

from iceman_edge.alerts.wording import counted
from iceman_edge.detector.coverage import coverage, format_coverage
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.guarantee import describe_signals, signal_lines
from iceman_edge.errors import InputError, printable
from iceman_edge.policy.wording import policy_lines, protocol_lines
from iceman_edge.profile.profile import Profile

_CONFLICTS_SHOWN = 3
_IDS_SHOWN, _IDS_A_LINE = 40, 5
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
    summary = summarize(detector)
    lines = [
        ("Detector", summary["hash"][:16]),
        *([("Bus", line) for line in _bus(summary["profile"])] if summary["profile"] else []),
        *signal_lines(summary["signals"]),
        *[("Protocols", line) for line in (summary["profile"] or {}).get("protocols", [])],
        *[("Policy", line) for line in policy_lines((summary["profile"] or {}).get("policy", {}))],
        (
            "Ensemble",
            f"{counted(summary['trees'], 'tree')}, {counted(summary['nodes'], 'node')}, "
            f"on {summary['features']} features",
        ),
        ("Budget", detector.budget.describe(summary["features"])),
    ]
    try:
        lines += _training(summary) if detector.report else []
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"the detector's training report is not valid: {error!r}") from error
    shown = [
        label if label != before else ""
        for (label, _), (before, _) in zip(lines, [("", ""), *lines], strict=False)
    ]
    text = "\n".join(
        f"{label:13}{printable(text)}" for label, (_, text) in zip(shown, lines, strict=True)
    )
    if each_message and summary["profile"]:
        return f"{text}\n\n{format_coverage(summary['profile']['messages'])}"
    return text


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


def _minutes(seconds: float) -> str:
    return f"{seconds / 60:,.{2 if seconds < 600 else 0}f} minutes"


def _training(summary: dict[str, Any]) -> list[tuple[str, str]]:
    data, hardening = summary["data"], summary["hardening"]
    noun = "flow" if summary["features"] == "flow" else "frame"
    span = f" ({_minutes(data['seconds'])})" if data["seconds"] else ""
    made_up = ", and attacks made up on the clean traffic" if summary["synthetic_attacks"] else ""
    lines = [
        ("Training", f"{summary['model']}; {counted(data['rows'], noun)}{span}"),
        ("Training", f"{counted(data['labelled_attacks'], f'labelled attack {noun}')}{made_up}"),
        *(("Left out", _left_out(note)) for note in summary.get("left_out", [])),
        (
            "Regions",
            f"{hardening['rule']} rule: {hardening['evasion_boxes']} for evasions, "
            f"{hardening['false_alarm_boxes']} for false alarms, "
            f"{counted(hardening['intervals'], 'interval')}",
        ),
    ]
    lines += [("Certificate", line) for line in certificate_lines(summary["certificate"], noun)]
    if changed := summary["changed_checks"]:
        since = f"these checks have been corrected since: {', '.join(changed)}"
        lines.append(("Certificate", f"VOID, as {since}. Train again to renew it."))
    lines += [
        (
            "Conflicts",
            f"{conflict['rows']:,} x {_row(conflict['attack'])} -> {_row(conflict['clean'])}",
        )
        for conflict in hardening.get("conflicts", [])[:_CONFLICTS_SHOWN]
    ]
    lines += [
        ("Not trusted", f"{seen['reason']} [{counted(seen['frames'], 'frame')} in training]")
        for seen in summary.get("untrusted", [])
    ]
    if summary["calibration"]:
        lines += [("False alarms", line) for line in _calibration(summary["calibration"])]
    return lines


def _row(values: dict[str, float]) -> str:
    return " ".join(f"{name}={value:g}" for name, value in values.items()) or "an ordinary frame"


def certificate_lines(counts: dict[str, int], noun: str) -> list[str]:
    share = counts["proved"] / max(counts["attacks"], 1)
    rest = [f"{counts[key]:,} {words}" for key, words in _OUTCOMES.items() if counts[key]]
    return [
        f"{counts['proved']:,} of {counted(counts['attacks'], f'known attack {noun}')} "
        f"({int(1000 * share) / 10}%) stay at level 1 or 2 under every change within budget",
        *([", ".join(rest)] if rest else []),
    ]


def _calibration(measured: dict[str, Any]) -> list[str]:
    span = f" ({_minutes(measured['seconds'])})" if measured["seconds"] else ""
    lines = [
        f"{counted(measured['false_incidents'], 'incident')} and "
        f"{counted(measured['false_frames'], 'frame')} in {measured['frames']:,} held-out clean "
        f"frames{span}"
    ]
    if measured["false_frames"] < measured["false_frames_before"]:
        lines.append(
            f"The threshold was raised to get there, from {measured['false_incidents_before']:,}."
        )
    if measured["unknown_id_frames"]:
        lines.append(f"{measured['unknown_id_frames']:,} have IDs that the rest of training lacks.")
    budget, bound = measured["budget_per_hour"], measured["bound_per_hour"]
    if measured["budget_met"] is False:
        lines.append(
            f"The budget of {budget:g} an hour is not met. Train on more, and more varied, traffic."
        )
    if bound is None:
        return [*lines, "Without timestamps, no rate per hour can be given."]
    lines.append(
        f"That shows fewer than {bound:,.{1 if bound < 10 else 0}f} an hour "
        "(95% confidence), in the vehicle states captured."
    )
    if budget and bound > budget:
        lines.append(
            f"To show {budget:g} an hour takes about "
            f"{_HOURS_TO_SHOW_ONE / budget:,.3g} hours of captures."
        )
    return lines
