import argparse
import json

from iceman_edge.cli.attacking import add_attacking_arguments, budget_against
from iceman_edge.cli.outputs import add_output
from iceman_edge.cli.reading import read_options
from iceman_edge.overwriting import LABELLED

EXAMPLE = "iceman attack car.iceman spoofing.csv --plain -o evasive.csv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("detector", metavar="DETECTOR", help="a detector file")
    add("capture", metavar="CAPTURE", help="a labelled capture or flow table")
    add_output(
        parser, LABELLED, "-o", "--output", required=True, help="the labelled .csv file to write"
    )
    add("--plain", action="store_true", help="aim at the ensemble alone, not at its regions too")
    add("--slow-lie", action="store_true", help="write the largest lie in a signal that passes")
    add_attacking_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from iceman_edge.detector.detector import Detector
    from iceman_edge.evaluation.files import attack_file
    from iceman_edge.evaluation.text import format_attack

    detector = Detector.load(args.detector)
    choices = (budget_against(detector, args), args.plain, args.effort, args.seed, args.slow_lie)
    options, channel_map = read_options(args), dict(args.map)
    result = attack_file(detector, args.capture, args.output, options, channel_map, *choices)
    print(json.dumps(result) if args.json else format_attack(result))
    return 0
