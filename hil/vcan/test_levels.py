"""What `watch` and `replay` do on a real kernel bus, against can-utils and `scan`."""

import json

import pytest

from hil.vcan.programs import Candump, Watch, as_log, frames_sent, same_frames
from iceman_edge import Detector, read_capture
from iceman_edge.gateway.filters import Filters

ODD_FRAMES = f"""\
(1.000000) a 0A0#0011223344556677
(1.001000) b 0A0#R3
(1.002000) a 000000A0#11
(1.003000) b 18DAF110##1{bytes(range(64)).hex().upper()}
(1.004000) a 0A1##2000102030405060708090A0B
(1.005000) b 7FF#
(1.006000) a 000008A0#R
"""


@pytest.mark.parametrize("player", ["canplayer", "replay"])
@pytest.mark.parametrize("data_set", ["road", "ciciov"])
def test_levels_equal_a_scan_of_what_candump_recorded(
    rig, folder, iceman, request, data_set, player
):
    case = request.getfixturevalue(data_set)
    frames = read_capture(case.capture)
    watch = Watch(rig, case.detector, "--levels", folder / "live.csv", "--keep", folder / "kept")
    candump = Candump(rig, len(frames), "vcan0")
    if player == "replay":
        rig.run("iceman", "replay", case.capture, "-i", "socketcan", "-c", "vcan0")
    else:
        rig.run("canplayer", "-I", as_log(case.capture, folder / "played.log"))
    recorded, totals = candump.log(), watch.stop()

    assert same_frames(read_capture(recorded), frames)
    assert frames_sent(rig) == totals["channels"][0]["frames"] == len(frames)
    assert iceman("scan", case.detector, recorded, "--levels", folder / "scan.csv").status == 0
    assert (folder / "live.csv").read_text().splitlines() == (
        (folder / "scan.csv").read_text().splitlines()
    )
    assert 0 < totals["channels"][0]["levels"][0] < len(frames)

    update = Detector.load(case.detector).monitor().process(read_capture(recorded))
    opened = [event["event"]["reason"] for event in watch.events("incident_opened")]
    assert sorted(opened) == sorted(incident.reason for incident in update.opened)
    kept = "".join(path.read_text() for path in (folder / "kept").iterdir())
    assert kept
    assert set(kept.splitlines()) <= set(recorded.read_text().splitlines())


def test_two_channels_with_fd_and_remote_frames(rig, folder, counting):
    rig.add_bus("vcan1")
    (folder / "odd.log").write_text(ODD_FRAMES)
    options = ("--map", "vcan0=", "--map", "vcan1=can0", "--keep", folder / "kept")
    watch = Watch(rig, counting.detector, *options, channels="vcan0,vcan1")
    candump = Candump(rig, 7, "vcan0", "vcan1")
    buses = ("-i", "socketcan", "-c", "vcan0,vcan1", "--map", "a=vcan0", "--map", "b=vcan1")
    rig.run("iceman", "replay", folder / "odd.log", *buses)
    recorded, totals = read_capture(candump.log()), watch.stop()

    sent = read_capture(folder / "odd.log")
    for place, name in enumerate(("vcan0", "vcan1")):
        own = recorded[recorded.channel == recorded.channels.index(name)]
        assert same_frames(own, sent[sent.channel == place])
    assert [channel["frames"] for channel in totals["channels"]] == [4, 3]
    # The frame on a diagnostic ID is a tester's, and is not pooled with the other unknown ID.
    alerts = [event["can"] for event in watch.events("incident_opened")]
    assert [(alert["channel"], alert["id"], alert["frame"]["length"]) for alert in alerts] == [
        ("vcan1", "0x18DAF110", 64),
        ("vcan1", "0x7FF", 0),
    ]
    (kept,) = (folder / "kept").iterdir()
    assert same_frames(read_capture(kept), own)
    assert read_capture(kept).time.tolist() == own.time.tolist()


def test_filters_mean_what_candumps_do(rig, folder):
    filters = ["0A0:7FF", "0A0~7FF", "0A0:C00007FF", "000000A0:DFFFFFFF", "8A0:80000FFF"]
    filters += ["000000A0~9FFFFFFF", "7FF:7FF,40000000:40000000"]
    (folder / "odd.log").write_text(ODD_FRAMES)
    # Each also takes one last frame, which shows that no other was still to come.
    with (folder / "odd.log").open("a") as log:
        log.write("(1.007000) a 555#\n")
    filters = [f"{text},555:C00007FF" for text in filters]
    wanted = [Filters([text]).apply(read_capture(folder / "odd.log")) for text in filters]
    dumps = [Candump(rig, len(w), f"vcan0,{text}") for text, w in zip(filters, wanted, strict=True)]
    rig.run("canplayer", "-I", folder / "odd.log", "vcan0=a", "vcan0=b")
    for frames, dump in zip(wanted, dumps, strict=True):
        taken = read_capture(dump.log())
        assert (taken.id.tolist(), taken.flags.tolist()) == (
            frames.id.tolist(),
            frames.flags.tolist(),
        )


def test_replay_waits_for_a_full_transmit_queue(rig, folder, counting):
    head = counting.capture.read_text().splitlines(keepends=True)[:300]
    (folder / "head.log").write_text("".join(head))
    slow = ("tbf", "rate", "10kbit", "burst", 80, "limit", 80)
    rig.run("tc", "qdisc", "add", "dev", "vcan0", "root", *slow)
    candump = Candump(rig, 300, "vcan0")
    words = ("-i", "socketcan", "-c", "vcan0", "--speed", "inf", "--json")
    report = json.loads(rig.run("iceman", "replay", folder / "head.log", *words))
    assert report["retries"] > 0
    assert same_frames(read_capture(candump.log()), read_capture(folder / "head.log"))


def test_replay_says_why_it_cannot_send(rig, folder, counting):
    (folder / "fd.log").write_text("(1.0) can0 123##0\n")

    def complaint(channel):
        replay = rig.start("iceman", "replay", folder / "fd.log", "-i", "socketcan", "-c", channel)
        replay.wait(2)
        return replay.err.read_text()

    rig.run("ip", "link", "set", "vcan0", "down")
    assert "Network is down" in complaint("vcan0")
    rig.run("ip", "link", "set", "vcan0", "mtu", 16, "up")
    assert "does not carry CAN FD" in complaint("vcan0")
    assert "cannot open socketcan channel vcan7" in complaint("vcan7")
    # A name proves nothing. This is the rig's own loopback device.
    rig.run("ip", "link", "set", "lo", "name", "vcan9")
    assert "--allow-real-bus" in complaint("vcan9")
