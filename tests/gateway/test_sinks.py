import json
import os
import pty
import re
import resource
import socket
import threading
import urllib.request
from dataclasses import replace
from pathlib import Path

import can
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from iceman_edge.alerts import dispatch, ecs, syslog
from iceman_edge.alerts.dispatch import Dispatcher
from iceman_edge.alerts.events import Alert, Counts, Health, Scored
from iceman_edge.alerts.evidence import MARGIN, Evidence
from iceman_edge.alerts.incidents import Incident
from iceman_edge.alerts.metrics import Metrics
from iceman_edge.alerts.streams import EventFile, LevelsFile, LogFile
from iceman_edge.alerts.terminal import Terminal
from iceman_edge.alerts.wording import text_line
from iceman_edge.captures import read_capture
from iceman_edge.captures.messages import from_messages
from iceman_edge.errors import InputError
from iceman_edge.frames import SECOND, Frames
from tests.gateway.parts import Recorder, json_lines, until

AWKWARD = 'Tür "[bold]*/\n\x1b[2J'
START = 1_700_000_000 * SECOND
NEWS = Health("bus_silent", "no frame", "can0")


def alert(start=START, opened=True, channel="can0"):
    frame = from_messages([can.Message(start / SECOND, 0x316, False, data=b"\x01\xab")])
    incident = Incident(
        kind="frames",
        level=2,
        channel=channel,
        id=0x316,
        extended=False,
        name=AWKWARD,
        start=start,
        end=start + 1500,
        count=3,
        reason="came early",
        frame=frame,
    )
    return Alert(incident, opened, "c0ffee")


def document(event):
    return json.loads(ecs.line(event))


def scored(times, channels=("can0",)):
    frames = replace(Frames.zeros(len(times)), time=np.array(times), channels=channels)
    frames.channel[:] = np.arange(len(times)) % len(channels)
    return Scored(frames, np.zeros(len(times), np.uint8))


def test_an_alert_holds_its_frame_time_reason_and_detector():
    line = ecs.line(alert())
    assert line.isascii()
    assert line.isprintable()
    record = json.loads(line)
    assert record["@timestamp"] == record["can"]["frame"]["time"] == "2023-11-14T22:13:20.000000Z"
    assert (record["event"]["kind"], record["event"]["reason"]) == ("alert", "came early")
    assert (record["can"]["id"], record["can"]["frame"]["data"]) == ("0x316", "01AB")
    assert (record["can"]["name"], record["can"]["detector"]) == (AWKWARD, "c0ffee")
    assert document(alert(opened=False))["event"]["end"] == "2023-11-14T22:13:20.001500Z"


def test_no_text_breaks_out_of_its_json_string():
    event = alert(channel=AWKWARD)
    event.incident.reason = '\\","level":0'
    record = document(event)
    assert (record["can"]["channel"], record["can"]["level"]) == (AWKWARD, 2)
    assert record["event"]["reason"] == event.incident.reason
    assert AWKWARD in record["message"]
    assert ecs.line(event) == json.dumps(record, separators=(",", ":"))


@pytest.mark.parametrize("time", [0, 1, -1, 59_999_999, 3600 * SECOND, START + 7, 10**17])
def test_a_timestamp_is_iso_8601(time):
    assert ecs.timestamp(time) == f"{np.datetime64(time, 'us')}Z"


def test_a_remote_frame_has_a_length_and_no_data():
    event = alert()
    event.incident.frame = from_messages([can.Message(is_remote_frame=True, dlc=2)])
    frame = document(event)["can"]["frame"]
    assert (frame["length"], frame["data"], event.incident.as_dict()["data"]) == (2, "", "")


def test_text_stays_text():
    assert text_line(alert()).endswith('on 0x316 (Tür "[bold]*/\\n\\x1b[2J): came early')


def test_the_terminal_shows_events_and_counts(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    screen, line = pty.openpty()
    terminal = Terminal(line, [Counts("can0", frames=1_234_567_890, frames_lost=89)])
    terminal.write(alert())
    terminal.close()
    os.close(line)
    shown = b""
    while not shown.endswith(b"\x1b[?25h"):  # the cursor is back
        shown += os.read(screen, 1 << 16)
    os.close(screen)
    assert b"\x1b[2J" not in shown
    plain = re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode())
    assert "[bold]" in plain
    assert re.search(r"state +active\s+frames +1,234,567,890\s+per second +0\s+lost +89", plain)


