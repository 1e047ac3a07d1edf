import argparse
import json

from iceman_edge.cli.attacking import add_attacking_arguments, budget_against
from iceman_edge.cli.outputs import add_output
from iceman_edge.cli.reading import read_options
from iceman_edge.overwriting import REPORT

EXAMPLE = "iceman evaluate car.iceman spoofing.csv clean.log --html report.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("detector", metavar="DETECTOR", help="a detector file")
    add("captures", nargs="+", metavar="CAPTURE", help="labelled or clean data, not trained on")
    add_output(parser, REPORT, "--html", help="also write a report as one page")
    add_attacking_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from iceman_edge.detector.detector import Detector
    from iceman_edge.evaluation.files import evaluate_files
    from iceman_edge.evaluation.text import format_evaluation

    detector = Detector.load(args.detector)
    choices = (budget_against(detector, args), args.effort, args.seed)
    options, channel_map = read_options(args), dict(args.map)
    result = evaluate_files(detector, args.captures, args.html, options, channel_map, *choices)
    print(json.dumps(result) if args.json else format_evaluation(result))
    return 0
