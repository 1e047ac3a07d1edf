"""Trains a detector that fits a microcontroller's flash and RAM, or says what would."""

import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple

from iceman_edge.codegen.library import Footprint, Library
from iceman_edge.detector.detector import Detector
from iceman_edge.errors import InputError


class Shape(NamedTuple):
    trees: int
    depth: int
    max_regions: int


SMALLEST = Shape(trees=3, depth=3, max_regions=4)


def footprint(detector: Detector, real_time: bool = False) -> Footprint:
    """The RAM of the library's state, and a bound on its flash at -Os on every target."""
    return Library(detector, real_time).footprint()


def fit_within(
    train: Callable[[Shape], Detector],
    wanted: Shape,
    max_flash: int | None = None,
    max_ram: int | None = None,
) -> Detector:
    """The first detector that fits, from `wanted` down. Each is trained and certified in full."""
    if max_flash is None and max_ram is None:
        return train(wanted)
    for shape in _ladder(wanted):
        detector = train(shape)
        size = footprint(detector)
        if max_ram is not None and size.ram_bytes > max_ram:
            raise InputError(_ram_advice(detector, size.ram_bytes, max_ram))
        if max_flash is None or size.flash_bytes <= max_flash:
            if shape != wanted:
                logging.getLogger(__name__).warning(
                    "to fit %s B of flash, the detector has %d trees of depth %d, and at most %d"
                    " regions",
                    f"{max_flash:,}",
                    *shape,
                )
            return detector
    advice = "; fewer IDs or --features frame need less" if _ids(detector) else ""
    raise InputError(
        f"no detector fits {max_flash:,} B of flash: the smallest, {shape.trees} trees of depth"
        f" {shape.depth}, fits --max-flash {size.flash_bytes}{advice}"
    )


def _ladder(shape: Shape) -> Iterator[Shape]:
    """Ever smaller ensembles. Regions carry the proof and cost little, so they go last."""
    yield shape
    while True:
        trees, depth, regions = shape
        if trees > SMALLEST.trees or depth > SMALLEST.depth:
            trees = max(2 * trees // 3, min(trees, SMALLEST.trees))
            if trees == shape.trees or trees < 4 * depth or depth > 6:
                depth = max(depth - 1, min(depth, SMALLEST.depth))
        else:
            regions = min(regions, SMALLEST.max_regions)
        if (trees, depth, regions) == shape:
            return
        yield (shape := Shape(trees, depth, regions))


def _ids(detector: Detector) -> int:
    profile = detector.features.profile
    return len(profile.tables.messages) if profile else 0


def _ram_advice(detector: Detector, needed: int, allowed: int) -> str:
    """The state depends on the bus alone, so a smaller ensemble would not help."""
    problem = f"no detector fits {allowed:,} B of RAM: this one fits --max-ram {needed}"
    fixed, ids = Library(detector).common_state_bytes, _ids(detector)
    if not ids or allowed < fixed:
        return problem + (f", and --features frame needs {fixed}" if ids else "")
    room = (allowed - fixed) * ids // (needed - fixed)
    return f"{problem}; there is room for about {room} of its {ids} IDs, or for --features frame"
