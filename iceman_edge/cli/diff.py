import argparse
import json

from iceman_edge.detector.detector import Detector
from iceman_edge.detector.difference import differences, format_differences

EXAMPLE = "iceman diff old.iceman new.iceman"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a detector")
    parser.add_argument("new", metavar="NEW", help="the detector to compare with it")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    old, new = Detector.load(args.old), Detector.load(args.new)
    changes = differences(old, new)
    listed = {"old": old.hash, "new": new.hash, "changes": [one._asdict() for one in changes]}
    print(json.dumps(listed) if args.json else format_differences(changes))
    return 0
