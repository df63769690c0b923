"""For each theorem, statements that are nearly it and are false."""

import math
from dataclasses import replace

from exactloss.formal import (
    PMF,
    cross_entropy,
    divide,
    kl_div,
    likelihood,
    lintegral,
    log,
    log2,
    of_real,
    shannon_entropy,
    surprisal,
    to_real,
    total,
)
from exactloss.formal import cross_entropy_loss as loss
from exactloss.theorems import THEOREMS, iff

DROPPED = "the same conclusion without its hypotheses"

CONCLUSIONS = {
    "crossEntropyLoss_eq": [
        lambda f, D: loss(f, D) == total(surprisal(f(x)(y)) for x, y in D),
        # True unless a row repeats.
        lambda f, D: loss(f, D) == divide(total(surprisal(f(x)(y)) for x, y in set(D)), len(D)),
    ],
    "crossEntropyLoss_eq_top_iff": [
        lambda f, D: iff(loss(f, D) == math.inf, all(f(x)(y) == 0 for x, y in D)),
        # True unless a probability is below float64's range.
        lambda f, D: iff(loss(f, D) == math.inf, any(float(f(x)(y)) == 0 for x, y in D)),
    ],
    "crossEntropyLoss_eq_neg_logb_prod": [
        DROPPED,
        lambda f, D: loss(f, D) == divide(of_real(log2(likelihood(f, D))), len(D)),
    ],
    "crossEntropyLoss_le_iff_of_ne_zero": [
        lambda f, g, D: iff(loss(f, D) <= loss(g, D), likelihood(f, D) <= likelihood(g, D)),
        lambda f, g, D: iff(loss(f, D) < loss(g, D), likelihood(g, D) <= likelihood(f, D)),
    ],
    "crossEntropyLoss_le_iff": [
        lambda f, g, D: iff(loss(f, D) <= loss(g, D), likelihood(g, D) < likelihood(f, D)),
        # True unless two finite losses tie with different terms.
        lambda f, g, D: iff(
            loss(f, D) == loss(g, D) < math.inf,
            sorted(f(x)(y) for x, y in D) == sorted(g(x)(y) for x, y in D) and likelihood(f, D) > 0,
        ),
    ],
    "surprisal_eq_top_iff": [lambda q: iff(surprisal(q) == math.inf, q in (0, math.inf))],
    "crossEntropy_eq_top_iff": [
        lambda p, q: iff(cross_entropy(p, q) == math.inf, any(q(a) == 0 for a in q))
    ],
    "crossEntropy_pure": [lambda y, q: cross_entropy(q, PMF.pure(y)) == surprisal(q(y))],
    "lintegral_surprisal": [
        lambda p, q: lintegral(q, lambda a: surprisal(p(a))) == cross_entropy(p, q)
    ],
    "shannonEntropy_nonneg": [lambda p: shannon_entropy(p) > 0],
    "shannonEntropy_pure": [lambda a: shannon_entropy(PMF.pure(a)) > 0],
    "shannonEntropy_map_const": [lambda p, b: shannon_entropy(p.map(lambda a: min(a, b))) == 0],
    "shannonEntropy_map_equiv": [
        lambda p, e: shannon_entropy(p.map(lambda a: e[a] // 2)) == shannon_entropy(p)
    ],
    "shannonEntropy_map_prod_singleton": [
        lambda p: shannon_entropy(p.map(lambda a: (a % 2, 0))) == shannon_entropy(p)
    ],
    "toReal_klDiv_toMeasure": [
        DROPPED,
        lambda p, q: to_real(kl_div(p, q)) == total(p(a) * log(p(a) and q(a) / p(a)) for a in p),
    ],
    "crossEntropy_eq_shannonEntropy_add_klDiv": [
        lambda p, q: cross_entropy(p, q) == shannon_entropy(p) + kl_div(q, p).to("bits")
    ],
    "shannonEntropy_le_crossEntropy": [
        lambda p, q: shannon_entropy(p) < cross_entropy(p, q),
        lambda p, q: shannon_entropy(q) <= cross_entropy(p, q),
    ],
    "crossEntropy_eq_shannonEntropy_iff": [
        lambda p, q: iff(cross_entropy(p, q) == shannon_entropy(q), q == p),
        # True unless p and q are nearer than float64 can tell.
        lambda p, q: iff(float(cross_entropy(p, q)) == float(shannon_entropy(p)), q == p),
    ],
}


def false_variants(name):
    theorem = THEOREMS[name]
    return [
        replace(theorem, hypotheses=()) if each is DROPPED else replace(theorem, conclusion=each)
        for each in CONCLUSIONS[name]
    ]
