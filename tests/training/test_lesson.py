import numpy as np
import pytest

from iceman_edge.checks.registry import FEATURES
from iceman_edge.training.evidence import Votes
from iceman_edge.training.lesson import harmless_rows


def votes(*entries):
    rows = [[row.get(name, 0) for name in FEATURES] for _, row in entries]
    return Votes.of(np.array(rows, np.int32), np.array([weight for weight, _ in entries], float))


def named(rows):
    return {tuple((FEATURES[at], row[at]) for at in np.flatnonzero(row)) for row in rows.tolist()}


def test_what_lies_below_a_harmless_row_is_harmless():
    found = harmless_rows(votes((1, {"ahead": 1, "jumps": 2})), votes((9, {"jumps": 3})))
    places = [FEATURES.index("ahead"), FEATURES.index("jumps")]
    assert sorted(found[:, places].tolist()) == [[a, j] for a in range(2) for j in range(3)]
    assert found.sum() == found[:, places].sum()


@pytest.mark.parametrize(("weight", "believed"), [(10, False), (31, True)])
def test_a_clean_row_must_outweigh_all_attacks_below_it(weight, believed):
    attacks = votes((15, {"early": 1}), (15, {"early": 2}), (99, {"early": 9}), (99, {}))
    found = named(harmless_rows(votes((weight, {"early": 3})), attacks))
    assert ((("early", 3),) in found) == believed


def test_signals_and_excuses_are_left_out():
    clean = votes((99, {"signal_jump": 1}), (99, {"waking": 1, "jumps": 1}))
    assert named(harmless_rows(clean, votes((1, {"early": 1})))) == {(), (("jumps", 1),)}
