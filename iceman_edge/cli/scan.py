import argparse
import json
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from typing import TYPE_CHECKING, TextIO

from iceman_edge.cli import BAD_INPUT, INTERRUPTED
from iceman_edge.cli.channels import add_map_argument, map_words
from iceman_edge.cli.outputs import add_output
from iceman_edge.cli.reading import add_read_arguments, read_options
from iceman_edge.errors import InputError
from iceman_edge.overwriting import LEVELS, REPORT

if TYPE_CHECKING:
    from iceman_edge.detector.monitor import Update

EXAMPLE = "iceman scan car.iceman monday.log tuesday.blf --levels levels.csv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("detector", metavar="DETECTOR")
    add("captures", nargs="+", metavar="CAPTURE", help="a file, or - for candump lines on stdin")
    add_output(parser, LEVELS, "--levels", stdout=True, help="write each frame's level as CSV")
    add_output(parser, REPORT, "--html", help="write a report as one page")
    add("--fail-on-alert", action="store_true", help="exit with status 1 if anything is flagged")
    add("--continuous", action="store_true", help="the files are pieces of one log, oldest first")
    add("--workshop", action="store_true", help="expect diagnostics, and record them at level 3")
    add_map_argument(parser)
    add("--jobs", type=int, metavar="N", help="scan N files at once; -1 for one on each core")
    add("--dask", metavar="ADDRESS", help="scan on the workers of this Dask scheduler")
    style = parser.add_mutually_exclusive_group().add_argument
    style("--json", action="store_true", help="print one JSON object at the end")
    style("--jsonl", action="store_true", help="print incidents as `watch --json` does")
    add_read_arguments(parser)


def _say(args: argparse.Namespace, line: str, stream: TextIO) -> None:
    """Print. If the reader leaves, as `head` does, files and the exit status are still owed.

    A scan of standard input ends there, because it might otherwise never end.
    """
    try:
        print(line, file=stream, flush=True)
    except BrokenPipeError:
        if "-" in args.captures or not (args.levels or args.html or args.fail_on_alert):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _announcer(
    args: argparse.Namespace, detector_hash: str, text: TextIO
) -> "Callable[[Update], None] | None":
    """Prints incidents as they happen, where the output is a stream."""
    from iceman_edge.alerts import ecs
    from iceman_edge.alerts.events import Alert
    from iceman_edge.scanning.printing import incident_line

    numbers = count(1)

    def as_json(update: "Update") -> None:
        for opened, incidents in ((True, update.opened), (False, update.closed)):
            for incident in incidents:
                _say(args, ecs.line(Alert(incident, opened, detector_hash)), sys.stdout)

    def as_text(update: "Update") -> None:
        for incident in update.opened:
            _say(args, incident_line(next(numbers), incident, incident.start != 0, False), text)

    return as_json if args.jsonl else as_text if "-" in args.captures and not args.json else None


def run(args: argparse.Namespace) -> int:
    from iceman_edge.captures.options import DEFAULTS
    from iceman_edge.captures.source import open_output
    from iceman_edge.detector.detector import Detector
    from iceman_edge.scanning import printing
    from iceman_edge.scanning.fleet import dask_cluster, scan_files
    from iceman_edge.scanning.scan import Scanner

    if args.levels == "-" and args.jsonl:
        raise InputError("--levels - and --jsonl cannot share standard output")
    detector = Detector.load(args.detector)
    if args.workshop:
        detector.require_workshop_mode()
    scanner = Scanner(detector, read_options(args), dict(args.map), bool(args.html), args.workshop)
    noun = detector.features.noun
    text = sys.stderr if args.jsonl or args.levels == "-" else sys.stdout
    args.stopping.finishes = bool(args.levels or args.html)
    announce, results = _announcer(args, detector.hash, text), []
    with ExitStack() as stack:
        levels = args.levels and stack.enter_context(open_output(args.levels))
        if args.dask:
            stack.enter_context(dask_cluster(args.dask))
        jobs = -1 if args.dask and args.jobs is None else args.jobs
        found = scan_files(scanner, args.captures, levels, announce, jobs, args.continuous)
        logs = []
        for log in [list(found)] if args.continuous else ([result] for result in found):
            logs.append(log)
            results += log
            if not args.json:
                for line in [] if announce else printing.incident_lines(log):
                    _say(args, line, text)
                for result in log:
                    if result.frames or not result.error:
                        _say(args, "\n".join(printing.summary_lines(result, noun)), text)
            if log[-1].interrupted:
                break
        if args.json:
            _say(args, json.dumps(printing.document(detector.hash, logs)), text)
        elif not (announce or args.continuous):
            lines, options = printing.shared_lines(logs), map_words(args)
            if scanner.options == DEFAULTS:
                options += ["--workshop"] * args.workshop
                lines += printing.next_step(args.detector, results, options)
            for line in lines:
                _say(args, line, text)
        if args.html and any(result.frames for result in results):
            from iceman_edge.evaluation.report import write_report

            write_report(args.html, detector, [r.survey for r in results if r.survey])
        errors = [result.error for result in results if result.error]
        if errors and len(args.captures) == 1:
            raise InputError(errors[0])
    for error in errors:
        print(f"iceman: {error}", file=sys.stderr)
    if errors or results[-1].interrupted:
        return BAD_INPUT if errors else INTERRUPTED
    return int(args.fail_on_alert and any(result.alerts for result in results))
