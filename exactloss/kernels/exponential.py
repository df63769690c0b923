"""SCALE·exp(x) for a normalised pair x ≤ 1, in a fast and an accurate version.

Write x = n·C + r with C = log 2 / 512, so that exp(x) = 2^(n div 512)·2^((n mod 512)/512)·exp(r).
Each version errs by at most its relative bound plus FLOOR.
"""

from exactloss.kernels.compiler import inline
from exactloss.kernels.floats import (
    SCALE_BITS,
    Pair,
    bits_of,
    fast_two_sum,
    fma,
    horner_step,
    pair_product,
    power_of_two,
    two_sum,
)
from exactloss.kernels.tables import (
    LN2_HIGH,
    LN2_LOW,
    POWERS_HIGH,
    POWERS_LOW,
    STEPS,
    THIRD_HIGH,
    THIRD_LOW,
)

FAST_ERROR = 2.0**-70
ACCURATE_ERROR = 2.0**-94
# Questions about up to this many bits try the fast version first.
FAST_BITS = 60
# SCALE·exp(−832) < 0.8·FLOOR. Below this the result is 0, also for −inf or a NaN low part.
CUTOFF = -832.0

_C_HIGH, _C_LOW = LN2_HIGH / STEPS, LN2_LOW / STEPS
_TO_INTEGER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_TO_INTEGER_BITS = 0x4338000000000000


@inline
def _reduce(xh: float, xl: float) -> tuple[float, float, float, float, float]:
    """(r1, r2, table high, table low, scale): r is within 2^-95.5 of r1 + r2, |r| < 2^-10.5."""
    live = xh >= CUTOFF
    xh, xl = (xh, xl) if live else (0.0, 0.0)
    shifted = fma(xh, 1 / _C_HIGH, _TO_INTEGER)
    n = shifted - _TO_INTEGER  # |n| < 2^19.3, and |r| ≤ C/2 + 2^-41 = 2^-10.529
    # Exact: if n ≠ 0 then |xh| ≥ 2^-11, so xh and C_HIGH are multiples of 2^-63, and |r1| < 2^-10.
    r1 = fma(-n, _C_HIGH, xh)
    # |xl| ≤ 832u < 2^-43.2 and |n·C_LOW| < 2^19.3·2^-64.2, so |r2| < 2^-42.8 rounds by 2^-96.
    # C_LOW is off by at most 2^-118, which n turns into 2^-98.7.
    r2 = fma(-n, _C_LOW, xl)
    steps = bits_of(shifted) - _TO_INTEGER_BITS
    j = steps & (STEPS - 1)
    scale = power_of_two((steps >> 9) + SCALE_BITS)  # at least 2^-1001
    return r1, r2, POWERS_HIGH[j], POWERS_LOW[j], scale if live else 0.0


@inline
def exp_fast(xh: float, xl: float) -> Pair:
    """Within FAST_ERROR. The low part is not normalised: it is below 2^-21.9 of the high part."""
    r1, r2, th, tl, scale = _reduce(xh, xl)
    r = r1 + r2  # rounds by 2^-64, which moves `rest` by |r| times that: 2^-74.5
    # exp(r) = 1 + r1 + rest, with |rest| < 2^-21.99. The terms from r^6/720 on are below 2^-72.4.
    # The series, near 1/2, errs by 1.01·2^-54, and r² < 2^-21 by 2^-75: together they add
    # 2^-75 + 2^-76. The last fma rounds by 2^-75.
    rest = fma(r * r, fma(r, fma(r, fma(r, 1 / 120, 1 / 24), 1 / 6), 0.5), r2)
    high = fma(th, r1, th)
    # th − high is exact (Sterbenz), so the inner fma is the rounding error of `high`, to u².
    # tl·rest < 2^-75·th is dropped, and the outer fma rounds by 2^-74.9·th.
    low = fma(th, rest, fma(th, r1, th - high) + fma(tl, r1, tl))
    # In units of 2^-75: 1.42 + 6.1 + 1.52 + 1 + 1.01 + 1.08 < 12.2, which is below 2^-71.3.
    return high * scale, low * scale


@inline
def exp_accurate(xh: float, xl: float) -> Pair:
    """Within ACCURATE_ERROR, and normalised."""
    r1, r2, th, tl, scale = _reduce(xh, xl)
    rh, rl = two_sum(r1, r2)
    # The terms from r^8/8! on are below 2^-99.2.
    # `upper` < 2^-15 has relative error below 4u: from 1/24, the fma, the product and dropping rl.
    # Times r³ < 2^-31.5 that is 2^-97.5.
    upper = rh * fma(rh, fma(rh, fma(rh, 1 / 5040, 1 / 720), 1 / 120), 1 / 24)
    ph, pl = fast_two_sum(THIRD_HIGH / 2, upper)
    ph, pl = horner_step(0.5, 0.0, rh, rl, ph, pl + THIRD_LOW / 2)
    ph, pl = horner_step(1.0, 0.0, rh, rl, ph, pl)
    ph, pl = horner_step(1.0, 0.0, rh, rl, ph, pl)
    ph, pl = fast_two_sum(ph, pl)
    # The steps, the table and the product add under 13u² = 2^-102.3.
    # In all 2^-95.5 + 2^-99.2 + 2^-97.5 + 2^-102.3 < 2^-95.
    high, low = pair_product(th, tl, ph, pl)
    return high * scale, low * scale
