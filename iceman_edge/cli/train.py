import argparse

from iceman_edge.cli.hardening import add_hardening_arguments, hardening_options, print_detector
from iceman_edge.files import check_output

EXAMPLE = "iceman train drive1.log drive2.log --dbc car.dbc -o car.iceman"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("captures", nargs="+", metavar="CAPTURE", help="clean or labelled traffic, or flow tables")
    add("--dbc", metavar="FILE", help="names, cycle times and signal bounds")
    add(
        "--features",
        choices=["bus", "frame"],
        default="bus",
        help="against a learned profile (default), or ID and bytes alone",
    )
    add("--model", choices=["xgboost", "forest"], default="xgboost", help="(default: xgboost)")
    add("--trees", type=int, default=50, metavar="N", help="(default: 50)")
    add("--depth", type=int, metavar="N", help="(default: 6, or 10 for a forest)")
    add(
        "--false-alarms",
        type=float,
        default=1.0,
        metavar="N",
        help="the budget of false incidents an hour (default: 1)",
    )
    add_hardening_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from iceman_edge.training.pipeline import train

    check_output(args.output, [*args.captures, args.dbc])
    names = ("dbc", "features", "model", "trees", "depth", "false_alarms")
    choices = {name: getattr(args, name) for name in names}
    detector = train(args.captures, **choices, **hardening_options(args))
    detector.save(args.output)
    print_detector(detector, args.json)
    return 0
