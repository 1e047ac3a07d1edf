"""Finds candump's lines among what a terminal saves with them: colours, banners and prompts."""

import re

from iceman_edge.captures.omissions import Omissions
from iceman_edge.captures.sheet import MAX_TITLE_LINES
from iceman_edge.captures.source import quote

_CANDUMP = re.compile(
    rb"[ \t]*(?:\(\d[-\d.,: eE+]*\)[ \t]*[^\s,;]+[ \t]+\w|\( *-?[\d.]+\)[ \t]"
    rb"|[^\s#(,;]+[ \t]+(?:[RT]X . . +)?[0-9A-Fa-f]+(?:#|[ \t]+[\[{]\w\w?[]}]))"
)
# Colours, window titles, the end of a DOS file, and Ctrl-C where candump went on after its echo.
_CODES = re.compile(
    rb"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1a|^\^[CZ](?=[ (])", re.M
)
_BANNER = re.compile(
    r"=~=~=~= \w+ log|\^[CZ]|^Script (started|done) |^\[\d+\][-+] |^(\(\S+\) )?[$>]( |$)"
    r"|^(\(\S+\) )?\[?[\w.-]+@[\w.-]+[: ][^$#%]*[$#%]( |$)|^(exit|logout)$"
    r"|^\S+: interface down|^read: Network is down"
)


def without_codes(block: bytearray, omissions: Omissions | None = None) -> bytearray:
    if not any(mark in block for mark in b"\x1b\x1a^") or not (code := _CODES.search(block)):
        return block
    if omissions:
        omissions.add("a terminal's codes were passed over", quote(code[0].decode("latin-1")))
    return bytearray(_CODES.sub(b"", block))


def first_candump_lines(head: bytearray) -> list[bytes]:
    """Up to two, if there is one near the start."""
    lines = bytes(without_codes(head[: 1 << 16])).split(b"\n")
    filled = [line for line in lines if line.strip()[:1] not in b"#"][:MAX_TITLE_LINES]
    return [line for line in filled if _CANDUMP.match(line)][:2]


def is_cut(first: bytes, second: bytes) -> bool:
    """Whether the first line lacks what the second starts with: a time, or a whole channel."""
    word, whole = first.split()[0], second.split()[0]
    lost_letters = word != whole and whole.endswith(word) and first.startswith(word)
    return not word.startswith(b"(") and (whole.startswith(b"(") or lost_letters)


class Surroundings:
    """Tells what stands before, between and after runs of candump from damage within one."""

    def __init__(self, omissions: Omissions) -> None:
        self._omissions = omissions
        self._banner_line = self._frames_before_banner = 0

    def excuses(self, line: str, following: str, number: int, frames_read: int) -> bool:
        if _BANNER.search(line):
            self._banner_line, self._frames_before_banner = number, frames_read
        elif not _BANNER.search(following):
            distance = number - self._banner_line
            if frames_read > self._frames_before_banner or distance > MAX_TITLE_LINES:
                return False
            # A recording that starts in the middle of a line has lost that line's time.
            may_be_cut = distance == 1 and not line.lstrip().startswith("(")
            if _CANDUMP.match(line.encode()) and not (may_be_cut and self._banner_line):
                return False
        kind = "a banner, a prompt or a cut line was passed over"
        self._omissions.add(kind, f"line {number}: {quote(line)}")
        return True
