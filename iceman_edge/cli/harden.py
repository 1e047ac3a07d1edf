import argparse

from iceman_edge.cli.hardening import add_hardening_arguments, hardening_options, print_detector

EXAMPLE = "iceman harden model.json labelled.csv -o car.iceman"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model", metavar="MODEL", help="an XGBoost or LightGBM file, or scikit-learn saved by skops"
    )
    add("data", nargs="+", metavar="DATA", help="captures or flow tables, labelled if possible")
    add(
        "--columns",
        metavar="A,B,C",
        help="the model's inputs in order, such as id,dlc,byte0..byte7",
    )
    add("--attack-class", metavar="NAME", help="the model's class that means attack")
    add_hardening_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from iceman_edge.training.pipeline import harden

    choices = {"columns": args.columns, "attack_class": args.attack_class}
    detector = harden(args.model, args.data, **choices, **hardening_options(args))
    detector.save(args.output)
    print_detector(detector, args.json)
    return 0
