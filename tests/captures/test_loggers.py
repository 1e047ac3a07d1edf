"""The text formats of loggers and tools, in files written after their documentation."""

import gzip

import pytest

from iceman_edge.errors import InputError
from iceman_edge.flows.table import is_flow_table
from iceman_edge.frames import BITRATE_SWITCH, ERROR, EXTENDED, FD, REMOTE
from tests.captures.traffic import read_text, rows, saved

MARCH_31 = 1_711_843_200_000_000
DAY = 86_400_000_000
TWELVE = " ".join(["5A"] * 12)

ASC = f"""base hex  timestamps absolute
 -0.500000 1  321             Rx   d 1 0F
  0.000000 CANFD   Start of measurement
  0.100000 CAN 1 Status:chip status error active
  0.200000 2  Brake_01        Rx   d 1 0F  Length = 1 BitCount = 2 ID = 801
  0.300000 1  EBC1            Rx   d 1 0F  Length = 1 BitCount = 2 ID = 418382091x
  0.400000 1  B4              Tx   r 3
  0.500000 CANXL 1 Rx CEFF 9 9 321x 1 1 0f 123 00000000 00000000
  0.600000 CANXL 1 Rx FBFF 9 9 321 Brake_01 9 12 {TWELVE} 8 123 00003000 00000000
  0.700000 CANXL 1 Rx CBFF 9 9 321 4 0 123 00000010 00000000
  0.800000 CANFD 2 Tx ErrorFrame Stuff Error fffe c7
  0.900000 1  J1939TP FEE3p 6 0 0 - Rx d 9 01 02 03 04 05 06 07 08 09
"""
CRTD = """1.000000 CXX OVMS CRTD
1.100000 R11 321 f
1.200000 3T29 00000321 0f 10
1.300000 1CER TX_Fail T11 321 0f
1.400000 1CER Error intr=1 rxerr=96
1.500000 2R11 7
"""
BUSMASTER = """***BUSMASTER Ver 3.2.2***
***START DATE AND TIME 31:3:2024 23:59:58:100***
***HEX***
***SYSTEM MODE***
***<Time><Tx/Rx><Channel><CAN ID><Type><DLC><DataBytes>***
23:59:59:9990 Rx 1 0x321 s 1 0F
00:00:00:0005 Tx 2 0x321 xr 3
00:00:00:0010 Rx 1 0x000 ERR Stuff error
***[STOP LOGGING SESSION]***
***START DATE AND TIME 1:4:2024 0:0:10:0***
***DEC***
***RELATIVE MODE***
00:00:01:0000 Rx 1 801 s 2 015 255
00:00:01:0000 1 418382091 61441 BROADCAST 11 255 6 Rx 1 016
"""
CLX000 = """# Logger type: CL2000
# Time: 20240331T235958
Timestamp;Lost;Type;ID;Length;Data
{};0;8;321;1;0f
{};0;1;321;0;
"""
SPY = """Vehicle Spy 3 Bus Traffic File
Network Description,Hardware,Network,Protocol,Baud Rate
HS CAN,Default,HS CAN,CAN,500000,

Line,Abs Time(Sec),Rel Time (Sec),Status,Er,Tx,Description,Network,Node,ID,Cycle,Ch,B1-256,Dyn
Line,Abs Time(Sec),Rel Time (Sec),Status,Er,Tx,Description,Network,Node,Arb ID,Remote,Xtd,{0},Value
Line,Abs Time(Sec),Rel Time (Sec),Status,Er,Tx,Description,Network,Node,PT,Trgt,Src,{0},Value
1,1.5,0,4,F,F,Door,HS CAN,,321,F,F,10,,,,,,,,
2,1.6,0,4,F,F,Seat,LIN2,,05,F,F,10,,,,,,,,
3,1.7,0,4,T,F,CAN Bus Event,HS CAN,,CAN Rx/Tx REGS - TEC: 0,F,F,00,01,,,,,,,
4,1.8,0,4,F,T,Lamp,MS CAN,,321,F,T,10,20,,,,,,,
""".format(",".join(f"B{n + 1}" for n in range(8)))

