import argparse
import json
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from iceman_edge.cli import BAD_INPUT
from iceman_edge.cli.outputs import add_output
from iceman_edge.cli.reading import add_read_arguments, read_options
from iceman_edge.errors import InputError
from iceman_edge.neural import require_extra
from iceman_edge.overwriting import LEVELS, NEURAL_DETECTOR, REPORT

EXAMPLE = "iceman neural train flows.csv -o net.neural"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        one = actions.add_parser(
            name,
            help=summary,
            description=summary.capitalize() + ".",
            epilog=f"example:\n  iceman neural {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        if name != "train":
            one.add_argument("detector", metavar="DETECTOR")
        one.add_argument("tables", nargs=1 if name == "explain" else "+", metavar="TABLE")
        one.add_argument("--json", action="store_true", help="print JSON")
        one.add_argument(
            "--debug", action="store_true", default=argparse.SUPPRESS, help="show tracebacks"
        )
        add_read_arguments(one)
        return one

    one = action("train", "learn both networks from labelled tables", "flows.csv -o net.neural")
    add_output(
        one, NEURAL_DETECTOR, "-o", "--output", required=True, help="the detector file to write"
    )
    one.add_argument(
        "--class-column", metavar="NAME", help="also learn the kinds of attack in this column"
    )
    one.add_argument(
        "--recipe",
        choices=["default", "published"],
        default="default",
        help="published: the paper's, for comparison; far larger and slower",
    )
    one.add_argument(
        "--fpr",
        type=float,
        metavar="SHARE",
        help="the share of benign flows that the guard may flag (default: 0.005)",
    )
    one.add_argument(
        "--seed", type=int, default=0, help="the same seed gives the same file (default: 0)"
    )

    one = action("scan", "give each flow a level", "net.neural today.csv --levels levels.csv")
    add_output(
        one, LEVELS, "--levels", stdout=True, help="write each flow's level and class as CSV"
    )
    add_output(one, REPORT, "--html", help="write a report")
    one.add_argument(
        "--fail-on-alert", action="store_true", help="exit with status 1 if anything is flagged"
    )

    one = action("evaluate", "measure a detector, also under attack", "net.neural test.csv")
    add_output(one, REPORT, "--html", help="write a report")
    one.add_argument("--seed", type=int, default=0, help="of the attacks (default: 0)")

    one = action("explain", "show what each stage goes by", "net.neural today.csv --row 12")
    one.add_argument(
        "--row", type=int, metavar="N", help="explain this flow, from 1, and not the whole table"
    )
    add_output(one, REPORT, "--html", help="write the charts")


def run(args: argparse.Namespace) -> int:
    require_extra()
    actions = {"train": _train, "scan": _scan, "evaluate": _evaluate, "explain": _explain}
    return actions[args.action](args)


def _print(args: argparse.Namespace, found: dict[str, Any], text: Callable[[Any], str]) -> int:
    print(json.dumps(found) if args.json else text(found))
    return 0


def _train(args: argparse.Namespace) -> int:
    from iceman_edge.neural import findings, printing, published, storage, training
    from iceman_edge.neural.examples import read_labelled

    if args.recipe == "published" and args.fpr is not None:
        raise InputError("the published recipe has no threshold for --fpr to set")
    table, kinds = read_labelled(args.tables, read_options(args), args.class_column)
    if args.recipe == "published":
        detector = published.reproduce(table, kinds, seed=args.seed).detector
    else:
        fpr = training.FPR if args.fpr is None else args.fpr
        detector = training.train(table, kinds, fpr=fpr, seed=args.seed)
    storage.save(detector, args.output)
    return _print(args, findings.summarize(detector), printing.summary)


def _scan(args: argparse.Namespace) -> int:
    from iceman_edge.captures.source import open_output
    from iceman_edge.neural import report, storage
    from iceman_edge.neural.scan import LEVELS_HEADER, scan
    from iceman_edge.scanning.printing import document, summary_lines

    detector = storage.load(args.detector)
    with ExitStack() as stack:
        write = stack.enter_context(open_output(args.levels)).write if args.levels else None
        if write:
            write(LEVELS_HEADER)
        scans = [scan(detector, path, read_options(args), write) for path in args.tables]
        results = [result for result, _ in scans]
        errors = [result.error for result in results if result.error]
        if errors and len(results) == 1:
            raise InputError(errors[0])
    if args.html:
        report.write_scan(args.html, detector, scans)
    lines = [line for one in results if not one.error for line in summary_lines(one, "flow")]
    if args.json:
        lines = [json.dumps(document(storage.fingerprint(detector), [results]))]
    print(*lines, sep="\n", file=sys.stderr if args.levels == "-" else sys.stdout)
    for error in errors:
        print(f"iceman: {error}", file=sys.stderr)
    return BAD_INPUT if errors else int(args.fail_on_alert and any(one.alerts for one in results))


def _evaluate(args: argparse.Namespace) -> int:
    from iceman_edge.neural import findings, printing, report, storage
    from iceman_edge.neural.examples import read_labelled

    detector = storage.load(args.detector)
    table, _ = read_labelled(args.tables, read_options(args), encoding=detector.encoding)
    found = findings.evaluate(detector, table, args.seed)
    if args.html:
        report.write_evaluation(args.html, detector, args.tables, found)
    return _print(args, found, printing.evaluation)


def _explain(args: argparse.Namespace) -> int:
    from iceman_edge.neural import findings, printing, report, storage
    from iceman_edge.neural.examples import read_table

    detector = storage.load(args.detector)
    table = read_table(args.tables[0], read_options(args), detector.encoding)
    if args.row is None:
        found = findings.explain_table(detector, table)
    else:
        found = findings.explain_row(detector, table, args.row)
    if args.html:
        report.write_explanation(args.html, detector, args.tables, detector.score(table), found)
    return _print(args, found, printing.explanation)
