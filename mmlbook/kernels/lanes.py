"""Rows of 64 float32 numbers that stay in the processor's vector registers.

LLVM cuts each operation into whatever instructions the processor has. Loops written with these
compile several times faster than loops that it must vectorise by itself.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 64

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _widen(builder: Any, value: Any) -> Any:
    """Return lanes as they are, and repeat a float32 number in every lane."""
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """Return the lanes that start at number ``64 * row`` of a contiguous float32 array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        rows = builder.bitcast(data, _VECTOR.as_pointer())
        return builder.load(builder.gep(rows, [values[1]]), align=4)

    return _lanes(array, types.intp), build


@intrinsic
def add_square(_: Any, total: Any, a: Any, b: Any) -> Any:
    """Return ``total + (a - b) ** 2``."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, a, b = (_widen(builder, value) for value in values)
        step = builder.fsub(a, b)
        return builder.fadd(total, builder.fmul(step, step, flags=["contract"]), flags=["contract"])

    return _lanes(total, a, b), build


@intrinsic
def clip(_: Any, x: Any, low: Any, high: Any) -> Any:
    """Return the number from `low` to `high` that is nearest to each lane of `x`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, low, high = (_widen(builder, value) for value in values)
        x = builder.select(builder.fcmp_ordered(">", x, low), x, low)
        return builder.select(builder.fcmp_ordered("<", x, high), x, high)

    return _lanes(x, low, high), build


@intrinsic
def below(_: Any, a: Any, b: Any) -> Any:
    """Return an integer with one bit for each lane, set where ``a < b``."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        less = builder.fcmp_ordered("<", *(_widen(builder, value) for value in values))
        return builder.bitcast(less, ir.IntType(LANES))

    return types.int64(a, b), build


@intrinsic
def first_lane(_: Any, bits: Any) -> Any:
    """Return the place of the lowest bit that is set. ``bits &= bits - 1`` then clears it."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), build
