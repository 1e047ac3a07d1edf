"""The programs that the tests run on the rig."""

import json
from dataclasses import replace

import numpy as np

from iceman_edge.captures import read_capture, write_capture
from tests.gateway.parts import json_lines


class Watch:
    """`iceman watch`, started and listening."""

    def __init__(self, rig, detector, *options, channels="vcan0", before=()):
        words = ("iceman", "watch", detector, "-i", "socketcan", "-c", channels, "--json")
        self.process = rig.start(*before, *words, *options)
        self.expect("started")

    def events(self, action=None):
        events = json_lines(self.process.out)
        return [event for event in events if action in (None, event["event"]["action"])]

    def expect(self, action, count=1):
        return self.process.until(lambda: self.events(action)[count - 1 :])[0]

    def stop(self):
        """The totals of its last event."""
        self.process.stop()
        assert self.events()[-1]["event"]["action"] == "stopped"
        return self.events()[-1]["can"]


class Candump:
    """A recording of the next `count` frames. The rig's other sockets must be open already."""

    def __init__(self, rig, count, *channels):
        before = _receivers(rig)
        # dd gathers the lines, because each write from a guest is slow.
        script = 'candump -L -r 33554432 -n "$@" | dd obs=1M'
        self.process = rig.start("sh", "-c", script, "sh", count, *channels)
        self.process.until(lambda: _receivers(rig) >= before + len(channels))

    def log(self):
        self.process.wait()
        return self.process.out


def _receivers(rig):
    lists = rig.run("sh", "-c", "cat /proc/net/can/rcvlist_*")
    return sum(line.split()[0].startswith("vcan") for line in lists.splitlines() if line.strip())


def frames_sent(rig, channel="vcan0"):
    """By the kernel's count."""
    (link,) = json.loads(rig.run("ip", "-json", "-stats", "link", "show", channel))
    return link["stats64"]["tx"]["packets"]


def as_log(capture, log):
    """Rewrite a capture for canplayer, on `vcan0`, at 2,000 frames a second if it has no times."""
    frames = replace(read_capture(capture), attack=None, channels=("vcan0",))
    if not frames.timed:
        times = 10**15 + 500 * np.arange(len(frames))
        frames = replace(frames, time=times, timed=True)
    write_capture(frames, log)
    return log


def same_frames(one, other):
    columns = ("id", "flags", "length", "data")
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in columns)
