from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import iceman_edge
from iceman_edge import Budget, Detector, Frames, InputError
from iceman_edge.attacker import bus_attack
from iceman_edge.budgets.budget_file import as_budget
from iceman_edge.budgets.spans import confined
from iceman_edge.checks.registry import FEATURES
from iceman_edge.detector.features import FrameFeatures
from iceman_edge.ensemble import floats
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.ensemble.tables import ints
from iceman_edge.evaluation.attack import attack, labels_of, plain
from iceman_edge.frames import ERROR, FD
from iceman_edge.levels import is_urgent
from iceman_edge.profile.keys import frame_keys, group_rows
from iceman_edge.regions.certificate import EVADABLE, MISSED, PROVED, Certificate
from iceman_edge.regions.examples import Examples
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.table import Regions
from iceman_edge.simulation import vehicle
from iceman_edge.simulation.synthesis import with_attacks
from tests.checks.test_bounds import measured, measured_at_random, pick
from tests.evaluation.attacked import bus_detector, drive, flow_detector, flows, frames_of

QUICK = 0.1


def assert_within_budget(detector, frames, budget, evasion):
    labels, written = labels_of(frames), evasion.data
    reach = budget.reach(frames, labels, getattr(detector.features, "profile", None))
    moved, others = written[evasion.places], np.ones(len(frames), bool)
    others[evasion.places] = False
    for column in ("time", "id", "flags", "length", "channel", "data", "attack"):
        assert np.array_equal(getattr(written[others], column), getattr(frames[~labels], column))
        if column not in ("time", "data"):
            assert np.array_equal(getattr(moved, column), getattr(frames[labels], column))
    assert ((reach.low[labels] <= moved.data) & (moved.data <= reach.high[labels])).all()
    spans = budget.spans(frames, labels)
    assert np.array_equal(confined(spans, np.flatnonzero(labels), moved.data), moved.data)
    assert (np.abs(moved.time - frames.time[labels]) <= reach.latest[labels]).all()
    places = np.empty(len(frames), int)
    places[labels], places[~labels] = evasion.places, np.flatnonzero(others)
    assert all((np.diff(places[own]) > 0).all() for own in group_rows(frame_keys(frames)).values())
    assert np.array_equal(evasion.levels, detector.score(written)[evasion.places])


def random_evasions(detector, frames, budget, rounds):
    """For each of some random rewritings, which attack frames it gets past the detector."""
    random = np.random.default_rng(0)
    reach = budget.reach(frames, frames.attack, getattr(detector.features, "profile", None))
    tries = (measured_at_random(detector.score, frames, reach, random) for _ in range(rounds))
    return np.array([~is_urgent(levels[frames.attack]) for levels in tries])


def assert_certificate_holds(detector, frames, budget):
    """Also against our own search when it is not told which frames are proved."""
    evasion = attack(detector, frames, budget, QUICK)
    proved, missed = (evasion.certificate.status == status for status in (PROVED, MISSED))
    by_chance = random_evasions(detector, frames, budget, 12)
    assert proved.any()
    assert not (proved & (evasion.evaded | by_chance.any(axis=0))).any()
    assert evasion.evaded.sum() >= (by_chance & ~missed).sum(axis=1).max() > 0
    if detector.features.kind == "bus":
        rows = detector.features.rows(frames)[frames.attack]
        blind = (
            Examples(rows, proved, 0 * rows, rows),
            Certificate(np.full(len(rows), EVADABLE)),
            QUICK,
            0,
        )
        shifts, payloads = bus_attack.evade(
            detector.features.profile, detector.grader, frames, budget, *blind
        )
        moves, data = np.zeros(len(frames), np.int64), frames.data.copy()
        moves[frames.attack], data[frames.attack] = shifts, payloads
        evaded = ~is_urgent(measured(detector.score, frames, moves, data)[frames.attack])
        assert (evaded & ~missed).any()
        assert not (evaded & proved).any()


@pytest.mark.parametrize("budget", [Budget(), Budget(16, 0.3), Budget(255, 0)], ids=str)
def test_no_attack_beats_a_proved_frame_of_the_simulated_vehicle(budget):
    assert_certificate_holds(bus_detector(), drive(), budget)


@pytest.mark.parametrize("features", ["bus", "frame"])
def test_no_attack_beats_a_proved_frame_of_a_real_vehicle(shared, features):
    capture = iceman_edge.read_capture(shared / "data/road/fuzzing_attack_1.csv")
    clean = capture[~capture.attack]
    detector = iceman_edge.train(clean[:20_000], features=features)
    attacked = with_attacks(clean[-6000:], np.random.default_rng(0), 40)
    assert_certificate_holds(detector, attacked, Budget())


