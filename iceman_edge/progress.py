"""Progress of long work: drawn on a terminal, absent in a pipe."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_drawing = False


@contextmanager
def progress(what: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount of work just done. Only the outermost bar shows."""
    global _drawing
    if _drawing or not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    _drawing = True
    try:
        with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
            task = bar.add_task(escape(what), total=total)
            yield lambda done: bar.advance(task, done)
    finally:
        _drawing = False
