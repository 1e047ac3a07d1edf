"""A capture that is read more than once, even if it comes through a pipe."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from iceman_edge.captures.omissions import Omissions
from iceman_edge.captures.options import ReadOptions
from iceman_edge.captures.reader import read_batches
from iceman_edge.files import StrPath, is_regular
from iceman_edge.frames import Frames

Batches = Callable[[], Iterator[Frames]]


@contextmanager
def rereadable(path: StrPath, options: ReadOptions) -> Iterator[Batches]:
    """Each call starts from the first frame. Only the first need have labels, or warn."""
    if is_regular(path):
        first, unlabelled = iter([read_batches(path, options)]), replace(options, labels=None)
        yield lambda: next(first, None) or read_batches(path, unlabelled, Omissions())
        return
    with tempfile.TemporaryFile() as spool:
        for frames in read_batches(path, options):
            pickle.dump(frames, spool)
        size = spool.tell()

        def spooled() -> Iterator[Frames]:
            spool.seek(0)
            while spool.tell() < size:
                yield pickle.load(spool)

        yield spooled
