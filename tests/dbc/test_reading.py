from dataclasses import replace

import cantools
import pytest

from iceman_edge import InputError
from iceman_edge.dbc import database
from iceman_edge.dbc.database import read_dbc
from iceman_edge.simulation import vehicle

FAN = 'BO_ 300 Fan: 8 A\n SG_ Duty : 8|8@1+ (0.5,0) [0|50] "%" A\n'
LAMP = 'BO_ 301 Lamp: 2 A\n SG_ Lit : 7|12@0- (1,0) [0|0] "" A\n'
SIGNAL = ' SG_ {} : {} (1,0) [0|0] "" A\n'
RICH = f"""{FAN}{LAMP}
BO_ 2566844672 Paged: 8 A
 SG_ Inner m2M : 8|4@1+ (1,0) [0|0] "" A
 SG_ Page M : 0|8@1+ (1,0) [0|0] "" A
 SG_ Deep m1 : 32|32@1- (1E-002,-4.5) [-1|1] "" A,B
BO_ 3221225472 VECTOR__INDEPENDENT_SIG_MSG: 0 Vector__XXX
 SG_ Loose : 0|8@1+ (1,0) [0|0] "" A
CM_ BO_ 300 "Once it was \\"so\\":
BO_ 302 Old: 8 A
";
BA_DEF_ BO_ "GenMsgCycleTime" INT 0 1000;
BA_DEF_ BO_ "VFrameFormat" ENUM "StandardCAN",
  "J1939PG";
BA_DEF_ BO_ "SystemMessageLongSymbol" STRING;
BA_DEF_ SG_ "SystemSignalLongSymbol" STRING;
BA_DEF_DEF_ "GenMsgCycleTime" 100;
BA_ "GenMsgCycleTime" BO_ 300 20; BA_ "VFrameFormat" BO_ 2566844672 1;
// BA_ "GenMsgCycleTime" BO_ 300 70;
BA_ "SystemMessageLongSymbol" BO_ 301 "LampOfTheCabin";
BA_ "SystemSignalLongSymbol" SG_ 300 Duty "DutyOfTheFan";
SIG_VALTYPE_ 2566844672 Deep : 1;
SG_MUL_VAL_ 2566844672 Inner Page 2-2;
SG_MUL_VAL_ 2566844672 Deep Inner 1-1, 4-6;
"""


@pytest.fixture
def saved(tmp_path):
    def save(body, head='VERSION ""\nNS_ :\n\tCM_\n\tBA_\nBS_:\nBU_: A B\n'):
        (tmp_path / "bus").write_text(head + body)
        return tmp_path / "bus"

    return save


def outline(path):
    return {m.name: [signal.name for signal in m.signals] for m in read_dbc(path).messages}


def by_cantools(path):
    loaded = cantools.database.load_file(path, "dbc", "utf-8-sig", strict=False)
    stated = loaded.dbc.attributes.get("ProtocolType")
    j1939 = stated is not None and stated.value == "J1939"
    return [database._declare(message, j1939, []) for message in loaded.messages]


def test_a_sound_file_reads_as_in_cantools(saved, caplog):
    for path in (saved(RICH), vehicle.DBC):
        assert read_dbc(path).messages == by_cantools(path)
    assert not caplog.messages


def test_every_real_file_is_read_and_as_in_cantools_where_that_can(shared):
    compared = refused = 0
    for path in sorted((shared / "data").rglob("*.dbc")):
        messages, lines = read_dbc(path).messages, path.read_text(errors="replace").splitlines()
        declared = [line for line in lines if line.startswith("BO_ ") and "VECTOR__IN" not in line]
        assert len(messages) == len(declared), path
        try:
            assert messages == by_cantools(path), path
            compared += 1
        except cantools.database.UnsupportedDatabaseFormatError:
            refused += 1
    assert compared
    assert refused


@pytest.mark.parametrize(
    "between",
    [
        "BS_: 250000 : 1,2\n",
        'CM_ SG_ 300 "no signal is named";\n',
        'CM_ "no semicolon"\n',
        'CM_ BO_ 300 "a 5" fan";\n',
        'CM_ BO_ 300 "never closed;\n',
        'VAL_ 300 Gone 0 "off" 1 "on" ;\n',
        'BA_ "Undefined" BO_ 999 1;\n',
        "SIG_VALTYPE_ 999 Gone : 1;\n",
        "<<<<<<< \x00 \x1a\n",
    ],
)
def test_a_flaw_in_what_is_not_used_costs_nothing(saved, caplog, between):
    assert outline(saved(FAN + between + LAMP)) == {"Fan": ["Duty"], "Lamp": ["Lit"]}
    assert not caplog.messages


