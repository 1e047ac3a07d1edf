import numpy as np
import pytest
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

from iceman_edge.errors import InputError
from iceman_edge.flows.table import FlowTable
from iceman_edge.neural.encoding import CONTINUOUS, Encoding


@pytest.fixture(params=[False, True], ids=["linear", "logarithmic"])
def encoding(request, fresh):
    return Encoding.learn(fresh, request.param)


def test_the_published_preprocessing_equals_scikit_learn(fresh):
    encoding = Encoding.learn(fresh, logarithmic=False)
    numbers = MinMaxScaler().fit_transform(fresh.values[:, 1:])
    words = OneHotEncoder(sparse_output=False).fit_transform(fresh.values[:, :1])
    inputs = encoding.encode(encoding.records(fresh))
    np.testing.assert_allclose(inputs, np.hstack([numbers, words]), atol=1e-6)


def test_decimals_are_learned_for_each_column(encoding):
    decimals = dict(zip(encoding.numeric, encoding.decimals, strict=True))
    assert (decimals["sent"], decimals["syn_rate"], decimals["seconds"]) == (0, 2, CONTINUOUS)


def test_only_a_value_off_its_grid_is_invalid(encoding, fresh):
    records = encoding.records(fresh)[:4]
    records[1, encoding.columns.index("sent")] = 3.5
    records[2, encoding.columns.index("syn_rate")] = 0.125
    records[3, encoding.columns.index("seconds")] = 0.123456
    assert encoding.invalid(records).tolist() == [False, True, True, False]
    assert not encoding.invalid(encoding.rounded(records)).any()


def test_moving_inverts_scaling_and_leaves_the_other_cells_exact(encoding, fresh):
    records = encoding.records(fresh)
    scaled = encoding.scale(records)
    scaled[:, 0] = np.linspace(0, 1, len(records))
    moved = encoding.moved(records, scaled)
    np.testing.assert_allclose(encoding.scale(moved), scaled, atol=1e-6)
    assert np.array_equal(moved[:, 1:], records[:, 1:])


@pytest.mark.parametrize("budget", [0, 0.013, 0.3])
def test_a_box_holds_exactly_the_whole_numbers_within_budget(encoding, fresh, budget):
    records, at = encoding.records(fresh)[:20], encoding.columns.index("packets")
    low, high = encoding.box(records, budget)
    assert not encoding.invalid(np.concatenate([low, high])).any()
    assert np.array_equal(low[:, -1], high[:, -1])
    for record, least, greatest in zip(records, low[:, at], high[:, at], strict=True):
        counts = np.arange(encoding.low[at], encoding.high[at] + 1)
        every = np.tile(record, (len(counts), 1))
        every[:, at] = counts
        near = np.abs(encoding.scale(every) - encoding.scale(record[None]))[:, at] <= budget
        assert (least, greatest) == (counts[near].min(), counts[near].max())


def test_new_words_and_extreme_numbers_give_bounded_inputs(encoding, fresh):
    values = np.full((2, len(fresh.columns)), np.finfo(np.float32).max)
    values[1] *= -1
    values[:, 0] = 0, 1
    table = FlowTable(fresh.columns, values, None, {"protocol": ("sctp", "UDP")})
    inputs = encoding.encode(encoding.records(table))
    assert inputs[:, -2:].tolist() == [[0, 0], [0, 1]]
    assert inputs[:, 0].tolist() == [1, 0]


def test_tables_that_no_network_can_take_are_refused():
    with pytest.raises(InputError, match="no column of numbers varies"):
        Encoding.learn(FlowTable(("a",), np.ones((5, 1), np.float32)), True)
    words = {f"w{at}": tuple(map(str, range(256))) for at in range(17)}
    with pytest.raises(InputError, match="4,353 inputs"):
        Encoding.learn(FlowTable(("a", *words), np.eye(18, dtype=np.float32), None, words), True)
