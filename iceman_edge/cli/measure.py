"""`iceman measure`."""

import argparse
import json
import shlex
from dataclasses import asdict

from iceman_edge.captures import read_batches
from iceman_edge.cli.channels import add_map_argument
from iceman_edge.cli.codegen import add_real_time_argument
from iceman_edge.cli.reading import add_read_arguments, read_options
from iceman_edge.codegen.measure import format_measurement, measure
from iceman_edge.codegen.toolchain import TARGETS
from iceman_edge.detector.detector import Detector

EXAMPLE = "iceman measure car.iceman drive.log --target cortex-m4 --cc arm-none-eabi-gcc"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detector", metavar="DETECTOR")
    parser.add_argument("capture", metavar="CAPTURE")
    parser.add_argument(
        "--target", choices=list(TARGETS), default="cortex-m4", help="default: %(default)s"
    )
    parser.add_argument("--cc", metavar="GCC", help="your own cross gcc, in place of zig")
    parser.add_argument(
        "--cflags",
        type=shlex.split,
        default=[],
        metavar="FLAGS",
        help="flags to follow -Os, as in --cflags=-O2",
    )
    add_real_time_argument(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_map_argument(parser)
    add_read_arguments(parser)


def run(args: argparse.Namespace) -> int:
    detector = Detector.load(args.detector)
    batches = read_batches(args.capture, read_options(args))
    flags = ["-Os", *args.cflags]
    result = measure(detector, batches, args.target, args.cc, flags, dict(args.map), args.real_time)
    print(json.dumps(asdict(result)) if args.json else format_measurement(result))
    return 0 if result.passed else 1