def test_a_rotated_file_starts_anew(tmp_path):
    path = tmp_path / "alerts.jsonl"
    path.write_text("{}\n")
    sink = EventFile(path, ecs.line)
    sink.write(NEWS)
    rotated = path.rename(tmp_path / "alerts.1")
    sink.write(alert())
    sink.close()
    assert json_lines(rotated) == [{}, document(NEWS)]
    assert json_lines(path) == [document(alert())]


def test_a_write_that_fails_half_way_leaves_whole_lines(tmp_path):
    log, limits = LogFile(tmp_path / "log"), resource.getrlimit(resource.RLIMIT_FSIZE)
    log.append(b"first\n")
    with pytest.raises(OSError, match="too large"):  # noqa: PT012
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
        try:
            log.append(b"second\n")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    log.append(b"third\n")
    log.close()
    assert log.path.read_text() == "first\nthird\n"


def test_levels_have_a_header_even_without_frames(tmp_path):
    LevelsFile(tmp_path / "levels.csv").close()
    assert (tmp_path / "levels.csv").read_text() == "time,channel,id,level\n"


class Gate(Recorder):
    name = "gate"

    def __init__(self):
        super().__init__()
        self.open = threading.Event()
        self.write = self.write_frames = lambda item: (self.open.wait(), self.items.append(item))


def test_reception_makes_way_only_for_a_sink_that_keeps_up(monkeypatch):
    monkeypatch.setattr(dispatch, "WAY_SECONDS", 600)
    dispatcher, gate = Dispatcher(), Gate()
    gate.takes_frames = False
    dispatcher.add(gate)
    for _ in range(dispatch.WAY_EVENTS + 1):
        dispatcher.emit(NEWS)
    dispatcher.make_way()
    assert not gate.items
    gate.open.set()
    dispatcher.flush()
    dispatcher.emit(alert())
    dispatcher.make_way()
    assert gate.alerts()
    dispatcher.close()


def test_a_blocked_sink_stalls_nobody_and_every_loss_is_counted(monkeypatch):
    monkeypatch.setattr(dispatch, "RECOVERY_SECONDS", 0)
    dispatcher, gate, witness = Dispatcher(), Gate(), Recorder()
    witness.accepts = lambda event: event.action.startswith("sink_")
    witness.takes_frames = False
    outlet = dispatcher.add(gate)
    dispatcher.add(witness)
    for _ in range(5000):
        dispatcher.emit(NEWS)
        dispatcher.emit(scored(range(100)))
    dispatcher.check()
    gate.open.set()
    dispatcher.flush()
    until(lambda: dispatcher.check() or witness.health("sink_recovered"))
    dispatcher.close()
    assert witness.actions() == ["sink_blocked", "sink_recovered"]
    assert 0 < len(gate.levels()) <= dispatch.QUEUE_ROOM
    assert len(gate.levels()) + outlet.lost["frames"] == 500_000
    assert len(gate.health()) + outlet.lost["events"] == 5000 + 2
    assert witness.health()[1].details["frames_lost"] == outlet.lost["frames"]


def test_a_sink_that_never_returns_does_not_hold_up_the_end(monkeypatch):
    monkeypatch.setattr(dispatch, "BLOCKED_SECONDS", 0.05)
    dispatcher, gate = Dispatcher(), Gate()
    dispatcher.add(gate)
    dispatcher.emit(NEWS)
    assert dispatcher.flush() == {"gate": {"events": 1, "frames": 0}}
    dispatcher.close()
    gate.open.set()


def test_a_full_disk_is_reported_once():
    dispatcher, witness = Dispatcher(), Recorder()
    dispatcher.add(EventFile(Path("/dev/full"), ecs.line))
    dispatcher.add(witness)
    for _ in range(3):
        dispatcher.emit(NEWS)
        dispatcher.flush()
        dispatcher.check()
    assert dispatcher.flush()["/dev/full"]["events"] == 3 + 1
    dispatcher.close()
    (failure,) = witness.health("sink_failed")
    assert failure.message == "/dev/full fails: No space left on device"


def test_a_bug_in_a_sink_is_not_swallowed():
    dispatcher, broken = Dispatcher(), Recorder()
    broken.write = lambda event: 1 / 0
    outlet = dispatcher.add(broken)
    dispatcher.emit(NEWS)
    until(lambda: outlet.crash)
    with pytest.raises(ZeroDivisionError):
        dispatcher.check()


