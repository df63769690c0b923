"""Passes over a matrix of float logits: tails Σ exp(z − max), exponentials and weighted gaps.

The sums run in independent lanes, which is what lets them vectorise. A wide row spreads its
columns over the lanes, which are joined at its end. Narrow rows take a lane each.
"""

import math

import numpy as np

from exactloss.kernels.balls import Balls
from exactloss.kernels.compiler import Array, frozen, inline, kernel
from exactloss.kernels.exponential import (
    ACCURATE_ERROR,
    FAST_BITS,
    FAST_ERROR,
    exp_accurate,
    exp_fast,
)
from exactloss.kernels.floats import (
    FLOOR,
    SCALE,
    UP,
    Pair,
    fast_two_sum,
    pair_product,
    pair_sum,
    two_product,
    two_sum,
)
from exactloss.kernels.scans import operand, widen
from exactloss.kernels.tally import tally, worth_counting

_LANES = 128
_WIDE = 512


@inline
def _load(a: Array, row: int, column: int, count: int, wide: bool, lanes: Array, into: int) -> None:
    """Copy `count` entries into lanes, along a wide row or down narrow ones. Axes of 1 repeat."""
    r, c = np.uint64(row if a.shape[0] > 1 else 0), np.uint64(column if a.shape[1] > 1 else 0)
    if a.shape[1 if wide else 0] == 1:
        for j in range(count):
            lanes[into, j] = widen(a[r, c])
    elif wide:
        for j in range(count):
            lanes[into, j] = widen(a[r, c + np.uint64(j)])
    else:
        for j in range(count):
            lanes[into, j] = widen(a[r + np.uint64(j), c])


@inline
def _store(
    lanes: Array, first: int, wide: bool, error: float, floor: float, out: Array, row: int
) -> None:
    """Turn the sums in lanes[first] and lanes[first + 1] into balls, and clear them."""
    if wide:
        for j in range(1, _LANES):
            lanes[first, 0], lanes[first + 1, 0] = pair_sum(
                lanes[first, 0], lanes[first + 1, 0], lanes[first, j], lanes[first + 1, j]
            )
    for j in range(1 if wide else min(_LANES, out.shape[1] - row)):
        out[0, row + j], out[1, row + j] = lanes[first, j], lanes[first + 1, j]
        out[2, row + j] = (lanes[first, j] * error + floor) * UP
    for j in range(_LANES):
        lanes[first, j] = lanes[first + 1, j] = 0.0


@inline
def _summation_error(width: int) -> float:
    """The relative error of adding a row of nonnegative pairs: 4u² for each step on any path."""
    return (width / _LANES + _LANES + 2 if width >= _WIDE else width + 1) * 2.0**-104


@inline
def _exp_gap(z: float, top: float, accurate: bool) -> Pair:
    # The gap is exact, unless it overflows to −inf, which is past the cutoff as the true gap is.
    # A step of two_sum can overflow only if the gap is that far down too.
    high, low = two_sum(z, -top)
    return exp_accurate(high, low) if accurate else exp_fast(high, low)


@inline
def _tails(z: Array, top: Array, accurate: bool, out: Array) -> None:
    rows, width = z.shape
    wide = width >= _WIDE
    # The fast version's low part is 2^-21.9 of its term, and `pair_sum` rounds it twice. That adds
    # 2^-73.9 to its 2^-71.3, which is within FAST_ERROR.
    error = (ACCURATE_ERROR if accurate else FAST_ERROR) + _summation_error(width)
    lanes = np.zeros((7, _LANES))  # logit, maximum, the tail's pair, how many equal the maximum
    for row in range(0, rows, 1 if wide else _LANES):
        count = _LANES if wide else min(_LANES, rows - row)
        _load(top, row, 0, count, wide, lanes, 1)
        for column in range(0, width, _LANES if wide else 1):
            filled = min(_LANES, width - column) if wide else count
            _load(z, row, column, filled, wide, lanes, 0)
            for j in range(filled):
                # The maximum itself stays out, or the sum would lose a tiny tail's precision.
                is_top = lanes[0, j] == lanes[1, j]
                high, low = _exp_gap(-math.inf if is_top else lanes[0, j], lanes[1, j], accurate)
                lanes[2, j], lanes[3, j] = pair_sum(lanes[2, j], lanes[3, j], high, low)
                lanes[4, j] += 1.0 if is_top else 0.0
        for j in range(1, _LANES if wide else 0):
            lanes[4, 0], lanes[4, j] = lanes[4, 0] + lanes[4, j], 0.0
        for j in range(1 if wide else count):
            ties = max(lanes[4, j] - 1, 0.0) * SCALE
            lanes[2, j], lanes[3, j] = pair_sum(lanes[2, j], lanes[3, j], ties, 0.0)
            lanes[4, j] = 0.0
        _store(lanes, 2, wide, error, width * FLOOR, out, row)


