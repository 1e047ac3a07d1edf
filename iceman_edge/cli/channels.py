"""The option that matches channels to those of the training captures."""

import argparse


def _pair(text: str) -> tuple[str, str]:
    name, equals, trained = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=TRAINED")
    return name, trained


def add_map_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--map",
        type=_pair,
        action="append",
        default=[],
        metavar="NAME=TRAINED",
        help="the channel of training that a channel stands for; NAME= skips it; repeatable",
    )
