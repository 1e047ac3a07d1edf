import re

import pytest

from iceman_edge.captures import ReadOptions
from iceman_edge.errors import InputError
from iceman_edge.frames import EXTENDED, FD, REMOTE
from tests.captures.traffic import read_text, rows

FRAMES = [
    (1_250_000, "can0", 0x1A0, 0, 8, "00112233445566ff"),
    (2_000_001, "can0", 0x10, 0, 2, "0a10"),
]
BITS = f"{0x00112233445566FF:064b}"
SURVIVAL = (
    f"Timestamp,CAN ID,DLC,{','.join(f'DATA [{n}]' for n in range(8))},Flag\n"
    "1.25,01A0,8,00,11,22,33,44,55,66,FF,R\n2.000001,0010,2,0A,10,00,00,00,00,00,00,T\n"
)
LAYOUTS = {
    "survival": SURVIVAL,
    "car-hacking": "1.25,01a0,8,00,11,22,33,44,55,66,ff,R\n2.000001,0010,2,0a,10,T\n",
    "road": f"Time,Id,{','.join(f'Byte{n + 1}' for n in range(8))},Label\n"
    "1.25,1A0,00,11,22,33,44,55,66,FF,Benign\n2.000001,010,0A,10,,,,,,,Masquerade\n",
    "daga": "timestamp,CAN_ID,DLC,PAYLOAD_HEX,PAYLOAD_BIN,ANOMALY\n"
    f"125e-02,1A0,64,00112233445566FF,{BITS},FALSE\n2.0000009999,10.0,16,0A10,0,True\n",
    "challenge": "Timestamp,Arbitration_ID,DLC,Data,Class,SubClass\n"
    "1.25,1A0,8,00 11 22 33 44 55 66 FF,Normal,Normal\n2.000001,010,2,0A 10,Attack,Replay\n",
    "train-and-test": "timestamp,arbitration_id,data_field,attack\n"
    "1.25,1A0,00112233445566FF,0\n2.000001,010,0A10,1\n",
    "recan": f"1.25,can0,1A0,8,{BITS}\n2.000001,can0,010,2,0000101000010000\n",
    "savvycan": "Time Stamp,ID,Extended,Dir,Bus,LEN,D1,D2,D3,D4,D5,D6,D7,D8\n"
    "1250000,000001A0,false,Rx,0,8,00,11,22,33,44,55,66,FF,\n2000001,00000010,false,Tx,0,2,0A,10,\n",
    "python-can": "timestamp,arbitration_id,extended,remote,error,dlc,data\n"
    "1.25,0x1a0,0,0,0,8,ABEiM0RVZv8=\n2.000001,0x10,0,0,0,2,ChA=\n",
    "canedge": "TimestampEpoch,BusChannel,ID,IDE,DLC,DataLength,Dir,EDL,BRS,DataBytes\n"
    "1.25,0,1A0,0,8,8,0,0,0,00112233445566FF\n2.000001,0,10,0,2,2,0,0,0,0A10\n",
}
UNLABELLED = {"recan", "savvycan", "python-can", "canedge"}


def each_cell(text, change):
    return "".join(",".join(map(change, line.split(","))) + "\n" for line in text.splitlines())


SAVINGS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: each_cell(text, lambda c: f'"{c.replace(".", ",")}"'),
    "tabs": lambda text: text.replace(",", "\t"),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "padded": lambda text: each_cell(text, lambda cell: f"  {cell} "),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,,\n"),
    "title": lambda text: "Test drive, 3 May,,\nsep=,\n\n" + text,
    "trailing commas": lambda text: text.replace("\n", ",,\n"),
    "no last newline": str.rstrip,
    "upper case": str.upper,
    "lower case": str.lower,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_as_people_save_them(tmp_path, layout):
    for name, save in SAVINGS.items():
        if layout == "python-can" and "case" in name:
            continue
        frames = read_text(tmp_path, save(LAYOUTS[layout]))
        assert rows(frames) == FRAMES, name
        labels = None if frames.attack is None else frames.attack.tolist()
        assert labels == (None if layout in UNLABELLED else [False, True]), name


def test_ciciov_is_decimal_and_has_no_time(tmp_path):
    header = f"ID,{','.join(f'DATA_{n}' for n in range(8))},label,category,specific_class\n"
    frames = read_text(tmp_path, header + "100,10,0,0,0,0,0,0,255,ATTACK,DoS,DoS\n")
    assert rows(frames) == [(0, "can0", 100, 0, 8, "0a000000000000ff")]
    assert not frames.timed


