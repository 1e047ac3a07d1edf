"""Public data sets open with no options, and with the counts that are published with them."""

import gzip

import pandas as pd
import pytest

from iceman_edge.captures import read_capture
from iceman_edge.flows.table import is_flow_table, read_flows
from iceman_edge.reports.contents import summarize

COUNTS = {
    "survival/spark_fuzzy.csv": (65_665, 5_812),
    "survival/spark_malfunction.csv": (79_787, 8_047),
    "recan/giulia_drive2.csv.gz": (364_863, None),
    "recan/giulia_drive3.csv.gz": (33_005, None),
    "crysys/masquerade_410.log": (17_935, 60),
    "layouts/car_hacking_dos.csv": (5_000, 1_861),
    "layouts/car_hacking_short_rows.csv": (1_051, 0),
    "layouts/otids.txt": (2_001, None),
    "layouts/challenge_2020.csv": (2_000, 0),
    "layouts/can_train_and_test.csv": (5_000, 79),
    "layouts/savvycan_two_buses.csv": (5_000, None),
    "layouts/canedge.MF4": (150_411, None),
    "layouts/nmea2000.pcap": (49_928, None),
}


@pytest.mark.parametrize("name", COUNTS)
def test_published_counts(shared, name):
    summary = summarize(shared / "data" / name)
    assert (summary["frames"], summary["attack_frames"]) == COUNTS[name]


def test_ciciov2024(shared):
    captures = [read_capture(path) for path in (shared / "data/ciciov2024").iterdir()]
    assert sum(map(len, captures)) == 1_408_219
    assert sum(frames.attack.sum() for frames in captures) == 184_482


@pytest.mark.parametrize("folder", ["road", "daga", "j1939", "leaf", "crysys"])
def test_every_line_is_a_frame(shared, folder):
    paths = [path for path in (shared / "data" / folder).iterdir() if path.suffix != ".dbc"]
    assert paths
    for path in paths:
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        frames = read_capture(path)
        assert len(frames) == len(text.splitlines()) - (".csv" in path.suffixes)
        if path.name == "dos_1ms.log":
            assert (frames.id == 0).sum() == 7_237


def test_daga_as_pandas_reads_it(shared):
    path = shared / "data/daga/sequence_replay.csv.gz"
    frames, table = read_capture(path), pd.read_csv(path, dtype=str)
    assert frames.id.tolist() == [int(cell.removesuffix(".0"), 16) for cell in table["CAN_ID"]]
    assert frames.data.tobytes() == bytes.fromhex("".join(table["PAYLOAD_HEX"]))
    assert abs(frames.time - table["timestamp"].astype(float) * 1e6).max() <= 0.5001
    assert (frames.attack == (table["ANOMALY"] == "True")).all()


@pytest.mark.parametrize(
    ("name", "shape", "attacks"),
    [
        ("KDDTrain+.txt.gz", (125_973, 41), 58_630),
        ("KDDTest+.txt.gz", (22_544, 41), 12_833),
        ("APA-DDoS-Dataset.csv.gz", (151_200, 19), 75_600),
        ("cic_iot_2023_sample.csv", (500, 46), 250),
    ],
)
def test_flow_tables(shared, name, shape, attacks):
    path = shared / "data/flows" / name
    table = read_flows(path)
    assert (is_flow_table(path), table.values.shape, table.attack.sum()) == (True, shape, attacks)
    if name.startswith("KDD"):
        published = (path.parent / "nsl_kdd_field_names.csv").read_text().split()
        assert list(table.columns) == [line.partition(",")[0] for line in published]
