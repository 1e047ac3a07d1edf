"""BLF and pcap files, packed here field by field."""

import struct
import zlib

import can
import pytest

from iceman_edge.captures import read_capture, write_capture
from iceman_edge.errors import InputError
from iceman_edge.frames import BITRATE_SWITCH, ERROR, EXTENDED, FD, REMOTE
from tests.captures.traffic import read_text, rows, traffic


def blf_object(kind, body):
    return struct.pack("<4sHHLLLHHQ", b"LOBJ", 32, 1, 32 + len(body), kind, 2, 0, 0, 7000) + body


def blf(*containers, flush=zlib.Z_FINISH):
    content = struct.pack("<4sL", b"LOGG", 144).ljust(144, b"\0")
    for objects in containers:
        packer = zlib.compressobj()
        packed = packer.compress(objects) + packer.flush(flush)
        size = 32 + len(packed)
        content += struct.pack("<4sHHLLH6xL4x", b"LOBJ", 16, 1, size, 10, 2, len(objects))
        content += packed + bytes(size % 4)
    return content


def xl_object(identifier, flags, data):
    head = struct.pack("<BBBBLHHLBBHHH", 2, 0, 0, 0, 9, 9, 0, identifier, 0, 0, 1, len(data), 0)
    return blf_object(139, head + bytes(24) + struct.pack("<LL", flags, 0) + bytes(48) + data)


CLASSIC = blf_object(1, struct.pack("<HBBL8s", 1, 0, 1, 0x321, b"\x0f"))
OBJECTS = [
    CLASSIC,
    blf_object(2, struct.pack("<HH4x", 2, 0)),
    blf_object(104, bytes([1, 8]).ljust(44, b"\0")),
    blf_object(73, struct.pack("<HHLBBBxLLH2x8s", 1, 0, 2, 0, 0, 1, 0, 0x1C0, 0, b"\x0f")),
    blf_object(4, bytes(32)),
    xl_object(0x80000321, 0, b"\x0f"),
    xl_object(0x321, 0x3000, b"\x5a" * 12),
]
BLF = blf(b"".join(OBJECTS))


@pytest.mark.parametrize("flush", [zlib.Z_FINISH, zlib.Z_SYNC_FLUSH])
def test_every_kind_of_blf_frame_wherever_a_container_ends(tmp_path, flush):
    objects = b"".join(OBJECTS)
    for cut in range(0, len(objects), 7):
        assert rows(read_text(tmp_path, blf(objects[:cut], objects[cut:], flush=flush))) == [
            (7, "can0", 0x321, 0, 1, "0f"),
            (7, "can1", 0, ERROR, 0, ""),
            (7, "can0", 0, ERROR, 0, ""),
            (7, "can0", 0, ERROR, 0, ""),
            (7, "can1", 0x321, EXTENDED, 1, "0f"),
            (7, "can1", 0x321, FD | BITRATE_SWITCH, 12, "5a" * 12),
        ]


def test_blf_objects_that_may_hide_frames_are_reported(tmp_path, caplog):
    content = blf(CLASSIC + blf_object(125, bytes(8)) + blf_object(200, bytes(8)))
    assert len(read_text(tmp_path, content)) == 1
    assert "lost frames" in caplog.text
    assert "type 200" in caplog.text


@pytest.mark.parametrize(
    "middle", [xl_object(1, 0x400000, b"\x0f"), b"junk" * 9, blf_object(1, b""), None]
)
def test_blf_damage_can_be_skipped(tmp_path, caplog, middle):
    content = bytearray(blf(CLASSIC, middle or CLASSIC, CLASSIC))
    if middle is None:
        content[len(blf(CLASSIC)) + 40] ^= 0xFF
    with pytest.raises(InputError, match=r"byte \d+: .*before it: 1\)"):
        read_text(tmp_path, content)
    assert len(read_text(tmp_path, content, skip_damaged=True)) == 2
    assert "1 damaged record was skipped" in caplog.text


def test_the_first_bus_is_1_in_mf4_as_in_blf(tmp_path):
    write_capture(traffic(kinds=(0,)), tmp_path / "ours.mf4")
    with can.MF4Reader(tmp_path / "ours.mf4") as reader:
        assert {message.channel for message in reader} == {1, 2}
    assert set(read_capture(tmp_path / "ours.mf4").channels) == {"can0", "can1"}


