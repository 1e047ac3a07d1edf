"""The `iceman` command.

Each command is a module with `EXAMPLE`, `add_arguments(parser)` and `run(args)`, which returns the
exit status. It declares its outputs with `outputs.add_output`. Only the chosen one is imported,
so that `iceman --help` loads no library.
"""

import argparse
import atexit
import gc
import logging
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from iceman_edge.cli.outputs import check_outputs
from iceman_edge.cli.stopping import Stopping
from iceman_edge.errors import InputError, describe

COMMANDS = {
    "demo": "run the whole job on a simulated vehicle",
    "inspect": "describe a capture or a detector",
    "convert": "rewrite a capture in another format",
    "train": "learn a detector from captures",
    "harden": "make a detector from a model that you trained",
    "update": "add clean captures, or a policy, to a detector",
    "diff": "show what one detector trusts or checks that another does not",
    "scan": "find incidents in captures",
    "watch": "find incidents on a live bus",
    "replay": "send a capture with its own timing",
    "attack": "rewrite a capture's attack frames to evade a detector",
    "evaluate": "measure a detector on labelled captures",
    "explain": "show why frames were flagged",
    "codegen": "write a detector as C",
    "measure": "cross-compile a detector and run it on an emulated core",
    "neural": "train and use the neural detector for flow tables",
}
BAD_INPUT = 2
CRASHED = 70  # EX_SOFTWARE of sysexits.h
INTERRUPTED = 130


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="iceman", description="Intrusion detection for CAN buses, hardened against evasion."
    )
    if chosen == "--version":
        from importlib.metadata import version  # slow to import

        parser.add_argument("--version", action="version", version=version("iceman-edge"))
    else:
        parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=summary[0].upper() + summary[1:] + ".",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        if name == chosen:
            module = import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.add_argument("--debug", action="store_true", help="show tracebacks")
            command.epilog = f"example:\n  {module.EXAMPLE}"
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # Spares the collector its passes over all that the libraries build, at the start and the end.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    words = list(sys.argv[1:] if argv is None else argv)
    logging.basicConfig(format="iceman: %(message)s")
    logging.getLogger("iceman_edge.jit").setLevel(logging.INFO)
    stopping = Stopping()
    try:
        with stopping.armed(until_exit=argv is None):
            args = _parser(words[0] if words else None).parse_args(words)
            args.stopping = stopping
            check_outputs(args)
            status: int = args.run(args)
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout once more on exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    except KeyboardInterrupt:
        status = INTERRUPTED
    except SystemExit:
        raise
    except BaseException as error:  # A panic in a Rust library is no Exception.
        # A library may turn the exception of a signal into any other.
        status = stopping.status or _failed(error, "--debug" in words)
    return stopping.status or status


def _failed(error: BaseException, debug: bool) -> int:
    """Python's own status for an exception is 1, which here means an alert."""
    expected = isinstance(error, InputError | OSError)
    with suppress(OSError):
        if debug:
            traceback.print_exception(error)
        elif expected:
            print(f"iceman: {describe(error)}", file=sys.stderr)
        else:
            what = f"{type(error).__name__}: {describe(error)}".removesuffix(": ")
            print(f"iceman: crashed with {what}; --debug shows where", file=sys.stderr)
    return BAD_INPUT if expected else CRASHED