@kernel
def _tails_fast(z: Array, top: Array, out: Array) -> None:
    _tails(z, top, False, out)


@kernel
def _tails_accurate(z: Array, top: Array, out: Array) -> None:
    _tails(z, top, True, out)


def tails(z: Array, top: Array, bits: int) -> Balls:
    """Σ exp(z − top) − 1 for each row, where the column `top` holds the rows' finite maxima."""
    if worth_counting(z):
        values, counts = tally(z, top)
        return (exponentials(values, top, FAST_BITS + 1) * Balls.of(counts)).row_sums()
    version = _tails_fast if bits <= FAST_BITS else _tails_accurate
    return Balls.filled(top.shape, version, operand(z), frozen(top))


@kernel
def _exponentials(z: Array, top: Array, accurate: bool, out: Array) -> None:
    # `out` first holds the operands, so that the loop over it is flat however narrow the rows are.
    width = np.uint64(z.shape[1])
    for row in range(z.shape[0]):
        for column in range(z.shape[1]):
            i = np.uint64(row) * width + np.uint64(column)
            out[0, i], out[1, i] = widen(z[row, column]), top[row, 0]
    if accurate:
        for k in range(out.shape[1]):
            high, low = _exp_gap(out[0, k], out[1, k], True)
            out[0, k], out[1, k], out[2, k] = high, low, high * ACCURATE_ERROR + FLOOR
    else:
        for k in range(out.shape[1]):
            high, low = _exp_gap(out[0, k], out[1, k], False)
            high, low = fast_two_sum(high, low)
            out[0, k], out[1, k], out[2, k] = high, low, high * FAST_ERROR + FLOOR


def exponentials(z: Array, top: Array, bits: int) -> Balls:
    """exp(z − top) for each entry. Both bounds have the slack for rounding the radius."""
    return Balls.filled(z.shape, _exponentials, operand(z), frozen(top), bits > FAST_BITS)


@kernel
def _weighted_gaps(z: Array, top: Array, t: Array, w: Array, mass: Array, cost: Array) -> None:
    rows, width = z.shape
    wide = width >= _WIDE
    # t·w·SCALE is exact and its product with the exact gap errs by under 2^-103, apart from
    # underflow. A coefficient that might have underflowed could meet a huge gap, so it makes the
    # row unknown. An underflow in the second product is within FLOOR.
    error = 2.0**-103 + _summation_error(width)
    lanes = np.zeros((8, _LANES))  # logit, maximum, t, w, the pairs of both sums
    for row in range(0, rows, 1 if wide else _LANES):
        count = _LANES if wide else min(_LANES, rows - row)
        _load(top, row, 0, count, wide, lanes, 1)
        for column in range(0, width, _LANES if wide else 1):
            filled = min(_LANES, width - column) if wide else count
            _load(z, row, column, filled, wide, lanes, 0)
            _load(t, row, column, filled, wide, lanes, 2)
            _load(w, row, column, filled, wide, lanes, 3)
            for j in range(filled):
                absent = (lanes[2, j] == 0) | (lanes[3, j] == 0)
                ch, cl = two_product(lanes[2, j] * SCALE, lanes[3, j])
                ch = ch if absent | (ch > 2.0**-900) else math.nan
                gh, gl = (0.0, 0.0) if absent else two_sum(lanes[1, j], -lanes[0, j])
                high, low = pair_product(ch, cl, gh, gl)
                lanes[4, j], lanes[5, j] = pair_sum(lanes[4, j], lanes[5, j], ch, cl)
                lanes[6, j], lanes[7, j] = pair_sum(lanes[6, j], lanes[7, j], high, low)
        _store(lanes, 4, wide, error, 0.0, mass, row)
        _store(lanes, 6, wide, error, width * FLOOR, cost, row)


def weighted_gaps(z: Array, top: Array, t: Array, w: Array) -> tuple[Balls, Balls]:
    """Σ t·w and Σ t·w·(top − z) for each row. t ≥ 0 and w ≥ 0 broadcast, and top ≥ z."""
    mass, cost = np.empty((2, 3, len(z)))
    _weighted_gaps(operand(z), frozen(top), operand(t), frozen(w), mass, cost)
    return Balls(mass.reshape(3, -1, 1)), Balls(cost.reshape(3, -1, 1))
