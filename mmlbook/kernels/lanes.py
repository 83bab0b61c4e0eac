"""Rows of 64 float32 numbers that stay in the processor's vector registers.

LLVM cuts each operation into whatever instructions the processor has. Loops written with these
compile several times faster than loops that it must vectorise by itself. `intrinsic` is numba's
public way to write them; only `_address` depends on how llvmlite types a pointer.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 64

_HALF = LANES // 2
_INT32 = ir.IntType(32)
_VECTOR, _HALF_VECTOR = (ir.VectorType(ir.FloatType(), size) for size in (LANES, _HALF))


class _Lanes(types.Type):
    pass


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _pick(builder: Any, a: Any, b: Any, places: Iterable[int]) -> Any:
    """Return the numbers at these places of `a` and `b`, laid end to end."""
    places = list(places)
    return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(places))(places))


def _widen(builder: Any, values: Iterable[Any]) -> Iterator[Any]:
    """Yield each value as lanes: a float32 number is repeated in every lane."""
    for value in values:
        if value.type == _VECTOR:
            yield value
        else:
            first = builder.insert_element(_VECTOR(None), value, _INT32(0))
            yield _pick(builder, first, first, [0] * LANES)


def _address(context: Any, builder: Any, kind: Any, values: Any, vector: Any) -> Any:
    """Return the place of a `vector` in an array. `values` are the array and that vector's row."""
    array, row = values
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """Return the lanes that start at number ``64 * row`` of a contiguous float32 array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, _VECTOR), align=4)

    return _lanes(array, types.intp), build


@intrinsic
def load_twice(_: Any, array: Any, row: Any) -> Any:
    """Return the 32 numbers that start at number ``32 * row``, in both halves of the lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        half = builder.load(_address(context, builder, array, values, _HALF_VECTOR), align=4)
        return _pick(builder, half, half, range(LANES))

    return _lanes(array, types.intp), build


@intrinsic
def store_halves(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Write the two halves of `lanes` at numbers ``32 * row`` and ``32 * row + 64``."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *place, whole = values
        first = _address(context, builder, array, place, _HALF_VECTOR)
        for start, rows_on in (0, 0), (_HALF, 2):
            half = _pick(builder, whole, whole, range(start, start + _HALF))
            builder.store(half, builder.gep(first, [_INT32(rows_on)]), align=4)

    return types.void(array, types.intp, lanes), build


@intrinsic
def halves(_: Any, a: Any, b: Any) -> Any:
    """Return the number `a` in the first half of the lanes, and `b` in the second."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = _widen(builder, values)
        return _pick(builder, a, b, range(_HALF, _HALF + LANES))

    return _lanes(a, b), build


@intrinsic
def add_square(_: Any, total: Any, a: Any, b: Any) -> Any:
    """Return ``total + (a - b) ** 2``."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, a, b = _widen(builder, values)
        step = builder.fsub(a, b)
        return builder.fadd(total, builder.fmul(step, step, flags=["contract"]), flags=["contract"])

    return _lanes(total, a, b), build


@intrinsic
def clip(_: Any, x: Any, low: Any, high: Any) -> Any:
    """Return the number from `low` to `high` that is nearest to each lane of `x`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, low, high = _widen(builder, values)
        x = builder.select(builder.fcmp_ordered(">", x, low), x, low)
        return builder.select(builder.fcmp_ordered("<", x, high), x, high)

    return _lanes(x, low, high), build


@intrinsic
def below(_: Any, a: Any, b: Any) -> Any:
    """Return an integer with one bit for each lane, set where ``a < b``."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        less = builder.fcmp_ordered("<", *_widen(builder, values))
        return builder.bitcast(less, ir.IntType(LANES))

    return types.int64(a, b), build


@intrinsic
def first_lane(_: Any, bits: Any) -> Any:
    """Return the place of the lowest bit that is set. ``bits &= bits - 1`` then clears it."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), build
