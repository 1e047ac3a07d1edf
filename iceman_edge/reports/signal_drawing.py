"""The plot of a signal against its witnesses: its geometry, for the page and for a terminal."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from iceman_edge.reports.charts import number

Point = tuple[float, float]  # in percent, from the top left

_ROWS, _COLUMNS = 11, 72


class Drawn(NamedTuple):
    """`implied` and `band` have a part for each run of frames in which the witnesses were heard."""

    said: list[Point]
    implied: list[list[Point]]
    band: list[list[Point]]
    flagged: float  # how far across the explained frame lies
    top: str
    bottom: str
    first: str
    last: str
    legend: str  # of what is implied


def draw(plot: Mapping[str, Any]) -> Drawn:
    seconds, pairs = plot["seconds"], list(zip(plot["implied"], plot["band"], strict=True))
    edges = [[None if b is None else middle + side * b for middle, b in pairs] for side in (1, -1)]
    values = [v for line in (plot["said"], plot["implied"], *edges) for v in line if v is not None]
    least, most, lasts = min(values), max(values), seconds[-1] - seconds[0] or 1

    def lines(series: list[float | None]) -> Iterator[list[Point]]:
        for known, run in groupby(zip(seconds, series, strict=True), lambda p: p[1] is not None):
            if known:
                yield [
                    (100 * (x - seconds[0]) / lasts, 100 * (most - y) / (most - least or 1))
                    for x, y in run
                ]

    return Drawn(
        next(lines(plot["said"])),
        list(lines(plot["implied"])),
        [upper + lower[::-1] for upper, lower in zip(*map(lines, edges), strict=True)],
        -100 * seconds[0] / lasts,
        f"{number(most)} {plot['unit']}".rstrip(),
        f"{number(least)} {plot['unit']}".rstrip(),
        f"{seconds[0]:+.1f} s",
        f"{seconds[-1]:+.1f} s",
        f"implied by {', '.join(plot['witnesses'])}" if plot["witnesses"] else "",
    )


def text_lines(plot: Mapping[str, Any]) -> list[str]:
    drawn, cells = draw(plot), [[" "] * _COLUMNS for _ in range(_ROWS)]
    for mark, lines in ((".", drawn.band), ("o", drawn.implied), ("*", [drawn.said])):
        for x, y in (point for line in lines for point in line):
            cells[round(y * (_ROWS - 1) / 100)][round(x * (_COLUMNS - 1) / 100)] = mark
    labels = [drawn.top, *[""] * (_ROWS - 2), drawn.bottom]
    width, axis = max(map(len, labels)), ["-"] * _COLUMNS
    axis[round(drawn.flagged * (_COLUMNS - 1) / 100)] = "^"
    legend = [f"* {plot['signal']}", *[f"o {drawn.legend}"] * bool(drawn.legend)]
    return [
        "   ".join([*legend, *[". its band"] * bool(drawn.band), "^ this frame"]),
        *(
            f"{label:>{width}} |{''.join(row)}".rstrip()
            for label, row in zip(labels, cells, strict=True)
        ),
        f"{'':{width}} +{''.join(axis)}",
        f"{'':{width}}  {drawn.first}{drawn.last:>{_COLUMNS - len(drawn.first)}}",
    ]
