"""The option that matches channels to those of the training captures."""

import argparse

from iceman_edge.arguments import pair


def add_map_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--map",
        type=pair,
        action="append",
        default=[],
        metavar="NAME=TRAINED",
        help="the channel of training that a channel stands for; NAME= skips it; repeatable",
    )


def map_words(args: argparse.Namespace) -> list[str]:
    """The option as it was given, for a command that is suggested."""
    return [f"--map={name}={trained}" for name, trained in args.map]
