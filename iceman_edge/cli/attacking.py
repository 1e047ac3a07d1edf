"""The options that `attack` and `evaluate` share."""

import argparse
from typing import TYPE_CHECKING

from iceman_edge.cli.budgets import add_budget_arguments, budget_of
from iceman_edge.cli.channels import add_map_argument
from iceman_edge.cli.reading import add_read_arguments
from iceman_edge.errors import InputError

if TYPE_CHECKING:
    from iceman_edge.budgets.budget import Budget
    from iceman_edge.detector.detector import Detector


def add_attacking_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_budget_arguments(parser, "the detector's")
    add(
        "--effort",
        type=float,
        default=1.0,
        metavar="X",
        help="search this many times as long against bus features (default: 1)",
    )
    add("--seed", type=int, default=0, help="the same seed gives the same attack (default: 0)")
    add_map_argument(parser)
    add("--json", action="store_true", help="print JSON")
    add_read_arguments(parser)


def budget_against(detector: "Detector", args: argparse.Namespace) -> "Budget":
    if detector.features.kind == "flow" and (args.budget or "").isdigit():
        raise InputError("flows have no bytes; state their budget with --epsilon")
    return budget_of(args, detector.budget, detector.features.profile)
