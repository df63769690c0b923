"""A ball is rounded only if all of it rounds one way, and then as MPFR rounds it."""

import itertools
import math

import numpy as np
import pytest
from gmpy2 import mpfr

from exactloss import kernels

if not kernels.available():
    pytest.skip("needs Numba", allow_module_level=True)

from exactloss.kernels.balls import Balls
from exactloss.kernels.floats import SCALE
from exactloss.numbers.formats import FORMATS, narrowed
from exactloss.numbers.rounding import Floats
from tests import oracle
from tests.kernels.support import EXACT_BITS, UNKNOWN, any_ball, balls, points, seeded

# `ulp_error` rounds to float64's range with fewer bits.
TARGETS = {**FORMATS, **{narrowed(bits).name: narrowed(bits) for bits in (2, 51, 52)}}


@pytest.fixture(params=list(itertools.product(TARGETS, oracle.MODES)), ids="-".join)
def grid(request, monkeypatch):
    name, mode = request.param
    target = TARGETS[name]
    if name not in oracle.FORMATS:
        monkeypatch.setitem(oracle.FORMATS, name, (target.precision, -1022, target.largest))
    with oracle.working(EXACT_BITS):
        yield Floats(target, mode)


def landmarks(target, random):
    """(value, spacing) at 0, the subnormals, powers of two, overflow and some ordinary numbers."""
    top = min(math.frexp(target.largest)[1] - 1, 790)
    first = 2 ** (target.precision - 1)
    least = mpfr(2) ** (target.emin - target.precision + 1)
    yield from ((least * n, least) for n in (0, 1, first))
    for binade in (target.emin + 1, 0, top + 1):
        spacing = mpfr(2) ** (binade - target.precision + 1)
        yield spacing * first, spacing
    for _ in range(2):
        spacing = mpfr(2) ** (random.randint(target.emin, top) - target.precision + 1)
        yield spacing * random.randrange(first, 2 * first), spacing
    if top < 790:
        yield mpfr(target.largest), mpfr(2) ** (top - target.precision + 1)


def ball_at(centre, radius):
    high = float(centre * SCALE)
    return high, float(centre * SCALE - high), float(radius * SCALE)


def check(entries, grid):
    """Returns which are decided."""
    values, undecided = balls(entries).round(grid)
    assert undecided == np.isnan(values).sum()
    for entry, value in zip(entries, values.ravel().tolist(), strict=True):
        if not math.isnan(value):
            expected = {oracle.rounded(x, grid.format.name, grid.mode) for x in points(entry)}
            assert expected == {value}, [x.hex() for x in entry]
            assert math.isfinite(value) or grid.format.has_infinity
    return ~np.isnan(values.ravel())


def test_beside_every_kind_of_boundary(grid, rng):
    random, entries = seeded(rng), []
    for value, spacing in landmarks(grid.format, random):
        for sign, quarters in itertools.product((-1, 1), (-4, -2, -1, 0, 2, 4)):
            boundary = sign * (value + spacing * quarters / 4)
            entries.append(ball_at(boundary, 0))
            for side, bits in itertools.product((-1, 1), (2, 3, 4, 30, 54, 300)):
                distance = spacing * mpfr(2) ** -bits
                for reach in (0, 1 - 2**-30, 1, 1 + 2**-52):
                    entries.append(ball_at(boundary + side * distance, distance * reach))
    assert check(entries, grid).mean() > 0.3


def test_arbitrary_balls(grid, rng):
    random = seeded(rng)
    assert check([any_ball(random) for _ in range(1500)], grid).mean() > 0.2


def test_narrow_balls_and_exact_boundaries_are_decided(grid):
    spacing = mpfr(2) ** (1 - grid.format.precision)
    least = spacing * mpfr(2) ** grid.format.emin
    narrow = [ball_at(sign * (1 + spacing / 3), spacing / 100) for sign in (-1, 1)]
    exact = [ball_at(mpfr(x), 0) for x in (0, 1, -1, float(1 + spacing / 2), least)]
    assert check(narrow + exact, grid).all()


def test_the_largest_number_is_kept_and_only_a_format_with_infinity_overflows():
    for name, beyond in (("float16", math.inf), ("float8_e4m3fn", math.nan)):
        target = FORMATS[name]
        sizes = np.array([[1.0, -1.0, 2.0, -2.0]]) * target.largest
        values, _ = Balls.of(sizes).round(Floats(target))
        assert np.array_equal(values, [[*sizes[0, :2], beyond, -beyond]], equal_nan=True)


def test_a_negative_value_that_rounds_to_zero_gives_plus_zero():
    values, _ = Balls.of(np.array([[-1e-30, -0.0]])).round(Floats(FORMATS["float16"]))
    assert values.tobytes() == bytes(16)


def test_a_sliver_rounds_as_the_true_sum_does():
    highs = (1.0, 1 + 2.0**-11, 1 + 2.0**-52, 2 - 2.0**-52)
    lows = [n * 2.0**-55 for n in range(-2, 4)] + [2.0**-53 - 2.0**-100, -(2.0**-100)]
    slivers = [(2.0**-e, 0.0) for e in (51, 53, 54, 55, 57, 90, 900)] + [(0.0, 2.0**-52)]
    cases = list(itertools.product(highs, lows, (0.0, 2.0**-70), slivers))
    values = balls([(high * SCALE, low * SCALE, r * SCALE) for high, low, r, _ in cases])
    pushed = values.plus_sliver(balls([(x * SCALE, 0.0, r * SCALE) for *_, (x, r) in cases]))
    with oracle.working(EXACT_BITS):
        for name, mode in itertools.product(("float64", "float16"), oracle.MODES):
            found = pushed.round(Floats(FORMATS[name], mode))[0].ravel().tolist()
            for value, (high, low, radius, (x, r)) in zip(found, cases, strict=True):
                if math.isnan(value):
                    assert radius or low or x + r > 2.0**-57
                    continue
                for rest in (mpfr(x or 2.0**-900) - radius, mpfr(x) + r + radius):
                    assert value == oracle.rounded(rest + high + low, name, mode)


def test_unknown_balls_are_undecided(grid):
    entries = [*UNKNOWN, (math.inf, 0.0, 0.0), (-math.inf, 0.0, 0.0), (SCALE, math.nan, 0.0)]
    assert not check(entries, grid).any()


def test_rounding_in_integers_agrees_with_mpfr(grid, rng):
    """The exact path's rounding, which settles whatever the kernel leaves."""
    for value, spacing in landmarks(grid.format, seeded(rng)):
        for sign, quarters, nudge in itertools.product((-1, 1), range(-4, 5), (-1, 0, 1)):
            x = sign * (value + spacing * (mpfr(quarters) / 4 + nudge * mpfr(2) ** -200))
            index = grid.index(*map(int, x.as_mantissa_exp()))
            expected = oracle.rounded(x, grid.format.name, grid.mode)
            if math.isinf(expected):
                assert index == sign * grid.overflow
            else:
                assert grid.value(index) == expected
