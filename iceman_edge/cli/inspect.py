import argparse
import json

from iceman_edge.cli.hardening import print_detector
from iceman_edge.cli.reading import add_read_arguments, read_options
from iceman_edge.detector.container import is_detector_file
from iceman_edge.reports.contents import format_summary, summarize

EXAMPLE = "iceman inspect drive.log"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a capture, a flow table or a detector")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_read_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.file.lower().endswith(".iceman") or is_detector_file(args.file):
        from iceman_edge.detector.detector import Detector

        print_detector(Detector.load(args.file), args.json, each_message=True)
        return 0
    summary = summarize(args.file, read_options(args))
    print(json.dumps(summary) if args.json else format_summary(summary))
    return 0
