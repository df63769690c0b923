"""The constants that exp and log need, computed by Arb when first imported."""

from collections.abc import Iterable

import numpy as np

from exactloss.kernels.compiler import Array
from exactloss.numbers.formats import FLOAT64
from exactloss.numbers.rounding import Floats
from exactloss.reals.arb import Ball, ends, precision

_NEAREST = Floats(FLOAT64)


def _nearest(ball: Ball) -> float:
    middle, _, exponent = ends(ball.mid())
    return _NEAREST.value(_NEAREST.index(middle, exponent))


def pair(ball: Ball) -> tuple[float, float]:
    """The ball's midpoint as a normalised pair, with relative error at most u²."""
    high = _nearest(ball)
    return high, _nearest(ball - high)


def _pairs(balls: Iterable[Ball]) -> tuple[Array, Array]:
    high, low = zip(*map(pair, balls), strict=True)
    return np.array(high), np.array(low)


STEPS = 512

with precision(192):
    LN2_HIGH, LN2_LOW = pair(Ball.const_log2())
    THIRD_HIGH, THIRD_LOW = pair(Ball(1) / 3)
    # 2^(j/512)
    POWERS_HIGH, POWERS_LOW = _pairs((Ball.const_log2() * j / STEPS).exp() for j in range(STEPS))
    # For j from 384 to 768, at index j − 384: the float c nearest to 512/j, and −log c. The tables
    # are padded to 512 entries, so that a masked index is in range whatever the input.
    INVERSES = STEPS / np.arange(384.0, 384 + STEPS)
    LOGS_HIGH, LOGS_LOW = _pairs(-Ball(c).log() for c in INVERSES.tolist())
