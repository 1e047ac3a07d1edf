import argparse
import json
from pathlib import Path
from typing import Any

from iceman_edge.cli.outputs import add_output

EXAMPLE = "iceman demo -o iceman-demo"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output(
        parser,
        None,
        "-o",
        "--output",
        type=Path,
        default="iceman-demo",
        help="where its files go (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from iceman_edge import demo

    document: dict[str, Any] = {}
    for story, facts in demo.run(args.output, args.guard):
        document |= facts
        if not args.json:
            print(story, end="\n\n", flush=True)
    if args.json:
        print(json.dumps(document))
    return 0
