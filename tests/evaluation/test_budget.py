import json
from dataclasses import replace

import cantools
import numpy as np
import pytest

import iceman_edge
from iceman_edge import Budget, Detector, InputError
from iceman_edge.budgets.budget_file import as_budget
from iceman_edge.budgets.spans import confined
from iceman_edge.captures import write_capture
from iceman_edge.frames import EXTENDED, REMOTE
from iceman_edge.simulation import vehicle
from tests.evaluation.attacked import bus_detector, frames_of

CLEAN = """\
bytes = 2
timing = 0.05

[id.0x0B4]
bytes = [0, 1, "free"]
byte7 = 9
timing = "1.5 ms"

[message.Engine]
signals.Pedal = 2.5
signals.EngineSum = "free"
"""

AS_SAVED = {
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "upper case": CLEAN.upper(),
    "title and blank rows": "Budget for the test car\n\n" + CLEAN.replace("\n", "\n\n"),
    "decimal commas": CLEAN.replace("0.05", "0,05").replace("1.5", "1,5").replace("2.5", "2,5"),
    "semicolons": CLEAN.replace(",", ";").replace("\n", ";\n"),
    "no quotes": CLEAN.replace('"', "").replace("0.05", "5 %"),
    "comments": CLEAN.replace("\n", '  # it\'s so, [really] = "yes"\n'),
    "inline table": CLEAN.split("signals")[0] + 'signals = { Pedal = 2.5, EngineSum = "free" }',
    "lines of a list": CLEAN.replace('[0, 1, "free"]', '[\n0,\n1,\n"free",\n]'),
}

