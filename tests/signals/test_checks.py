"""Witnesses are learned, lies are caught and named, and honest drives pass."""

import re
from dataclasses import replace

import numpy as np
import pytest

from iceman_edge import Detector, InputError
from iceman_edge.checks.registry import FEATURES
from iceman_edge.checks.signals.catalogue import Followed, witnesses_of
from iceman_edge.checks.signals.tracing import trace
from iceman_edge.detector.features import BusFeatures
from iceman_edge.detector.summary import summarize
from iceman_edge.frames import SECOND
from iceman_edge.levels import is_urgent
from iceman_edge.profile.learning import learn_profile
from iceman_edge.simulation import vehicle
from iceman_edge.simulation.lies import falsify, rows_of
from tests import vehicles
from tests.signals import rig
from tests.vehicles import during

OF_SIGNALS = [at for at, name in enumerate(FEATURES) if name.startswith("signal_")]
LIES = {
    "step": lambda true, t, span: true + 0.3 * span,
    "drift": lambda true, t, span: true + 0.12 * span * t,
    "freeze": lambda true, t, span: 0 * true + true[0],
}


@pytest.fixture(scope="module")
def drive():
    return rig.drive(30, seed=1)


def untimed(frames):
    return replace(frames, time=np.zeros_like(frames.time), timed=False)


def feature(frames, name):
    return rig.detector().features.rows(frames)[:, FEATURES.index(name)]


def test_lags_magnitudes_products_and_gears_are_learned():
    tables = rig.profile().tables

    def witnesses(name):
        return [set(witnesses_of(tables, relation)) for relation in rig.signal(name).relations]

    def rows(*names):
        return {rig.signal(name).row for name in names}

    assert witnesses("torque") == [rows("request")]
    assert rig.signal("torque").signal.lag == 4
    assert witnesses("wheel") == [rows("motor")]
    assert tables.relations["magnitude"][rig.signal("motor").relations].tolist() == [1]
    assert witnesses("current") == [rows("torque", "motor")]
    assert witnesses("engine") in ([rows(speed, "gear")] * 3 for speed in ("road", "shown"))
    assert rig.signal("pedal").on == ["rate", "range"]
    assert rig.signal("pedal").off["agreement"] == "no other signal predicts it"


def test_the_integers_follow_the_formula(drive):
    """Of the current, and of the torque's filter, against the floats that made them."""
    indices = rig.profile().find(drive)
    for name in ("current", "torque", "wheel", "engine"):
        signal = rig.signal(name)
        course = trace(signal, drive, indices)
        assert (course.relation[20:] >= 0).all()
        errors = np.abs(course.said - course.implied)[80:]
        assert np.quantile(errors, 0.98) < 0.02 * (signal.signal.high - signal.signal.low)


@pytest.mark.parametrize("timed", [True, False])
def test_other_drives_raise_nothing(timed):
    for seed in (1, 2):
        frames = rig.drive(120, seed)
        rows = rig.detector().features.rows(frames if timed else untimed(frames))
        assert not rows[:, OF_SIGNALS].any()


@pytest.mark.parametrize("kind", LIES)
@pytest.mark.parametrize("name", ["torque", "motor", "current", "wheel", "road", "engine", "shown"])
def test_a_lie_is_caught_with_or_without_times(drive, name, kind):
    frames = rig.lying(drive, name, LIES[kind], 4, 12)
    assert not feature(frames, "wrong_checksum").any()
    for shown in (frames, untimed(frames)):
        urgent = is_urgent(rig.detector().score(shown))
        assert urgent[frames.attack].any()
        assert not urgent[~during(frames, 4, 14)].any()


def test_a_detector_trained_without_times(drive):
    features = BusFeatures(learn_profile([untimed(rig.drive(400))]))
    assert not features.rows(untimed(drive))[:, OF_SIGNALS].any()
    frames = untimed(rig.lying(drive, "road", LIES["drift"]))
    assert features.rows(frames)[frames.attack, FEATURES.index("signal_mismatch")].any()


def test_a_signal_without_a_witness_keeps_its_rate_and_range(drive):
    assert feature(rig.lying(drive, "pedal", LIES["step"]), "signal_jump").any()
    creeping = rig.lying(drive, "pedal", lambda true, t, span: true + 0.5 * span * t)
    assert feature(creeping, "signal_range").any()
    assert not feature(creeping, "signal_jump")[creeping.attack].any()


def test_a_false_gear_shows_in_the_engine_speed(drive):
    frames = rig.lying(drive, "gear", lambda true, t, span: true + 2, 1, 6)
    assert set(frames.id[feature(frames, "signal_mismatch") > 0]) == {0x170}


