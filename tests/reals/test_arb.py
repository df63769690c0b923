"""What is read from a ball encloses it, to the last bit."""

import itertools
import math
from fractions import Fraction

import pytest

from exactloss.reals.arb import Ball, ends, pack, product, sign_of, unpack

MIDDLES = [0, 1, -1, 2**70 + 1, -(2**70) - 1]


def exactly(dyadic):
    mantissa, exponent = map(int, dyadic.man_exp())
    return mantissa * Fraction(2) ** exponent


def extent(ball):
    middle, radius = exactly(ball.mid()), exactly(ball.rad())
    return middle - radius, middle + radius


@pytest.mark.parametrize("bits", [0, 200])
def test_ends_enclose_a_ball_tightly_whatever_the_size_of_its_radius(bits):
    for middle, scale, shift in itertools.product(MIDDLES, (-300, 0, 300), range(-400, 400, 13)):
        ball = unpack(((middle, scale), (2**29 - 3, scale + shift)))
        (least, most), (low, high, exponent) = extent(ball), ends(ball, bits)
        step = Fraction(2) ** exponent
        assert least - 2 * step < low * step <= least
        assert most <= high * step < most + 2 * step
        assert bits + 24 < max(-low, high).bit_length() < max(bits, 71) + 40


def test_the_ends_of_an_exact_ball_are_one_point():
    assert ends(Ball(-0.375), 50) == (-3, -3, -3)
    assert ends(Ball(0))[:2] == (0, 0)


def test_ends_stay_short_beside_a_huge_exponent():
    low, high, exponent = ends(Ball(0, Ball((1, -(10**30)))))
    assert (low < 0 < high < 2**40) and -(10**30) - 40 < exponent < -(10**30)


def test_only_a_ball_that_leaves_out_zero_or_is_zero_has_a_sign():
    tiny = 2.0**-900
    assert [sign_of(Ball(x)) for x in (-tiny, 0, tiny)] == [-1, 0, 1]
    assert [sign_of(Ball(x, 1)) for x in (-2, -0.5, 0, 0.5, 2)] == [-1, None, None, None, 1]
    touching = Ball(0, 1).rad()
    assert [sign_of(Ball(x, 1)) for x in (touching, -touching, Ball.nan())] == [None] * 3


def test_an_unpacked_ball_encloses_the_packed_one():
    ball = Ball((2**300 + 1, -300), (5, -400))
    (least, most), (low, high) = extent(ball), extent(unpack(pack(ball)))
    assert low <= least < most <= high < low + 2 * (most - least)


def test_a_product_tree_leaves_no_factor_out():
    for count in range(20):
        assert product(range(2, count + 2)) == math.factorial(count + 1)
