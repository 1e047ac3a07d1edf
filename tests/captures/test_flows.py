import csv
import multiprocessing

import numpy as np
import pytest

from iceman_edge.captures import ReadOptions
from iceman_edge.errors import InputError
from iceman_edge.flows.table import FlowTable, is_flow_table, read_flows, write_flows
from tests.captures.test_tables import LAYOUTS, SAVINGS
from tests.captures.traffic import saved

TABLE = """id,src,when,proto,rate,bytes,attack_cat,label
1,10:0:0:1,2020-06-16 20:18:15,udp,0.5,100,none,0
2,10:0:0:2,2020-06-16 20:18:16,tcp,1e-3,2000,worm,1
"""


def read(folder, text, **options):
    return read_flows(saved(folder, text), ReadOptions(**options))


@pytest.mark.parametrize("saving", SAVINGS)
def test_only_features_are_features_however_saved(tmp_path, saving):
    path = saved(tmp_path, SAVINGS[saving](TABLE))
    assert is_flow_table(path)
    table = read_flows(path)
    assert [name.lower() for name in table.columns] == ["proto", "rate", "bytes"]
    assert (table.values == np.float32([[1, 0.5, 100], [0, 1e-3, 2000]])).all()
    assert table.attack.tolist() == [False, True]
    assert [kind.lower() for kind in table.kinds] == ["none", "worm"]


def test_captures_are_not_flow_tables(tmp_path):
    for text in [*LAYOUTS.values(), "(1,5) can0 123#11\n", "can_id,x,y\n1,2,3\n", ""]:
        assert not is_flow_table(saved(tmp_path, text))


def test_nsl_kdd_has_no_header_and_its_difficulty_is_no_feature(tmp_path):
    zeros = ",0" * 37
    table = read(tmp_path, f"3,tcp,ssh,SF{zeros},normal,7\n4,udp,ntp,SF{zeros},satan,9\n")
    assert (len(table.columns), table.columns[-1]) == (41, "dst_host_srv_rerror_rate")
    assert table.categories == {
        "protocol_type": ("tcp", "udp"),
        "service": ("ntp", "ssh"),
        "flag": ("SF",),
    }
    assert table.attack.tolist() == [False, True]
    write_flows(table, tmp_path / "out.csv")
    assert read_flows(tmp_path / "out.csv").kinds.tolist() == ["normal", "satan"]


def test_no_label_column_leaks(tmp_path):
    text = "rate,true_8class_label,true_binary_label\n1,0,0\n2,5,1\n"
    for options in ({}, {"label_column": "true_8class_label", "attack_labels": ("*",)}):
        table = read(tmp_path, text, **options)
        assert (table.columns, table.attack.tolist()) == (("rate",), [False, True])


def test_a_later_table_is_aligned_to_training(tmp_path):
    first = read(tmp_path, TABLE)
    later = saved(tmp_path, "Bytes,extra,Proto,Rate\n7,1,UDP,2\n8,1,icmp,3\n")
    for table in (
        read_flows(later, columns=first.columns, categories=first.categories),
        read_flows(later).aligned(first.columns, first.categories),
        FlowTable.concatenate([first, read_flows(later)])[2:],
    ):
        assert (table.columns, table.attack) == (first.columns, None)
        assert table.values.tolist() == [[1, 2, 7], [2, 3, 8]]
        assert table.categories == {"proto": ("tcp", "udp", "icmp")}
    with pytest.raises(InputError, match=r"capture.txt: these columns are missing: 'size'"):
        read_flows(later, columns=["rate", "size"])


def test_round_trip_is_exact_and_stays_text(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 0x7F800000, (500, 3), np.int32).view(np.float32)
    values[:, 1] *= -1
    values[:, 2] = rng.integers(0, 2, 500)
    words = {"proto": ("=cmd", 'a,"b"')}
    table = FlowTable(("=a", "b;c", "proto"), values, rng.random(500) < 0.5, words)
    write_flows(table, tmp_path / "out.csv")
    back = read_flows(tmp_path / "out.csv")
    assert (back.columns, back.categories) == (table.columns, words)
    assert (back.values == values).all()
    assert (back.attack == table.attack).all()
    cells = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert not any(cell.startswith("=") for row in cells for cell in row)


def test_infinity_and_truth_are_numbers(tmp_path):
    table = read(tmp_path, "rate,syn,n\nInfinity,True,1\n2,false,2\n")
    assert table.values.tolist() == [[np.finfo(np.float32).max, 1, 1], [2, 0, 2]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("3,,0,0", "line 5: column 'b': '' is not a number"),
        ("3,NaN,0,0", "line 5: column 'b': 'NaN' is not a number"),
        ("3,4x,0,0", "line 5: column 'b': '4x' is not a number"),
        ('3,"1,234",0,0', "line 5: column 'b': the comma in '1,234' may group thousands"),
        ("3,4,odd,odd", "line 5: column 'label': unknown label 'odd'"),
        ("3,4,0,odd", "line 5: column 'class': unknown label 'odd'"),
        ("3,4", "line 5: column 'label': the label is missing"),
        ("3,4,0,0,5", "line 5: '5' comes after the last column"),
        ('3,"4,0,0', "line 5: a quote is not closed"),
        ("3,4,0,1", "give different labels"),
    ],
)
def test_bad_rows(tmp_path, row, message):
    options = {"label_column": "class"} if "column 'class'" in message else {}
    with pytest.raises(InputError, match=message):
        read(tmp_path, f"a,b,label,class\n1,2,0,0\n\n1,2,1,1\n{row}\n", **options)


def test_grouped_thousands_are_not_misread(tmp_path):
    for cell, message in ("12.345", "may group thousands"), ("12\xa0345", "not a number"):
        with pytest.raises(InputError, match=f"line 2: column 'a': .*{message}"):
            read(tmp_path, f"a;b\n{cell};1\n{cell};2\n")
    assert read(tmp_path, "a;b\n12.375;0.5\n").values.tolist() == [[12.375, 0.5]]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_reads_and_writes_after_its_parent_did(tmp_path):
    path = saved(tmp_path, TABLE)
    table = read_flows(path)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply_async(write_flows, (table, tmp_path / "out.csv")).get(60)
        back = pool.apply_async(read_flows, (tmp_path / "out.csv",)).get(60)
        assert (back.values == table.values).all()
        with pytest.raises(InputError, match="not a table"):
            pool.apply_async(read_flows, (saved(tmp_path, "words\n"),)).get(60)
