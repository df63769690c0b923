"""Reading float matrices as they are stored, and the scans that validation needs."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from exactloss.kernels.compiler import Array, frozen, inline, kernel
from exactloss.kernels.floats import bits_of, from_bits

_MAGNITUDE = 0x7FFFFFFFFFFFFFFF
# Numba has no 16-bit floats, so they travel as integers whose type tells them apart.
_CARRIERS = {"bfloat16": np.uint16, "float16": np.int16}


def operand(values: Array) -> Array:
    """A float array as kernels take it, to be read through `widen`."""
    return frozen(values.view(_CARRIERS[values.dtype.name]) if values.itemsize == 2 else values)


def _widen(_: Any, x: Any) -> Any:
    """Any stored float as a float64, exactly."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,), word, single = arguments, ir.IntType(32), ir.FloatType()
        if x == types.uint16:  # bfloat16 is the top half of a float32
            value = builder.bitcast(builder.shl(builder.zext(value, word), word(16)), single)
        elif x == types.int16:  # float16: move the fields into place, then correct the bias
            moved = builder.shl(builder.sext(value, word), word(13))
            moved = builder.and_(moved, word(0x8FFFE000))
            special = builder.icmp_unsigned(
                "==", builder.and_(moved, word(0x0F800000)), word(0x0F800000)
            )
            moved = builder.select(special, builder.or_(moved, word(0x70000000)), moved)
            value = builder.fmul(builder.bitcast(moved, single), single(2.0**112))
        return value if x == types.float64 else builder.fpext(value, ir.DoubleType())

    return types.float64(x), build


widen = intrinsic(_widen)


@inline
def _ordered(bits: int) -> int:
    """Maps a float's bits to an integer of the same order, and back. NaNs are beyond ±inf."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)


@kernel
def _extremes(z: Array, out: Array) -> None:
    for row in range(z.shape[0]):
        least, most = _MAGNITUDE, -_MAGNITUDE - 1
        for column in range(z.shape[1]):
            rank = _ordered(bits_of(widen(z[row, column])))
            least, most = min(least, rank), max(most, rank)
        out[0, row] = smallest = from_bits(_ordered(least))
        out[1, row] = from_bits(_ordered(most)) if smallest == smallest else math.nan


def extremes(z: Array) -> tuple[Array, Array]:
    """Each row's least and greatest entry. The greatest is NaN if any entry is."""
    out = np.empty((2, len(z)))
    _extremes(operand(z), out)
    return out[0], out[1]


@kernel
def _row_sums(p: Array, out: Array) -> None:
    for row in range(p.shape[0]):
        total = 0.0
        for column in range(p.shape[1]):
            total += widen(p[row, column])
        out[row] = total


def rough_row_sums(p: Array) -> Array:
    """Plain float64 sums, which NumPy is slow to take over narrow rows."""
    out = np.empty(len(p))
    _row_sums(operand(p), out)
    return out
