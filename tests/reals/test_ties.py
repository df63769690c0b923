"""Equality is decided exactly, and so is the side of a boundary that precision cannot see."""

import math
from collections import Counter
from fractions import Fraction

import gmpy2
import numpy as np
import pytest
import sympy

import exactloss as el
from exactloss import Loss, Undecided
from exactloss.reals import coprime, logs
from exactloss.reals.arb import Q, Z
from tests import cases, oracle

HAIR = Fraction(1, 10**700)


def ones(p, **options):
    return el.log_loss(np.ones(len(p), int), p, **options)


def softmax(rows, labels=None, **options):
    return el.softmax_cross_entropy(rows, labels or [0] * len(rows), reduction="sum", **options)


def regrouped(rng, pairs):
    a, b, c, d = (rng.integers(2**24, 2**25, (4, pairs)) * 2 + 1) / 2**26
    return np.concatenate([a * b, c * d]), np.concatenate([a * c, b * d])


@pytest.mark.parametrize("pairs", [1, 40, 700])
def test_ties_with_no_equal_terms(pairs, either_path, rng):
    first, second = regrouped(rng, pairs)
    weights = np.tile(rng.random(pairs), 2)
    assert (
        ones(first) == ones(second) == el.log_loss(np.zeros(2 * pairs), 1 - rng.permutation(second))
    )
    assert ones(first, sample_weight=weights) == ones(second, sample_weight=weights)
    assert ones(first) == ones(np.tile(second, 3)) == ones([Fraction(x) for x in second])
    nudged = [Fraction(second[0]) + HAIR, *second[1:]]
    assert ones(first) > ones(nudged)
    assert ones(first, sample_weight=weights) > ones(nudged, sample_weight=weights)


def test_complements_that_are_no_floats(either_path):
    x = 2.0**-300
    twice, once = el.log_loss([0, 0], [x, x], reduction="sum"), el.log_loss([0], [2 * x])
    assert once > twice > 2 * Fraction(x)
    assert twice == ones([(1 - Fraction(x)) ** 2])
    assert el.log_loss([0, 0, 1], [x, 0.0, 1.0], reduction="sum") == twice / 2
    assert el.log_loss([0, 0], [0.3, 5e-324]) > el.log_loss([0, 0], [0.3, 0.0])
    assert el.log_loss([0], [0.3]) != el.log_loss([1], [0.7])


def test_products_that_differ_in_their_last_bit(uncompiled):
    big = 3**30_000
    assert ones([Fraction(1, big), Fraction(1, big)]) > ones(
        [Fraction(1, big - 1), Fraction(1, big + 1)]
    )


def test_weights_are_never_exponents():
    left = ones(["1/4", "1/9"], sample_weight=[0.1, 0.3], reduction="sum")
    assert left == ones(
        ["1/6", "1/3"], sample_weight=[0.2, 2 * Fraction(0.3) - Fraction(0.2)], reduction="sum"
    )
    assert left != ones(["1/6", "1/3"], sample_weight=[0.2, 0.4], reduction="sum")


@pytest.mark.parametrize("count", [3, 30, 300])
@pytest.mark.parametrize("primes", [3, 400])
def test_the_zero_test_agrees_with_factoring(count, primes, rng):
    pool = list(sympy.primerange(3000))[:primes]
    for trial in range(8):
        terms, exponents = {}, Counter()
        for _ in range(count):
            factors = [pool[i] for i in rng.integers(primes, size=rng.integers(1, 9))]
            c = Q(int(rng.integers(-9, 10)), int(rng.integers(1, 5)))
            coprime.add_term(terms, Z(math.prod(factors)), c)
            for p in factors:
                exponents[p] += c
        spared = cases.pick(rng, list(exponents)) if trial % 2 else None
        for p, c in exponents.items():
            if p != spared:
                coprime.add_term(terms, Z(p) ** 37, -c / 37)
        assert coprime.vanishes(terms) == (not exponents.get(spared))


def test_a_termwise_sum_is_never_multiplied_out(monkeypatch):
    monkeypatch.setattr(logs, "product", None)
    assert Loss.sum_of_logs([(1, 6), (1, 35)]) == Loss.sum_of_logs([(1, 10), (1, 21)])
    assert Loss.sum_of_logs([(1, 6), (1, 35)]) < Loss.sum_of_logs([(1, 10), (1, 21 + HAIR)])


@pytest.mark.parametrize("name", oracle.FORMATS)
@pytest.mark.parametrize("distance", [70, 100, 300, 1500])
def test_probabilities_built_to_fall_beside_a_boundary(name, distance, either_path, rng):
    precision = oracle.FORMATS[name][0]
    p = rng.uniform(0.6, 0.9, 3).tolist()
    with oracle.working():
        for boundary in (2 + Fraction(2, 2**precision), Fraction(2)):
            for side in (-1, 1):
                target = oracle.number(boundary + side * Fraction(1, 2**distance))
                last = gmpy2.exp(-target) / math.prod(oracle.numbers(p))
                loss = ones([*p, Fraction(*map(int, last.as_integer_ratio()))], reduction="sum")
                cases.check_rounding(loss, target)
                assert (loss > boundary) == (side > 0)