def test_otids_marks_remote_frames(tmp_path):
    text = (
        "Timestamp:     0.000100    ID: 0123    000    DLC: 2    0a ff\n"
        "Timestamp:     0.000200    ID: 0124    100    DLC: 0\n"
    )
    expected = [(100, "can0", 0x123, 0, 2, "0aff"), (200, "can0", 0x124, REMOTE, 0, "")]
    assert rows(read_text(tmp_path, text)) == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("3.0,0010,2,0A,10,00,00,00,00,00,00,X", "unknown label 'X'"),
        ("3.0,0010,2,0A,10,00,00,00,00,00,00,", "label is missing"),
        ("3.0,0010,8,0A,10", "ends too soon"),
        ("3.0,0010,8,0A,10,,,,,,,R", "does not fit the length"),
        ("3.0,0010,2,0A,,10,,,,,,R", "does not fit the length"),
        ("3.0,0010,8,0A,100,00,00,00,00,00,00,R", "'100' is not data"),
        ("3.0,1.00E+05,2,0A,10,R", "'1.00E+05' is not a hexadecimal ID"),
        ("3.0,20000000,2,0A,10,R", "ID of up to 29 bits"),
        ("3.0,,2,0A,10,R", "'' is not a hexadecimal ID"),
        ("#DIV/0!,0010,2,0A,10,R", "'#DIV/0!' is not a time"),
        ("soon,0010,2,0A,10,R", "'soon' is not a time"),
        ('"1,003.5",0010,2,0A,10,R', "is not a time"),
        ("3.0,0010,99,0A,10,R", "'99' is not the length"),
        ("3.0,0010,2,0A,10,00,00,00,00,00,00,R,R", "after the last column"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    with pytest.raises(InputError, match=f"line 6: .*{re.escape(message)}"):
        read_text(tmp_path, f"Title\n\n{SURVIVAL}{row}\n")


@pytest.mark.parametrize("row", ["0.5,01a0,8,zz,R", "0.5", "#N/A,01a0,1,00,R"])
def test_a_damaged_first_row_is_not_a_title(tmp_path, row):
    with pytest.raises(InputError, match="line 1: "):
        read_text(tmp_path, f"{row}\n{LAYOUTS['car-hacking']}")


def test_joined_files_repeat_their_header(tmp_path):
    assert rows(read_text(tmp_path, f"{SURVIVAL}\ufeff{SURVIVAL}")) == FRAMES * 2


@pytest.mark.parametrize(
    ("row", "question", "answer", "frame"),
    [
        ("1.5,100,0A,10", "--base", {"base": "hex"}, (1_500_000, 0x100, "0a10")),
        ("1.5,100,10,20", "--base", {"base": "dec"}, (1_500_000, 100, "0a14")),
        ("1.5,100,0A,10", "--base", {"base": "dec", "data_base": "hex"}, (1_500_000, 100, "0a10")),
        ("1.5,1A0,10,20", "--data-base", {"data_base": "dec"}, (1_500_000, 0x1A0, "0a14")),
        ("15,1A0,0A,10", "--time-unit", {"time_unit": "ms"}, (15_000, 0x1A0, "0a10")),
    ],
)
def test_an_open_question_is_asked(tmp_path, row, question, answer, frame):
    text = f"time,id,b0,b1\n{row}\n"
    with pytest.raises(InputError, match=question):
        read_text(tmp_path, text)
    [(time, _, identifier, _, _, data)] = rows(read_text(tmp_path, text, **answer))
    assert (time, identifier, data) == frame


@pytest.mark.parametrize(
    "text",
    [
        "time,id,data\n0.002,0x1A,0xc8 0xa\n",
        "Time (ms),ID (dec),b1,b2,b3\n2,26,200,10,NaN\n",
        'ts_ns,can_id,payload\n2000000,1a,"[200, 10]"\n',
        "t_us;ID;DLC;data\n2000;1a;2;c8:0a:00:00:00:00:00:00\n",
        ",datetime,id,data\n0,1970-01-01T00:00:00.002Z,1a,C80A\n",
        "d1,id,d0,time\n0a,1a,c8,0.002\n",
        "time,id,data\n1969-12-31 22:30:00.002-01:30,1a,C80A\n",
        "time,id,data\n0:00:00.002,1a,C80A\n",
        "time id d0 d1\n0.002 1a c8 0a\n",
    ],
)
def test_a_table_that_settles_it_needs_no_options(tmp_path, text):
    assert rows(read_text(tmp_path, text)) == [(2000, "can0", 0x1A, 0, 2, "c80a")]


@pytest.mark.parametrize("headed", [True, False])
def test_options_name_the_columns(tmp_path, iceman, headed):
    header, names = "Wann,Netz,Kennung,A,B,Urteil\n", ["Wann", "Netz", "Kennung", "A..B", "Urteil"]
    if not headed:
        header, names = "", ["1", "2", "3", "4,5", "6"]
    (tmp_path / "in.csv").write_text(f"{header}5,pt,256,1,2,gut\n6,body,4096,3,4,böse\n")
    flags = ["--time-column", "--channel-column", "--id-column", "--data-columns", "--label-column"]
    options = [word for pair in zip(flags, names, strict=True) for word in pair]
    options += [
        "--base",
        "dec",
        "--time-unit",
        "ms",
        "--attack-label",
        "BÖSE",
        "--benign-label",
        "gut",
    ]
    assert iceman("convert", tmp_path / "in.csv", "-o", tmp_path / "out.csv", *options).status == 0
    frames = read_text(tmp_path, (tmp_path / "out.csv").read_text())
    assert rows(frames) == [
        (5000, "pt", 256, 0, 2, "0102"),
        (6000, "body", 4096, EXTENDED, 2, "0304"),
    ]
    assert frames.attack.tolist() == [False, True]


def test_labels_that_contradict_the_usual_ones_replace_them(tmp_path):
    text = "id,data,label\n1a,0b,0\n1a,0b,1\n"
    with pytest.raises(InputError, match="line 3: unknown label '1'"):
        read_text(tmp_path, text, attack_labels=("0",))
    frames = read_text(tmp_path, text, attack_labels=("0",), benign_labels=("1",))
    assert frames.attack.tolist() == [True, False]


@pytest.mark.parametrize("label", ["attack free", "no attack", "dos_benign", "2", "-1"])
def test_a_doubtful_label_is_an_error(tmp_path, label):
    with pytest.raises(InputError, match="unknown label"):
        read_text(tmp_path, f"id,data,label\n1a,0b,{label}\n")


def test_fd_lengths_may_be_codes(tmp_path):
    frames = read_text(tmp_path, f"id,dlc,data\n1a,2,0102\n1a,15,{'ab' * 64}\n1a,12,{'cd' * 12}\n")
    assert [row[3:] for row in rows(frames)][1:] == [(FD, 64, "ab" * 64), (FD, 12, "cd" * 12)]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("id,id,d0,d1", "two columns"),
        ("id,d0,d2,x", "missing or repeated"),
        ("a,b,c,d", "--id-column"),
    ],
)
def test_a_header_that_cannot_be_followed(tmp_path, header, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, f"{header}\n10,11,12,13\n")