def socketcan(order):
    return [
        struct.pack(f"{order}LBB2x8s", 0x321, 1, 0, b"\x0f"),
        struct.pack(f"{order}LBB2x8s", 0xC0000321, 3, 0, b""),
        struct.pack(f"{order}LBB2x8s", 0x20000040, 8, 0, b""),
        struct.pack(f"{order}LBB2x64s", 0x321, 2, 1, b"\x0f\x10"),
    ]


PACKETS = [
    (0x321, 0, 1, "0f"),
    (0x321, EXTENDED | REMOTE, 3, ""),
    (0x40, ERROR, 8, "00" * 8),
    (0x321, FD | BITRATE_SWITCH, 2, "0f10"),
]


def pcap(packets, link=227, order="<", nanoseconds=False):
    magic, fraction = (0xA1B23C4D, 7000) if nanoseconds else (0xA1B2C3D4, 7)
    content = struct.pack(f"{order}LHH8xLL", magic, 2, 4, 65535, link)
    for packet in packets:
        content += struct.pack(f"{order}4L", 1, fraction, len(packet), len(packet)) + packet
    return content


def pcapng(order):
    def block(kind, body):
        size = struct.pack(f"{order}L", len(body) + 12)
        return struct.pack(f"{order}L", kind) + size + body + size

    def interface(link, *options):
        packed = b"".join(struct.pack(f"{order}HH4s", code, len(v), v) for code, v in options)
        return block(1, struct.pack(f"{order}HHL", link, 0, 0) + packed + bytes(4))

    def packet(number, ticks, data):
        return block(6, struct.pack(f"{order}5L", number, 0, ticks, len(data), len(data)) + data)

    frame = socketcan(">")[0]
    section = block(0x0A0D0D0A, struct.pack(f"{order}LHHq", 0x1A2B3C4D, 1, 0, -1))
    first = interface(1) + interface(227, (2, b"body"), (9, b"\x09")) + interface(227, (2, b"pt"))
    first += packet(0, 1, bytes(16)) + packet(1, 7000, frame) + packet(2, 8, frame)
    return section + first + section + interface(227) + packet(0, 9, frame)


@pytest.mark.parametrize("order", "<>")
def test_pcap_in_each_byte_order_and_with_each_header(tmp_path, order):
    protocols = [b"\0\x0c"] * 3 + [b"\0\x0d"]
    native = list(zip(protocols, socketcan(order), strict=True))
    for content, channel in (
        (pcap(socketcan(">"), order=order), "can0"),
        (pcap(socketcan(order), order=order, nanoseconds=True), "can0"),
        (pcap([bytes(14) + kind + frame for kind, frame in native], 113, order), "can0"),
        (
            pcap([struct.pack(">2s2xL12x", kind, 5) + frame for kind, frame in native], 276, order),
            "if5",
        ),
    ):
        assert rows(read_text(tmp_path, content)) == [(1_000_007, channel, *one) for one in PACKETS]


@pytest.mark.parametrize("order", "<>")
def test_pcapng_keeps_interfaces_and_their_clocks_apart(tmp_path, caplog, order):
    frames = rows(read_text(tmp_path, pcapng(order)))
    assert frames == [(7, "body", *PACKETS[0]), (8, "pt", *PACKETS[0]), (9, "can0", *PACKETS[0])]
    assert "not CAN was passed over (packet 1)" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pcap(socketcan(">"))[:-3], r"cut short .*before it: 3\)"),
        (pcapng("<")[:-3], r"cut short .*before it: 2\)"),
        (pcap([bytes(4) + b"\x80" + bytes(11)]), "packet 1: a CAN XL frame"),
        (pcap([socketcan(">")[0][:8]]), "packet 1: the packet is too short"),
        (pcap([bytes(60)], link=1), "no frames in it; a packet that is not CAN"),
    ],
    ids=["cut", "cut pcapng", "XL", "snapped", "Ethernet"],
)
def test_pcap_damage(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, content)
