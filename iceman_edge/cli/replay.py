"""`iceman replay`."""

import argparse
import json
from dataclasses import asdict

from iceman_edge.arguments import pair
from iceman_edge.cli.reading import add_read_arguments, read_options
from iceman_edge.gateway.buses import add_bus_arguments, bus_settings
from iceman_edge.gateway.filters import Filters
from iceman_edge.gateway.replay import Routes, replay_capture, require_virtual
from iceman_edge.gateway.schedule import DEFAULT_MAX_GAP, DEFAULT_RATE, Schedule

EXAMPLE = "iceman replay drive.log -i socketcan -c vcan0 --speed 2"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("capture", help="any capture, or - for candump lines on stdin")
    add(
        "--speed",
        type=float,
        default=1.0,
        metavar="FACTOR",
        help="2 is twice as fast; inf, no pause",
    )
    add(
        "--rate",
        type=float,
        metavar="FRAMES",
        help=f"so many frames a second (default for a capture without times: {DEFAULT_RATE:g})",
    )
    add(
        "--max-gap",
        type=float,
        default=DEFAULT_MAX_GAP,
        metavar="SECONDS",
        help="cut longer pauses to this (default: %(default)g)",
    )
    add(
        "--map",
        type=pair,
        action="append",
        default=[],
        metavar="CAPTURED=BUS",
        help="send this channel of the capture to that bus, and no channel left out; repeatable",
    )
    add(
        "--allow-real-bus",
        action="store_true",
        help="send on a bus that is not virtual; never use this on a vehicle that can move",
    )
    add("--json", action="store_true", help="print JSON, not text")
    add_bus_arguments(parser)
    add_read_arguments(parser)


def run(args: argparse.Namespace) -> int:
    routes = Routes(bus_settings(args), dict(args.map), Filters(args.filter))
    schedule = Schedule(args.speed, args.rate, args.max_gap)
    if not args.allow_real_bus:
        require_virtual(routes.buses)
    report = replay_capture(args.capture, read_options(args), routes, schedule)
    print(json.dumps(asdict(report)) if args.json else report)
    return 0
