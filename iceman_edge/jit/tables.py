"""numba's types for the tables that a kernel has borrowed, which are cheaper than its own."""

import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
)


class Rows(types.Array):
    """Borrowed records. No index counts from the back, and no slice ends before it starts."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype, 1, "C", name=f"rows#{dtype._code}")

    def copy(self, *args: Any, **changes: Any) -> Any:
        plain = super().copy(*args, **changes)
        return self if plain == super().copy() else plain


register_model(Rows)(models.ArrayModel)


def _parts(context: Any, builder: Any, kind: Rows, value: Any) -> tuple[Any, Any]:
    """The address of the first row, and how many there are."""
    model = context.data_model_manager[kind]
    shape = model.get(builder, value, "shape")
    return model.get(builder, value, "data"), builder.extract_value(shape, 0)


@lower_builtin(operator.getitem, Rows, types.Integer)
def _row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    first, count = _parts(context, builder, signature.args[0], values[0])
    at = context.cast(builder, values[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, at, count)
    return builder.gep(first, [at], inbounds=True)


@lower_builtin(operator.getitem, Rows, types.slice2_type)
def _run(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    first, count = _parts(context, builder, kind, values[0])
    start, stop = (builder.extract_value(values[1], end) for end in range(2))
    stop = builder.select(builder.icmp_signed("<", stop, count), stop, count)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, start, builder.add(stop, stop.type(1)))
    model = context.data_model_manager[kind]
    run = model.set(builder, values[0], builder.gep(first, [start]), "data")
    run = model.set(builder, run, length := builder.sub(stop, start), "nitems")
    return model.set(builder, run, cgutils.pack_array(builder, [length]), "shape")


class Reference(types.Type):
    """The address of a named tuple, which numba would hand to each helper word by word."""

    def __init__(self, target: Any) -> None:
        super().__init__(f"&{target.instance_class.__name__}#{target._code}")
        self.target = target

    @property
    def key(self) -> Any:
        return self.target


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, cgutils.voidptr_t)


@infer_getattr
class _ReferenceFields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:  # type: ignore[override]
        field: Any = dict(zip(kind.target.fields, kind.target, strict=True)).get(name)
        is_table = isinstance(field, types.Array) and isinstance(field.dtype, types.Record)
        return Rows(field.dtype) if is_table and (field.ndim, field.layout) == (1, "C") else field


@lower_getattr_generic(Reference)
def _field(context: Any, builder: Any, kind: Reference, value: Any, name: str) -> Any:
    whole = builder.bitcast(value, context.get_value_type(kind.target).as_pointer())
    return builder.load(cgutils.gep_inbounds(builder, whole, 0, kind.target.fields.index(name)))
