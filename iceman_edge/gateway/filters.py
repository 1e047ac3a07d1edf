"""candump's filters, with the same meaning on every interface."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from iceman_edge.captures.protocol import ERROR_FLAG, EXTENDED_FLAG, MAX_STANDARD_ID, REMOTE_FLAG
from iceman_edge.errors import InputError
from iceman_edge.frames import ERROR, EXTENDED, REMOTE, Frames
from iceman_edge.jit import kernel

FILTER = re.compile(r"(?:0x)?([0-9a-f]{1,8})([:~])(?:0x)?([0-9a-f]{1,8})", re.IGNORECASE)


class Filters:
    """A frame passes if any filter takes it. Error frames always pass."""

    def __init__(self, texts: Sequence[str] = ()) -> None:
        rules = [_parse(part) for text in texts for part in text.split(",")]
        self._rules = np.array(rules, np.int64).reshape(-1, 3)

    def __bool__(self) -> bool:
        return len(self._rules) > 0

    def passes(self, frames: Frames) -> NDArray[np.bool_]:
        return _passes(frames.id, frames.flags, self._rules) if self else np.ones(len(frames), bool)

    def apply(self, frames: Frames) -> Frames:
        if not self:
            return frames
        passes = self.passes(frames)
        return frames if passes.all() else frames[passes]


def _parse(text: str) -> tuple[int, int, bool]:
    match = FILTER.fullmatch(text)
    if not match:
        raise InputError(f"--filter {text}: expected ID:MASK or ID~MASK, in hexadecimal")
    identifier = int(match[1], 16) | (EXTENDED_FLAG if len(match[1]) == 8 else 0)
    mask = int(match[3], 16) & ~ERROR_FLAG
    if mask & EXTENDED_FLAG and not identifier & EXTENDED_FLAG:
        mask &= EXTENDED_FLAG | REMOTE_FLAG | MAX_STANDARD_ID
    return identifier & mask, mask, match[2] == "~" or bool(identifier & ERROR_FLAG)


@kernel
def _passes(
    ids: NDArray[np.uint32], flags: NDArray[np.uint8], rules: NDArray[np.int64]
) -> NDArray[np.bool_]:
    passes = np.empty(len(ids), np.bool_)
    for row in range(len(ids)):
        word = np.int64(ids[row])
        word |= EXTENDED_FLAG if flags[row] & EXTENDED else 0
        word |= REMOTE_FLAG if flags[row] & REMOTE else 0
        passes[row] = flags[row] & ERROR != 0
        for identifier, mask, inverted in rules:
            passes[row] |= (word & mask == identifier) != inverted
    return passes
