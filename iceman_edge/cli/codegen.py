"""`iceman codegen`."""

import argparse
import json
from dataclasses import asdict

from iceman_edge.cli.outputs import add_output
from iceman_edge.codegen.fitting import footprint
from iceman_edge.codegen.render import DEFAULT_PREFIX, PORTS, generate
from iceman_edge.detector.detector import Detector

EXAMPLE = "iceman codegen car.iceman -o firmware --port host && make -C firmware"


def add_real_time_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--real-time",
        action="store_true",
        help="make the slowest frame fast, at a cost in the mean and perhaps in flash",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detector", metavar="DETECTOR")
    add_output(parser, None, "-o", "--output", required=True, help="the folder to write")
    parser.add_argument("--port", choices=list(PORTS), help="add a program and its Makefile")
    parser.add_argument(
        "--prefix",
        default=DEFAULT_PREFIX,
        metavar="NAME",
        help="begins every public name, and names the two files (default: %(default)s)",
    )
    add_real_time_argument(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    detector = Detector.load(args.detector)
    paths = generate(detector, args.output, args.port, args.prefix, args.guard, args.real_time)
    names = [path.name for path in paths]
    size = footprint(detector, args.real_time)
    if args.json:
        print(json.dumps({"files": names, "hash": detector.hash, **asdict(size)}))
    else:
        print(f"Wrote {', '.join(names)} to {args.output}")
        print(f"At -Os: at most {size.flash_bytes:,} B of flash, and {size.ram_bytes:,} B of RAM")
    return 0
