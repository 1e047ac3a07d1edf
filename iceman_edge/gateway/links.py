"""What Linux says of a network interface, asked over rtnetlink, which needs no privilege."""

import os
import socket
import struct
from dataclasses import dataclass

RTM_GETLINK = 18
NLMSG_ERROR = 2
NLM_F_REQUEST = 1
IFLA_LINKINFO = 18
IFLA_INFO_KIND, IFLA_INFO_DATA = 1, 2
IFLA_CAN_CTRLMODE = 5
CAN_CTRLMODE_LISTENONLY = 0x02
ATTRIBUTE_TYPE = 0x3FFF
IFF_RUNNING = 0x40

MESSAGE = struct.Struct("IHHII")  # length, type, flags, sequence, port
INTERFACE = struct.Struct("BHiII")  # family, type, index, flags, changed
ATTRIBUTE = struct.Struct("HH")  # length, type
CONTROL_MODE = struct.Struct("II")  # mask, flags


@dataclass(frozen=True)
class Link:
    """`kind` is what `ip link add ... type` takes, such as "can" or "vcan"; it may be empty."""

    kind: str
    running: bool
    listens_only: bool = False


def link(name: str) -> Link:
    request = INTERFACE.pack(socket.AF_UNSPEC, 0, socket.if_nametoindex(name), 0, 0)
    header = MESSAGE.pack(MESSAGE.size + len(request), RTM_GETLINK, NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as route:
        route.send(header + request)
        return parse_link(route.recv(1 << 16))


def parse_link(reply: bytes) -> Link:
    if MESSAGE.unpack_from(reply)[1] == NLMSG_ERROR:
        code = -struct.unpack_from("i", reply, MESSAGE.size)[0]
        raise OSError(code, os.strerror(code))
    flags = INTERFACE.unpack_from(reply, MESSAGE.size)[3]
    details = _attribute(reply[MESSAGE.size + INTERFACE.size :], IFLA_LINKINFO)
    kind = _attribute(details, IFLA_INFO_KIND).rstrip(b"\0").decode()
    mode = kind == "can" and _attribute(_attribute(details, IFLA_INFO_DATA), IFLA_CAN_CTRLMODE)
    listens_only = mode and CONTROL_MODE.unpack_from(mode)[1] & CAN_CTRLMODE_LISTENONLY
    return Link(kind, bool(flags & IFF_RUNNING), bool(listens_only))


def _attribute(attributes: bytes, wanted: int) -> bytes:
    while attributes:
        length, kind = ATTRIBUTE.unpack_from(attributes)
        if kind & ATTRIBUTE_TYPE == wanted:
            return attributes[ATTRIBUTE.size : length]
        attributes = attributes[(length + 3) & ~3 :]
    return b""
