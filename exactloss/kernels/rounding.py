"""Round an array of balls to a format, wherever the whole ball rounds one way."""

import math

import numpy as np

from exactloss.kernels.compiler import Array, kernel
from exactloss.kernels.floats import FLOOR, SCALE_BITS, UNSCALE, bits_of, power_of_two


@kernel
def round_balls(
    a: Array, precision: int, emin: int, largest: float, direction: int, beyond: float, out: Array
) -> int:
    """Fill `out` with the rounded values, or NaN where undecided, and count the NaNs.

    `direction` is 0 for nearest, −1 for down and 1 for up. A result past `largest` becomes
    ±`beyond`, which may be NaN.
    """
    undecided = 0
    for i in range(len(out)):
        high, low, radius = a[0, i], a[1, i], a[2, i]
        # The binade of high + low: one less than high's if low pulls it under a power of two.
        inward = ((low < 0) & (high > 0)) | ((low > 0) & (high < 0))
        binade = (((bits_of(high) & 0x7FFFFFFFFFFFFFFF) - inward) >> 52) - 1023
        exponent = max(binade, emin + SCALE_BITS) - precision + 1
        # From here on, the unit is the format's spacing. Scaling is exact except for underflow,
        # which FLOOR covers. The factor on the radius covers the roundings in the two distances:
        # each is a sum of two terms, of which the first is exact or else far from cancelling.
        per_step = power_of_two(-exponent)
        steps, extra = high * per_step, low * per_step
        reach = radius * per_step * (1 + 2.0**-40) + FLOOR
        nearest = np.rint(steps)
        offset = steps - nearest  # exact
        # Rounding passes to the next point up at `upper`, and to the next one down at `lower`.
        upper = 0.5 if direction == 0 else 1.0 if direction < 0 else 0.0
        above, below = (offset - upper) + extra, (offset - (upper - 1)) + extra
        # Any other boundary is at least 1/4 away, so a reach under 1/8 cannot get there. That holds
        # below a power of two, where the spacing halves. It holds elsewhere because the pair is
        # normalised: the centre is at most 3/4 from `nearest`, or 1/2 in float64.
        decided = (abs(above) > reach) & (abs(below) > reach) & (reach < 0.125)
        # An exact float on a boundary needs no margin: rint has already broken a tie to even.
        exact = (radius == 0) & (low == 0) & ((abs(steps) > FLOOR) | (high == 0))
        nearest += (1.0 if above > 0 else 0.0) - (1.0 if below < 0 else 0.0)
        value = nearest * power_of_two(exponent) * UNSCALE + 0.0  # exact, and never −0.0
        known = (decided | exact) & (abs(high) < 2.0**1000)
        value = math.copysign(beyond, value) if abs(value) > largest else value
        value = value if known else math.nan
        out[i] = value
        undecided += value != value
    return undecided
