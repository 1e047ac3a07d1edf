"""One self-contained HTML page, from plain data. It has no script and loads nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from iceman_edge import levels
from iceman_edge.alerts.wording import counted
from iceman_edge.errors import printable
from iceman_edge.files import StrPath, atomic_write
from iceman_edge.reports import charts, drawing, signal_drawing
from iceman_edge.reports.charts import METRICS, Bar, Chart, Curve, Table
from iceman_edge.reports.timeline import SILENCE, Timeline

__all__ = ["Bar", "Chart", "Curve", "Page", "Table", "render", "write_page"]

_LONGEST_TEXT = 400


@dataclass(frozen=True)
class Page:
    """A section is left out where its data is. All text is escaped.

    `levels` counts the rows at each level, and `noun` is what one is called. `evaluation` has any
    of the keys of `evaluate`. `incidents` are some of `incident_count`, each as `Incident.as_dict`
    with its `number` and `file`, and `urgent_count` are of levels 1 and 2. The `chief` ones come
    first, and the others fold away. `files` are some of `file_count`. `signals` are as `inspect`
    lists them, and `conditions` hold for all their guarantees.
    """

    title: str
    subject: str
    noun: str
    levels: Sequence[int]
    facts: Sequence[tuple[str, str]] = ()
    warnings: Sequence[str] = ()
    files: Sequence[Mapping[str, Any]] = ()
    file_count: int = 1
    timelines: Sequence[Timeline] = ()
    evaluation: Mapping[str, Any] | None = None
    curves: Sequence[Curve] = ()
    tables: Sequence[Table] = ()
    overall: Sequence[Chart] = ()
    cases: Sequence[Chart] = ()
    incidents: Sequence[Mapping[str, Any]] = ()
    incident_count: int = 0
    urgent_count: int = 0
    complete: bool = True
    signals: Sequence[Mapping[str, Any]] = ()
    conditions: str = ""

    def headline(self) -> tuple[int, str]:
        """What needs attention, and the level whose colour says so."""
        thing, urgent = "incident", self.urgent_count
        later = self.incident_count - urgent
        if not self.incident_count:
            thing, urgent, later = self.noun, sum(self.levels[1:3]), self.levels[3]
        if urgent:
            rest = f", and {later:,} can wait" * bool(later)
            need = "needs" if urgent == 1 else "need"
            return levels.ATTACK, f"{counted(urgent, thing)} {need} attention now{rest}"
        where = "" if self.complete else " in what was scanned, which is NOT all"
        if later:
            found = f"{counted(later, thing)} to look at later"
            return levels.LIKELY_FALSE_ALARM, f"Nothing urgent{where}: {found}"
        level = levels.BENIGN if self.complete else levels.LIKELY_FALSE_ALARM
        return level, f"Nothing was flagged{where}"


def render(page: Page) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_cleaned,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(count="{:,}".format, percent=_percent, number=charts.number)
    environment.globals.update(charts=charts, drawing=drawing, levels=levels)
    environment.globals.update(signal_drawing=signal_drawing)
    environment.globals.update(counted=counted, METRICS=METRICS, SILENCE=SILENCE)
    return environment.get_template("page.html.j2").render(page=page)


def write_page(path: StrPath, page: Page) -> None:
    content = render(page).encode()
    with atomic_write(path) as stream:
        stream.write(content)


def _cleaned(value: object) -> object:
    """Escaping leaves control characters, and those that turn the text around, as they are."""
    if isinstance(value, float):
        return f"{round(value, 2):g}"
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return printable(value[:_LONGEST_TEXT]) + "…" * (len(value) > _LONGEST_TEXT)


def _percent(share: float | None) -> str:
    """Never rounded to none or to all."""
    if share is None:
        return "n/a"
    if 0 < share < 0.0001 or 0.9999 < share < 1:
        return "<0.01%" if share < 0.5 else ">99.99%"
    return f"{round(100 * share, 2):g}%"