@pytest.mark.parametrize("factors", [2, 3, 6])
def test_floats_built_to_fall_beside_a_midpoint(factors, compiled, rng):
    """Each further row, −log(1 − p) for a tiny p, takes the sum about 50 bits nearer."""
    p = rng.random(300).tolist()
    with oracle.working():
        total = sum(-gmpy2.log1p(-x) for x in oracle.numbers(p))
        above = oracle.rounded(total, "float64", "up")
        midpoint = oracle.number(above) + math.ulp(above) / 2
        for _ in range(factors):
            p.append(oracle.rounded(-gmpy2.expm1(total - midpoint), "float64", "down"))
            total -= gmpy2.log1p(-oracle.number(p[-1]))
        assert 0 < midpoint - total < 2.0**-100 * total
    assert float(el.log_loss(np.zeros(len(p)), p, reduction="sum")) == above
    p[-1] = math.nextafter(p[-1], 1)
    assert float(el.log_loss(np.zeros(len(p)), p, reduction="sum")) == math.nextafter(above, 1e9)


def test_a_tail_breaks_a_midpoint(either_path):
    z = np.array([[2.0**30, -64]], np.float32)
    assert el.softmax_cross_entropy(z, [1]).round("float32") == 2.0**30 + 128
    assert el.softmax_cross_entropy(z, [1], reduction="none").round("float32") == 2.0**30 + 128
    assert el.nll_loss([[-(2.0**30) - 64]], [0]).round("float32") == 2.0**30
    assert el.sigmoid_cross_entropy([1e30], [0], reduction="none").round("float64", "up") > 1e30
    # The gradient is upstream·(1 − tail), just under a float16 midpoint that ties upward.
    upstream = 1 + 3 * 2.0**-11
    gradient = el.softmax_cross_entropy_grad(z, [1], upstream=upstream, dtype="float16")
    assert gradient.tolist() == [[1 + 2.0**-10, -1 - 2.0**-10]]
    tie = el.softmax_cross_entropy_grad([[5.0, 5.0]], [1], upstream=2 * upstream, dtype="float16")
    assert tie.tolist() == [[1 + 2.0**-9, -1 - 2.0**-9]]


def test_shifted_and_permuted_rows_tie(either_path, rng):
    z = rng.integers(-999, 999, (7, 600)) / 64
    y, order = rng.integers(600, size=7), rng.permutation(600)
    loss = el.softmax_cross_entropy(z, y)
    moved = (z[::-1][:, order] + rng.integers(999, size=(7, 1))).astype(np.float32)
    assert loss == el.softmax_cross_entropy(moved, np.argsort(order)[y[::-1]])
    assert loss == el.softmax_cross_entropy(np.frompyfunc(Fraction, 1, 1)(z) + Fraction(1, 3), y)
    assert softmax([[1.7e308, -1.7e308]]) == softmax([[-1.7e308, 1.7e308]], [1])
    assert softmax([[1.7e308, -1.7e308]]) < softmax([[1.7e308, -1.6e308]])
    assert softmax([[1.0, 2.0**-80]]) > softmax([[1.0, 2.0**-81]]) > softmax([[1.0, 0.0]])


def test_logits_against_probabilities_and_rationals(either_path):
    assert softmax([[3.5] * 6]) == ones(["1/6"]) == ones([0.5, "1/3"], reduction="sum")
    assert softmax([[1, 1, -math.inf]], unit="bits") == 1
    assert softmax([[0, -math.inf]]) == 0
    assert softmax([[0, 0, -1, -1]]) == softmax([[0, -1]]) + ones([0.5])
    assert softmax([[0, 3]]) - softmax([[0, 3]], [1]) == 3
    assert softmax([[0, 3]]) == el.sigmoid_cross_entropy([3], [0])
    assert softmax([[0, 0, -1e38]]) > ones([0.5])
    assert softmax([["1e-900", 0]]) < ones([0.5]) < softmax([["1e-900", 0]], [1])


def test_masks_are_told_apart(either_path):
    def masked(*masks):
        return softmax([[0.5, -1.25, *masks]])

    assert (
        masked(-math.inf) < masked(-3e38) < masked(-1e9) < masked(-1e9, -2e9) < masked(-1e9, -1e9)
    )
    assert 0 < masked(-1e9) - masked() < Fraction(1, 10**9999)
    assert float(masked(-1e9) - masked()) == 0


def test_a_softmax_that_factors(either_path):
    a, b = Fraction(-1, 3), -(10**9)
    product, parts = softmax([[0, a, b, a + b]]), softmax([[0, a], [0, b]])
    assert product == parts
    assert (product - parts).digits(3) == 0
    assert softmax([[0, a, b, a + b - 1]]) < parts
    assert softmax([[0, b, b]]) < 2 * softmax([[0, b]]) == softmax([[0, b, b, 2 * b]])


def test_past_the_work_limit_the_answer_is_undecided(uncompiled, rng):
    a, b = -rng.integers(1, 2**40, (2, 30)) / 2**38
    product = softmax(np.stack([0 * a, a, b, a + b], axis=1))
    parts = el.sigmoid_cross_entropy(np.concatenate([a, b]), [0] * 60, reduction="sum")
    assert float(product) == float(parts)
    with pytest.raises(Undecided, match="limit"):
        product == parts  # noqa: B015
