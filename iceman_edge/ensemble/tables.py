"""Tables of int32 on their way to a kernel, which checks neither types nor bounds."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iceman_edge.jit import kernel

Ints = NDArray[np.int32]
LOWEST, HIGHEST = -(2**31), 2**31 - 1


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def ints(values: ArrayLike) -> Ints:
    """Writable, C-contiguous int32, copied only if need be and never rounded or wrapped."""
    array = np.asarray(values)
    if array.size and not np.can_cast(array.dtype, np.int32):
        require(array.dtype.kind in "iu", f"expected integers, not {array.dtype}")
        require(array.min() >= LOWEST and array.max() <= HIGHEST, "a value does not fit 32 bits")
    return np.require(array, np.int32, ["C", "W", "A", "E"])


def as_rows(values: ArrayLike, n_features: int) -> Ints:
    rows = ints(values)
    if rows.ndim != 2 or rows.shape[1] != n_features:
        raise ValueError(f"expected rows of {n_features} features, not shape {rows.shape}")
    return rows


def stored(arrays: Mapping[str, np.ndarray], name: str, ndim: int) -> Ints:
    """One array of a saved object."""
    require(name in arrays, f"array {name} is missing")
    array = arrays[name]
    require(array.dtype == np.int32, f"array {name} is {array.dtype}, not int32")
    require(array.ndim == ndim, f"array {name} has {array.ndim} dimensions, not {ndim}")
    return ints(array)


def stored_pair(arrays: Mapping[str, np.ndarray], name: str) -> tuple[int, int]:
    pair = stored(arrays, name, 1)
    require(len(pair) == 2, f"array {name} must hold two numbers")
    return int(pair[0]), int(pair[1])


@dataclass(frozen=True, eq=False)
class Distinct:
    """Groups of equal rows, in order of first appearance."""

    first: Ints  # per group: its first row
    group: Ints  # per row: its group

    @property
    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self.group, minlength=len(self.first))


def distinct(*tables: ArrayLike) -> Distinct:
    """Group the rows that are equal in every one of the tables, in linear time."""
    first, group = np.zeros(0, np.int32), None
    for table in map(ints, tables):
        group = np.zeros(len(table), np.int32) if group is None else group
        require(len(table) == len(group), "tables differ in length")
        first, group = _refine(table[:, None] if table.ndim == 1 else table, group)
    assert group is not None
    return Distinct(first, group)


@kernel
def _refine(rows: Ints, before: Ints) -> tuple[Ints, Ints]:
    """Split the groups of `before` by the values in `rows`, with an open-addressing hash table."""
    group, first = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    hashes = np.empty(len(rows), np.int64)
    slots = np.zeros(1024, np.int32)  # group + 1, or 0 where free
    found = 0
    for i in range(len(rows)):
        code = np.int64(before[i])
        for f in range(rows.shape[1]):
            code = code * 0x1000193 + rows[i, f]
        code = ((code ^ (code >> 29)) * 0x2545F4914F6CDD1D) >> 32
        at = code & (len(slots) - 1)
        while slots[at]:
            other = first[slots[at] - 1]
            difference = before[i] ^ before[other]
            for f in range(rows.shape[1]):
                difference |= rows[i, f] ^ rows[other, f]
            if difference == 0:
                break
            at = (at + 1) & (len(slots) - 1)
        if slots[at] == 0:
            first[found], hashes[found] = i, code
            found += 1
            slots[at] = found
        group[i] = slots[at] - 1
        if 2 * found > len(slots):
            slots = np.zeros(4 * len(slots), np.int32)
            for known in range(found):
                at = hashes[known] & (len(slots) - 1)
                while slots[at]:
                    at = (at + 1) & (len(slots) - 1)
                slots[at] = known + 1
    return first[:found].copy(), group
