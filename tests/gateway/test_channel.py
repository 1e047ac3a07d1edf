import time
from dataclasses import replace

import can
import numpy as np
import pytest

from iceman_edge.alerts.events import Health, Scored
from iceman_edge.captures.messages import from_messages
from iceman_edge.frames import SECOND, Frames
from iceman_edge.gateway import clock
from iceman_edge.gateway.channel import Channel
from iceman_edge.gateway.filters import Filters
from iceman_edge.gateway.throttle import BURST, PERIOD_SECONDS, Throttle
from iceman_edge.simulation import vehicle
from tests.gateway.parts import Recorder, until


@pytest.fixture
def seen():
    return Recorder()


@pytest.fixture
def channel(detector, seen):
    return Channel("can0", detector, {}, seen.write, silence=600)


def error_frame(after, error_class, status=0):
    data = bytes([0, status, 0, 0, 0, 0, 0, 0])
    frame = from_messages([can.Message(0, error_class, is_error_frame=True, data=data)])
    return replace(frame, time=after.time[-1:].copy())


def shifted(frames, microseconds):
    return replace(frames, time=frames.time + microseconds)


@pytest.fixture
def gapped(detector, drive):
    """A drive in two parts, whose joint raises alerts unless it is known to be a gap."""
    before, after = drive[:400], drive[420:]
    after = shifted(after, before.time[-1] - after.time[0])
    assert not detector.score(drive).any()
    assert detector.score(Frames.concatenate([before, after])).any()
    return before, after


@pytest.mark.parametrize("size", [1, 7, 9, 10_000])
def test_levels_are_those_of_a_scan_whatever_the_batches(detector, attacked, channel, seen, size):
    for start in range(0, len(attacked), size):
        channel.process(attacked[start : start + size])
    channel.finish()
    levels = detector.score(attacked)
    assert seen.levels() == levels.tolist()
    assert channel.counts.levels.tolist() == np.bincount(levels, minlength=4).tolist()
    ((opened,), (closed,)) = seen.alerts(), seen.alerts(opened=False)
    assert (opened.incident.id, closed.incident.count) == (0x666, 20)
    assert seen.actions() == []


def test_an_incident_is_reported_with_its_first_frame(attacked, channel, seen):
    first = int(np.argmax(attacked.attack))
    channel.process(attacked[: first + 1])
    (alert,) = seen.alerts()
    channel.process(attacked[first + 1 :])
    channel.finish()
    assert alert.incident.count == 1
    assert alert.incident.frame.data.tolist() == [list(range(8))]


def test_an_incident_closes_on_a_quiet_bus(attacked, channel, seen, monkeypatch):
    channel.process(attacked[: np.argmax(attacked.attack) + 1])
    channel.idle()
    assert not seen.alerts(opened=False)
    later = time.monotonic() + 10
    monkeypatch.setattr(time, "monotonic", lambda: later)
    channel.idle()
    assert len(seen.alerts(opened=False)) == 1


def test_lost_frames_raise_no_alert(gapped, channel, seen):
    channel.process(gapped[0])
    channel.lost(20)
    channel.process(gapped[1])
    assert not seen.alerts()
    assert [event.details for event in seen.health("frames_lost")] == [{"frames_lost": 20}]


def test_down_and_up_raise_no_alert(gapped, channel, seen):
    channel.process(gapped[0])
    channel.down("unplugged")
    channel.down("still unplugged")
    channel.process(gapped[1])
    assert (seen.actions(), seen.alerts()) == (["interface_down", "interface_up"], [])


@pytest.mark.parametrize(
    ("error_class", "status", "actions", "kinds"),
    [
        (0x40, 0, ["bus_off", "bus_active"], ["bus-off"]),
        (0x04, 0x01, ["controller_overrun"], []),
    ],
)
def test_controller_faults_put_no_frame_under_suspicion(
    gapped, channel, seen, error_class, status, actions, kinds
):
    before, after = gapped
    channel.process(Frames.concatenate([before, error_frame(before, error_class, status), after]))
    assert seen.actions() == actions
    assert [alert.incident.kind for alert in seen.alerts()] == kinds
    assert (channel.counts.frames, channel.counts.error_frames) == (len(before) + len(after), 1)


def test_other_error_frames_neither_blind_the_detector_nor_end_bus_off(gapped, channel, seen):
    before, after = gapped
    warning = error_frame(before, 0x04, 0x04)
    channel.process(Frames.concatenate([before, warning, after]))
    assert seen.alerts()
    channel.process(Frames.concatenate([error_frame(after, 0x40), error_frame(after, 0x80)]))
    assert channel.counts.state == "bus-off"
    channel.process(error_frame(after, 0x100))
    assert seen.actions() == ["bus_off", "bus_active"]


def test_a_silent_bus_is_one_event_and_not_one_per_id(detector, drive, seen):
    channel = Channel("can0", detector, {}, seen.write, silence=0.01)
    channel.process(drive[:400])
    until(lambda: channel.idle() or seen.actions())
    channel.idle()
    channel.process(shifted(drive[400:], 60 * SECOND))
    assert (seen.actions(), seen.alerts()) == (["bus_silent", "bus_active"], [])


