"""The options and the ending that `train` and `harden` share."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from iceman_edge.cli.budgets import add_budget_arguments, budget_of
from iceman_edge.cli.outputs import add_output
from iceman_edge.cli.reading import add_read_arguments, read_options
from iceman_edge.overwriting import DETECTOR

if TYPE_CHECKING:
    from iceman_edge.detector.detector import Detector


def add_hardening_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_output(parser, DETECTOR, "-o", "--output", required=True, help="the detector file to write")
    add_budget_arguments(parser)
    add(
        "--rule",
        choices=["certified", "paper"],
        default="certified",
        help="how regions are made (default: certified)",
    )
    add(
        "--max-regions",
        type=int,
        default=32,
        metavar="N",
        help="the most joint regions (default: 32)",
    )
    add("--seed", type=int, default=0, help="the same seed gives the same file (default: 0)")
    add("--json", action="store_true", help="print JSON")
    add_read_arguments(parser)


def hardening_options(args: argparse.Namespace) -> dict[str, Any]:
    from iceman_edge.budgets.budget import Budget

    return {
        "budget": budget_of(args, Budget()),
        "rule": args.rule,
        "max_regions": args.max_regions,
        "seed": args.seed,
        "options": read_options(args),
    }


def print_detector(detector: "Detector", as_json: bool, each_message: bool = False) -> None:
    from iceman_edge.detector.summary import format_summary, summarize

    print(json.dumps(summarize(detector)) if as_json else format_summary(detector, each_message))
