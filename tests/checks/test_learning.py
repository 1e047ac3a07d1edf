from dataclasses import replace

import cantools
import numpy as np
import pytest

from iceman_edge.captures import read_capture
from iceman_edge.checks.checksum import kinds
from iceman_edge.checks.length import length_code
from iceman_edge.checks.registry import COLUMNS, FEATURES
from iceman_edge.dbc.database import read_dbc
from iceman_edge.detector.features import BusFeatures
from iceman_edge.errors import InputError
from iceman_edge.frames import EXTENDED, FD, REMOTE, Frames
from iceman_edge.profile.keys import group_rows
from iceman_edge.profile.learning import derive_margins, learn_profile
from iceman_edge.simulation import vehicle
from tests.vehicles import detector


def cyclic(identifier, payloads, period=10_000, flags=0):
    frames = Frames.zeros(len(payloads), 64 if payloads.shape[1] > 8 else 8)
    frames.time[:] = 1_000_000 + period * np.arange(len(frames))
    frames.id[:], frames.flags[:], frames.length[:] = identifier, flags, payloads.shape[1]
    frames.data[:, : payloads.shape[1]] = payloads
    return frames


def merged(*streams):
    frames = Frames.concatenate(streams)
    return frames[np.argsort(frames.time, kind="stable")]


def write_dbc(folder, body):
    (folder / "bus.dbc").write_text(f'VERSION ""\nNS_ :\nBS_:\nBU_: A\n{body}\n')
    return folder / "bus.dbc"


def test_the_simulated_vehicle_is_understood():
    messages = {m["id"]: m for m in learn_profile([vehicle.simulate(60)]).tables.messages}
    assert messages[vehicle.ENGINE]["period"] == pytest.approx(10_000, rel=0.002)
    assert messages[vehicle.ODOMETER]["period"] == pytest.approx(1_000_000, rel=0.002)
    assert not messages[vehicle.DOORS]["cyclic"]
    assert messages[vehicle.ENGINE][["counter_byte", "counter_modulus"]].item() == (6, 16)
    assert messages[vehicle.STEERING][["counter_byte", "counter_modulus"]].item() == (3, 15)
    assert messages[vehicle.ENGINE][["checksum", "checksum_byte"]].item() == (kinds.SUM, 7)
    assert messages[vehicle.STEERING]["checksum"] == kinds.FIRST_CRC + 1
    assert messages[vehicle.WHEELS][["checksum", "counter_mask", "mux_mask"]].item() == (0, 0, 0)
    assert messages[vehicle.BATTERY][["mux_byte", "pages"]].item() == (0, 4)


def crc(polynomial, start):
    def compute(data):
        value = start
        for byte in data:
            value ^= byte
            for _ in range(8):
                value = (value << 1 ^ (polynomial if value & 0x80 else 0)) & 0xFF
        return value ^ start

    return compute


def nibbles(data):
    return [half for byte in data for half in divmod(byte, 16)]


@pytest.mark.parametrize(
    "compute",
    [
        lambda data: (sum(data) + 0x26) & 0xFF,
        lambda data: -sum(data) & 0xFF,
        lambda data: np.bitwise_xor.reduce(data),
        lambda data: sum(nibbles(data)) & 15,
        lambda data: (8 - sum(nibbles(data)) & 15) << 4,
        lambda data: np.bitwise_xor.reduce(nibbles(data)),
        crc(0x1D, 0xFF),
        crc(0x2F, 0xFF),
        crc(0x07, 0),
        crc(0x85, 0),
    ],
)
@pytest.mark.parametrize("place", [0, 7])
def test_a_checksum_is_found_and_then_checked(compute, place):
    data = np.random.default_rng(0).integers(256, size=(400, 7))
    payloads = np.insert(data, place, [compute(row) for row in data.tolist()], axis=1)
    features = BusFeatures(learn_profile([cyclic(0x100, payloads[:300])]))
    payloads[350, 3] ^= 1
    wrong = features.rows(cyclic(0x100, payloads))[:, FEATURES.index("wrong_checksum")]
    assert np.flatnonzero(wrong).tolist() == [350]


