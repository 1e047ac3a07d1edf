"""Each fault gives its event and no alert, and every frame is either received or reported lost."""

import shutil
import signal

import pytest

from hil.vcan.programs import Watch, frames_sent
from hil.vcan.rig import PROJECT
from iceman_edge import Detector

PATIENT = ("--silence", 600)


@pytest.fixture
def part(counting, folder):
    """Part of the drive, as a log. Parts that are not adjacent break its counters."""

    def write(start, stop):
        path = folder / f"{start}-{stop}.log"
        path.write_text("".join(counting.capture.read_text().splitlines(True)[start:stop]))
        return path

    return write


@pytest.fixture
def small_disk(rig, folder):
    """A file system of 64 kB, which only the rig sees."""
    (folder / "disk").mkdir()
    rig.run("mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", folder / "disk")
    return folder / "disk"


def pour(log):
    return "canplayer", "-t", "-I", log, "vcan0=can0"


def health(watch):
    actions = [event["event"]["action"] for event in watch.events()]
    return [action for action in actions if action != "small_buffer"][1:-1]


def stop_and_account(watch, sent):
    totals = watch.stop()
    (channel,) = totals["channels"]
    reported = sum(event["can"]["frames_lost"] for event in watch.events("frames_lost"))
    assert channel["frames_lost"] == reported
    assert channel["frames"] + reported == sent > 0
    return totals


def test_the_detector_of_these_tests_notices_an_unexplained_gap(rig, counting, part, folder):
    (folder / "gap.log").write_text(part(0, 200).read_text() + part(220, 400).read_text())
    watch = Watch(rig, counting.detector)
    rig.run(*pour(folder / "gap.log"))
    watch.expect("incident_opened")
    watch.expect("bus_silent")
    watch.expect("incident_closed")
    stop_and_account(watch, frames_sent(rig))


def test_down_and_up(rig, counting, part):
    watch = Watch(rig, counting.detector, *PATIENT)
    # The frames are still in the socket when the interface goes.
    watch.process.signal(signal.SIGSTOP)
    rig.run(*pour(part(0, 200)))
    rig.run("ip", "link", "set", "vcan0", "down")
    watch.process.signal(signal.SIGCONT)
    watch.expect("interface_down")
    rig.run("ip", "link", "set", "vcan0", "up")
    watch.expect("interface_up")
    rig.run(*pour(part(220, 400)))
    stop_and_account(watch, frames_sent(rig))
    assert health(watch) == ["interface_down", "interface_up"]


def test_down_at_the_start_then_removed_and_plugged_in_again(rig, counting, part):
    rig.run("ip", "link", "set", "vcan0", "down")
    watch = Watch(rig, counting.detector, *PATIENT)
    watch.expect("interface_down")
    rig.run("ip", "link", "set", "vcan0", "up")
    rig.run(*pour(part(0, 200)))
    watch.expect("interface_up")
    sent = frames_sent(rig)
    rig.run("ip", "link", "delete", "vcan0")
    watch.expect("interface_down", 2)
    rig.add_bus("vcan0")
    watch.expect("interface_up", 2)
    rig.run(*pour(part(220, 400)))
    stop_and_account(watch, sent + frames_sent(rig))
    assert health(watch) == ["interface_down", "interface_up"] * 2


def test_bus_off(rig, counting, part, folder):
    bus_off = "(1.000000) can0 20000040#0000000000000000\n"
    (folder / "off.log").write_text(part(0, 200).read_text() + bus_off + part(220, 400).read_text())
    watch = Watch(rig, counting.detector, *PATIENT)
    rig.run(*pour(folder / "off.log"))
    assert stop_and_account(watch, frames_sent(rig) - 1)["channels"][0]["error_frames"] == 1
    assert [a for a in health(watch) if not a.startswith("incident_")] == ["bus_off", "bus_active"]
    assert [event["can"]["kind"] for event in watch.events("incident_opened")] == ["bus-off"]


