"""Senders that put a checksum into a payload, by other libraries' code wherever there is some.

The low nibble of byte 1 is the caller's counter.
"""

from functools import reduce
from operator import xor

from crccheck import crc
from e2e import p01, p02, p04, p05, p06, p11

DATA_ID = 0x0A5C
DATA_IDS = bytes(range(11, 250, 15))


def protected(protect, *data_id, **options):
    def seal(data):
        protect(data, *data_id, increment_counter=False, **options)
        return data

    return seal


def last(compute, size=1, order="big"):
    return lambda data: data[:-size] + compute(data[:-size]).to_bytes(size, order)


def nibbles(data):
    return [half for byte in data for half in divmod(byte, 16)]


def volkswagen(data):
    data[0] = crc.Crc8Autosar.calc([*data[1:], DATA_IDS[data[1] & 15]])
    return data


def profile_22(data):
    """Profile 2's CRC, with the header at an offset. Here the counter is the same as byte 1's."""
    data[4] = data[4] & 0xF0 | data[1] & 15
    data[3] = crc.Crc8Autosar.calc([*data[:3], *data[4:], DATA_IDS[data[4] & 15]])
    return data


def hyundai(data):
    value = crc.Crc16Xmodem.calc([*data[2:], *DATA_ID.to_bytes(2, "little")])
    final = {8: 0x5F29, 16: 0x041D, 24: 0x819D, 32: 0x9F5B}.get(len(data), 0)
    return (value ^ final).to_bytes(2, "little") + data[2:]


def crc_of_first_bytes(data):
    data[3] = crc.Crc8SaeJ1850.calc(data[:3])
    return data


def sum_of_some(data):
    data[5] = data[0] + data[2] + data[3] + 9 & 0xFF
    return data


SEALS = {
    "sum": last(lambda data: sum(data) + 0x26 & 0xFF),
    "negated sum": last(lambda data: -sum(data) & 0xFF),
    "XOR": last(lambda data: reduce(xor, data)),
    "nibble sum": last(lambda data: sum(nibbles(data)) & 15),
    "negated nibble sum": last(lambda data: 8 - sum(nibbles(data)) & 15),
    "nibble XOR": last(lambda data: reduce(xor, nibbles(data))),
    "sum of some": sum_of_some,
    "SAE J1850": last(crc.Crc8SaeJ1850.calc),
    "SMBus": last(crc.Crc8Smbus.calc),
    "Nissan": last(crc.Crc(8, 0x85).calc),
    "CRC of the first bytes": crc_of_first_bytes,
    "ID after the payload": last(lambda data: crc.Crc8SaeJ1850.calc([*data, 0x20])),
    "Modbus": last(crc.Crc16Modbus.calc, 2, "little"),
    "CCITT": last(crc.Crc16CcittFalse.calc, 2),
    "Volkswagen": volkswagen,
    "Hyundai CAN FD": hyundai,
    **{
        f"profile 1, {name}": protected(p01.e2e_p01_protect, DATA_ID, data_id_mode=mode)
        for name, mode in {
            "both bytes": p01.E2E_P01_DATAID_BOTH,
            "alternating": p01.E2E_P01_DATAID_ALT,
            "low byte": p01.E2E_P01_DATAID_LOW,
            "nibble": p01.E2E_P01_DATAID_NIBBLE,
        }.items()
    },
    "profile 2": protected(p02.e2e_p02_protect, DATA_IDS),
    "profile 4": protected(p04.e2e_p04_protect, 0x0A0B0C0D),
    "profile 5": protected(p05.e2e_p05_protect, DATA_ID),
    "profile 5, at an offset": protected(p05.e2e_p05_protect, DATA_ID, offset=4),
    "profile 6": protected(p06.e2e_p06_protect, DATA_ID),
    "profile 11, both bytes": protected(p11.e2e_p11_protect, DATA_ID),
    "profile 11, nibble": protected(
        p11.e2e_p11_protect, DATA_ID, data_id_mode=p11.E2E_P11_DATAID_NIBBLE
    ),
    "profile 22": profile_22,
}
