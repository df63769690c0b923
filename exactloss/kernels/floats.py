"""Bit casts, error-free transformations and double-double arithmetic, for use inside kernels.

A pair (high, low) stands for high + low. It is normalised if no float is nearer to that sum than
high is, so that |low| ≤ u·|high|. The bounds here leave out underflow, which adds at most 2^-1075
to each product and nothing to a sum.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from exactloss.kernels.compiler import inline

Pair = tuple[float, float]

# Kernels hold every value times SCALE. All of float64's subnormals are then normal numbers with
# room for a low part, and whatever does underflow is far too small to change a rounding.
SCALE_BITS = 200
SCALE = 2.0**SCALE_BITS
UNSCALE = 2.0**-SCALE_BITS
# Added to a radius, this covers every underflow in one operation many times over.
FLOOR = 2.0**-1000
# A radius is computed in rounded arithmetic. This factor covers up to 30 roundings of it.
UP = 1 + 2.0**-48


def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, signature, arguments: builder.fma(*arguments)


def _bits_of(_: Any, x: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(64))

    return types.int64(types.float64), build


def _from_bits(_: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.DoubleType())

    return types.float64(types.int64), build


fma = intrinsic(_fma)
bits_of = intrinsic(_bits_of)
from_bits = intrinsic(_from_bits)


@inline
def power_of_two(exponent: int) -> float:
    """2^exponent, for −1022 ≤ exponent ≤ 1023."""
    power: float = from_bits((exponent + 1023) << 52)
    return power


@inline
def two_sum(a: float, b: float) -> Pair:
    """a + b exactly, normalised (Knuth). An overflow leaves a part that is not finite."""
    total = a + b
    back = total - a
    return total, (a - (total - back)) + (b - back)


@inline
def fast_two_sum(a: float, b: float) -> Pair:
    """a + b exactly, normalised, if |a| ≥ |b| or a = 0 (Dekker)."""
    total = a + b
    return total, b - (total - a)


@inline
def two_product(a: float, b: float) -> Pair:
    """a·b exactly, normalised."""
    product = a * b
    return product, fma(a, b, -product)


@inline
def pair_product(ah: float, al: float, bh: float, bl: float) -> Pair:
    """The normalised product of normalised pairs, with relative error below 7u² < 2^-103."""
    # With P = |ah·bh|: al·bl ≤ u²P is dropped, and the two fmas round values of at most 2uP and
    # 3uP, by 2u²P and 3u²P. That is 6u²P to first order, and exact if al = bl = 0.
    high, low = two_product(ah, bh)
    return fast_two_sum(high, fma(ah, bl, fma(al, bh, low)))


@inline
def pair_sum(ah: float, al: float, bh: float, bl: float) -> Pair:
    """The normalised sum of normalised pairs, with error below 4u²·(|a| + |b|).

    The sum must not cancel more than 50 bits.
    """
    # With S = |ah| + |bh|: al + bl ≤ uS rounds by u²S, and adding `low` gives at most 2uS, which
    # rounds by 2u²S. That is 3u²S to first order.
    high, low = two_sum(ah, bh)
    return fast_two_sum(high, low + (al + bl))


@inline
def horner_step(ch: float, cl: float, xh: float, xl: float, ph: float, pl: float) -> Pair:
    """c + x·p for |x·p| ≤ |c|/256, with error below 4u²·|c| and a low part below 2u·|c|.

    c and x are normalised, and |pl| ≤ 3u·|ph|.
    """
    # The product errs by less than 16u²·|x·p| ≤ u²|c|/16. Adding cl ≤ u|c| to its low part rounds
    # by 1.02u²|c|. `carry` is at most u|c|·1.004 and cl at most u|c|/2 for the constants in use,
    # so their sum is below 2u|c| and rounds by 2u²|c|.
    high, low = two_product(xh, ph)
    total, carry = fast_two_sum(ch, high)
    return total, carry + (fma(xh, pl, fma(xl, ph, low)) + cl)
