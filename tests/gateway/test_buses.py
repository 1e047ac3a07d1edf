import argparse

import can
import pytest

from iceman_edge.captures.messages import from_messages
from iceman_edge.errors import InputError
from iceman_edge.gateway.buses import add_bus_arguments, bus_settings
from iceman_edge.gateway.filters import Filters


def settings(*words):
    parser = argparse.ArgumentParser()
    add_bus_arguments(parser)
    return bus_settings(parser.parse_args(words))


def test_flags_reach_every_channel():
    words = "-i kvaser -c 0,1 -c 2 -b 250000 --fd --bus-kwargs state=PASSIVE"
    buses = settings(*words.split())
    assert [bus.config["channel"] for bus in buses] == [0, 1, 2]
    for config in (bus.config for bus in buses):
        assert (config["bitrate"], config["fd"]) == (250_000, True)
        assert config["state"] is can.BusState.PASSIVE


def test_the_environment_and_canrc_fill_in_what_flags_leave_out(monkeypatch, tmp_path):
    (tmp_path / ".canrc").write_text(
        "[default]\ninterface = virtual\nchannel = a\nbitrate = 125000"
    )
    assert [(bus.interface, bus.name) for bus in settings()] == [("virtual", "a")]
    monkeypatch.setenv("CAN_CHANNEL", "b,c")
    assert [bus.name for bus in settings()] == ["b", "c"]
    (bus,) = settings("-c", "d")
    assert (bus.name, bus.config["bitrate"]) == ("d", 125_000)


def test_timing_is_python_cans():
    timing = "f_clock=8000000 brp=2 tseg1=5 tseg2=2 sjw=2 nof_samples=1"
    (bus,) = settings("-i", "virtual", "--timing", *timing.split())
    assert bus.config["timing"].bitrate == 500_000


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("-c can0", "no interface was given: choose one with -i or CAN_INTERFACE"),
        ("-i socketcan", "-c or CAN_CHANNEL"),
        ("-i virtual -c a,a", "each channel once"),
        ("-i virtual -c a,", "each channel once"),
        ("-i virtual --timing brp=2", "incomplete"),
        ("-i virtual --bus-kwargs state=ASLEEP", "configuration"),
    ],
)
def test_bad_flags_are_named(words, advice):
    with pytest.raises(InputError, match=advice):
        settings(*words.split())


@pytest.mark.parametrize(
    ("filters", "passed"),
    [
        ([], "abcde"),
        (["100:7FF"], "acde"),
        (["100~7FF"], "be"),
        (["100:C00007FF"], "ae"),
        (["00000100:DFFFFFFF"], "ce"),
        (["101:7FF,40000000:40000000"], "bde"),
        (["0~0"], "e"),
    ],
)
def test_filters(filters, passed):
    """hil/vcan/test_levels.py holds them equal to candump's."""
    standard = {"is_extended_id": False}
    frames = from_messages(
        [
            can.Message(0, 0x100, **standard),
            can.Message(1, 0x101, **standard),
            can.Message(2, 0x100),
            can.Message(3, 0x100, is_remote_frame=True, **standard),
            can.Message(4, 0x040, is_error_frame=True),
        ]
    )
    kept = Filters(filters).apply(frames)
    assert "".join("abcde"[time // 1_000_000] for time in kept.time) == passed


@pytest.mark.parametrize("text", ["100", "100:", "xyz:7FF", "123456789:0"])
def test_a_bad_filter_is_named(text):
    with pytest.raises(InputError, match=f"--filter {text}:"):
        Filters([text])