def test_one_silent_id_is_an_incident(drive, channel, seen):
    channel.process(drive[(drive.id != vehicle.BRAKE) | (np.arange(len(drive)) < 300)])
    (alert,) = seen.alerts()
    assert (alert.incident.kind, alert.incident.id) == ("silence", vehicle.BRAKE)


def test_ids_that_join_an_open_incident_are_announced(channel, seen):
    frames = vehicle.simulate(12, seed=1)
    for identifier, second in ((vehicle.BRAKE, 1), (vehicle.WHEELS, 2)):
        frames = frames[
            (frames.id != identifier) | (frames.time < frames.time[0] + second * SECOND)
        ]
    for start in range(0, len(frames), 20):
        channel.process(frames[start : start + 20])
    ((alert,), (event,)) = seen.alerts(), seen.health()
    assert (alert.incident.ids, event.action) == (["0x1A0"], "incident_grew")
    assert event.details == {"id": "0x1A0", "ids": ["0x1A0", "0x0B4"]}


@pytest.mark.parametrize("seconds", [-86_400, -0.3, -0.025, 0.3, 2, 86_400])
@pytest.mark.parametrize("queued", [0, 100])
def test_a_step_of_the_hosts_clock_raises_no_alert(
    drive, channel, seen, monkeypatch, seconds, queued
):
    step, offset = int(seconds * SECOND), clock.host_offset()
    channel.process(drive[: 400 - queued])
    monkeypatch.setattr(clock, "host_offset", lambda: offset + step)
    channel.process(Frames.concatenate([drive[400 - queued : 400], shifted(drive[400:], step)]))
    (event,) = seen.health()
    assert event.details["step_seconds"] == pytest.approx(seconds, abs=0.005)
    assert not seen.alerts()


@pytest.mark.parametrize("seconds", [-4295, -0.3, 86_400])
def test_a_step_of_the_adapters_clock_raises_no_alert(drive, channel, seen, seconds):
    channel.process(Frames.concatenate([drive[:400], shifted(drive[400:], int(seconds * SECOND))]))
    assert (seen.actions(), seen.alerts()) == (["clock_step"], [])


def test_a_bus_with_nothing_but_errors_is_silent(detector, drive, seen):
    channel = Channel("can0", detector, {}, seen.write, silence=0.01)
    until(lambda: channel.process(error_frame(drive, 0x80)) or seen.actions())
    assert seen.actions() == ["bus_silent"]


def test_filtered_frames_are_received_but_not_scored(detector, attacked, seen):
    channel = Channel("can0", detector, {}, seen.write, Filters(["666~7FF"]))
    for row in range(len(attacked)):
        channel.process(attacked[row : row + 1])
    assert not seen.alerts()
    assert channel.counts.frames == len(attacked) == len(seen.levels()) + 20


@pytest.mark.parametrize("size", [1, 3, 8])
def test_a_filter_gives_the_same_whatever_the_batches(detector, attacked, size):
    def watched(size):
        seen = Recorder()
        channel = Channel("can0", detector, {}, seen.write, Filters(["0B4~7FF"]), silence=600)
        for start in range(0, len(attacked), size):
            channel.process(attacked[start : start + size])
        channel.finish()
        ids = [item.frames.id for item in seen.items if isinstance(item, Scored)]
        closed = [alert.incident.as_dict() for alert in seen.alerts(opened=False)]
        return np.concatenate(ids).tolist(), seen.levels(), closed, channel.counts.as_dict()

    whole = watched(len(attacked))
    assert (0x0B4 in whole[0], len(whole[2])) == (False, 1)
    assert watched(size) == whole


def test_a_flapping_fault_is_a_trickle_that_loses_nothing(seen):
    seconds = [1000.0]
    throttle = Throttle(seen.write, lambda: seconds[0])
    for _ in range(6000):
        seconds[0] += 0.01
        throttle.report(Health("bus_off", "off"))
        throttle.report(Health("frames_lost", "overrun", details={"frames_lost": 2}))
        throttle.report(Health("bus_active", "on"))
    throttle.report(Health("interface_down", "down"))
    assert seen.actions()[-2:] == ["bus_active", "interface_down"]
    assert len(seen.health()) <= 3 * (BURST + 60 / PERIOD_SECONDS + 1) + 1
    assert sum(event.details.get("times", 1) for event in seen.health("bus_off")) == 6000
    assert sum(event.details["frames_lost"] for event in seen.health("frames_lost")) == 12_000


def test_a_held_event_leaves_when_its_time_comes(seen):
    seconds = [1000.0]
    throttle = Throttle(seen.write, lambda: seconds[0])
    for _ in range(BURST + 2):
        throttle.report(Health("frames_lost", "overrun", details={"frames_lost": 2}))
    assert len(seen.health()) == BURST
    seconds[0] += PERIOD_SECONDS
    throttle.release()
    assert seen.health()[-1].message == "overrun: 4 frames lost (2 times)"


def test_a_few_frames_with_an_odd_one_among_them_keep_their_order(attacked, channel, seen):
    first = attacked[:20]
    frames = Frames.concatenate([first, error_frame(first, 0x88), attacked[20:40]])
    for start in range(0, len(frames), 6):
        channel.process(frames[start : start + 6])
    scored = Frames.concatenate([item.frames for item in seen.items if isinstance(item, Scored)])
    assert scored.id.tolist() == frames.id.tolist()
    assert (channel.counts.frames, channel.counts.error_frames) == (40, 1)
