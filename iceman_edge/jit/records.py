"""Whole records in a kernel, which numba would clear and copy byte by byte."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def _scratch(typing: Any, records: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        record = cgutils.alloca_once(builder, context.get_data_type(records.dtype))
        record.align = 64
        return record

    return records.dtype(records), emit


@intrinsic
def _clear(typing: Any, record: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cgutils.memset(builder, values[0], cgutils.intp_t(record.size), 0)

    return types.none(record), emit


@intrinsic
def _copy(typing: Any, record: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = context.data_model_manager[array].get(builder, values[1], "data")
        cgutils.raw_memcpy(builder, target, values[0], cgutils.intp_t(1), record.size)

    return types.none(record, array), emit


@intrinsic
def _any_word(typing: Any, record: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words, found = builder.bitcast(values[0], cgutils.int32_t.as_pointer()), cgutils.int32_t(0)
        for at in range(count.literal_value):
            found = builder.or_(found, builder.load(cgutils.gep_inbounds(builder, words, at)))
        return cgutils.is_not_null(builder, found)

    return (types.boolean(record, count), emit) if isinstance(count, types.Literal) else None


# scratch(records): room on the stack for one more like them. LLVM can keep its fields in registers.
scratch: Any = _scratch
# clear(record)
clear: Any = _clear
# copy(record, array): into the first bytes of a contiguous array, which must have room.
copy: Any = _copy
# any_word(record, count): whether any of its first int32 is not zero. The count is a constant.
any_word: Any = _any_word
