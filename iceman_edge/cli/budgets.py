"""The options that state an attacker's budget."""

import argparse

from iceman_edge.bus.budget import Budget


def add_budget_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--budget", type=int, metavar="N|FILE", help="how far an attacker moves each byte")
    add(
        "--epsilon",
        type=float,
        metavar="E",
        help="the same, as a share of each byte's or column's range",
    )


def budget_of(args: argparse.Namespace, default: Budget) -> Budget:
    if args.epsilon is not None:
        return Budget.of_epsilon(args.epsilon)
    return default if args.budget is None else Budget(args.budget)
