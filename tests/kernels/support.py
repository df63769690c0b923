"""Adversarial balls, and their exact values in MPFR."""

import math
import sys
from random import Random

import numpy as np
from gmpy2 import mpfr

from exactloss.kernels.balls import Balls
from exactloss.kernels.floats import SCALE

# A sum of any float64s is exact at this precision.
EXACT_BITS = 2300
LARGEST = sys.float_info.max
UNKNOWN = [
    (math.nan, math.nan, math.nan),
    (math.nan, 0.0, 0.0),
    (SCALE, 0.0, math.nan),
    (SCALE, 0.0, math.inf),
    (-SCALE, 0.0, math.nan),
    (-SCALE, 0.0, math.inf),
    (0.0, 0.0, math.nan),
    (0.0, 0.0, math.inf),
    (math.inf, math.nan, math.nan),
    (-math.inf, math.nan, math.nan),
]
# Unscaled values at which some kernel changes its method.
_SEAMS = (1, -1, 0.75, 1.5, 2, 2**-10, -(2**-10), 1 - 2**-10, 1 + 2**-10, -832, -1664, -745.13)


def seeded(rng):
    return Random(int(rng.integers(2**63)))


def balls(triples):
    """A column."""
    return Balls(np.ascontiguousarray(np.array(triples, float).T).reshape(3, -1, 1))


def triples(matrix):
    return matrix.data.reshape(3, -1).T.tolist()


def is_known(triple):
    return all(map(math.isfinite, triple))


def points(triple):
    """The unscaled ends and centre of a known ball."""
    high, low, radius = triple
    centre = mpfr(high) + low
    return [x / SCALE for x in ((centre - radius, centre, centre + radius) if radius else [centre])]


def _any_high(random):
    kind = random.randrange(10)
    if kind == 0:
        return random.choice((0.0, -0.0, 5e-324, -5e-324, LARGEST, -LARGEST, 2.0**-900))
    if kind <= 2:
        nudge = random.choice((0, 1, -1)) * 2.0 ** -random.choice((52, 52, 51, 40, 20))
        return random.choice(_SEAMS) * (1 + nudge) * SCALE
    exponent = random.randrange(*random.choice(((-1074, 1024), (130, 212), (196, 211))))
    mantissa = random.choice((1, 2 - 2**-52, 1.5, 1 + random.random(), 1 + random.random()))
    return random.choice((-1, 1)) * math.ldexp(mantissa, exponent)


def any_ball(random):
    """Known, but of any size, with any low part and any radius."""
    high = _any_high(random)
    share = random.choice((0, 0, 1, 0.5, random.random(), 2.0 ** -random.randrange(1000)))
    low = random.choice((-1, 1)) * share * math.ulp(high) / 2
    relative = random.choice((2**-20, 0.5, 1, 2, 2.0 ** random.uniform(-130, 3), 2**-100))
    absolute = random.choice((2**-20 * SCALE, 5e-324, 2.0 ** random.uniform(-1074, 1023)))
    radius = random.choice((0.0, 0.0, min(abs(high) * relative, LARGEST), absolute))
    return high, low if high + low == high else 0.0, radius


def check_encloses(triple, truths, context):
    """Whatever the ball promises must hold for every truth. Returns whether it is known."""
    high, low, radius = triple
    if is_known(triple):
        gap = math.nextafter(high, math.copysign(math.inf, low)) - high
        assert 2 * abs(low) <= abs(gap), f"not normalised: {context} gave {triple}"
        for truth in truths:
            assert abs(truth * SCALE - high - low) <= radius, f"{context} gave {triple}"
    elif math.isinf(high) and radius == 0:
        for truth in truths:
            assert truth * SCALE * math.copysign(1, high) > LARGEST, f"{context} gave {triple}"
    return is_known(triple)
