import argparse
import json

from iceman_edge.captures.summary import format_summary, summarize
from iceman_edge.cli.reading import add_read_arguments, read_options

EXAMPLE = "iceman inspect drive.log"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a capture or a flow table")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_read_arguments(parser)


def run(args: argparse.Namespace) -> int:
    summary = summarize(args.file, read_options(args))
    print(json.dumps(summary) if args.json else format_summary(summary))
    return 0
