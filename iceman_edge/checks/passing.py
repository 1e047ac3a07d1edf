"""Two ways to hand arrays to a kernel for less than numba usually charges."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.experimental import structref
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

from iceman_edge.jit import kernel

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


class _Reference(types.Type):
    """The address of a named tuple, which numba would hand to each helper word by word."""

    def __init__(self, target: Any) -> None:
        super().__init__(f"&{target.instance_class.__name__}#{target._code}")
        self.target = target

    @property
    def key(self) -> Any:
        return self.target


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, cgutils.voidptr_t)


@infer_getattr
class _ReferenceFields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:  # type: ignore[override]
        return dict(zip(kind.target.fields, kind.target, strict=True)).get(name)


@lower_getattr_generic(_Reference)
def _field(context: Any, builder: Any, kind: _Reference, value: Any, name: str) -> Any:
    whole = builder.bitcast(value, context.get_value_type(kind.target).as_pointer())
    return builder.load(cgutils.gep_inbounds(builder, whole, 0, kind.target.fields.index(name)))


def _lent(kind: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        return _Reference(kind)
    return types.Tuple([*map(_lent, kind.types)]) if isinstance(kind, _TUPLES) else kind


@intrinsic
def _borrowed(typing: Any, kind: Any) -> Any:
    def strip(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            model = context.data_model_manager[kind]
            owner = model.get(builder, value, "meminfo")
            return model.set(builder, value, owner.type(None), "meminfo")
        if isinstance(kind, _Reference):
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
