"""Scans one flow table, with the same result as a scan by trees."""

import os
from collections.abc import Callable

import numpy as np

from iceman_edge.alerts.wording import counted
from iceman_edge.captures.options import ReadOptions
from iceman_edge.captures.sheet import text_cell
from iceman_edge.errors import InputError, describe, printable
from iceman_edge.files import StrPath
from iceman_edge.levels import NAMES
from iceman_edge.neural.detector import NeuralDetector
from iceman_edge.neural.examples import read_table
from iceman_edge.scanning.scan import Result

LEVELS_HEADER = b"row,level,class\n"


def scan(
    detector: NeuralDetector,
    path: StrPath,
    options: ReadOptions,
    write_levels: Callable[[bytes], object] | None = None,
) -> tuple[Result, np.ndarray]:
    """The result, and each row's level. A table that cannot be read has none."""
    result, encoding = Result(os.fspath(path)), detector.encoding
    try:
        table = read_table(path, options, encoding)
    except (InputError, OSError) as error:
        result.error = describe(error)
        return result, np.empty(0, np.uint8)
    records = encoding.records(table)
    levels, classes = detector.judge(records)
    result.levels += np.bincount(levels, minlength=len(NAMES))
    if write_levels:
        cells = [text_cell(name) for name in detector.classifier.classes]
        rows = enumerate(zip(levels.tolist(), classes.tolist(), strict=True), 1)
        write_levels("".join(f"{row},{level},{cells[at]}\n" for row, (level, at) in rows).encode())
    # Another exporter's rounding would look like a flood of evasions, so name the columns.
    finer = encoding.rounded(records) != records
    if finer.any():
        names = ", ".join(np.array(encoding.columns)[finer.any(axis=0)][:5])
        flows = counted(int(finer.any(axis=1).sum()), "flow")
        result.notes.append(
            printable(f"more decimals than in training, a sign of evasion, in {flows}: {names}")
        )
    return result, levels
