"""A CAN-bus intrusion detector with verified evasion regions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from iceman_edge.budgets.budget import Budget
    from iceman_edge.captures import ReadOptions, read_capture
    from iceman_edge.detector.detector import Detector
    from iceman_edge.errors import InputError
    from iceman_edge.flows.table import read_flows
    from iceman_edge.frames import Frames
    from iceman_edge.gateway.listener import Listener
    from iceman_edge.training.pipeline import harden, train
    from iceman_edge.updating.pipeline import update

__all__ = [
    "Budget",
    "Detector",
    "Frames",
    "InputError",
    "Listener",
    "ReadOptions",
    "harden",
    "read_capture",
    "read_flows",
    "train",
    "update",
]

# Imported on first use, so that a command loads only the libraries that it needs.
_HOMES = {
    "Budget": "budgets.budget",
    "Detector": "detector.detector",
    "Frames": "frames",
    "InputError": "errors",
    "Listener": "gateway.listener",
    "ReadOptions": "captures",
    "harden": "training.pipeline",
    "read_capture": "captures",
    "read_flows": "flows.table",
    "train": "training.pipeline",
    "update": "updating.pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
