"""Opening a bus so that its controller sends nothing, not even an acknowledgement.

Each of python-can's back ends has its own argument for that, and ignores those of the others.
"""

from typing import Any

import can

from iceman_edge.errors import InputError
from iceman_edge.gateway.buses import BusSettings
from iceman_edge.gateway.links import link

ARGUMENTS: dict[str, dict[str, Any]] = {
    "cantact": {"monitor": True},
    "kvaser": {"driver_mode": False},  # its DRIVER_MODE_SILENT
    "nixnet": {"listen_only": True},
    "pcan": {"state": can.BusState.PASSIVE},
    "seeedstudio": {"operation_mode": "silent"},
    "slcan": {"listen_only": True},
    "systec": {"state": can.BusState.PASSIVE},
    "vector": {"listen_only": True},
    # These have no controller.
    "udp_multicast": {},
    "virtual": {},
}


def open_listening(bus: BusSettings) -> can.BusABC:
    """For any interface but SocketCAN."""
    if bus.interface not in ARGUMENTS:
        raise InputError(
            f"python-can cannot make {bus.interface} listen only, so it would acknowledge frames; "
            "use the adapter through SocketCAN"
        )
    opened: Any = bus.open(**ARGUMENTS[bus.interface])
    # Without the right to set the channel up, this back end only logs a warning.
    if bus.interface == "vector" and opened.mask & ~opened.permission_mask:
        opened.shutdown()
        raise InputError(
            f"vector channel {bus.name} cannot be made to listen only while another program has it"
        )
    return opened


def require_listening(name: str) -> None:
    """A SocketCAN interface's mode is the system's to set, and every program's that uses it."""
    found = link(name)
    if not (found.listens_only or found.kind in ("vcan", "vxcan")):
        raise InputError(
            f"{name} would acknowledge frames; take it down, and run "
            f"`ip link set {name} up type can listen-only on`"
        )
