"""Payloads, eight bytes at a time.

`kept` is a run of state records of one byte each. A word may reach past its end, and past the
length of the payload: both have room for that.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from iceman_edge.checks.check import Payload
from iceman_edge.jit import inner

WORD = 8

_BITS = ir.IntType(8 * WORD)
_EACH_BYTE = 0x0101010101010101


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    first = builder.gep(builder.bitcast(data, ir.IntType(8).as_pointer()), [values[1]])
    return builder.bitcast(first, _BITS.as_pointer())


@intrinsic
def _load(typing: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=1)

    return types.int64(array, types.int64), emit


@intrinsic
def _store(typing: Any, array: Any, at: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=1)

    return types.none(array, types.int64, types.int64), emit


@intrinsic
def _nonzero_bytes(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.bitcast(values[0], ir.VectorType(ir.IntType(8), WORD))
        flags = builder.icmp_unsigned("!=", vector, vector.type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(WORD)), _BITS)

    return types.int64(types.int64), emit


load: Any = _load
store: Any = _store
nonzero_bytes: Any = _nonzero_bytes
_lowest_bit: Any = trailing_zeros
# For each number of bytes, the bits of a word that they fill.
_MASKS = np.tril(np.full((WORD + 1, WORD), 255, np.uint8), -1).view(np.int64)[:, 0]


@inner
def changed_bytes(payload: Payload, kept: np.ndarray) -> int:
    """A bit for each byte that differs."""
    changed = at = 0
    while at < len(kept):
        flipped = (load(payload, at) ^ load(kept, at)) & _MASKS[min(len(kept) - at, WORD)]
        changed |= nonzero_bytes(flipped) << at
        at += WORD
    return changed


@inner
def first_of(changed: int) -> tuple[int, int]:
    """The first of some changed bytes, and the others."""
    return _lowest_bit(changed), changed & changed - 1


@inner
def is_same(payload: Payload, kept: np.ndarray) -> bool:
    return changed_bytes(payload, kept) == 0


@inner
def is_filled(payload: Payload, width: int) -> bool:
    """Whether all bytes are alike."""
    first, unlike, at = np.int64(payload[0]) * _EACH_BYTE, 0, 0
    while at < width:
        unlike |= (load(payload, at) ^ first) & _MASKS[min(width - at, WORD)]
        at += WORD
    return unlike == 0


@inner
def keep(payload: Payload, kept: np.ndarray) -> None:
    at = 0
    while at < len(kept):
        old = load(kept, at)
        store(kept, at, old ^ (old ^ load(payload, at)) & _MASKS[min(len(kept) - at, WORD)])
        at += WORD
