"""Faults planted in the definitions are caught by the checks, under default settings."""

import inspect
import textwrap
from fractions import Fraction

import pytest

from exactloss import formal
from exactloss.reals.loss import Loss
from exactloss.theorems import check

# Each fault: the function, its text, what replaces that, and a theorem that must be refuted.
FAULTS = {
    "natural log for bits": (
        formal._surprisals,
        "[(-c, q) for",
        "[(-c * Fraction(math.log(2)), q) for",
        "crossEntropyLoss_eq_neg_logb_prod",
    ),
    "natural log for bits in the entropy": (
        formal.shannon_entropy,
        '.to("bits")',
        '.to("bits") * math.log(2)',
        "crossEntropy_eq_shannonEntropy_iff",
    ),
    "a clip at 1e-300": (
        formal._surprisals,
        "[(c, q) for c, q in terms",
        "[(c, max(q, Fraction(1e-300))) for c, q in terms",
        "crossEntropyLoss_eq_top_iff",
    ),
    "a clip at 1e-300 that spares zeros": (
        formal._surprisals,
        "[(-c, q) for",
        "[(-c, max(q, Fraction(1e-300))) for",
        "crossEntropyLoss_eq_neg_logb_prod",
    ),
    "division by N + 1": (
        formal.cross_entropy_loss,
        "len(rows)",
        "len(rows) + 1",
        "crossEntropyLoss_eq",
    ),
    "0 times infinity is infinity in a cross-entropy": (
        formal._surprisals,
        "in terms if c]",
        "in terms]",
        "crossEntropy_eq_top_iff",
    ),
    "0 times infinity is infinity in an integral": (
        formal.lintegral,
        "(level - floor) * above",
        "level if level.is_infinite else (level - floor) * above",
        "lintegral_surprisal",
    ),
    "KL with its arguments swapped": (
        formal.kl_div,
        "_pmf(p), _pmf(q)",
        "_pmf(q), _pmf(p)",
        "crossEntropy_eq_shannonEntropy_add_klDiv",
    ),
    "a float for the likelihood": (
        formal.likelihood,
        "return rational_product([to_q(p) for p in observed(f, D)])",
        "return float(rational_product([to_q(p) for p in observed(f, D)]))",
        "crossEntropyLoss_le_iff",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_a_definition_is_caught(fault, monkeypatch):
    function, old, new, theorem = FAULTS[fault]
    source, scope = textwrap.dedent(inspect.getsource(function)), dict(vars(formal))
    assert source.count(old) == 1
    exec(source.replace(old, new), scope)
    monkeypatch.setattr(function, "__code__", scope[function.__name__].__code__)
    assert check(theorem).status == "refuted"


def test_a_float_in_the_comparison_is_caught(monkeypatch):
    monkeypatch.setattr(Loss, "__le__", lambda a, b: float(a) <= float(b))
    assert check("crossEntropyLoss_le_iff").status == "refuted"


def test_a_tolerance_in_equality_is_caught(monkeypatch):
    exact = Loss.__eq__

    def close(a, b):
        return exact(a, b) or abs(a - b) < Fraction(1, 10**100)

    monkeypatch.setattr(Loss, "__eq__", close)
    assert check("crossEntropy_eq_shannonEntropy_iff").status == "refuted"


def test_the_loss_is_ordered_without_a_likelihood(monkeypatch):
    """Three rows that tie with no equal terms, and then differ by one part in 10^400."""

    def forbidden(*_):
        raise AssertionError("the loss side multiplied its rows together")

    for name in ("exactloss.formal.rational_product", "exactloss.reals.logs.product"):
        monkeypatch.setattr(name, forbidden)
    D = [(0, 0), (1, 0), (2, 0)]

    def loss(*probabilities):
        f = {x: formal.PMF([p, 1 - p]) for x, p in enumerate(map(Fraction, probabilities))}
        return formal.cross_entropy_loss(f, D)

    assert loss("1/2", "2/3", "3/4") == loss("5/8", "4/7", "7/10")
    assert loss("1/2", "2/3", "3/4") > loss("5/8", "4/7", Fraction(7, 10) + Fraction(1, 10**400))
