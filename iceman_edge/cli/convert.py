import argparse

from iceman_edge.captures import read_batches, write_capture
from iceman_edge.captures.writer import SUFFIXES
from iceman_edge.cli.outputs import add_output
from iceman_edge.cli.reading import add_read_arguments, read_options
from iceman_edge.overwriting import CAPTURE

EXAMPLE = "iceman convert drive.blf --labels attacks.csv -o drive.csv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("capture", metavar="CAPTURE", help="a capture, or - for standard input")
    add_output(
        parser,
        CAPTURE,
        "-o",
        "--output",
        metavar="OUT",
        required=True,
        stdout=True,
        help=f"{', '.join(SUFFIXES)}, with or without .gz; - prints a candump log",
    )
    add_read_arguments(parser)


def run(args: argparse.Namespace) -> int:
    write_capture(read_batches(args.capture, read_options(args)), args.output)
    return 0
