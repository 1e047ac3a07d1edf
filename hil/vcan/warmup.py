"""Loads every kernel that `watch` and `replay` use, with no CAN interface."""

import socket
from importlib import import_module
from pathlib import Path

from iceman_edge.captures import read_batches
from iceman_edge.detector.detector import Detector
from iceman_edge.gateway.datagrams import Datagrams
from iceman_edge.gateway.rehearsal import rehearse


def warm(*paths: str) -> None:
    """`paths` are detectors and captures of the kinds that will be used."""
    for command in ("watch", "replay"):
        import_module(f"iceman_edge.cli.{command}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unbound:
        Datagrams(unbound, "")
    for path in map(Path, paths):
        if path.suffix == ".iceman":
            rehearse(Detector.load(path))
        else:
            next(read_batches(path))
