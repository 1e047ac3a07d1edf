"""Helpers count no references and take tables by address, and give what numba's own would."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pytest
from numba.core.errors import NumbaError

from iceman_edge.checks.passing import borrowed
from iceman_edge.jit import inline, inner, kernel, records


@pytest.fixture(autouse=True)
def _uncached(monkeypatch):
    monkeypatch.setattr("numba.core.caching.Cache._load_overload", lambda *_: None)
    monkeypatch.setattr("numba.core.caching.Cache._save_overload", lambda *_: None)


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray


@inline
def tail(values, start=1):
    return values[start:]


@inner
def total(pair):
    return tail(pair.first)[0] + tail(pair.second, start=2)[0]


def test_a_view_from_a_helper_keeps_its_array():
    @kernel
    def made(count):
        return tail(np.arange(count))

    views = [made(count) for count in range(2, 200)]
    assert [view.tolist() for view in views] == [[*range(1, count)] for count in range(2, 200)]
    assert {view.base.refcount for view in views} == {1}


def test_borrowed_tables_read_as_the_originals():
    @kernel
    def both(pairs):
        own = borrowed(borrowed(pairs))
        return [(total(pairs[side]), total(own[side])) for side in range(2)]

    values = np.arange(4)
    assert both((Pair(values, 10 * values), Pair(-values, values))) == [(21, 21), (1, 1)]


def test_python_can_call_an_inline_helper():
    assert tail(np.arange(3), 2).tolist() == [2]


def test_a_helper_cannot_allocate():
    @inner
    def zeros(count):
        return np.zeros(count)

    with pytest.raises((NumbaError, RuntimeError)):
        kernel(lambda count: zeros(count))(3)


def _table():
    return np.array([(at, -at) for at in range(5)], [("up", "i4"), ("down", "i8")])


def test_borrowed_records_are_indexed_and_sliced_as_in_numpy():
    @kernel
    def ups(pair, start, count):
        rows = borrowed(pair).first
        return rows[start].up, [row.up for row in rows[start:][:count]], len(rows[:count])

    table = _table()
    for start, count in product(range(5), range(7)):
        wanted = (start, table[start:][:count]["up"].tolist(), len(table[:count]))
        assert ups(Pair(table, table), start, count) == wanted


def test_a_bounds_check_refuses_an_index_from_the_back(monkeypatch):
    monkeypatch.setattr("numba.config.BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        kernel(lambda pair, at: borrowed(pair).first[at].up)(Pair(_table(), _table()), -1)


def test_whole_records_are_cleared_copied_and_tested():
    @kernel
    def marked(table, down):
        record = records.scratch(table)
        records.clear(record)
        record.down = down
        records.copy(record, table[1:])
        return records.any_word(record, 1), records.any_word(record, 3)

    table = _table()
    assert [marked(table, 0), marked(table, 1 << 40)] == [(False, False), (False, True)]
    assert table[:3].tolist() == [(0, 0), (0, 1 << 40), (2, -2)]
