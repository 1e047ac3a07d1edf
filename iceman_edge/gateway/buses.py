"""Which buses to use: python-can's flags and configuration, for one channel or several."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import can
import can.cli
from can.util import cast_from_string, load_config

from iceman_edge.arguments import pair
from iceman_edge.errors import InputError

BUS_FLAGS = ("interface", "bitrate", "fd", "data_bitrate")


@dataclass(frozen=True)
class BusSettings:
    """One channel's name, and its arguments for `can.Bus`."""

    name: str
    config: dict[str, Any]

    @property
    def listens_only(self) -> bool:
        """python-can's word for it, which few of its back ends heed. See `listening`."""
        return self.config.get("state") is can.BusState.PASSIVE

    @property
    def interface(self) -> str:
        return str(self.config["interface"])

    def open(self, **changes: Any) -> can.BusABC:
        try:
            return can.Bus(ignore_config=True, **(self.config | changes))
        except Exception as error:  # Each back end has failures of its own.
            raise self.cannot_open(error) from error

    def cannot_open(self, error: Exception) -> InputError:
        return InputError(f"cannot open {self.interface} channel {self.name}: {cause(error)}")


def cause(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error) or type(error).__name__


def add_bus_arguments(parser: argparse.ArgumentParser) -> None:
    """python-can's flags. Its own --filter and --timing print to stdout, so they are ours."""
    parser.conflict_handler = "resolve"
    can.cli.add_bus_arguments(parser, filter_arg=False)
    group = parser.add_argument_group("channels")
    group.add_argument(
        "-c",
        "--channel",
        action="append",
        help="such as can0; for several, repeat the flag or separate them with commas",
    )
    group.add_argument(
        "--timing",
        nargs="+",
        type=pair,
        default=[],
        metavar="NAME=VALUE",
        help="bit timing, as in python-can: f_clock=8000000 brp=2 tseg1=5 tseg2=2 sjw=2 ...",
    )
    group.add_argument(
        "--filter",
        action="extend",
        nargs="+",
        default=[],
        metavar="ID:MASK",
        help="use only frames that pass one of these, as in candump; ID~MASK is the inverse",
    )


def bus_settings(args: argparse.Namespace) -> list[BusSettings]:
    """The flags, completed from python-can's environment variables and files."""
    given = {"single_handle": True} | {
        name: getattr(args, name) for name in BUS_FLAGS if name in args
    }
    given |= dict(args.timing) | getattr(args, "bus_kwargs", {})
    if getattr(args, "listen_only", False):
        given["state"] = can.BusState.PASSIVE
    try:
        config: dict[str, Any] = dict(load_config(config=given))
    except can.CanInterfaceNotImplementedError as error:
        problem = "no interface was given" if '"None"' in str(error) else str(error)
        raise InputError(f"{problem}: choose one with -i or CAN_INTERFACE") from error
    except Exception as error:  # The files are read by configparser, and CAN_CONFIG by json.
        raise InputError(f"python-can's configuration: {error}") from error
    if args.timing and "timing" not in config:
        raise InputError("--timing: the parameters are incomplete or out of range")

    channels = args.channel or [config["channel"]]
    if channels == [None]:
        if config["interface"] == "socketcan":
            raise InputError("choose a channel with -c or CAN_CHANNEL")
        return [BusSettings(config["interface"], config)]
    names = [name.strip() for channel in channels for name in str(channel).split(",")]
    if "" in names or len(set(names)) < len(names):
        raise InputError(f"name each channel once, not {','.join(names)!r}")
    return [BusSettings(name, config | {"channel": cast_from_string(name)}) for name in names]


def check_map(given: dict[str, str], names: Sequence[str]) -> None:
    for name in given:
        if name not in names:
            raise InputError(f"--map: there is no channel {name}, only {', '.join(names)}")
