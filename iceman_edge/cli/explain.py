import argparse
import json

from iceman_edge.cli.channels import add_map_argument, map_words
from iceman_edge.cli.reading import add_read_arguments, read_options

EXAMPLE = "iceman explain car.iceman monday.log --incident 3"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("detector", metavar="DETECTOR")
    add("capture", metavar="CAPTURE", help="a capture or flow table, or - for candump lines")
    one = parser.add_mutually_exclusive_group().add_argument
    one("--frame", type=int, metavar="N", help="only row N of `scan --levels`, counted from 1")
    one(
        "--incident",
        type=int,
        metavar="N",
        help="the incident that `scan` lists as N, and what clears it",
    )
    add("--dbc", metavar="FILE", help="name signals by this DBC, not by the one of training")
    add_map_argument(parser)
    add("--workshop", action="store_true", help="as for `scan`, so that the numbers are the same")
    add("--json", action="store_true", help="print one JSON object")
    add_read_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from iceman_edge.detector.detector import Detector
    from iceman_edge.evaluation.explanation import explain
    from iceman_edge.evaluation.explanation_text import format_explanation

    result = explain(
        Detector.load(args.detector),
        args.capture,
        frame=args.frame,
        incident=args.incident,
        dbc=args.dbc,
        options=read_options(args),
        channel_map=dict(args.map),
        workshop=args.workshop,
    )
    suggested = (args.detector, map_words(args))
    print(json.dumps(result) if args.json else format_explanation(result, *suggested))
    return 0