@pytest.mark.parametrize(
    ("between", "passed"),
    [
        (SIGNAL.format("Cut", "0|8@"), "the signal on line 9"),
        (SIGNAL.format("Far", "60|8@1+"), "Fan.Far, which does not fit in 8 bytes"),
        (SIGNAL.format("Far", "56|2@0+"), "Fan.Far, which does not fit in 8 bytes"),
        (SIGNAL.format("Big", "0|8@1+").replace("(1", "(1e999"), "Fan.Big, whose scaling is not"),
        ("BO_ 302 Odd: -1 A\n" + SIGNAL.format("Its", "0|8@1+"), "the message on line 9"),
        ("BO_ 1073741824 Odd: 8 A\n", "the message on line 9"),
        ("B0_ 302 Odd: 8 A\n" + SIGNAL.format("Its", "0|8@1+"), "the signal on line 10"),
        ('BA_ "GenMsgCycleTime" BO_ 300 "fast";\n', "the cycle time of Fan"),
    ],
)
def test_a_flaw_costs_only_its_own_part_and_is_named(saved, caplog, between, passed):
    assert outline(saved(FAN + between + LAMP)) == {"Fan": ["Duty"], "Lamp": ["Lit"]}
    [warning] = caplog.messages
    assert f"bus: passed over {passed}" in warning


def test_what_other_tools_write_is_understood(saved):
    body = "BO_ 419361024 2nd_Axle : 8\n" + SIGNAL.format("0_Page m", "0|4@1+")
    body += SIGNAL.format("Load m3", "8|8@1+") + 'BA_ "GenMsgCycleTime" BO_ 2566844672 50\n'
    message = read_dbc(saved(body, "")).find(419361024, True)
    assert (message.name, message.period, message.multiplexer) == ("2nd_Axle", 50_000, (0, 15))
    assert [(s.name, s.mux_values) for s in message.signals] == [("0_Page", ()), ("Load", (3,))]


@pytest.mark.parametrize(
    ("ids", "j1939", "matches"),
    [
        ([0x8DF119FE, 0x100], True, True),
        ([0x8DF11900, 0x98FEF100], False, True),
        ([0x8DF11900, 0x8DF11901], False, False),
        ([0x8DF11900, 0x100], False, False),
    ],
)
def test_j1939_is_recognised_without_its_attribute(saved, ids, j1939, matches):
    found = read_dbc(saved("".join(f"BO_ {i} M{n}: 8 A\n" for n, i in enumerate(ids))))
    first = found.messages[0]
    assert (first.j1939, found.find(0x09F11923, True) is first) == (j1939, matches)
    assert found.find(0x0CF11923, True) is None  # another data page


@pytest.mark.parametrize("kind", ["kcd", "sym"])
def test_other_formats_say_the_same(saved, kind):
    [fan] = read_dbc(saved(FAN)).messages
    text = getattr(cantools.database.load_file(saved(FAN), "dbc"), f"as_{kind}_string")()
    assert read_dbc(saved(text, "")).messages == [fan]


def test_arxml(saved):
    def named(tag, name, inside=""):
        return f"<{tag}><SHORT-NAME>{name}</SHORT-NAME>{inside}</{tag}>"

    def within(tags, inside):
        for tag in reversed(tags.split()):
            inside = f"<{tag}>{inside}</{tag}>"
        return inside

    trigger = '<FRAME-REF DEST="CAN-FRAME">/P/Fan</FRAME-REF><IDENTIFIER>300</IDENTIFIER>'
    triggers = within("FRAME-TRIGGERINGS", named("CAN-FRAME-TRIGGERING", "T", trigger))
    channel = named("CAN-PHYSICAL-CHANNEL", "C", triggers)
    cluster = within("CAN-CLUSTER-VARIANTS CAN-CLUSTER-CONDITIONAL PHYSICAL-CHANNELS", channel)
    mapping = named("PDU-TO-FRAME-MAPPING", "M", '<PDU-REF DEST="I-SIGNAL-I-PDU">/P/U</PDU-REF>')
    frame = within("FRAME-LENGTH", 8) + within("PDU-TO-FRAME-MAPPINGS", mapping)
    elements = named("CAN-CLUSTER", "Bus", cluster) + named("CAN-FRAME", "Fan", frame)
    elements += named("I-SIGNAL-I-PDU", "U", within("LENGTH", 8))
    packages = within("AR-PACKAGES", named("AR-PACKAGE", "P", within("ELEMENTS", elements)))
    text = f'<AUTOSAR xmlns="http://autosar.org/schema/r4.0">{packages}</AUTOSAR>'
    [fan] = read_dbc(saved(FAN)).messages
    assert read_dbc(saved(text, "")).messages == [replace(fan, signals=(), limits=())]
    with pytest.raises(InputError, match="bus: cantools cannot read it as ARXML"):
        read_dbc(saved(text[:-20], ""))


@pytest.mark.parametrize("text", ["", "(1.0) can0 123#00\n", "BO_ x Odd: 8 A\n"])
def test_a_file_without_a_message_is_refused(saved, text):
    with pytest.raises(InputError, match="bus: not a DBC file"):
        read_dbc(saved(text, ""))
