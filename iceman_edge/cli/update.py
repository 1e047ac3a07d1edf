import argparse
import json

from iceman_edge.cli.channels import add_map_argument
from iceman_edge.cli.outputs import add_output
from iceman_edge.cli.reading import add_read_arguments, read_options
from iceman_edge.overwriting import DETECTOR

EXAMPLE = "iceman update car.iceman monday.log -o new.iceman"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("detector", metavar="DETECTOR")
    add(
        "captures",
        nargs="*",
        metavar="CAPTURE",
        help="traffic that was fine; with --labels, only the windows labelled benign if there are "
        "any, and never the attack windows",
    )
    add_output(parser, DETECTOR, "-o", "--output", required=True, help="the detector file to write")
    add("--policy", metavar="FILE", help="the whole policy, in place of the detector's")
    add("--keep-all", action="store_true", help="learn even what looks like injection or fuzzing")
    add("--no-sample", action="store_true", help="keep no values of signals for later updates")
    add_map_argument(parser)
    add("--seed", type=int, default=0, help="the same seed gives the same file (default: 0)")
    add("--json", action="store_true", help="print JSON")
    add_read_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from iceman_edge.detector.detector import Detector
    from iceman_edge.detector.difference import differences
    from iceman_edge.updating.pipeline import updated
    from iceman_edge.updating.printing import described, format_update

    old, options = Detector.load(args.detector), read_options(args)
    new, learned = updated(
        old,
        args.captures,
        args.policy,
        args.keep_all,
        not args.no_sample,
        dict(args.map),
        args.seed,
        options,
    )
    changes = differences(old, new)
    new.save(args.output)
    if args.json:
        print(json.dumps(described(old, new, learned, changes)))
    else:
        print(format_update(old, new, learned, changes))
    return 0
