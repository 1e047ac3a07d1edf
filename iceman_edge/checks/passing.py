"""Two ways to hand arrays to a kernel for less than numba usually charges."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.experimental import structref
from numba.extending import intrinsic

from iceman_edge.jit import kernel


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


@intrinsic
def _borrowed(typing: Any, kind: Any) -> Any:
    def strip(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if not isinstance(kind, types.Array):
            parts = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
            return context.make_tuple(builder, kind, [strip(context, builder, *p) for p in parts])
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()

    return kind(kind), lambda context, builder, _, values: strip(context, builder, kind, values[0])


# In a kernel: the same arrays, or tuples of them, without reference counts, which otherwise cost
# an atomic operation for each view and each helper. The originals must outlive what is borrowed,
# as a kernel's arguments do.
borrowed: Any = _borrowed