def test_an_unused_column_is_reported(tmp_path, caplog):
    assert read_text(tmp_path, "id,data,evil\n1a,0b,1\n").attack is None
    assert "columns not used: 'evil'" in caplog.text


def test_fractions_too_far_apart_for_seconds_are_asked_about(tmp_path):
    text = "time,id,data\n" + "".join(f"{step * 0.25},1a,0b\n" for step in range(100))
    with pytest.raises(InputError, match="--time-unit"):
        read_text(tmp_path, text)
    assert read_text(tmp_path, text, time_unit="ms").time[1] == 250


@pytest.mark.parametrize("options", [{"base": "oct"}, {"attack_labels": "bad"}])
def test_options_are_checked(options):
    with pytest.raises(InputError, match="must be"):
        ReadOptions(**options)


@pytest.mark.parametrize(
    ("ids", "extended"),
    [
        (["0000001A", "000002B0"], [False, False]),
        (["0000001A", "000002B0", "18DAF110"], [False, False, True]),
        (["0000001A", "2B0"], [True, False]),
        (["00000000", "00000000", "0CF00400"], [True, True, True]),
    ],
)
def test_padding_does_not_make_an_id_extended(tmp_path, ids, extended):
    frames = read_text(tmp_path, "id,data\n" + "".join(f"{one},0b\n" for one in ids))
    assert (frames.flags == EXTENDED).tolist() == extended


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Time Stamp,ID,Extended,Bus,LEN,D1,D2,D3,D4,D5,D6,D7,D8", "1A,false,0,1,0B"),
        ("time_us,id,data", "1A,0B"),
        ("ts,id,data", "1A,0B"),
        ("Timestamps,id,data", "1A,0B"),
        ("time,addr,bus,data", "0x1A,0,0x0B"),
    ],
)
def test_milliseconds_are_not_taken_for_another_unit(tmp_path, header, row):
    text = header + "\n" + "".join(f"{5 * step},{row}\n" for step in range(200))
    with pytest.raises(InputError, match="--time-unit"):
        read_text(tmp_path, text)
    assert read_text(tmp_path, text, time_unit="ms").time[1] == 5000


@pytest.mark.parametrize("text", ["Time (µs),id,data\n5,1a,0b\n", "bus,id,data\nTür,1a,0b\n"])
def test_a_name_that_is_not_utf8_is_refused(tmp_path, text):
    assert len(read_text(tmp_path, text)) == 1
    with pytest.raises(InputError, match="not UTF-8"):
        read_text(tmp_path, text.encode("cp1252"))


def test_a_bus_number_is_a_number_however_it_is_spelled(tmp_path):
    text = "bus,id,data\n1,1a,0b\n1.0,1a,0b\n1E+00,1a,0b\n"
    assert read_text(tmp_path, text).channels == ("can1",)
    with pytest.raises(InputError, match="line 5: '#N/A' is not a channel"):
        read_text(tmp_path, text + "#N/A,1a,0b\n")
