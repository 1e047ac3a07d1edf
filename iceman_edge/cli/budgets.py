"""The options that state an attacker's budget."""

import argparse
import re

from iceman_edge.budgets.budget import Budget
from iceman_edge.budgets.budget_file import as_budget
from iceman_edge.errors import InputError
from iceman_edge.profile.profile import Profile


def add_budget_arguments(parser: argparse.ArgumentParser, default: str = "4") -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--budget",
        metavar="N|FILE",
        help=f"how far an attacker moves each byte, or a TOML file (default: {default})",
    )
    add(
        "--epsilon",
        type=float,
        metavar="E",
        help="the same, as a share of each byte's or column's range",
    )


def budget_of(args: argparse.Namespace, default: Budget, profile: Profile | None = None) -> Budget:
    """Names in a budget file are those of the command's `--dbc`, or of a detector's `profile`."""
    if args.epsilon is not None:
        return Budget.of_epsilon(args.epsilon)
    if args.budget is None:
        return default
    if re.fullmatch(r"[-+]?[0-9]{1,9}", args.budget):
        return Budget(int(args.budget))
    if re.fullmatch(r"[-+]?[0-9]*[.,][0-9]+", args.budget):
        raise InputError(f"--budget is a whole number, not {args.budget}; a share is --epsilon")
    return as_budget(args.budget, getattr(args, "dbc", None) or profile)