def test_length_codes_are_those_of_python_can():
    from can.util import len2dlc

    assert [length_code(n) for n in (*range(25), 32, 48, 64)] == [
        len2dlc(n) for n in (*range(25), 32, 48, 64)
    ]


def test_the_last_bytes_of_a_can_fd_frame_count():
    payloads = np.zeros((200, 64), np.uint8)
    features = BusFeatures(learn_profile([cyclic(0x100, payloads, flags=FD)]))
    payloads[100, 59:] = 0x77
    strange = features.rows(cyclic(0x100, payloads, flags=FD))[:, FEATURES.index("unseen_bytes")]
    assert (strange[100], strange.sum()) == (5, 5)


def test_state_is_kept_by_channel_and_frame_format():
    zeros = np.zeros((200, 8), np.uint8)
    second = replace(cyclic(1, zeros + 99), channels=("can1",))
    frames = merged(cyclic(1, zeros), cyclic(1, zeros + 50, flags=EXTENDED), second)
    profile = learn_profile([frames])
    assert profile.tables.messages["period"].tolist() == [10_000] * 3
    assert not BusFeatures(profile).rows(frames).any()


def test_other_lengths_and_remote_frames_are_noticed():
    frames = cyclic(0x100, np.zeros((100, 8), np.uint8))
    features = BusFeatures(learn_profile([frames]))
    frames.length[10], frames.flags[20] = 4, REMOTE
    assert np.flatnonzero(features.rows(frames)[:, FEATURES.index("wrong_length")]).tolist() == [
        10,
        20,
    ]


def test_too_many_ids_are_refused():
    frames = cyclic(0, np.zeros((20_000, 1), np.uint8), flags=EXTENDED)
    frames.id[:] = np.arange(len(frames))
    with pytest.raises(InputError, match=r"20,000 IDs.*fuzzing"):
        learn_profile([frames])


@pytest.mark.parametrize("name", ["dbc/hyundai_2015_ccan.dbc", "leaf/EV-can_ZE1.dbc"])
def test_signal_bits_and_bounds_agree_with_cantools(shared, name):
    random, path = np.random.default_rng(0), shared / "data" / name
    reference, checked = cantools.database.load_file(path, strict=False), 0
    for declared in read_dbc(path).messages:
        sources = {s.name: s for s in reference.get_message_by_name(declared.name).signals}
        for signal, (byte, mask, low, span) in declared.limits:
            source = sources[signal.name]
            source.is_multiplexer, source.multiplexer_ids, source.multiplexer_signal = (
                False,
                None,
                None,
            )
            alone = cantools.database.Message(1, "M", declared.length, [source], strict=False)
            for payload in random.integers(256, size=(20, declared.length)).tolist():
                raw = alone.decode(bytes(payload), decode_choices=False, scaling=False)[signal.name]
                ours = sum((payload[b >> 3] >> (b & 7) & 1) << k for k, b in enumerate(signal.bits))
                assert ours == raw % (1 << source.length)
                if source.minimum <= raw * source.scale + source.offset <= source.maximum:
                    assert (payload[byte] - low) & mask <= span
                    checked += 1
    assert checked > 100


def test_a_dbc_supplies_bounds_and_messages_that_were_not_seen():
    drive = vehicle.simulate(20)
    profile = learn_profile([drive[drive.id != vehicle.GEARBOX]], read_dbc(vehicle.DBC))
    gearbox = profile.tables.messages[profile.names.index("Gearbox")]
    assert (gearbox["period"], gearbox["width"]) == (50_000, 4)
    row = np.flatnonzero(drive.id == vehicle.GEARBOX)[50]
    drive.data[row, 0] = 9
    rows = BusFeatures(profile).rows(drive)
    assert np.flatnonzero(rows[:, FEATURES.index("out_of_bounds")]).tolist() == [row]
    assert np.flatnonzero(rows[:, FEATURES.index("early")]).tolist() == []
    assert not rows[:, FEATURES.index("unknown_id")].any()
    assert not detector().grader.levels(rows).any()


