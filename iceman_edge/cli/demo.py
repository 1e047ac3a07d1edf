import argparse
import json
from pathlib import Path
from typing import Any

EXAMPLE = "iceman demo -o iceman-demo"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        type=Path,
        default="iceman-demo",
        metavar="DIR",
        help="where its files go (default: %(default)s)",
    )
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from iceman_edge import demo

    document: dict[str, Any] = {}
    for story, facts in demo.run(args.output):
        document |= facts
        if not args.json:
            print(story, end="\n\n", flush=True)
    if args.json:
        print(json.dumps(document))
    return 0
