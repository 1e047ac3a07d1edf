import argparse
import re

from iceman_edge.cli.hardening import add_hardening_arguments, hardening_options, print_detector

EXAMPLE = "iceman train drive1.log drive2.log --dbc car.dbc -o car.iceman"


def _size(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+) ?([km]?)i?b?", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 32768 or 32k")
    return int(match[1]) << {"": 0, "k": 10, "m": 20}[match[2]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("captures", nargs="+", metavar="CAPTURE", help="clean or labelled traffic, or flow tables")
    add("--dbc", metavar="FILE", help="a DBC, ARXML, KCD or SYM file, for names and bounds")
    add("--policy", metavar="FILE", help="the IDs, rates and diagnostic services that you allow")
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
    add("--max-flash", type=_size, metavar="BYTES", help="shrink the detector until its C fits")
    add("--max-ram", type=_size, metavar="BYTES", help="the same for its state; 4k is 4096")
    add("--keep-all", action="store_true", help="leave nothing out, and merge different buses")
    add_hardening_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from iceman_edge.jit.sharing import helped_by
    from iceman_edge.training.pipeline import train

    names = ("dbc", "features", "model", "trees", "depth", "false_alarms", "max_flash", "max_ram")
    choices = {name: getattr(args, name) for name in names}
    choices["policy"] = args.policy
    choices |= {"keep_all": args.keep_all, **hardening_options(args)}
    with helped_by("iceman_edge.training.warming"):
        detector = train(args.captures, **choices)
    detector.save(args.output)
    print_detector(detector, args.json)
    return 0
