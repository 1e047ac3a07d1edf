"""Traffic that other people's stacks make is followed without a false protocol error."""

import time

import isotp
import j1939
import numpy as np
import pytest
import udsoncan
from j1939.j1939_21 import J1939_21
from udsoncan import services

from iceman_edge.checks.diagnostics import services as ours
from iceman_edge.checks.j1939 import groups
from tests.protocols.traffic import car, car_profile, judged, spaced, truck, truck_profile

MODES = isotp.AddressingMode


def test_our_services_have_udsoncans_numbers():
    theirs = {c.request_id(): c.__name__ for c in udsoncan.BaseService.BaseService.__subclasses__()}
    assert len(theirs) >= 26
    assert {number: ours.NAMED[number][0] for number in theirs} == theirs


def test_our_commands_have_can_j1939s_numbers():
    for number, (name, _) in groups.NAMED.items():
        if name.startswith("DM"):
            assert getattr(j1939.ParameterGroupNumber.PGN, f"DM{int(name[2:]):02}") == number


def reflash():
    """Requests, with the size of each answer."""
    block = udsoncan.MemoryLocation(0x8000, 0x3000, 32, 32)
    talk = [
        (services.DiagnosticSessionControl.make_request(3), 6),
        (services.ReadDTCInformation.make_request(2, status_mask=0xFF), 700),
        (services.ControlDTCSetting.make_request(2), 2),
        (services.CommunicationControl.make_request(3, 1), 2),
        (services.DiagnosticSessionControl.make_request(2), 6),
        (services.SecurityAccess.make_request(1, services.SecurityAccess.Mode.RequestSeed), 18),
        (
            services.SecurityAccess.make_request(
                2, services.SecurityAccess.Mode.SendKey, bytes(16)
            ),
            2,
        ),
        (services.RoutineControl.make_request(0xFF00, 1, bytes(9)), 5),
        (services.RequestDownload.make_request(block), 4),
        *[
            (services.TransferData.make_request(n, bytes(size)), 2)
            for n, size in enumerate(SIZES, 1)
        ],
        (services.RequestTransferExit.make_request(), 1),
        (services.RoutineControl.make_request(0xFF01, 1), 5),
        (services.ECUReset.make_request(1), 2),
        (services.ClearDiagnosticInformation.make_request(), 1),
        (services.TesterPresent.make_request(), 2),
    ]
    return [(request.get_payload(), size) for request, size in talk]


SIZES = [4093, 4100, *range(1, 70)]


def over_iso_tp(addresses, params, talk):
    lines, inboxes = [], ([], [])

    def stack(side):
        def send(message):
            inboxes[1 - side].append(message)
            lines.append((message.arbitration_id, bytes(message.data).hex()))

        def receive(timeout):
            return inboxes[side].pop(0) if inboxes[side] else None

        settings = {"max_frame_size": 9999, **params}
        return isotp.TransportLayerLogic(receive, send, addresses[side], params=settings)

    stacks = stack(0), stack(1)
    for request, size in talk:
        answer = bytes([request[0] | 0x40, *request[1:2]]).ljust(size, b"\x01")[:size]
        for side, message in enumerate((request, answer)):
            stacks[side].send(message)
            for _ in range(9999):
                if stacks[1 - side].available():
                    break
                stacks[side].process(), stacks[1 - side].process()
            assert stacks[1 - side].recv() == message
    return lines


def pair(mode, one, other, **more):
    if mode == MODES.NormalFixed_29bits:
        ends = ((one, other), (other, one))
        return [isotp.Address(mode, target_address=a, source_address=b) for a, b in ends]
    return [isotp.Address(mode, a, b, **more) for a, b in ((one, other), (other, one))]


ADDRESSES = {
    "known": pair(MODES.Normal_11bits, 0x7E4, 0x7EC),
    "maker's": pair(MODES.Normal_11bits, 0x726, 0x72E),
    "29 bits": pair(MODES.NormalFixed_29bits, 0x28, 0xF5),
    "extended": pair(MODES.Extended_11bits, 0x750, 0x758, target_address=64, source_address=64),
}
PARAMS = {
    "padded": {"tx_padding": 0xCC, "blocksize": 0},
    "bare": {"blocksize": 1},
    "fd": {"can_fd": True, "tx_data_length": 64, "blocksize": 8},
    "short fd": {"can_fd": True, "tx_data_length": 12, "tx_padding": 0},
}


@pytest.mark.parametrize("params", PARAMS)
@pytest.mark.parametrize("addresses", ADDRESSES)
def test_a_whole_reflash(addresses, params):
    lines = spaced(3, 0.0005, *over_iso_tp(ADDRESSES[addresses], PARAMS[params], reflash()))
    levels, reasons = judged(car_profile(), car(4), lines)
    urgent = [reason for level, reason in zip(levels, reasons, strict=True) if level == 1]
    named = {reason[reason.rindex("0x") :][:4] for reason in urgent}
    assert named == {
        f"0x{n:X}" for n in (0x85, 0x28, 0x10, 0x27, 0x31, 0x34, 0x36, 0x37, 0x11, 0x14)
    }
    # A workshop would still be told of any breach of the protocol, or any unknown ID.
    assert 1 not in judged(car_profile(), car(4), lines, workshop=True)[0]
    assert not any("sweep" in reason for reason in reasons)


@pytest.mark.parametrize("burst", [1, 5, 255])
def test_transfers_of_can_j1939(burst):
    lines, queue, received = [], [], []

    def stack(address):
        def send(identifier, extended, data):
            lines.append((identifier, bytes(data).hex()))
            queue.append((address, identifier, list(data)))

        def deliver(priority, pgn, source, target, timestamp, data):
            received.append(len(data))

        made = J1939_21(send, lambda: None, deliver, burst, None, None, lambda to: to == address)
        made._minimum_tp_bam_dt_interval = 0  # The constructor drops any but the default.
        return made

    stacks, sizes = {0x00: stack(0x00), 0x17: stack(0x17)}, [9, 14, 15, 100, 1785]
    for count, (size, target) in enumerate((n, to) for n in sizes for to in (0x17, 0xFF)):
        stacks[0].send_pgn(0, 0xEF, target, 6, 0, [1] * size, 0, None)
        for _ in range(9999):
            stacks[0].async_job_thread(time.time() + 1e-3)
            if len(received) > count and not queue:
                break
            while queue:
                source, identifier, data = queue.pop(0)
                stacks[0x17 - source].notify(identifier, data, 0)
    assert received == np.repeat(sizes, 2).tolist()
    assert set(judged(truck_profile(), truck(4), spaced(3, 0.01, *lines))[0]) == {0}
