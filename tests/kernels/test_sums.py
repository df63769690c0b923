"""The fused kernels enclose their sums, in every layout of lanes and at the ends of the range."""

from collections import Counter

import gmpy2
import ml_dtypes
import numpy as np
import pytest
from gmpy2 import mpfr

from exactloss import kernels

if not kernels.available():
    pytest.skip("needs Numba", allow_module_level=True)

from exactloss.kernels.exponential import ACCURATE_ERROR
from exactloss.kernels.floats import SCALE
from exactloss.kernels.logits import exponentials, tails, weighted_gaps
from exactloss.kernels.product import negative_log_product
from exactloss.kernels.tally import worth_counting
from exactloss.reals.arb import ends
from tests.kernels.support import EXACT_BITS, check_encloses, triples
from tests.oracle import numbers, working

SHAPES = [(1, 1), (131, 2), (40, 9), (2, 511), (3, 512), (2, 700)]


def logit_sets(rng, shape, dtype):
    """Ordinary, confident, around the cutoff, tied, far from 0, and made of extremes."""
    largest = float(ml_dtypes.finfo(dtype).max)
    least = float(ml_dtypes.finfo(dtype).smallest_subnormal)
    leader = np.arange(shape[1]) == rng.integers(shape[1], size=(shape[0], 1))
    noise = rng.normal(size=shape)
    extreme = rng.choice([largest, -largest, least, -least, 0.0, -0.0, 1, -np.inf], shape)
    for z in (
        5 * noise,
        np.where(leader, 1e-9 * noise, noise - 700),
        np.where(leader, 1e-14 * noise, noise - 832),
        np.rint(noise),
        noise + 2**14,
        np.where(leader, rng.choice([largest, -largest, 0.0], shape), extreme),
    ):
        z = z.astype(dtype)
        yield z, z.astype(float).max(axis=1, keepdims=True)


def exp_gap(z, top):
    return gmpy2.exp(max(mpfr(z) - top, mpfr(-5000)))


def true_tail(row, top):
    counts = Counter(row.astype(float).tolist())
    counts[top] -= 1
    return sum(exp_gap(z, top) * count for z, count in counts.items())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("bits", "good_to"), [(53, 69), (88, 93)])
def test_tails_and_exponentials_enclose(shape, dtype, bits, good_to, rng):
    with working(300):
        for z, top in logit_sets(rng, shape, dtype):
            sums, entries = tails(z, top, bits), exponentials(z, top, bits)
            for row, (most,), result in zip(z, top.tolist(), triples(sums), strict=True):
                assert check_encloses(result, [true_tail(row, most)], row)
            pairs = zip(z.ravel().tolist(), np.repeat(top, shape[1]).tolist(), strict=True)
            for pair, result in zip(pairs, triples(entries), strict=True):
                assert check_encloses(result, [exp_gap(*pair)], pair)
            for high, _, radius in (sums.data, entries.data):
                assert (radius <= high * 2.0**-good_to + 2.0**-990).all()


@pytest.mark.parametrize("width", [4, 511, 512, 700])
def test_every_tie_for_the_maximum_adds_one_to_the_tail(width):
    z = np.full((4, width), -np.inf)
    z[0, -1], z[1, [0, -1]], z[2, 1:4], z[3] = 0, 0, 0, 0
    high, low, _ = tails(z, np.zeros((4, 1)), 53).data.reshape(3, -1) / SCALE
    assert (high.tolist(), low.any()) == ([0, 1, 2, width - 1], False)


@pytest.mark.parametrize(("dtype", "width"), [(ml_dtypes.bfloat16, 2**14), (np.float16, 2**17)])
def test_counted_tails_enclose(dtype, width, rng):
    with working(300):
        for z, top in logit_sets(rng, (1, width), dtype):
            assert worth_counting(z)
            (result,) = triples(tails(z, top, 53))
            assert check_encloses(result, [true_tail(z[0], top.item())], top)
            assert result[2] <= result[0] * 2.0**-90 + 2.0**-900


@pytest.mark.parametrize(("width", "additions"), [(2, 2), (511, 511), (512, 131), (2**15, 383)])
def test_a_radius_covers_every_addition_on_the_longest_path(width, additions):
    """Errors of 4u² each are far too unlikely to line up for any input to show a shortfall."""
    z, top, one = np.full((1, width), -1.0), np.zeros((1, 1)), np.ones((1, 1))
    z[0, 0] = 0
    results = *weighted_gaps(z, top, one, one), tails(z, top, 88)
    for result, term_error in zip(results, (0, 2.0**-103, ACCURATE_ERROR), strict=True):
        ((high, _, radius),) = triples(result)
        assert radius >= high * (term_error + additions * 2.0**-104)


