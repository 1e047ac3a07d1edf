"""Events scrolling above a table of live counts."""

import io
import time
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from iceman_edge.alerts.dispatch import Sink
from iceman_edge.alerts.events import CRITICAL, ERROR, INFO, NOTICE, WARNING, Counts, Event
from iceman_edge.alerts.wording import text_line
from iceman_edge.errors import printable
from iceman_edge.levels import NAMES

STYLES = {CRITICAL: "bold red", ERROR: "red", WARNING: "yellow", NOTICE: "cyan", INFO: "dim"}
ROWS = ("state", "frames", "per second", "lost", "error frames", *NAMES[1:], "incidents")


class Terminal(Sink):
    name = "stdout"

    def __init__(self, descriptor: int, counts: Sequence[Counts]) -> None:
        # A stream of its own, for the reason given in `streams`.
        stream = io.TextIOWrapper(io.FileIO(descriptor, "w", closefd=False), errors="replace")
        self._counts = counts
        self._measured = (time.monotonic(), [0] * len(counts))
        self._rates = [0.0] * len(counts)
        self._live = Live(
            console=Console(file=stream),
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def write(self, event: Event) -> None:
        line = Text(text_line(event), STYLES[event.severity])
        self._live.console.print(line, soft_wrap=True)

    def refresh(self) -> None:
        since, before = self._measured
        if (seconds := time.monotonic() - since) >= 1:
            frames = [counts.frames for counts in self._counts]
            self._rates = [(new - old) / seconds for new, old in zip(frames, before, strict=True)]
            self._measured = (since + seconds, frames)
        self._live.start()
        self._live.update(self._table(), refresh=True)

    def close(self) -> None:
        self.refresh()
        self._live.stop()

    def _table(self) -> Table:
        table = Table("", box=box.SIMPLE_HEAD)
        columns = []
        for counts, rate in zip(self._counts, self._rates, strict=True):
            table.add_column(Text(printable(counts.channel)), justify="right", min_width=12)
            totals = [counts.frames, round(rate), counts.frames_lost, counts.error_frames]
            totals += [*counts.levels[1:].tolist(), counts.incidents]
            state = Text(counts.state, "green" if counts.state == "active" else "red")
            columns.append([state, *(Text(f"{total:,}") for total in totals)])
        for heading, *cells in zip(ROWS, *columns, strict=True):
            table.add_row(heading, *cells)
        return table
