"""Scores one batch on a second thread while the one before becomes incidents."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice

from iceman_edge.detector.monitor import Monitor, Update
from iceman_edge.errors import InputError
from iceman_edge.frames import Frames

Work = Callable[[], Update]

_AHEAD = 2


def scored(
    batches: Iterator[Frames], monitor: Monitor, live: bool
) -> Iterator[tuple[Frames, Work]]:
    """Each batch, and a call that gives its update. No frame of a `live` input waits for the next.

    A fault of the input is raised after the batches before it have been yielded.
    """
    # The first may have a kernel to compile, and only this thread would heed Ctrl-C meanwhile.
    for frames in islice(batches, None if live else 1):
        yield frames, partial(monitor.process, frames)
    waiting: deque[tuple[Frames, Work]] = deque()
    with ThreadPoolExecutor(1) as scorer:
        try:
            for frames in batches:
                waiting.append((frames, partial(_finish, scorer.submit(monitor.begin, frames))))
                if len(waiting) > _AHEAD:
                    yield waiting.popleft()
        except (InputError, OSError):
            yield from waiting
            raise
        yield from waiting


def _finish(scoring: Future[Work]) -> Update:
    return scoring.result()()
