import math
from fractions import Fraction
from types import SimpleNamespace

import gmpy2
import ml_dtypes
import numpy as np
import pytest

from exactloss import InvalidInput
from exactloss.numbers.formats import FORMATS, format_of, narrowed
from exactloss.numbers.rounding import MODES, Floats, Integers
from tests import oracle


def index_of(grid, q):
    return grid.index(q.numerator, 1 - q.denominator.bit_length())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", FORMATS)
def test_on_and_beside_boundaries(name, mode, rng):
    grid = Floats(FORMATS[name], mode)
    binade, top = 2 ** (grid.format.precision - 1), grid.overflow
    chosen = [0, 1, 2, binade - 1, binade, 2 * binade - 1, 2 * binade, top - 2, top - 1]
    chosen += rng.integers(top, size=60).tolist()
    for index in [*chosen, *(-i - 1 for i in chosen)]:
        boundary, on_boundary = grid.boundary(index)
        step = Fraction(2) ** (grid.spacing(index) - 120)
        for q, expected in (
            (boundary - step, index),
            (boundary, on_boundary),
            (boundary + step, index + 1),
        ):
            found = index_of(grid, q)
            assert found == expected or (mode != "nearest" and abs(expected) == top)
            with oracle.working():
                truth = oracle.rounded(oracle.number(q), name, mode)
            if math.isinf(truth):
                assert found == (top if truth > 0 else -top)
            else:
                assert grid.value(found) == truth


def test_a_huge_exponent_costs_nothing():
    values = [Floats(FORMATS["float64"], mode) for mode in ("nearest", "down", "up")]
    assert [g.value(g.index(3, -(10**40))) for g in values] == [0, 0, 5e-324]
    assert [g.value(g.index(-3, -(10**40))) for g in values] == [0, -5e-324, 0]
    assert [g.value(g.index(3, 10**40)) for g in values] == [
        math.inf,
        1.7976931348623157e308,
        math.inf,
    ]


def test_a_power_of_two_past_the_range_overflows_only_away_from_zero():
    down, up = (Floats(FORMATS["float16"], mode) for mode in ("down", "up"))
    assert [down.value(down.index(sign, 16)) for sign in (1, -1)] == [65504, -math.inf]
    assert [up.value(up.index(sign, 16)) for sign in (1, -1)] == [math.inf, -65504]


def test_no_double_rounding():
    grid = Floats(FORMATS["bfloat16"])
    assert grid.value(index_of(grid, Fraction(float.fromhex("0x1.0100000001p0")))) == 1.0078125


def test_integers_tie_to_even():
    grid = Integers()
    for quarters in range(-20, 21):
        assert grid.index(quarters, -2) == round(Fraction(quarters, 4))
        assert grid.index(quarters, 0) == quarters
        boundary, index = grid.boundary(quarters)
        assert (boundary, index) == (quarters + 0.5, round(boundary))
    assert grid.index(gmpy2.mpz(3), 4) == 48


@pytest.mark.parametrize("name", FORMATS)
def test_formats_agree_with_numpy(name):
    dtype = getattr(np, name, None) or getattr(ml_dtypes, name)
    info, found = ml_dtypes.finfo(dtype), format_of(dtype)
    assert found is format_of(np.dtype(dtype)) is format_of(name)
    assert (found.precision, found.emin, found.largest) == (info.nmant + 1, info.minexp, info.max)


def test_a_dtype_may_be_known_only_by_its_name():
    assert format_of(SimpleNamespace(name="float16")) is FORMATS["float16"]


def test_a_narrowed_format_keeps_the_range_of_float64():
    assert (narrowed(2).emin, narrowed(2).largest) == (-1022, 1.5 * 2.0**1023)
    for bits in (1, 54, 8.0, "8"):
        with pytest.raises(InvalidInput, match="bits"):
            narrowed(bits)


def test_unknown_names_are_refused():
    with pytest.raises(InvalidInput, match="float32"):
        format_of("int8")
    with pytest.raises(InvalidInput, match="nearest"):
        Floats(FORMATS["float32"], "zero")
