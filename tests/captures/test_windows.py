import json
from dataclasses import replace

import numpy as np
import pytest

from iceman_edge.captures import ReadOptions, read_capture, source, write_capture
from iceman_edge.errors import InputError
from tests.captures.traffic import saved, traffic

LOG = """(100.0) can0 010#00FF
(101.0) can0 010#00FF
(101.5) can1 020#00FF
(102.0) can0 010#000F
(102.0) can0 20000010#0000000000000000
(103.0) can0 010#00FF
"""


def attacks(folder, labels):
    options = ReadOptions(labels=saved(folder, labels, "labels.csv"))
    return np.flatnonzero(read_capture(saved(folder, LOG, "drive.log"), options).attack).tolist()


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("start,end\n101,102\n", [1, 2, 3]),
        ("start,end\n1,2\n", [1, 2, 3]),
        ("elapsed_start,elapsed_end\n2,500\n", [3, 5]),
        ("start,end,id\n101,102,0x10\n103,103,*\n", [1, 3, 5]),
        ("start,end,id\n101,101.5,10 20\n", [1, 2]),
        ("start,end,id,data\n101,102,010,XXFX\n", [1]),
        ("start,end,channel\n0,200,1\n", [2]),
        ("file,start,end\ndrive.log,100,100\nother.log,0,200\n", [0]),
        ("file,start,end\ndrive.pcapng.gz,100,100\n", [0]),
        ("start,end,label\n100,100,benign\n103,103,attack\n", [5]),
        ("start,end\n1970-01-01 01:01:43+01:00,1970-01-02\n", [5]),
        ("\ufeffAttacks\r\n\r\nSTART;END;ID;Note\r\n;;;\r\n101,25;101,75;;a, b\r\n", [2]),
    ],
)
def test_windows(tmp_path, labels, expected):
    assert attacks(tmp_path, labels) == expected


def test_roads_metadata(tmp_path):
    entry = {"injection_interval": [1.0, 2.0], "injection_id": "0x10", "injection_data_str": "XXFF"}
    assert attacks(tmp_path, json.dumps({"drive": entry})) == [1]
    assert attacks(tmp_path, json.dumps({"drive": entry | {"injection_id": "XXX"}})) == [1, 2]
    with pytest.raises(InputError, match="entry 'drive': it is missing"):
        attacks(tmp_path, json.dumps({"other": entry}))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("1,2\n", "needs a header"),
        ("start,end,idd\n1,2,3\n", "line 1: the column 'idd'"),
        ("start,end\n2,1\n", "line 2: the window ends before"),
        ("start,end\n1,\n", "line 2: '' is not a time"),
        ("start,end\n1,5,2,5\n", "line 2: the row has more cells"),
        ("start,end,id\n1,2,brake\n", "line 2: 'brake' is not a hexadecimal ID"),
        ("start,end,data\n1,2,F\n", "line 2: 'F' is not whole"),
        ("start,end,label\n1,2,hm\n", "line 2: unknown label"),
        ("{", "not JSON"),
    ],
)
def test_bad_label_files(tmp_path, labels, message):
    with pytest.raises(InputError, match=f"labels.csv.*{message}"):
        attacks(tmp_path, labels)


def test_a_window_without_frames_is_reported(tmp_path, caplog):
    assert attacks(tmp_path, "start,end,id\n101,102,999\n") == []
    assert "line 2: the window matches no frame" in caplog.text


def test_elapsed_times_count_from_the_first_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 500)
    frames = traffic(kinds=(0,))
    write_capture(frames, tmp_path / "drive.log")
    options = ReadOptions(labels=saved(tmp_path, "start,end\n0.1,0.3\n"))
    elapsed = frames.time - frames.time[0]
    expected = (elapsed >= 100_000) & (elapsed <= 300_000)
    assert (read_capture(tmp_path / "drive.log", options).attack == expected).all()
    write_capture(replace(frames, timed=False), tmp_path / "drive.csv")
    with pytest.raises(InputError, match="without times"):
        read_capture(tmp_path / "drive.csv", options)
