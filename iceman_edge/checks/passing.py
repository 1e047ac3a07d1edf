"""Ways to hand arrays to a kernel for less than numba usually charges."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.experimental import structref
from numba.extending import intrinsic

from iceman_edge.jit import kernel
from iceman_edge.jit.tables import Reference

_TUPLES: Any = (types.Tuple, types.UniTuple)


@structref.register
class _ParcelType(types.StructRef):
    pass


class Parcel(structref.StructRefProxy):
    """Arrays that are converted once, not at every call. A kernel reads them as `.content`."""

    content: tuple


structref.define_proxy(Parcel, _ParcelType, ["content"])


@kernel
def parcel(content: tuple) -> Parcel:
    return Parcel(content)


def _lent(kind: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        return Reference(kind)
    return types.Tuple([*map(_lent, kind.types)]) if isinstance(kind, _TUPLES) else kind


@intrinsic
def _borrowed(typing: Any, kind: Any) -> Any:
    def strip(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            model = context.data_model_manager[kind]
            owner = model.get(builder, value, "meminfo")
            return model.set(builder, value, owner.type(None), "meminfo")
        if isinstance(kind, Reference):
            return value
        parts = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        stripped = [strip(context, builder, *part) for part in parts]
        if not isinstance(kind, types.BaseNamedTuple):
            return context.make_tuple(builder, _lent(kind), stripped)
        place = cgutils.alloca_once_value(builder, context.make_tuple(builder, kind, stripped))
        return builder.bitcast(place, cgutils.voidptr_t)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return strip(context, builder, kind, values[0])

    return _lent(kind)(kind), emit


# In a kernel: the same arrays, or tuples of them, without reference counts, which otherwise cost
# an atomic operation for each view. The originals must outlive what is borrowed, as a kernel's
# arguments do. Of a named tuple, only the fields can be read, by their names.
borrowed: Any = _borrowed