ODD_DBC = """\
VERSION ""
BU_: A
BO_ 1 Odd: 2 A
 SG_ Across : 3|10@1+ (1,0) [0|0] "" A
BO_ 2 Motorola: 2 A
 SG_ Across : 5|11@0- (-0.5,3) [0|0] "" A
BO_ 3 Signed: 2 A
 SG_ Across : 0|16@1- (0.1,0) [0|0] "" A
BO_ 4 Overlap: 8 A
 SG_ One : 0|8@1+ (1,0) [0|0] "" A
 SG_ Two : 4|8@1+ (1,0) [0|0] "" A
 SG_ All : 0|64@1+ (1,0) [0|0] "" A
BO_ 2364540158 EEC1: 8 A
 SG_ Speed : 24|16@1+ (0.125,0) [0|0] "" A
BA_DEF_ BO_ "VFrameFormat" ENUM "StandardCAN","ExtendedCAN","reserved","J1939PG";
BA_DEF_DEF_ "VFrameFormat" "StandardCAN";
BA_ "VFrameFormat" BO_ 2364540158 3;
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "odd.dbc").write_text(ODD_DBC)

    def read(text, names=vehicle.DBC):
        (tmp_path / "budget.toml").write_bytes(text.encode())
        return as_budget(tmp_path / "budget.toml", names)

    return read


def reach_of(budget, frames):
    return budget.reach(frames, frames.attack, bus_detector().features.profile)


def test_each_id_gets_its_own_bytes_and_timing(read):
    budget, payload = read(CLEAN), [[100] * 8]
    wheels, engine, brake, stranger = (
        reach_of(budget, frames_of(identifier, payload))
        for identifier in (vehicle.WHEELS, vehicle.ENGINE, vehicle.BRAKE, 0x777)
    )
    assert wheels.low.tolist() == [[100, 99, 0, 98, 98, 98, 98, 91]]
    assert wheels.high.tolist() == [[100, 101, 255, 102, 102, 102, 102, 109]]
    assert engine.high.tolist() == [[102, 102, 105, 102, 102, 102, 102, 255]]
    assert brake.low.tolist() == stranger.low.tolist() == [[98] * 8]
    assert (wheels.earliest[0], wheels.latest[0], stranger.latest[0]) == (-1500, 1500, 0)
    assert brake.latest[0] == pytest.approx(1000, abs=5)


def test_only_the_carried_bytes_of_movable_data_frames_move(read):
    frames = frames_of(vehicle.ENGINE, [[0, 0, 0]] * 3, [True, False, True])
    frames.flags[2] = REMOTE
    assert reach_of(read(CLEAN), frames).high.tolist() == [[2, 2, 5, 0, 0, 0, 0, 0], *[[0] * 8] * 2]


def test_settings_at_the_top_hold_for_every_id(read):
    budget = read('byte1 = "free"\nbytes = 0\n[id.0x00000002]\nbyte0 = 1')
    frames = frames_of([1, 2, 2], [[5, 5, 5]] * 3)
    frames.flags[2] = EXTENDED
    assert reach_of(budget, frames).low[:, :3].tolist() == [[5, 0, 5], [5, 0, 5], [4, 0, 5]]


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
def test_files_as_people_save_them(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(("name", "amount"), [("Odd", 40), ("Motorola", 3.5), ("Signed", 0.3)])
def test_a_signal_allows_exactly_what_cantools_decodes_within_budget(read, name, amount):
    budget = read(f'dbc = "odd.dbc"\nbytes = 2\n[message.{name}]\nsignals.Across = {amount}')
    message = cantools.database.load_string(ODD_DBC, strict=False).get_message_by_name(name)
    every = np.arange(65536, dtype="<u2").view(np.uint8).reshape(-1, 2)
    values = np.array([message.decode(payload.tobytes())["Across"] for payload in every])
    idle = np.frombuffer(message.encode({"Across": 0}, scaling=False, padding=True), np.uint8)
    rest = (every & idle).astype(int)
    originals = np.array([0, 255, 256, 0x7FFF, 0x8000, 0xFFFF, 0x1234, 0xA03F, 0x1FF8])
    frames = frames_of(message.frame_id, every[originals])
    reach, spans = budget.reach(frames, frames.attack, None), budget.spans(frames, frames.attack)
    for row, original in enumerate(originals):
        allowed = np.abs(values - values[original]) <= amount + 1e-9
        allowed &= (np.abs(rest - rest[original]) <= 2).all(axis=1)
        moved = confined(spans, np.full(len(every), row), every)
        assert np.array_equal((moved == every).all(axis=1), allowed)
        assert allowed[moved.view("<u2")].all()
        assert reach.low[row, :2].tolist() == every[allowed].min(axis=0).tolist()
        assert reach.high[row, :2].tolist() == every[allowed].max(axis=0).tolist()


@pytest.mark.parametrize("trained", [False, True])
def test_a_multiplexed_signal_counts_on_its_own_page(read, trained):
    names = bus_detector().features.profile if trained else vehicle.DBC
    budget = read("bytes = 0\n[id.0x3B0.signals]\nVoltage = 0.01\nCharge = 0.3", names)
    frames = frames_of(vehicle.BATTERY, [[page, 100, 1] for page in range(3)])
    assert reach_of(budget, frames).high[:, :3].tolist() == [[0, 110, 1], [1, 103, 1], [2, 100, 1]]


def test_a_j1939_message_covers_every_sender_unless_an_id_says_otherwise(read):
    budget = read('dbc = "odd.dbc"\n[message.EEC1]\nbytes = 7\n[id.0x0CF00401]\nbytes = 1')
    frames = frames_of([0x0CF00400, 0x18F00417, 0x0CF00401, 0x0CF00300], [[0]] * 4)
    frames.flags[:] = EXTENDED
    assert budget.reach(frames, frames.attack, None).high[:, 0].tolist() == [7, 7, 1, 4]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "states no budget"),
        ("bytes: 4\ntiming = 0.1", "line 1"),
        ("bytes = 1\n\n[id.0x10\n", "line 3"),
        ("bytes = 1\nBytes = 2", "given twice"),
        ("bites = 4", "'bites': no such setting"),
        ("byte64 = 4", "no such setting"),
        ("bytes = 256", "up to 255"),
        ("bytes = 1.5", "whole number"),
        ("bytes = -1", "'-1' is not an amount"),
        ("bytes = true", "not an amount"),
        ("bytes = [[1]]", "not an amount"),
        ("bytes = " + "[" * 5000, "not a TOML file"),
        ("timing = 10", "more than the whole"),
        ("timing = nan", "not an amount"),
        ("timing = 1e999 s", "not an amount"),
        ("timing = 61 s", "shift"),
        ("epsilon = 2 ms", "not an amount"),
        ("id = 5", "expected a table"),
        ("[id.316]\nbytes = 1", "hexadecimal"),
        ("[id.0x20000000]\nbytes = 1", "hexadecimal"),
        ("[id.0xA0]\nbytes = 1\n[message.Engine]\nbytes = 2", "same ID"),
        ("[message.Motor]\nbytes = 1", "no such message"),
        ("[message.Engine]\nsignals.Rpm = 1", "signal 'rpm': 'Engine' has no such"),
        ("[message.Engine]\nsignals.EngineSpeed = 1,000", "two ways"),
        ('dbc = "odd.dbc"\n[message.Overlap.signals]\nOne = 1\nTwo = 1', "overlap"),
        ('dbc = "odd.dbc"\n[message.Overlap.signals]\nAll = 1', "budget its bytes"),
        ("# long\n" * 700_000, "at most"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(read, text, cause):
    with pytest.raises(InputError, match=r"budget\.toml") as refusal:
        read(text)
    assert cause in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_names_without_a_dbc_are_refused(read):
    with pytest.raises(InputError, match="names need a DBC"):
        read(CLEAN, None)


def test_no_damage_to_a_stored_budget_gets_past_loading(read):
    budget = read(CLEAN)
    text = json.dumps(budget.as_dict())
    assert Budget.from_dict(json.loads(text)) == budget

    def leaves(node):
        for key in node if isinstance(node, dict) else range(min(len(node), 3)):
            if isinstance(node[key], dict | list):
                yield from leaves(node[key])
            else:
                yield node, key

    fields = json.loads(text)
    for node, key in list(leaves(fields)):
        kept = node[key]
        for node[key] in (-1, 2**64, None, float("nan"), [1]):
            with pytest.raises(InputError):
                Budget.from_dict(fields)
        node[key] = kept
    signal = budget.rules[1].signals[0]
    for bits in ((), (0, 0), (1, 0), (0, 8, 1)):
        with pytest.raises(InputError):
            replace(signal, bits=bits, step=0)


def test_train_takes_a_file_and_the_detector_keeps_it(read, iceman, tmp_path):
    budget, path, clean = read(CLEAN), tmp_path / "budget.toml", vehicle.simulate(5)
    assert iceman_edge.train(clean, dbc=vehicle.DBC, budget=path, trees=3).budget == budget
    write_capture(clean, tmp_path / "drive.log")
    words = ("train", tmp_path / "drive.log", "--dbc", vehicle.DBC, "--trees", 3)
    run = iceman(*words, "--budget", path, "-o", tmp_path / "car.iceman")
    assert "2 per byte, and 5% of the period, with 2 exceptions" in run.out
    assert Detector.load(tmp_path / "car.iceman").budget == budget
    for bad, cause in (("0.5", "--epsilon"), ("256", "0 to 255"), ("none.toml", "No such file")):
        run = iceman(*words, "--budget", bad, "-o", tmp_path / "other.iceman")
        assert (run.status, cause in run.err) == (2, True)