def test_a_multiplexer_value_that_the_dbc_lacks_and_a_short_frame_are_scored(tmp_path):
    path = write_dbc(
        tmp_path,
        'BO_ 256 M: 8 A\n SG_ Page M : 0|4@1+ (1,0) [0|0] "" A\n'
        ' SG_ One m1 : 8|8@1+ (1,0) [0|100] "" A\n SG_ Far m1 : 56|8@1+ (1,0) [0|9] "" A',
    )
    pages = np.arange(200) % 2 * 6 + 1
    payloads = np.column_stack([pages, np.where(pages == 1, 50, 200)])
    features = BusFeatures(learn_profile([cyclic(256, payloads)], read_dbc(path)))
    assert not features.rows(cyclic(256, payloads)).any()
    payloads[100, 1] = 200
    row = features.rows(cyclic(256, payloads))[100]
    assert (row[FEATURES.index("unseen_bytes")], row[FEATURES.index("out_of_bounds")]) == (1, 1)


def test_j1939_is_named_by_pgn_and_timed_by_sender(shared):
    dbc = read_dbc(shared / "data/dbc/CSS-Electronics-SAE-J1939-DEMO.dbc")
    profile = learn_profile([read_capture(shared / "data/j1939/normal.log")], dbc)
    named = profile.tables.messages[np.array(profile.names) == "CCVS1"]
    assert named["id"].tolist() == [0x18FEF100, 0x18FEF131]
    assert named["period"] == pytest.approx(100_000, rel=0.01)


ONE_SIGNAL = 'BO_ 256 M: 8 A\n SG_ S : 8|8@1+ (1,0) [0|100] "°C" A\n'
CYCLE_AS_TEXT = 'BA_DEF_ BO_ "GenMsgCycleTime" STRING ;\nBA_ "GenMsgCycleTime" BO_ 256 "{}";'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_a_dbc_reads_alike_however_it_was_saved(tmp_path, encoding):
    path = write_dbc(tmp_path, ONE_SIGNAL + CYCLE_AS_TEXT.format(20))
    path.write_text(path.read_text(), encoding)
    [message] = read_dbc(path).messages
    assert (message.period, message.signals[0].name, len(message.limits)) == (20_000, "S", 1)


@pytest.mark.parametrize(
    ("frames_without", "watched", "from_the_start"),
    [(90, True, True), (300, True, False), (1100, False, False)],
)
def test_silence_is_watched_unless_a_long_stretch_lacks_the_id(
    frames_without, watched, from_the_start
):
    zeros = np.zeros((1100, 1), np.uint8)
    lacking = [cyclic(2, zeros[:count]) for count in (10, frames_without, 20)]
    messages = learn_profile([*lacking, cyclic(1, zeros)]).tables.messages
    assert (bool(messages[0]["silence"]), messages[0]["starts_with_bus"]) == (
        watched,
        from_the_start,
    )


def test_observations_merge_into_those_of_both_captures_and_margins_follow_from_them():
    drives = [vehicle.simulate(20, seed) for seed in (1, 2)]
    first, second, both = (learn_profile(c).tables for c in (drives[:1], drives[1:], drives))
    for table, columns in COLUMNS.items():
        for name, column in columns.items():
            own = getattr(first, table)[name]
            if column.merge:
                own[:] = column.merge(own, getattr(second, table)[name])
    assert not np.array_equal(first.rules, both.rules)
    derive_margins(first)
    assert np.array_equal(first.rules, both.rules)
    assert np.array_equal(first.pages, both.pages)
    for name in ("frames", "forms", "silence", "tolerance", "allowance"):
        assert first.messages[name] == pytest.approx(both.messages[name], rel=0.01)


def test_rows_are_grouped_whether_or_not_a_sample_has_their_key():
    keys = np.random.default_rng(0).choice([-1, 0, 7, 1 << 40], 300_000)
    keys[[1, 299_998]] = 5, -9
    groups = group_rows(keys)
    assert list(groups) == np.unique(keys).tolist()
    assert all(np.array_equal(rows, np.flatnonzero(keys == key)) for key, rows in groups.items())
