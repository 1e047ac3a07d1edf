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
    with its `number` and `file`. `files` are some of `file_count`. `signals` are as `inspect` lists
    them, and `conditions` hold for all their guarantees.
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
    signals: Sequence[Mapping[str, Any]] = ()
    conditions: str = ""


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