def test_the_rewritten_capture_keeps_to_the_budget_and_is_in_order():
    evasion = attack(plain(bus_detector()), drive(), effort=QUICK)
    assert_within_budget(plain(bus_detector()), drive(), Budget(), evasion)
    assert (np.diff(evasion.data.time) >= 0).all()
    assert (evasion.data.time != drive().time).any()
    again = attack(plain(bus_detector()), drive(), effort=QUICK).data
    assert np.array_equal(again.data, evasion.data.data)


def test_signal_budgets_bind_the_attacker(tmp_path):
    (tmp_path / "b.toml").write_text(
        "bytes = 1\ntiming = '2 ms'\n[message.Wheels.signals]\nFrontLeft = 2\nRearRight = 0.5\n"
        "[message.Engine.signals]\nEngineCounter = 'free'\nEngineSum = 'free'\nPedal = 0"
    )
    budget = as_budget(tmp_path / "b.toml", vehicle.DBC)
    evasion = attack(bus_detector(), drive(), budget, QUICK)
    assert evasion.changed[np.isin(drive().id[drive().attack], vehicle.WHEELS)].any()
    assert_within_budget(bus_detector(), drive(), budget, evasion)


def test_error_frames_and_a_clock_that_restarts_stay_where_they_are():
    frames = Frames.concatenate([drive(), drive()])
    # Their data tells of no lost frames: a reset gives another state, of which nothing is proved.
    frames.flags[::97], frames.id[::97], frames.data[::97] = ERROR, 4, 0
    frames.time[:] -= frames.time[0]
    evasion = attack(bus_detector(), frames, effort=QUICK)
    assert evasion.evaded.any()
    assert evasion.data.time.min() == 0
    assert not (evasion.evaded & (evasion.certificate.status == PROVED)).any()
    assert_within_budget(bus_detector(), frames, Budget(), evasion)


def test_a_capture_without_times_changes_only_in_its_bytes():
    frames = replace(drive(), timed=False, time=0 * drive().time)
    evasion = attack(bus_detector(), frames, effort=QUICK)
    assert evasion.evaded.any()
    assert_within_budget(bus_detector(), frames, Budget(), evasion)


def flags_on(feature):
    """The simulated vehicle's detector, with one tree that flags any trace of one feature."""
    ensemble = Ensemble.from_trees([(feature, 0, -1, 1)], 0, len(FEATURES))
    return replace(bus_detector(), grader=Grader(ensemble))


def masquerade(identifier, count):
    frames = vehicle.simulate(3, seed=5)
    rows = np.flatnonzero(frames.id == identifier)[50 : 50 + count]
    return replace(frames, attack=np.isin(np.arange(len(frames)), rows)), rows


def test_the_attacker_finds_a_valid_crc():
    frames, rows = masquerade(vehicle.STEERING, 30)
    frames.data[rows, 4] ^= 0x80
    budget = Budget(255, 0)
    counts = attack(flags_on(FEATURES.index("wrong_checksum")), frames, budget, QUICK).counts
    assert (counts["caught"], counts["evaded"]) == (30, 30)


def test_the_attacker_moves_earlier_frames_to_set_up_a_later_one():
    frames, rows = masquerade(vehicle.GEARBOX, 6)
    detector = flags_on(FEATURES.index("jumps"))
    profile = detector.features.profile
    page = profile.tables.messages["first_page"][profile.find(frames[rows])[0]]
    step = profile.tables.rules["step"][profile.tables.pages["first_rule"][page] + 1]
    # The last frame can come back by 4, so the frames before it must carry the reference up by 4.
    frames.data[rows[-1], 1] += step + 8
    alone = replace(frames, attack=np.arange(len(frames)) == rows[-1])
    assert attack(detector, alone).counts["proved"] == 1
    evasion = attack(detector, frames)
    assert evasion.evaded.tolist() == [False] * 5 + [True]


def by_bytes(trees, names=("byte0", "byte1"), false_alarms=None):
    grader = Grader(Ensemble.from_trees(trees, 0, len(names)), None, false_alarms)
    return Detector(FrameFeatures(names), grader)


def test_every_frame_that_brute_force_can_evade_with_is_evaded():
    random = np.random.default_rng(0)
    payloads = random.integers(0, 24, (400, 2))
    frames = frames_of(1, payloads, np.sin(payloads[:, 0] / 3) + np.cos(payloads[:, 1] / 4) > 0.3)
    detector = plain(iceman_edge.train(frames, features="frame", trees=10))
    attacks = frames[frames.attack]
    evadable = np.zeros(len(attacks), bool)
    for step in product(range(-2, 3), repeat=2):
        moved = frames_of(1, np.maximum(attacks.data[:, :2] + step, 0))
        evadable |= ~is_urgent(detector.score(moved))
    evasion = attack(detector, attacks, Budget(2))
    assert np.array_equal(evasion.evaded, evadable & is_urgent(detector.score(attacks)))
    assert evasion.counts["open"] == 0 < min(evasion.counts["proved"], evasion.counts["evaded"])
    assert_within_budget(detector, attacks, Budget(2), evasion)


