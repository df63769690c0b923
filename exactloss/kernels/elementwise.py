"""Ball arithmetic on arrays. Each kernel takes and fills arrays of shape (3, n).

Column (high, low, radius) promises |SCALE·x − high − low| ≤ radius, with a normalised pair. A part
that is NaN or infinite promises nothing, except that high = ±inf with a finite radius is a value of
that sign too large to scale. Exact results keep a radius of 0 wherever that is cheap to know.
"""

import math

import numpy as np

from exactloss.kernels.compiler import Array, inline, kernel
from exactloss.kernels.exponential import ACCURATE_ERROR, CUTOFF, exp_accurate
from exactloss.kernels.floats import (
    FLOOR,
    SCALE,
    UNSCALE,
    UP,
    fast_two_sum,
    fma,
    pair_product,
    two_sum,
)
from exactloss.kernels.logarithm import LOG_ERROR, SMALL, SMALLEST, log_reduced, reduce_log

Triple = tuple[float, float, float]

# Past this relative radius, 1/x and log x give up. Within it, 1/(x − r) ≤ (1 + 2^-19)/x.
_NARROW = 2.0**-20
_SLOPE = 1 + 2.0**-19
_LANES = 64


@inline
def _get(a: Array, i: int) -> Triple:
    return a[0, i], a[1, i], a[2, i]


@inline
def _put(out: Array, i: int, ball: Triple) -> None:
    out[0, i], out[1, i], out[2, i] = ball


@inline
def _plus(a: Triple, b: Triple) -> Triple:
    # Every step is exact: the sum is high + low + first + second.
    top, carry = two_sum(a[0], b[0])
    lows, first = two_sum(a[1], b[1])
    rest, second = two_sum(carry, lows)
    high, low = two_sum(top, rest)
    return high, low, ((a[2] + b[2]) + (abs(first) + abs(second))) * UP


@kernel
def lift(values: Array, out: Array) -> None:
    """Floats, exactly."""
    for i in range(len(values)):
        _put(out, i, (values[i] * SCALE, 0.0, 0.0))


@kernel
def lift_inexact(approx: Array, residual: Array, out: Array) -> None:
    """Values within 2^-100·|approx| + 2^-1073 of approx + residual, and exact at 0, 1 and ±inf."""
    for i in range(len(approx)):
        x = approx[i]
        high, low = two_sum(x * SCALE, residual[i] * SCALE)
        radius = (abs(x) * (2.0**-100 * SCALE) + 2.0**-1073 * SCALE) * UP
        exact = (x == 0) | (x == 1) | (abs(x) == math.inf)
        _put(out, i, (x * SCALE, 0.0, 0.0) if exact else (high, low, radius))


@kernel
def choose(condition: Array, a: Array, b: Array, out: Array) -> None:
    for i in range(len(condition)):
        first, second = _get(a, i), _get(b, i)
        _put(out, i, first if condition[i] else second)


@kernel
def negate_where(a: Array, condition: Array, out: Array) -> None:
    for i in range(len(condition)):
        sign = -1.0 if condition[i] else 1.0
        _put(out, i, (sign * a[0, i], sign * a[1, i], a[2, i]))


@kernel
def add(a: Array, b: Array, sign: float, out: Array) -> None:
    """a + sign·b, for a sign of ±1."""
    for i in range(a.shape[1]):
        _put(out, i, _plus(_get(a, i), (sign * b[0, i], sign * b[1, i], b[2, i])))


@kernel
def multiply(a: Array, b: Array, out: Array) -> None:
    """a·b. An exact 0 times anything, even an unknown or infinite value, is exactly 0."""
    for i in range(a.shape[1]):
        (ah, al, ar), (bh, bl, br) = _get(a, i), _get(b, i)
        high, low = pair_product(ah, al, bh, bl)
        # The operands' radii move the product by (|a| + ar)·br + |b|·ar at most.
        radius = (fma(abs(ah) + ar, br, abs(bh) * ar) + abs(high) * 2.0**-103) * UNSCALE
        # Two plain floats multiply exactly, and above 2^-600 the low part survives unscaling.
        exact = (abs(al) + abs(bl) + ar + br == 0) & (abs(high) > 2.0**-600)
        radius = 0.0 * low if exact else radius * UP + FLOOR  # 0·low is NaN after an overflow
        zero = ((ah == 0) & (ar == 0)) | ((bh == 0) & (br == 0))
        _put(out, i, (0.0, 0.0, 0.0) if zero else (high * UNSCALE, low * UNSCALE, radius))


