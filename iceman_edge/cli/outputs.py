"""The options that name outputs. Declaring one here is what puts it under `overwriting`'s rule."""

import argparse
from pathlib import Path
from typing import Any

from iceman_edge.errors import InputError
from iceman_edge.overwriting import Guard, Kind

_STDIN = 0


def add_output(
    parser: argparse.ArgumentParser,
    kind: Kind | None,
    *flags: str,
    stdout: bool = False,
    **options: Any,
) -> None:
    """Without a `kind` it is a folder, whose files the command shows to `args.guard` itself.

    `stdout` says that the command takes "-" for standard output.
    """
    action = parser.add_argument(*flags, **{"metavar": "FILE" if kind else "DIR", **options})
    if not (outputs := parser.get_default("outputs")):
        parser.set_defaults(outputs=(outputs := {}), parser=parser)
        parser.add_argument(
            "--force", action="store_true", help="replace a file that Iceman did not write"
        )
    outputs[action] = kind, stdout


def check_outputs(args: argparse.Namespace) -> None:
    """Every other argument that names a file counts as an input, and so does standard input."""
    if "outputs" not in args:
        return
    inputs: list[str | Path | int] = [_STDIN]
    for action in args.parser._actions:
        if action not in args.outputs and not action.choices:
            value = getattr(args, action.dest, None)
            values = value if isinstance(value, list) else [value]
            inputs += [item for item in values if isinstance(item, str | Path)]
    args.guard = Guard(inputs, args.force)
    taken: dict[Path, str] = {}
    for action, (kind, stdout) in args.outputs.items():
        path, flag = getattr(args, action.dest), action.option_strings[-1]
        if str(path) == "-":
            if not stdout:
                raise InputError(f"{flag} needs a name, and cannot be standard output")
        elif kind and path is not None:
            args.guard.check(path, kind)
            if (other := taken.setdefault(Path(path).resolve(), flag)) != flag:
                raise InputError(f"{path}: {other} and {flag} need different files")