def test_a_signal_that_jumped_takes_the_blame_alone(drive):
    frames = rig.lying(drive, "road", lambda true, t, span: true + 0.6 * span)
    urgent = is_urgent(rig.detector().score(frames))
    assert urgent[frames.attack].mean() > 0.85
    assert set(frames.id[urgent]) == {0x150}


def test_a_witness_that_stops_is_not_asked(drive):
    frames = drive[~during(drive, 5, 20, 0x120)]
    assert not rig.detector().features.rows(frames)[:, OF_SIGNALS].any()


def test_a_pause_does_not_make_a_lie_true(drive):
    frames = rig.lying(drive, "wheel", LIES["step"], 6, 9)
    frames = frames[~during(frames, 4, 6, 0x140)]
    assert feature(frames, "signal_mismatch")[frames.attack].any()


def test_no_value_is_excused_only_as_in_training(drive):
    assert rig.signal("motor").signal.unavailable == 0xFFFF
    frames = rig.lying(drive, "motor", lambda true, t, span: 0 * true + 0xFFFF)
    assert feature(frames, "signal_jump")[frames.attack][0]
    from_the_start = rig.lying(drive, "motor", lambda true, t, span: 0 * true + 0xFFFF, 0)
    assert feature(from_the_start, "signal_mismatch")[from_the_start.attack].any()


def test_reversing_is_no_lie_though_training_only_went_forward(drive):
    forward = rig.drive(300)
    motor = forward.data.view("<i2")[:, 0]
    motor[forward.id == 0x120] = np.abs(motor[forward.id == 0x120]) - 3
    forward, frames = (f[np.isin(f.id, (0x120, 0x140))] for f in (forward, drive))
    features = BusFeatures(learn_profile([forward]))
    assert len(features.profile.tables.relations) == 2
    assert not features.rows(frames)[:, FEATURES.index("signal_mismatch")].any()


def test_what_only_moves_together_at_key_on_is_no_witness():
    drives = []
    for seed in range(8):
        frames = rig.drive(40, seed)
        frames.data[during(frames, 3, 99) & np.isin(frames.id, (0x100, 0x110)), 6] = 1
        drives.append(frames)
    profile = learn_profile(drives)
    followed = [Followed(profile, row) for row in range(len(profile.tables.signals))]
    assert followed
    assert not [s for s in followed if s.field.bits[0] == 48 and s.relations]


@pytest.mark.parametrize(
    ("speed", "reason"),
    [
        (lambda true, t: 0 * true + 12_000, r"FrontLeft jumped from [\d.]+ to 120.00 km/h"),
        (
            lambda true, t: true + 600 * t,
            r"FrontLeft says [\d.]+ km/h, but EngineSpeed( and \w+)? impl(y|ies) [\d.]+$",
        ),
    ],
)
def test_the_reason_names_the_signal_in_its_units(speed, reason):
    profile, frames = vehicles.detector().features.profile, vehicle.simulate(12, seed=1)
    followed = (Followed(profile, row) for row in range(len(profile.tables.signals)))
    signal = next(signal for signal in followed if signal.name == "FrontLeft")
    rows = rows_of(signal, frames, profile.find(frames))[400:800]
    seconds = (frames.time[rows] - frames.time[rows[0]]) / SECOND
    falsify(signal, frames.data, rows, speed(signal.read(frames.data[rows]), seconds))
    assert any(re.search(reason, incident.reason) for incident in vehicles.incidents(frames))


def test_inspect_lists_every_signal_and_what_is_off():
    signals = {signal["name"]: signal for signal in summarize(rig.detector())["signals"]}
    request = signals["0x100 bytes 0-1"]
    layout = [request[key] for key in ("start", "length", "byte_order", "signed", "source")]
    assert layout == [7, 12, "big_endian", True, "found"]
    for signal in signals.values():
        assert sorted([*signal["checks"], *signal["off"]]) == [
            "agreement",
            "frozen",
            "range",
            "rate",
        ]
        assert bool(signal["guarantees"]) == ("agreement" in signal["checks"])


@pytest.mark.parametrize(
    ("table", "column", "value"),
    [
        ("terms", "first", 99),
        ("terms", "second", 99),
        ("relations", "gate", 99),
        ("signals", "high_byte", 8),
        ("signals", "field", 99),
        ("signals", "scale", 14 << 16),
        ("fields", "lowest_bit", 500),
    ],
)
def test_tables_that_would_lead_a_kernel_astray_are_refused(tmp_path, table, column, value):
    records = getattr(rig.profile().tables, table).copy()
    records[column][0] = value
    profile = replace(rig.profile(), tables=rig.profile().tables._replace(**{table: records}))
    replace(rig.detector(), features=BusFeatures(profile)).save(tmp_path / "car.iceman")
    with pytest.raises(InputError, match="signals check"):
        Detector.load(tmp_path / "car.iceman")
