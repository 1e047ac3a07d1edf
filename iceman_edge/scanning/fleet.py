"""Scans many files, side by side where asked, and joins their levels in one CSV."""

import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from iceman_edge.alerts import levels_csv
from iceman_edge.captures.sheet import text_cell
from iceman_edge.detector.monitor import Update
from iceman_edge.errors import InputError
from iceman_edge.progress import progress
from iceman_edge.scanning.scan import FLOW_HEADER, Result, Scanner


def scan_files(
    scanner: Scanner,
    paths: Sequence[str],
    levels: BinaryIO | None = None,
    announce: Callable[[Update], None] | None = None,
    jobs: int | None = None,
    continuous: bool = False,
) -> Iterator[Result]:
    """A result for each file, in order. With `jobs`, they go to joblib's current backend.

    With several files, `levels` gains a `file` column, and holds only those read to their end.
    `continuous` files are the pieces of one log, and their results come when it has ended.
    """
    if continuous and (jobs is not None or scanner.detector.features.noun == "flow"):
        raise InputError("--continuous reads captures in turn: no flows, --jobs or --dask")
    if levels:
        header = FLOW_HEADER if scanner.detector.features.kind == "flow" else levels_csv.HEADER
        levels.write(b"file," * (len(paths) > 1) + header)
    if jobs is not None:
        yield from _side_by_side(scanner, paths, levels, announce, jobs)
    elif continuous:
        log = scanner.begin(paths[0] if len(paths) == 1 else f"{paths[0]} to {paths[-1]}")
        for path in paths:
            scan = partial(scanner.scan_piece, log, path, announce=announce)
            if _writing(scan, path, levels, len(paths) > 1).interrupted:
                break
        yield from scanner.end(log, announce)
    else:
        for path in paths:
            scan = partial(scanner.scan, path, announce=announce)
            yield _writing(scan, path, levels, len(paths) > 1)


def _writing(
    scan: Callable[..., Result], path: str, levels: BinaryIO | None, several: bool
) -> Result:
    if not (levels and several):
        return scan(levels.write if levels else None)
    with tempfile.TemporaryFile() as draft:
        result = scan(_naming(path, draft.write))
        if result.ended:
            draft.seek(0)
            shutil.copyfileobj(draft, levels)
    return result


def _naming(path: str, write: Callable[[bytes], object]) -> Callable[[bytes], object]:
    cell = text_cell(path).encode(errors="surrogateescape") + b","
    return lambda rows: rows and write(cell + rows[:-1].replace(b"\n", b"\n" + cell) + b"\n")


def _scan_elsewhere(scanner: Scanner, path: str, levels: bool) -> tuple[Result, list[bytes]]:
    """Levels come back compressed, because a worker may share no disk to write them to."""
    chunks: list[bytes] = []
    write = (lambda rows: chunks.append(zlib.compress(rows, 1))) if levels else None
    return scanner.scan(path, write), chunks


def _side_by_side(
    scanner: Scanner,
    paths: Sequence[str],
    levels: BinaryIO | None,
    announce: Callable[[Update], None] | None,
    jobs: int,
) -> Iterator[Result]:
    from joblib import Parallel, delayed

    if "-" in paths or jobs == 0:
        raise InputError("--jobs takes a number other than 0, and files: not standard input")
    tasks = (
        delayed(_scan_elsewhere)(scanner, str(Path(p).absolute()), bool(levels)) for p in paths
    )
    # The kernels release the GIL, so threads serve on one machine and start at once.
    with progress("Scanning", len(paths)) as advance:
        outcomes = Parallel(jobs, prefer="threads", return_as="generator")(tasks)
        for path, (result, chunks) in zip(paths, outcomes, strict=True):
            result.file = path
            if result.survey:
                result.survey.name = path
            if levels and result.ended:
                write = _naming(path, levels.write) if len(paths) > 1 else levels.write
                for chunk in chunks:
                    write(zlib.decompress(chunk))
            if announce:
                announce(Update(result.levels[:0].astype("u1"), result.incidents, result.incidents))
            advance(1)
            yield result


@contextmanager
def dask_cluster(address: str) -> Iterator[None]:
    """Send joblib's work to a Dask scheduler, whose workers see the files at the same paths."""
    from joblib import parallel_config

    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--dask needs an extra: pip install 'iceman-edge[dask]'") from error
    try:
        client = Client(address)
    except ValueError as error:
        raise InputError(f"--dask {address}: {error}") from error
    with client, parallel_config(backend="dask"):
        yield