FILES = {
    "asc": (
        ASC,
        [
            (-500_000, "can0", 0x321, 0, 1, "0f"),
            (200_000, "can1", 0x321, 0, 1, "0f"),
            (300_000, "can0", 0x18F0010B, EXTENDED, 1, "0f"),
            (400_000, "can0", 0xB4, REMOTE, 3, ""),
            (500_000, "can0", 0x321, EXTENDED, 1, "0f"),
            (600_000, "can0", 0x321, FD | BITRATE_SWITCH, 12, "5a" * 12),
            (700_000, "can0", 0x321, REMOTE, 4, ""),
            (800_000, "can1", 0, ERROR, 0, ""),
        ],
    ),
    "asc that counts from 0": (
        "base hex\n0.1 1 321 Rx d 0\n0.2 0 321 Rx d 0\n",
        [(100_000, "can1", 0x321, 0, 0, ""), (200_000, "can0", 0x321, 0, 0, "")],
    ),
    "trc 1.0": (
        " 1) 5 0321 1 0F\n 2) 6 FFFFFFFF 4 00 00 00 08 -- BUSHEAVY\n 3) 7 0321 2 RTR\n",
        [(5000, "can0", 0x321, 0, 1, "0f"), (7000, "can0", 0x321, REMOTE, 2, "")],
    ),
    "trc 1.2": (
        ";$FILEVERSION=1.2\n 1) 5.5 2 Rx 00000321 1 0F\n",
        [(5500, "can1", 0x321, EXTENDED, 1, "0f")],
    ),
    "trc 3.0": (
        ";$FILEVERSION=3.0\n;$COLUMNS=N,O,T,B,I,d,R,V,S,A,r,s,L,D\n"
        f"1 5.5 FD 1 321 Rx - - - - - - 9 {TWELVE}\n",
        [(5500, "can0", 0x321, FD, 12, "5a" * 12)],
    ),
    "crtd": (
        CRTD,
        [
            (1_100_000, "can0", 0x321, 0, 1, "0f"),
            (1_200_000, "can2", 0x321, EXTENDED, 2, "0f10"),
            (1_400_000, "can0", 0, ERROR, 0, ""),
            (1_500_000, "can1", 7, 0, 0, ""),
        ],
    ),
    "busmaster": (
        BUSMASTER,
        [
            (MARCH_31 + DAY - 1000, "can0", 0x321, 0, 1, "0f"),
            (MARCH_31 + DAY + 500, "can1", 0x321, EXTENDED | REMOTE, 3, ""),
            (MARCH_31 + DAY + 1000, "can0", 0, ERROR, 0, ""),
            (MARCH_31 + DAY + 11_000_000, "can0", 0x321, 0, 2, "0fff"),
            (MARCH_31 + DAY + 12_000_000, "can0", 0x18F0010B, EXTENDED, 1, "10"),
        ],
    ),
    "cabana": (
        "time,addr,bus,data\n1.5,0x321,2,0x0F10\n1.6,0x321,0,0x\n",
        [(1_500_000, "can2", 0x321, 0, 2, "0f10"), (1_600_000, "can0", 0x321, 0, 0, "")],
    ),
    "cabana in decimal": (
        "time,addr,bus,data\n1.5,801,0,1020\n",
        [(1_500_000, "can0", 0x321, 0, 2, "1020")],
    ),
    "panda": (
        "Bus,MessageID,Message,MessageLength,Time\n1,0x321,0x1020,2,1.5\n",
        [(1_500_000, "can1", 0x321, 0, 2, "1020")],
    ),
    "vehicle spy": (
        SPY,
        [
            (1_500_000, "HS CAN", 0x321, 0, 1, "10"),
            (1_700_000, "HS CAN", 0, ERROR, 0, ""),
            (1_800_000, "MS CAN", 0x321, EXTENDED, 2, "1020"),
        ],
    ),
    "parser flags": (
        "ParserFlags\tCh\tT/R\tTime\tFlags\tCAN ID\tLen\tData\n"
        "1\t0\tRX\t7\t\t0x00000321\t2\t0x10 20\n",
        [(7000, "can0", 0x321, 0, 2, "1020")],
    ),
    "savvycan with CAN FD": (
        "Time Stamp,ID,Extended,Bus,LEN,D1,D2,D3,D4,D5,D6,D7,D8,\n"
        f"7,00000321,false,0,12,{TWELVE.replace(' ', ',')},\n",
        [(7, "can0", 0x321, FD, 12, "5a" * 12)],
    ),
    "canedge": (
        "TimestampEpoch;BusChannel;ID;IDE;DLC;DataLength;DataBytes\n1.5;1;321;0;1;1;10\n",
        [(1_500_000, "can0", 0x321, 0, 1, "10")],
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_opens_with_no_options_and_no_notes(tmp_path, caplog, name):
    text, expected = FILES[name]
    for content in text.encode(), gzip.compress(text.replace("\n", "\r\n").encode()):
        assert rows(read_text(tmp_path, content)) == expected
        assert not is_flow_table(saved(tmp_path, content))
    assert not caplog.text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("59999", "00001"),
        ("59:59.999", "00:00.001"),
        ("235959999", "000000001"),
        ("31T235959999", "01T000000001"),
        ("03/31 23.59.59,999", "04/01 00.00.00,001"),
        ("20240331T235959999", "20240401T000000001"),
    ],
)
def test_clx000_times_run_on_where_their_digits_wrap(tmp_path, before, after):
    assert rows(read_text(tmp_path, CLX000.format(before, after).rstrip())) == [
        (MARCH_31 + DAY - 1000, "can0", 0x321, 0, 1, "0f"),
        (MARCH_31 + DAY + 1000, "can0", 0x321, EXTENDED, 0, ""),
    ]