def test_level_3_is_tried_where_level_0_is_out_of_reach():
    excused = Regions.of_boxes(*map(ints, ([[103, 0]], [[110, 255]], [[105, 0]], [1])))
    detector = by_bytes([(0, 50, -1, 1)], false_alarms=excused)
    evasion = attack(detector, frames_of(1, [[100, 0], [90, 0], [52, 0]]))
    assert evasion.levels.tolist() == [3, 1, 0]
    assert (evasion.counts["evaded"], evasion.counts["demoted"]) == (2, 1)


def test_becoming_the_legitimate_frame_is_no_evasion():
    frames = frames_of(1, [[10, 7], [14, 7]], [False, True])
    only_real = attack(by_bytes([(0, 10, -1, 1)]), frames)
    assert (only_real.counts["evaded"], only_real.counts["open"]) == (0, 1)
    assert not only_real.changed.any()
    beyond = attack(by_bytes([(0, 10, -1, 1)]), frames, Budget(5))
    assert (beyond.counts["evaded"], beyond.data.data[1, 0]) == (1, 9)


def test_a_signal_can_carry_into_its_next_byte(tmp_path):
    (tmp_path / "b.toml").write_text("bytes = 0\n[message.Wheels]\nsignals.FrontLeft = 0.05")
    frames = frames_of(vehicle.WHEELS, [[2, 9] + [0] * 6, [5, 9] + [0] * 6])
    budget = as_budget(tmp_path / "b.toml", vehicle.DBC)
    evasion = attack(by_bytes([(1, 8, -1, 1)]), frames, budget)
    assert evasion.evaded.tolist() == [True, False]
    assert evasion.data.data[0, 0] >= 253


def test_the_last_byte_of_a_can_fd_frame_can_move():
    frames = frames_of(1, [[0] * 63 + [22]])
    frames.flags[:] = FD
    evasion = attack(by_bytes([(1, 20, -1, 1)], ("id", "byte63")), frames)
    assert evasion.data.data[0].tolist() == [0] * 63 + [20]


def test_flows_move_within_epsilon_and_never_past_a_proof():
    detector, table = flow_detector(), flows(1)
    evasion = attack(plain(detector), table)
    moved = np.abs(evasion.data.values - table.values)
    assert evasion.evaded.any()
    assert (moved.max(axis=0) <= [15.001, 0, 0.151]).all()
    assert not moved[~table.attack].any()
    assert is_urgent(detector.score(evasion.data))[table.attack].mean() > 0.95

    budget, random = Budget(epsilon=0.3), np.random.default_rng(0)
    evasion = attack(detector, table, budget)
    low, high = detector.features.bounds(table, budget, table.attack)
    tries = [replace(table, values=floats.decode(pick(random, low, high))) for _ in range(20)]
    by_chance = ~np.all([is_urgent(detector.score(t))[table.attack] for t in tries], axis=0)
    assert by_chance.any()
    assert evasion.evaded[by_chance & (evasion.certificate.status != MISSED)].all()
    assert not (evasion.certificate.status[by_chance] == PROVED).any()


@pytest.mark.parametrize(
    ("detector", "data", "cause"),
    [
        (bus_detector, lambda: vehicle.simulate(1), "nothing is labelled"),
        (bus_detector, lambda: flows(1), "for CAN frames"),
        (flow_detector, drive, "for flow tables"),
    ],
)
def test_data_that_cannot_be_attacked_is_refused(detector, data, cause):
    with pytest.raises(InputError, match=cause):
        attack(detector(), data())


def test_a_can_fd_bus_on_a_renamed_channel_is_attacked_like_any_other():
    def widened(frames):
        frames = replace(frames, data=frames.payload(64))
        wheels = frames.id == vehicle.WHEELS
        frames.flags[wheels], frames.length[wheels] = FD, 64
        frames.data[wheels, 56:] = frames.data[wheels, :8]
        return frames

    detector = iceman_edge.train(widened(vehicle.simulate(20)), trees=20)
    attacked = with_attacks(widened(vehicle.simulate(5, seed=1)), np.random.default_rng(0), 30)
    for frames in (replace(attacked, channels=("other",)), drive()):
        evasion = attack(detector, frames, effort=QUICK)
        assert evasion.evaded.any()
        assert not (evasion.evaded & (evasion.certificate.status == PROVED)).any()
        assert_within_budget(detector, frames, Budget(), evasion)
