"""`iceman watch`."""

import argparse
from pathlib import Path

from iceman_edge.cli.channels import add_map_argument
from iceman_edge.cli.outputs import add_output
from iceman_edge.gateway.buses import add_bus_arguments, bus_settings
from iceman_edge.gateway.channel import SILENCE_SECONDS
from iceman_edge.gateway.filters import Filters
from iceman_edge.gateway.outputs import KEEP_MEGABYTES, LOCAL_SYSLOG, Outputs
from iceman_edge.gateway.service import BUFFER_BYTES, Gateway, as_process
from iceman_edge.gateway.workshop import WORKSHOP_MINUTES
from iceman_edge.overwriting import EVENTS, LEVELS

EXAMPLE = "iceman watch car.iceman -i socketcan -c can0 --jsonl alerts.jsonl"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detector", type=Path, help="the detector; SIGHUP loads it again")
    add_map_argument(parser)
    add_output(parser, EVENTS, "--jsonl", type=Path, help="also append JSON Lines to this file")
    add_output(parser, LEVELS, "--levels", type=Path, help="write every frame's level as CSV")
    add_bus_arguments(parser)
    add = parser.add_argument_group("reception").add_argument
    add(
        "--listen-only",
        action="store_true",
        help="do not even acknowledge frames; an adapter that would is refused",
    )
    add(
        "--silence",
        type=float,
        default=SILENCE_SECONDS,
        metavar="SECONDS",
        help="report a channel that is quiet for so long (default: %(default)g)",
    )
    add(
        "--buffer",
        type=int,
        default=BUFFER_BYTES,
        metavar="BYTES",
        help="SocketCAN's receive buffer (default: %(default)d)",
    )
    add = parser.add_argument_group(
        "workshop mode (SIGUSR1 enters it, SIGUSR2 leaves)"
    ).add_argument
    add("--workshop", action="store_true", help="begin by recording diagnostics at level 3")
    add(
        "--workshop-minutes",
        type=float,
        default=WORKSHOP_MINUTES,
        metavar="N",
        help="it ends by itself after so long (default: %(default)g)",
    )
    add = parser.add_argument_group("sinks").add_argument
    add("--json", action="store_true", help="print JSON Lines, not text")
    add(
        "--syslog",
        nargs="?",
        const=LOCAL_SYSLOG,
        metavar="ADDRESS",
        help="also send to syslog: %(const)s, another socket, udp://HOST:PORT or tcp://HOST:PORT",
    )
    add(
        "--metrics", metavar="[HOST:]PORT", help="serve Prometheus metrics (default host: loopback)"
    )
    add("--keep", type=Path, metavar="DIR", help="keep the frames around each incident here")
    add(
        "--keep-limit",
        type=float,
        default=KEEP_MEGABYTES,
        metavar="MB",
        help="the oldest kept frames make room beyond this (default: %(default)g)",
    )


def run(args: argparse.Namespace) -> int:
    buses, filters = bus_settings(args), Filters(args.filter)
    settings = (args.silence, args.buffer, args.workshop_minutes, args.workshop)
    gateway = Gateway(args.detector, buses, dict(args.map), filters, *settings)
    outputs = Outputs(
        args.json, args.jsonl, args.syslog, args.metrics, args.levels, args.keep, args.keep_limit
    )
    outputs.attach(gateway)
    with as_process(gateway):
        gateway.run()
    return 0
