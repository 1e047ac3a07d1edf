"""The notification protocol of systemd: readiness, and the watchdog."""

import os
import socket
from contextlib import suppress


def notify(state: str) -> None:
    """Tell the service manager, if there is one. One that does not listen is no reason to stop."""
    address = os.environ.get("NOTIFY_SOCKET")
    if address:
        address = f"\0{address[1:]}" if address.startswith("@") else address
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(state.encode(), socket.MSG_DONTWAIT, address)
