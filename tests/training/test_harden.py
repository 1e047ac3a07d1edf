import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import RandomForestClassifier

import iceman_edge
from iceman_edge import InputError
from iceman_edge.captures import write_capture
from iceman_edge.flows.table import FlowTable
from iceman_edge.simulation import vehicle


@pytest.fixture(scope="module")
def frames():
    drive = vehicle.simulate(10)
    return vehicle.inject(drive, vehicle.ENGINE, drive.time[::10] + 7, np.full(8, 0xEE, np.uint8))


def forest(inputs, labels):
    return RandomForestClassifier(10, max_depth=6, random_state=0).fit(inputs, labels)


def verdicts(detector, data):
    return np.isin(detector.score(data), (1, 3))


@pytest.mark.parametrize(
    "names",
    [
        ["ID", *(f"DATA_{b}" for b in range(8))],
        ["Id", *(f"Byte{b}" for b in range(1, 9))],
        ["CAN ID", *(f"DATA [{b}]" for b in range(8))],
    ],
)
def test_named_inputs_are_matched_in_any_order(frames, names):
    table = pd.DataFrame(np.column_stack([frames.id, frames.data]), columns=names).iloc[:, ::-1]
    model = forest(table, frames.attack)
    detector = iceman_edge.harden(model, frames)
    assert detector.features.names == (*(f"byte{b}" for b in range(7, -1, -1)), "id")
    assert np.array_equal(verdicts(detector, frames), model.predict(table))


def test_inputs_whose_order_is_unknown_are_asked_for(iceman, frames, tmp_path):
    inputs = np.column_stack([frames.id, frames.length, frames.data])
    model = xgboost.XGBClassifier(n_estimators=5).fit(inputs, frames.attack)
    model.save_model(tmp_path / "model.json")
    write_capture(frames, tmp_path / "data.csv")
    words = ("harden", tmp_path / "model.json", tmp_path / "data.csv", "-o", tmp_path / "d.iceman")
    assert "--columns" in iceman(*words).err
    assert iceman(*words, "--columns", "id,dlc,byte0..byte7").status == 0
    detector = iceman_edge.Detector.load(tmp_path / "d.iceman")
    assert np.array_equal(verdicts(detector, frames), model.predict(inputs))


def test_bytes_that_could_count_from_0_or_1_are_not_guessed(frames):
    table = pd.DataFrame(frames.data[:, 1:4], columns=["b1", "b2", "b3"])
    with pytest.raises(InputError, match="from 0 or from 1"):
        iceman_edge.harden(forest(table, frames.attack), frames)


def test_a_pickle_is_refused_with_the_safe_way(iceman, frames, tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(forest(frames.data, frames.attack)))
    write_capture(frames, tmp_path / "data.csv")
    run = iceman(
        "harden", tmp_path / "model.pkl", tmp_path / "data.csv", "-o", tmp_path / "d.iceman"
    )
    assert run.status == 2
    assert "skops" in run.err


def test_a_model_of_flows_keeps_its_verdicts():
    values = np.random.default_rng(0).normal(size=(1500, 3)).astype(np.float32)
    table = FlowTable(("a", "b", "c"), values, values[:, 0] + values[:, 2] > 1)
    inputs = pd.DataFrame({"c": values[:, 2], "a": values[:, 0]})
    model = forest(inputs, table.attack)
    assert np.array_equal(verdicts(iceman_edge.harden(model, table), table), model.predict(inputs))


def test_listed_columns_count_bytes_from_0_and_may_have_spaces(frames):
    model = forest(np.column_stack([frames.id, frames.data]), frames.attack)
    with pytest.raises(InputError, match="from 0, not from 1"):
        iceman_edge.harden(model, frames, columns=["id", "byte1..byte8"])
    detector = iceman_edge.harden(model, frames, columns=["id", " byte0..byte7"])
    assert detector.features.names[-1] == "byte7"


def test_an_assumed_order_of_inputs_is_said(frames, caplog):
    model = forest(np.column_stack([frames.id, frames.data]), frames.attack)
    listed = iceman_edge.harden(model, frames, columns="id,byte0..byte7", seed=np.int64(0))
    assert not caplog.text
    assert iceman_edge.harden(model, frames).hash == listed.hash
    assert "taken to be id,byte0,byte1," in caplog.text
