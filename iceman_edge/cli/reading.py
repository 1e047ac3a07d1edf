"""The options of every command that reads captures or flow tables."""

import argparse
from dataclasses import fields

from iceman_edge.captures.options import BASES, TIME_UNITS, ReadOptions


def add_read_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "reading", "Known formats need none of these. A COLUMN is a header, or a number from 1."
    )
    add = group.add_argument
    add("--labels", metavar="FILE", help="label the frames by this file of attack windows")
    for name, holds in (
        ("time", "the time"),
        ("id", "the CAN ID"),
        ("length", "the length or DLC"),
        ("channel", "the channel"),
        ("label", "the label"),
    ):
        add(f"--{name}-column", metavar="COLUMN", help=f"the column that holds {holds}")
    for flag, metavar, summary in (
        ("--data-columns", "COLUMNS", "one column of bytes, or one for each: A,B,C or FIRST..LAST"),
        ("--ignore-columns", "COLUMNS", "columns to leave out: A,B,C"),
    ):
        add(flag, metavar=metavar, help=summary, action="extend", type=_items)
    add("--base", choices=["hex", "dec"], help="the base of IDs, and of columns of one byte")
    add("--data-base", choices=list(BASES), help="the base of the data, where it differs")
    add("--time-unit", choices=list(TIME_UNITS), help="the unit of the time column")
    add("--time-deltas", action="store_true", help="each time counts from the frame before")
    add(
        "--skip-damaged", action="store_true", help="read on past damage in a capture, and count it"
    )
    for kind, summary in (
        ("attack", "a label that means attack, or '*' for all that are not benign; repeatable"),
        ("benign", "a label that means benign; repeatable"),
    ):
        add(
            f"--{kind}-label", dest=f"{kind}_labels", metavar="LABEL", action="append", help=summary
        )


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def read_options(args: argparse.Namespace) -> ReadOptions:
    given = {field.name: getattr(args, field.name) for field in fields(ReadOptions)}
    for name, value in given.items():
        given[name] = tuple(value) if isinstance(value, list) else value
    return ReadOptions(**{name: value for name, value in given.items() if value is not None})
