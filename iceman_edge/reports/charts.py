"""Charts and tables as plain data, which the terminal and the page both draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from iceman_edge.alerts.wording import counted
from iceman_edge.levels import BENIGN, EVASION, NAMES, RECOMMENDATIONS

# The eight metrics, with their usual abbreviations.
METRICS = {
    "accuracy": "Acc.",
    "f1": "F1",
    "tpr": "TPR",
    "tnr": "TNR",
    "fpr": "FPR",
    "fnr": "FNR",
    "auc": "AUC",
    "mcc": "MCC",
}

MOST_BARS = 12
_MOST_REGION_ROWS = 16
_MOST_IN_LEAD, _LEAST_SHARE = 3, 0.05
_ROUNDING = 1e-9  # what is left of values that cancel, as a share of the largest


class Bar(NamedTuple):
    name: str
    value: float
    detail: str = ""


class Table(NamedTuple):
    caption: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]


class Curve(NamedTuple):
    """Up to three named series of shares, each with one value for each label along the axis."""

    title: str
    note: str
    labels: Sequence[str]
    series: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Chart:
    """`level` is that of the one row that it explains, if it does.

    `lead` says in plain words what the bars and their `note` say in figures.
    """

    title: str
    note: str
    bars: Sequence[Bar]
    level: int | None = None
    tables: Sequence[Table] = ()
    plot: Mapping[str, Any] | None = None  # of a signal against its witnesses
    lead: Sequence[str] = ()

    def shown(self) -> list[Bar]:
        """The longest bars. One more stands for the rest, so that the sum is kept."""
        bars = sorted(self.bars, key=lambda bar: -abs(bar.value))
        bars = [bar for bar in bars if abs(bar.value) > _ROUNDING * abs(bars[0].value)]
        if len(bars) <= MOST_BARS:
            return bars
        rest = bars[MOST_BARS - 1 :]
        return [*bars[: MOST_BARS - 1], Bar(f"{len(rest)} others", sum(bar.value for bar in rest))]


def number(value: float, signed: bool = False) -> str:
    return format(value, "+" * signed + (",.0f" if abs(value) >= 100 else ".3g"))


def overall_chart(overall: dict[str, Any], background: dict[str, Any], noun: str) -> Chart:
    """From `Explainer.overall` and `Explainer.background`."""
    explained, against = (counted(p["rows"], f"{p['of']} {noun}") for p in (overall, background))
    features = overall["features"]
    causes = [Bar(f["detail"] or f["name"], f["mean_shap"]) for f in features]
    flagged = overall["of"] == "flagged"
    return Chart(
        "What moves the score",
        f"Mean absolute SHAP value over {explained}, against {against}.",
        [Bar(f["name"], f["mean_abs_shap"], f["detail"]) for f in features],
        lead=chief_causes(f"What counts most against the flagged {noun}s", causes) * flagged,
    )


def chief_causes(opening: str, bars: Sequence[Bar]) -> list[str]:
    """A sentence on the bars that raise the score most, if any does."""
    raising = sorted((bar for bar in bars if bar.value > 0), key=lambda bar: -bar.value)
    total = sum(bar.value for bar in raising)
    chief = [bar.name for bar in raising[:_MOST_IN_LEAD] if bar.value >= _LEAST_SHARE * total]
    return [f"{opening}: {'; '.join(chief)}."] if chief else []


def case_chart(case: dict[str, Any], prefix: str = "") -> Chart:
    """From `Explainer.case`."""
    frame, noun = case["frame"], "frame" if case["frame"] else "flow"
    title = f"{prefix}{noun if prefix else noun.title()} {case['position']:,}"
    if frame:
        title += f": {frame['id']} {frame['name']}".rstrip()
    verdict = "an attack" if case["score"] > 0 else "benign"
    note = (
        f"The trees call it {verdict}. These SHAP values move the score from the background's "
        f"{number(case['base'], True)} to {number(case['score'], True)}; above 0 is an attack."
    )
    bars = [Bar(f"{f['name']} = {f['value']}", f["shap"], f["detail"]) for f in case["features"]]
    tables = [_region_table(case["region"], case["level"], noun)] if case["region"] else []
    tables += [_byte_table(frame["bytes"])] if frame and frame["bytes"] else []
    named = [Bar(bar.name + f" ({bar.detail})" * bool(bar.detail), bar.value) for bar in bars]
    lead = [f"{case['reason']}."] if case["reason"] else []
    if not lead and case["score"] > 0:
        lead = chief_causes("It resembles the attacks of training, above all in", named)
    lead.append(verdict_on(case["level"]))
    return Chart(title, note, bars, case["level"], tables, case["signal"], lead)


def verdict_on(level: int) -> str:
    grounds = {
        EVASION: "It is what a known attack looks like once it is shaved to pass. ",
        BENIGN: "It was not flagged. ",
    }
    return f"{grounds.get(level, '')}{RECOMMENDATIONS[level]}."


def incident_chart(incident: dict[str, Any], prefix: str = "") -> Chart:
    """From `Explainer.finding`."""
    title = f"{prefix}{'incident' if prefix else 'Incident'} {incident['number']:,}"
    since = f" at {incident['start']:.6f}" if incident["end"] else ""
    remarks = f": {'; '.join(incident['remarks'])}" if incident["remarks"] else ""
    extent = f"On {incident['channel']}{since}{remarks}."
    if incident["case"]:
        chart = case_chart(incident["case"], f"{title}, opened by ")
        return replace(chart, lead=[*chart.lead[:-1], extent, chart.lead[-1]])
    lead = [f"{incident['reason'][:1].upper()}{incident['reason'][1:]}.", extent]
    lead.append(verdict_on(incident["level"]))
    what = "A silence" if incident["kind"] == "silence" else "A fault of the bus"
    note = f"{what} has no frame for the trees to score."
    return Chart(f"{title}: {incident['kind']}", note, [], incident["level"], lead=lead)


def recall_curve(points: Sequence[Mapping[str, float]], noun: str) -> Curve:
    """From the `curve` of `evaluate`."""
    moved = "column by this share of its range" if noun == "flow" else "byte by this much"
    names = {"plain": "plain ensemble", "hardened": "hardened", "proved": "proved floor"}
    return Curve(
        "Recall against budget",
        f"Attack {noun}s caught, if the attacker may move each {moved}.",
        [f"{point['budget']:g}" for point in points],
        {name: [point[key] for point in points] for key, name in names.items()},
    )


def level_text(level: int) -> str:
    return f"level {level}, {NAMES[level]}"


def _region_table(region: dict[str, Any], level: int, noun: str) -> Table:
    known = "attack" if level == EVASION else f"clean {noun}"
    features = region["features"]
    if region["kind"] == "box" and not region["known_rows"]:
        caption = f"It lies in region {region['number']}, whose limits are fixed, and not learned."
        raised = [[f["name"], f["value"], f["span"]] for f in features if f["value"] != "0"]
        return Table(caption, ["feature", f"this {noun}", "region"], raised)
    if region["kind"] == "box":
        caption = (
            f"It lies in region {region['number']}, which covers small changes to "
            f"{counted(region['known_rows'], f'known {known}')}. The region grew from the one "
            "shown here."
        )
        last, heading = "known", f"known {known}"
        features = sorted(filter(_tells, features), key=lambda f: f["value"] == f["known"])
    else:
        caption = (
            f"These features lie where small changes to known {known}s fall. Their weights add up "
            f"to {region['score']:,}, above the threshold of {region['threshold']:,}."
        )
        last = heading = "weight"
        features = sorted(features, key=lambda f: -f["weight"])
    rows = [[f["name"], f["value"], f["span"], str(f[last])] for f in features]
    if len(rows) > _MOST_REGION_ROWS:
        rows[_MOST_REGION_ROWS - 1 :] = [[f"{len(rows) - _MOST_REGION_ROWS + 1} more", "", "", ""]]
    return Table(caption, ["feature", f"this {noun}", "region", heading], rows)


def _tells(feature: dict[str, Any]) -> bool:
    """Whether the two rows differ in a feature, or the region asks more of it than to be zero."""
    return feature["value"] != feature["known"] or feature["span"] not in ("any", "0")


def _byte_table(places: list[dict[str, Any]]) -> Table:
    rows = [
        {
            "byte": str(at),
            "value": f"{place['value']:02X}",
            "last accepted": "" if place.get("before") is None else f"{place['before']:02X}",
            "in training": "-".join(f"{end:02X}" for end in dict.fromkeys(place.get("range", ()))),
            "remarks": ", ".join(place.get("remarks", ())),
            "signals": ", ".join(place["signals"]),
        }
        for at, place in enumerate(places)
    ]
    head = [name for name in rows[0] if any(row[name] for row in rows)]
    if len(head) == 2:
        head, rows = ["payload"], [{"payload": " ".join(row["value"] for row in rows)}]
    return Table("Its bytes, in hexadecimal.", head, [[row[name] for name in head] for row in rows])
