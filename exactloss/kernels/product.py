"""−Σ log q over many probabilities, with a single logarithm.

The q are multiplied in double-double over independent lanes, with their exponents moved into an
integer. That leaves an absolute error in the logarithm, which would swamp a tiny loss. So a q
within 2^-26 of 1 stays out of the product, and adds the series for −log q to a sum instead.
"""

import numpy as np

from exactloss.kernels.compiler import Array, frozen, inline, kernel
from exactloss.kernels.floats import (
    SCALE,
    SCALE_BITS,
    bits_of,
    fast_two_sum,
    fma,
    pair_product,
    pair_sum,
    power_of_two,
)
from exactloss.reals.arb import Ball, precision
from exactloss.reals.real import SUM_BITS

_LANES = 128
_NEAR_ONE = 2.0**-26
# Each factor is below 2, so a lane stays finite for this many steps.
_STEPS = 512
MAX_LENGTH = 2**24


@inline
def _normalised(high: float, low: float) -> tuple[float, float, int]:
    """A pair of normal size as 2^e times a pair with its high part in [1, 2)."""
    exponent = (bits_of(high) >> 52) - 1023
    factor = power_of_two(-exponent)
    return high * factor, low * factor, exponent


@kernel
def _multiply(p: Array, plain: Array) -> tuple[float, float, int, float, float, int, int]:
    lanes = np.zeros((4, _LANES))
    lanes[0] = 1.0
    exponent = factors = zeros = 0
    for step in range((len(p) + _LANES - 1) // _LANES):
        start = np.uint64(step * _LANES)
        for j in range(min(_LANES, len(p) - step * _LANES)):
            x, is_plain = np.float64(p[start + np.uint64(j)]), plain[start + np.uint64(j)] != 0
            ch, cl = fast_two_sum(1.0, -x)
            qh, ql = (x, 0.0) if is_plain else (ch, cl)
            distance = ch if is_plain else x  # 1 − q, exact whenever it is small
            near = distance < _NEAR_ONE
            zeros += qh == 0
            factors += not near
            # Scaling first makes a subnormal normal. The scalings are exact: a low part belongs
            # to a q above 1/2, and is a multiple of 2^-78.
            qh, ql, shift = _normalised(qh * SCALE, ql * SCALE)
            qh, ql, shift = (1.0, 0.0, SCALE_BITS) if near else (qh, ql, shift)
            exponent += shift - SCALE_BITS
            lanes[0, j], lanes[1, j] = pair_product(lanes[0, j], lanes[1, j], qh, ql)
            # −log(1 − d) = d + d²/2 + d³/3 + ..., and the rest is below 2^-79.9·d. The square term
            # is below 2^-26.9·d and has relative error under 3u: 2^-78.3·d. Below 2^-200 it is
            # left out, which keeps underflow away and costs 2^-201·d.
            d = distance if near else 0.0
            e = d if d > 2.0**-200 else 0.0
            # As `pair_sum`, but adding the square term to the low parts rounds twice, by
            # 2^-79.9·d each. In all a term errs by under 2^-77.3·d, and the sum by 4u² a step.
            lanes[2, j], lanes[3, j] = pair_sum(
                lanes[2, j], lanes[3, j], d, e * e * fma(e, 1 / 3, 0.5)
            )
        if step % _STEPS == _STEPS - 1:
            for j in range(_LANES):
                lanes[0, j], lanes[1, j], shift = _normalised(lanes[0, j], lanes[1, j])
                exponent += shift
    ph, pl, sh, sl = 1.0, 0.0, 0.0, 0.0
    for j in range(min(_LANES, len(p))):
        ph, pl = pair_product(ph, pl, lanes[0, j], lanes[1, j])
        ph, pl, shift = _normalised(ph, pl)
        exponent += shift
        sh, sl = pair_sum(sh, sl, lanes[2, j], lanes[3, j])
    return ph, pl, exponent, sh, sl, factors, zeros


def negative_log_product(p: Array, plain: Array) -> Ball | None:
    """−Σ log q, where q is p where `plain` is 1 and 1 − p where it is 0. None if some q is 0.

    `p` holds at most MAX_LENGTH float32s or float64s in [0, 1], and `plain` as many uint8s.
    """
    assert len(p) <= MAX_LENGTH, "the bound on the series assumes it"
    high, low, exponent, sum_high, sum_low, factors, zeros = _multiply(frozen(p), frozen(plain))
    if zeros:
        return None
    # Multiplying by 1 is exact. Each factor brings one product in its lane, and at most one when
    # the lanes are joined. Each errs by under 7u² < 2^-103 of the whole, and so moves the logarithm
    # by less than that. A factor adds over 2^-26 to the loss, so this is at most 2^-76 of it.
    # The series takes at most 2^17 + 128 steps of 4u², so it errs by under 2^-77.3 + 2^-86.9.
    with precision(SUM_BITS):
        logarithm = ((Ball(high) + low) * Ball(2) ** exponent).log()
        series = (Ball(sum_high) + sum_low) * Ball(1, 2.0**-77)
        return series - logarithm + Ball(0, factors * 2.0**-102)