def test_a_flood_that_overruns_the_buffer(rig, counting, part):
    watch = Watch(rig, counting.detector, "--buffer", 10_000, *PATIENT)
    # Held still, it must lose frames. Running, it loses some here and there.
    watch.process.signal(signal.SIGSTOP)
    rig.run(*pour(part(0, 1000)))
    watch.process.signal(signal.SIGCONT)
    assert watch.expect("frames_lost")["can"]["frames_lost"] > 900
    rig.run(*pour(part(1000, None)))
    stop_and_account(watch, frames_sent(rig))
    assert set(health(watch)) == {"frames_lost"}


@pytest.mark.parametrize("recovers", [True, False])
def test_a_blocked_sink(rig, counting, part, small_disk, recovers):
    pipe = small_disk / "pipe"
    rig.run("mkfifo", pipe)
    rig.start("sh", "-c", 'exec sleep 600 <"$0"', pipe)
    watch = Watch(rig, counting.detector, "--levels", pipe, *PATIENT)
    rig.run("canplayer", "-I", part(0, 300), "vcan0=can0")
    rig.run(*pour(part(300, 5000)))
    assert watch.expect("sink_blocked")["can"]["sink"] == str(pipe)
    rig.run("cansend", "vcan0", "666#")
    watch.expect("incident_opened")
    if recovers:
        reader = rig.start("cat", pipe)
        watch.expect("sink_recovered")
        assert stop_and_account(watch, frames_sent(rig))["sinks"] == {}
        reader.wait()
        assert len(reader.out.read_text().splitlines()) == 1 + frames_sent(rig)
    else:
        assert stop_and_account(watch, frames_sent(rig))["sinks"][str(pipe)]["frames"] > 0
    assert "does not keep up" in watch.process.err.read_text()


def test_a_full_disk(rig, counting, part, small_disk):
    log, levels = small_disk / "alerts.jsonl", small_disk / "levels.csv"
    rig.run("fallocate", "--length", "64KiB", small_disk / "ballast")
    watch = Watch(rig, counting.detector, "--jsonl", log, "--levels", levels, *PATIENT)
    rig.run(*pour(part(0, 200)))
    watch.expect("sink_failed", 2)
    assert all("No space left" in event["message"] for event in watch.events("sink_failed"))
    rig.run("rm", small_disk / "ballast")
    rig.run(*pour(part(200, 400)))
    rig.run("cansend", "vcan0", "666#")
    watch.expect("sink_recovered", 2)
    lost = stop_and_account(watch, frames_sent(rig))["sinks"]
    rows, lines = rig.run("cat", levels).splitlines(), rig.run("cat", log).splitlines()
    assert len(rows) - 1 + lost[str(levels)]["frames"] == frames_sent(rig)
    assert len(lines) + lost[str(log)]["events"] == len(watch.events())
    assert set(lines) <= set(watch.process.out.read_text().splitlines())


def test_a_reload_under_traffic(rig, counting, ciciov, folder):
    detector = shutil.copy(counting.detector, folder / "car.iceman")
    watch = Watch(rig, detector, *PATIENT)
    traffic = rig.start("cangen", "vcan0", "-g", 1, "-I", "666")
    watch.expect("incident_opened")
    detector.write_bytes(b"not a detector")
    watch.process.signal(signal.SIGHUP)
    assert watch.expect("reload_failed")["can"]["detector"] == Detector.load(counting.detector).hash
    shutil.copy(ciciov.detector, detector)
    watch.process.signal(signal.SIGHUP)
    assert watch.expect("reloaded")["can"]["detector"] == Detector.load(ciciov.detector).hash
    assert traffic.status() is None
    traffic.stop(None)
    assert stop_and_account(watch, frames_sent(rig))["channels"][0]["frames_lost"] == 0


def test_with_no_privilege_and_a_read_only_package(rig, counting, part):
    """A process of its own, as users start it."""
    confine = 'mount --bind -o ro "$0" "$0" && exec setpriv --bounding-set=-all --no-new-privs "$@"'
    before = ("unshare", "--mount", "sh", "-c", confine, PROJECT / "iceman_edge")
    watch = Watch(rig, counting.detector, *PATIENT, before=before)
    assert "CapEff:\t0000000000000000" in rig.run("cat", f"/proc/{watch.process.pid}/status")
    rig.run(*pour(part(0, 200)))
    rig.run("cansend", "vcan0", "666#")
    assert watch.expect("incident_opened")["can"]["id"] == "0x666"
    stop_and_account(watch, frames_sent(rig))
