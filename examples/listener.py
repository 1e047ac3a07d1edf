"""Embed a detector in a python-can program.

    python examples/listener.py car.iceman drive.log

The capture stands in for a vehicle, on a virtual bus. For a real one, open
`can.Bus(interface="socketcan", channel="can0", fd=True)` and send nothing. Without `fd=True` the
kernel keeps CAN FD frames from the socket, and an attack made of them passes unseen.
"""

import sys
import time

import can

from iceman_edge import Detector, Listener, read_capture
from iceman_edge.alerts.events import Alert, Health
from iceman_edge.captures.messages import to_messages


def on_alert(alert: Alert) -> None:
    if alert.opened:
        incident = alert.incident
        print(f"level {incident.level} on ID {incident.id:X}: {incident.reason}")


def on_health(health: Health) -> None:
    print(f"{health.action}: {health.message}")


def main(detector: str, capture: str) -> None:
    listener = Listener(Detector.load(detector), on_alert, on_health)
    frames = read_capture(capture).without_errors()
    with (
        can.Bus(interface="virtual", channel="car", fd=True) as bus,
        can.Bus(interface="virtual", channel="car", preserve_timestamps=True) as vehicle,
        can.Notifier(bus, [listener], timeout=0.1) as notifier,
    ):
        for message in to_messages(frames):
            vehicle.send(message)
        while sum(c.frames for c in listener.counts) < len(frames) and not notifier.exception:
            time.sleep(0.05)
    for counts in listener.counts:
        print(f"{counts.frames} frames, {counts.incidents} incidents")


if __name__ == "__main__":
    main(*sys.argv[1:])