def test_local_syslog(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon:
        daemon.bind(str(tmp_path / "log"))
        sink = syslog.syslog_sink(str(tmp_path / "log"))
        sink.write(alert())
        sink.close()
        assert daemon.recv(9000).decode() == f"<26>iceman[{os.getpid()}]: {ecs.line(alert())}"


def test_udp_syslog():
    with socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        syslog.syslog_sink(f"udp://127.0.0.1:{collector.getsockname()[1]}").write(NEWS)
        message = collector.recv(9000).decode()
    match = re.fullmatch(r"<28>1 [\d-]{10}T[\d:.]{15}Z \S+ iceman \d+ bus_silent - (.*)", message)
    assert json.loads(match[1]) == document(NEWS)


def test_tcp_syslog_outlives_its_collector(monkeypatch):
    monkeypatch.setattr(syslog, "RETRY_SECONDS", 0)
    with socket.socket() as collector:
        collector.bind(("127.0.0.1", 0))
        sink = syslog.syslog_sink(f"tcp://127.0.0.1:{collector.getsockname()[1]}")
        with pytest.raises(ConnectionRefusedError):
            sink.write(NEWS)
        collector.listen()
        collector.settimeout(30)
        for event in (alert(), NEWS):
            sink.write(event)
            with collector.accept()[0] as connection, connection.makefile() as lines:
                assert lines.readline().endswith(f" - {ecs.line(event)}\n")
        sink.close()


@pytest.mark.parametrize("address", ["tls://127.0.0.1", "udp://", "udp://127.0.0.1:port"])
def test_a_bad_syslog_address_is_named(address):
    with pytest.raises(InputError, match="a syslog address is"):
        syslog.syslog_sink(address)


def test_a_missing_syslog_socket_is_named(tmp_path):
    with pytest.raises(InputError, match="no syslog socket"):
        syslog.syslog_sink(str(tmp_path / "absent"))


def test_metrics_are_served_on_loopback():
    dispatcher, counts = Dispatcher(), Counts(AWKWARD, frames=7, frames_lost=2)
    counts.levels[2] = 5
    metrics = Metrics("0", [counts], dispatcher.outlets)
    dispatcher.add(metrics)
    dispatcher.emit(Health("started", "", details={"detector": "c0ffee"}))
    dispatcher.flush()
    host, port = metrics.address
    assert host == "127.0.0.1"
    with pytest.raises(InputError, match="in use"):
        Metrics(str(port), [], [])
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{host}:{port}/metrics") as reply:
        families = text_string_to_metric_families(reply.read().decode())
    dispatcher.close()
    values = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert values["iceman_frames_total", AWKWARD] == 7
    assert values["iceman_frames_lost_total", AWKWARD] == 2
    assert values["iceman_scored_total", AWKWARD, "2"] == 5
    assert values["iceman_health_events_total", "started"] == 1
    assert values["iceman_sink_lost_total", "metrics", "events"] == 0
    assert values["iceman_detector_info", "c0ffee"] == 1


@pytest.mark.parametrize("address", ["http", "70000", "127.0.0.1:"])
def test_a_bad_metrics_address_is_named(address):
    with pytest.raises(InputError, match="a metrics address is"):
        Metrics(address, [], [])


def record(evidence, times, incidents, channels=("can0",)):
    for batch in np.array_split(times, len(times) // 100):
        for start in incidents:
            if batch[0] <= start <= batch[-1]:
                evidence.write(alert(start, channel=channels[0]))
        evidence.write_frames(scored(batch, channels))


def test_evidence_is_the_frames_around_incidents(tmp_path):
    times, channels = START + np.arange(0, 100 * SECOND, 5000), ("../can0", "can1")
    starts = [START + seconds * SECOND for seconds in (20, 23, 31, 70)]
    record(Evidence(tmp_path, 10**7), times, starts, channels)
    first, second = (read_capture(path) for path in sorted(tmp_path.iterdir()))
    own = times[::2]
    for frames, earliest, latest in ((first, starts[0], starts[2]), (second, starts[3], starts[3])):
        wanted = own[(earliest - MARGIN <= own) & (own <= latest + MARGIN)]
        assert frames.time.tolist() == wanted.tolist()
        assert frames.channels == channels[:1]


def test_evidence_keeps_the_newest_within_its_limit_across_restarts(tmp_path):
    (tmp_path / "notes.log").write_text("mine")
    for start in (START, START + 100 * SECOND):
        times = start + np.arange(0, 30 * SECOND, 2000)
        record(Evidence(tmp_path, 100_000), times, times[::1000].tolist())
        kept = sorted(tmp_path.glob("incident-*"))
        assert 75_000 < sum(path.stat().st_size for path in kept) <= 100_000
        newest = np.concatenate([read_capture(path).time for path in kept])
        assert newest.tolist() == times[-len(newest) :].tolist()
    assert (tmp_path / "notes.log").read_text() == "mine"