@kernel
def reciprocal(a: Array, out: Array) -> None:
    """1/a, which in scaled terms is SCALE²/a."""
    for i in range(a.shape[1]):
        ah, al, ar = _get(a, i)
        quotient = SCALE * SCALE / ah  # at least 2^-624, so underflow is negligible below
        remainder = fma(-quotient, ah, SCALE * SCALE)  # exact
        # The true correction is (remainder − quotient·al)/(ah + al), at most 2u·|quotient|. The
        # fma, the division and dropping al each change it by u of itself: 6u² < 2^-103 in all.
        high, low = fast_two_sum(quotient, fma(-quotient, al, remainder) / ah)
        error = 0.0 if (remainder == 0) & (al == 0) else 2.0**-103
        spread = ar / abs(ah)
        radius = abs(high) * (error + spread * _SLOPE) * UP + (FLOOR if ar != 0 else 0.0)
        # If `spread` underflows, 2^-1000 of the result covers it.
        radius += abs(high) * FLOOR if (ar != 0) & (spread < FLOOR) else 0.0
        _put(out, i, (high, low, radius if spread <= _NARROW else math.nan))


@kernel
def positive_part(a: Array, out: Array) -> None:
    """max(a, 0), which never stretches a distance."""
    for i in range(a.shape[1]):
        high, low, radius = _get(a, i)
        cut = (0.0, 0.0, 0.0 if -high > 2 * radius else radius)
        _put(out, i, cut if high <= 0 else (high, low, radius))


@kernel
def exp(a: Array, out: Array) -> None:
    """exp a, for a ≤ 1."""
    for i in range(a.shape[1]):
        # An underflow here moves the result by 2^-1074 of itself, well within the bound's slack.
        x, spread = a[0, i] * UNSCALE, a[2, i] * UNSCALE
        high, low = exp_accurate(x, a[1, i] * UNSCALE)
        # exp(r) − 1 ≤ r·_SLOPE for a narrow r. A wide ball is fine far below the cutoff. A second
        # FLOOR covers what a narrow radius adds to a result that was cut to 0.
        known = (x <= 1) & (spread <= _NARROW)
        radius = high * (ACCURATE_ERROR + spread * _SLOPE) * UP + 2 * FLOOR if known else math.nan
        vanishes = (x < 2 * CUTOFF) & (2 * spread < -x)
        _put(out, i, (high, low, FLOOR if vanishes else radius))


@kernel
def log(a: Array, plus_one: bool, out: Array) -> None:
    """log a, or log(1 + a)."""
    offset = SCALE if plus_one else 0.0
    for i in range(a.shape[1]):
        ah, al, ar = _get(a, i)
        xh, xl, xr = _plus((offset, 0.0, 0.0), (ah, al, ar))
        bh, bl, vh, vl = reduce_log(xh, xl)
        if plus_one & (abs(ah) <= SMALL * SCALE):  # 1 + a would lose a's low part
            bh, bl, vh, vl, xr = 0.0, 0.0, ah, al, ar
        high, low = log_reduced(bh, bl, vh, vl)
        # The slope is at most _SLOPE/x. SCALE/xh would overflow for the smallest x, which are
        # exact, and xr/xh would underflow for a tiny radius: the quotient of SCALE·xr does neither.
        radius = (abs(high) * LOG_ERROR + xr * SCALE / xh * _SLOPE) * UP
        radius += 0.0 if (xh == SCALE) & (xl == 0) & (vh == 0) & (xr == 0) else FLOOR
        known = (xh >= SMALLEST) & (xh < math.inf) & (xr <= _NARROW * xh)
        _put(out, i, (high, low, radius if known else math.nan))


@inline
def _gather(a: Array, start: int, step: int, count: int, lanes: Array) -> None:
    for part in range(3):
        for j in range(count):
            lanes[part, j] = a[part, np.uint64(start) + np.uint64(j * step)]


@kernel
def sum_rows(a: Array, width: int, out: Array) -> None:
    """The sum of each run of `width` balls. A wide run takes all lanes, and a narrow one one."""
    rows, wide = out.shape[1], width >= 4 * _LANES
    totals, lanes = np.empty((3, _LANES)), np.empty((3, _LANES))
    for row in range(0, rows, 1 if wide else _LANES):
        totals[:] = 0.0
        count = _LANES if wide else min(_LANES, rows - row)
        for column in range(0, width, _LANES if wide else 1):
            filled = min(_LANES, width - column) if wide else count
            if wide:  # a constant step makes this a vector copy
                _gather(a, row * width + column, 1, filled, lanes)
            else:
                _gather(a, row * width + column, width, filled, lanes)
            for j in range(filled):
                _put(totals, j, _plus(_get(totals, j), _get(lanes, j)))
        for j in range(1, _LANES if wide else 0):
            _put(totals, 0, _plus(_get(totals, 0), _get(totals, j)))
        for j in range(1 if wide else count):
            _put(out, row + j, _get(totals, j))


@kernel
def spread(a: Array, out: Array) -> None:
    """Broadcast (3, rows or 1, columns or 1) to (3, rows, columns)."""
    for part in range(3):
        for row in range(out.shape[1]):
            source = row if a.shape[1] > 1 else 0
            if a.shape[2] == 1:
                value = a[part, source, 0]
                for column in range(out.shape[2]):
                    out[part, row, column] = value
            else:
                for column in range(out.shape[2]):
                    out[part, row, column] = a[part, source, column]