@pytest.mark.parametrize(
    ("text", "count", "note"),
    [
        (CLX000.format("59999", "00001").replace(";0;1;", ";1;1;"), 2, "lost frames (line 5"),
        (ASC + "1.0 Novel 7 event\n", 8, "unknown kind was passed over (line 13"),
        (CRTD + "1.6 R11 321", 4, "cut short was passed over"),
        (ASC + "1.0 1 321 Rx d 2 0F", 8, "cut short was passed over (line 13"),
    ],
    ids=["lost", "unknown", "short", "cut"],
)
def test_what_is_passed_over_is_reported(tmp_path, caplog, text, count, note):
    assert len(read_text(tmp_path, text)) == count
    assert note in caplog.text


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("asc", "1.0 CANXL 1 Rx XLFF 9 9 321 00 0 0 1 1 1f96 00 00000000 0f", "CAN XL"),
        ("asc", "1.0 1 ACC Rx d 1 0F", "'ACC' is a name"),
        ("asc", "1.0 1 321 Rx d 1 0F 1.1 1 321 Rx d 1 0F", "cannot be read"),
        ("asc", "1.0 4B 31", "cannot be read"),
        ("asc", "1.0 1 321 Rx d 1 0F Length\0\0\0 = 7", "NUL bytes"),
        ("trc 3.0", "2 6.5 XL 1 321 Rx - 00 03 00000456 0 0 0 0F", "CAN XL"),
        ("crtd", "1.6 R1", "cannot be read"),
        ("busmaster", "00:00:01:0000 Rx 1 801 s 2 015", "cannot be read"),
        ("vehicle spy", "5,1.9,0,4,F,F,Do\0\0or,HS CAN,,321,F,F,10,,,,,,,,", "NUL bytes"),
        ("cabana", "1.7,0x321,7,0xZZ", "is not data"),
    ],
)
def test_damage_stops_the_reading_unless_it_is_to_be_skipped(tmp_path, caplog, name, line, message):
    text, expected = FILES[name]
    whole = text.splitlines(keepends=True)[-1]
    number = text.count("\n") + 1
    with pytest.raises(InputError, match=f"line {number}: .*({message}).*--skip-damaged"):
        read_text(tmp_path, f"{text}{line}\n{whole}")
    frames = read_text(tmp_path, f"{text}{line}\n{line}\n{whole}", skip_damaged=True)
    undamaged = read_text(tmp_path, text + whole)
    assert (len(frames), frames.channels) == (len(undamaged), undamaged.channels)
    assert rows(frames)[: len(expected)] == expected
    assert f"2 damaged records were skipped, starting at line {number}" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"{n};RX;0x1A0;4;0x1F;0xA2;0x3C;0xD4\n" for n in range(9)),
        "".join(f'"{n}","1A0","Std","1F A2 3C D4"\n' for n in range(9)),
        "Time ID DLC Data Comment\n0.5 1A0 4 1F A2 3C D4\n",
        'x = f(1, 2, 3)\nprint("x, 1\ny\nz\nw\n',
    ],
)
def test_an_unknown_format_is_called_that(tmp_path, iceman, text):
    run = iceman("inspect", saved(tmp_path, text))
    assert (run.status, "no known format" in run.err) == (2, True)