def test_a_radius_covers_the_terms_that_a_wide_sum_absorbs():
    """exp(−77) is under half a unit of the low part of exp(−1), so that lane loses every one."""
    z = np.full((1, 2**19), -77.0)
    z[0, :2] = 0, -1
    (result,) = triples(tails(z, np.zeros((1, 1)), 88))
    with working(300):
        assert check_encloses(result, [true_tail(z[0], 0.0)], z.shape)


@pytest.mark.parametrize("shape", SHAPES)
def test_weighted_gaps_enclose(shape, rng):
    known = 0
    sizes = [(0, 0), (0, 0), (-1074, 0), (-600, -500), (-1000, 1000), (0, 0)]
    with working(3 * EXACT_BITS):
        for (z, top), (i, j) in zip(logit_sets(rng, shape, float), sizes, strict=True):
            t = np.ldexp(rng.random(shape), i) * (rng.random(shape) < 0.7)
            w = np.ldexp(rng.random((1, shape[1])), j)
            c = numbers(t) * numbers(w)
            terms = np.where(t == 0, mpfr(0), c * (numbers(top) - numbers(z)))
            for result, truths in zip(weighted_gaps(z, top, t, w), (c, terms), strict=True):
                for triple, truth in zip(triples(result), truths.sum(axis=1), strict=True):
                    known += check_encloses(triple, [truth], (i, j))
    assert known >= 4 * shape[0]


def test_weighted_gaps_enclose_as_either_product_underflows(rng):
    """A huge gap magnifies whatever its coefficient lost, and a tiny one underflows itself."""
    sizes, gaps = np.meshgrid(np.arange(-1400, -400, 7), [-1070, -700, -200, 0, 500, 1023])
    sizes, gaps = sizes.reshape(-1, 1), gaps.reshape(-1, 1)
    t, w, z = (np.ldexp(rng.random(e.shape), e) for e in (sizes // 2, sizes // 2, gaps))
    _, cost = weighted_gaps(-z, np.zeros_like(z), t, w)
    with working(EXACT_BITS):
        truths = numbers(t) * numbers(w) * numbers(z)
        known = list(map(check_encloses, triples(cost), truths, sizes))
    assert 0.5 < np.mean(known) < 1


PROBABILITIES = {
    "uniform": lambda u: u,
    "any size": lambda u: 2.0 ** (-1074 * u),
    "subnormal": lambda u: np.ceil(u * 9) * 5e-324,
    "around the series' limit": lambda u: 2.0**-26 * (1 + np.rint(4 * u - 2) * 2.0**-27),
    "around the square's limit": lambda u: 2.0 ** (-201 + 2 * u),
    "largest mantissa": lambda u: np.full_like(u, 0.5 - 2.0**-54),
    "near one": lambda u: 1 - 2.0 ** (-53 + 30 * u),
}


@pytest.mark.parametrize("kind", PROBABILITIES)
@pytest.mark.parametrize("length", [1, 129, 2**17 + 5])  # the last rescales its lanes twice
@pytest.mark.parametrize("plain_share", [0, 0.5, 1])
def test_a_product_encloses_to_74_bits(kind, length, plain_share, rng):
    p = rng.choice(PROBABILITIES[kind](rng.random(200)), length)
    plain = rng.random(length) < plain_share
    low, high, exponent = ends(negative_log_product(p, plain.view(np.uint8)), 300)
    with working(400):
        truth = mpfr(0)
        for chosen, log in ((plain, gmpy2.log), (~plain, lambda x: gmpy2.log1p(-x))):
            values, counts = np.unique(p[chosen], return_counts=True)
            truth -= sum(log(mpfr(x)) * int(n) for x, n in zip(values, counts, strict=True))
        assert low <= truth / mpfr(2) ** exponent <= high
    assert (high - low) << 74 < low


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_certain_and_impossible_factors(dtype):
    def result(p, plain):
        return negative_log_product(np.array(p, dtype), np.array(plain, np.uint8))

    assert result([1, 0, -0.0], [1, 0, 0]).is_zero()
    for p, plain in ((0, 1), (-0.0, 1), (1, 0)):
        assert result([0.5] * 200 + [p], [1] * 200 + [plain]) is None
