"""The theorems of the Lean library ATLAS on log loss and finite entropy, under their Lean names.

To add one, add an entry here, a false variant in tests/theorems/false_variants.py, and regenerate
proofs_map.md. Neither side of a conclusion may be computed by way of the other.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from exactloss.formal import (
    PMF,
    Classifier,
    cross_entropy,
    cross_entropy_loss,
    divide,
    kl_div,
    likelihood,
    lintegral,
    log,
    log2,
    observed,
    of_real,
    shannon_entropy,
    surprisal,
    to_real,
    total,
)
from exactloss.strategies.draws import Rows
from exactloss.strategies.kinds import EXTENDED_REAL, Kind
from exactloss.theorems.cases import BOTH_INFINITE, EMPTY, INFINITE, ONE_INFINITE
from exactloss.theorems.claims import Claim, iff
from exactloss.theorems.theorem import Hypothesis, Predicate, Theorem, space_of

LOG_LOSS = "CSLibExt/MachineLearning/InformationTheory/LogLoss.lean"
FINITE_ENTROPY = "MathlibExt/InformationTheory/FiniteEntropy.lean"

THEOREMS: dict[str, Theorem] = {}

NONEMPTY = Hypothesis("nonempty", "N ≠ 0", lambda D: len(D) != 0, (EMPTY,))
NONZERO = Hypothesis("nonzero", "every pₙ ≠ 0", lambda f, D: all(observed(f, D)), (INFINITE,))
F_NONZERO = Hypothesis(
    "f_nonzero",
    "f rules out no observed label",
    lambda f, D: all(observed(f, D)),
    (ONE_INFINITE, BOTH_INFINITE),
)
G_NONZERO = Hypothesis(
    "g_nonzero",
    "g rules out no observed label",
    lambda g, D: all(observed(g, D)),
    (ONE_INFINITE, BOTH_INFINITE),
)
ABSOLUTELY_CONTINUOUS = Hypothesis(
    "absolutely_continuous",
    "q(a) = 0 implies p(a) = 0",
    lambda p, q: all(q(a) != 0 or p(a) == 0 for a in p),
    (INFINITE,),
)


def _theorem(
    source: str,
    statement: str,
    hypotheses: Sequence[Hypothesis] = (),
    conventions: str = "",
    **declared: Kind,
) -> Callable[[Predicate], Theorem]:
    def enter(conclusion: Predicate) -> Theorem:
        name, instances = conclusion.__name__, space_of(conclusion, declared)
        THEOREMS[name] = Theorem(
            name, source, statement, tuple(hypotheses), instances, conclusion, {}, conventions
        )
        return THEOREMS[name]

    return enter


@_theorem(
    f"{LOG_LOSS}:59",
    "loss(f, D) = (Σₙ surprisal(pₙ)) / N",
    conventions="0/0 = 0 makes both sides 0 at N = 0, and ∞/N = ∞.",
)
def crossEntropyLoss_eq(f: Classifier, D: Rows) -> bool:
    return cross_entropy_loss(f, D) == divide(total(surprisal(f(x)(y)) for x, y in D), len(D))


@_theorem(
    f"{LOG_LOSS}:64",
    "loss(f, D) = ∞ ⇔ some pₙ = 0",
    [NONEMPTY],
    conventions="∞/N = ∞. Since 0/0 = 0, it also holds at N = 0, with both sides false.",
)
def crossEntropyLoss_eq_top_iff(f: Classifier, D: Rows) -> Claim:
    return iff(cross_entropy_loss(f, D) == math.inf, any(f(x)(y) == 0 for x, y in D))


@_theorem(
    f"{LOG_LOSS}:71",
    "loss(f, D) = ofReal(−log₂ L(f)) / N",
    [NONZERO],
    conventions="Both sides are 0 at N = 0. The hypothesis is needed: without it the left side is "
    "∞, while log 0 = 0 makes the right side 0.",
)
def crossEntropyLoss_eq_neg_logb_prod(f: Classifier, D: Rows) -> bool:
    return cross_entropy_loss(f, D) == divide(of_real(-log2(likelihood(f, D))), len(D))


@_theorem(
    f"{LOG_LOSS}:87",
    "loss(f, D) ≤ loss(g, D) ⇔ L(g) ≤ L(f)",
    [NONEMPTY, F_NONZERO, G_NONZERO],
    conventions="The hypotheses keep both losses finite and N positive, so none arises.",
)
def crossEntropyLoss_le_iff_of_ne_zero(f: Classifier, g: Classifier, D: Rows) -> Claim:
    return iff(
        cross_entropy_loss(f, D) <= cross_entropy_loss(g, D), likelihood(g, D) <= likelihood(f, D)
    )


@_theorem(
    f"{LOG_LOSS}:111",
    "loss(f, D) ≤ loss(g, D) ⇔ L(g) ≤ L(f)",
    [NONEMPTY],
    conventions="A ruled-out label gives likelihood 0 and loss ∞, and ∞ ≤ ∞. It also holds at "
    "N = 0, where both losses are 0 and both likelihoods are 1.",
)
def crossEntropyLoss_le_iff(f: Classifier, g: Classifier, D: Rows) -> Claim:
    return iff(
        cross_entropy_loss(f, D) <= cross_entropy_loss(g, D), likelihood(g, D) <= likelihood(f, D)
    )


@_theorem(
    FINITE_ENTROPY,
    "surprisal(q) = ∞ ⇔ q = 0",
    conventions="q ranges over all of [0, ∞], and the surprisal is 0 from 1 up.",
    q=EXTENDED_REAL,
)
def surprisal_eq_top_iff(q: Fraction | float) -> Claim:
    return iff(surprisal(q) == math.inf, q == 0)


@_theorem(
    FINITE_ENTROPY,
    "H(p, q) = ∞ ⇔ some a has q(a) = 0 and p(a) ≠ 0",
    conventions="0·∞ = 0, so an outcome that both rule out adds nothing.",
)
def crossEntropy_eq_top_iff(p: PMF, q: PMF) -> Claim:
    return iff(cross_entropy(p, q) == math.inf, any(q(a) == 0 and p(a) != 0 for a in p))


@_theorem(
    FINITE_ENTROPY,
    "H(δ_y, q) = surprisal(q(y))",
    conventions="0·∞ = 0 removes every other outcome that q rules out. Both sides may be ∞.",
)
def crossEntropy_pure(y: int, q: PMF) -> bool:
    delta = PMF({a: int(a == y) for a in q})  # with its zeros written out, to be summed over
    return cross_entropy(delta, q) == cross_entropy(PMF.pure(y), q) == surprisal(q(y))


@_theorem(
    FINITE_ENTROPY,
    "∫ surprisal(q(a)) dp(a) = H(p, q)",
    conventions="The integrand may be ∞ on a set of probability 0, which adds 0·∞ = 0.",
)
def lintegral_surprisal(p: PMF, q: PMF) -> bool:
    return lintegral(p, lambda a: surprisal(q(a))) == cross_entropy(p, q)


@_theorem(FINITE_ENTROPY, "0 ≤ H(p)", conventions="log 0 = 0, so p(a) = 0 adds 0.")
def shannonEntropy_nonneg(p: PMF) -> bool:
    return shannon_entropy(p) >= 0


@_theorem(FINITE_ENTROPY, "H(δₐ) = 0", conventions="log 0 = 0, so the other outcomes add 0.")
def shannonEntropy_pure(a: int) -> bool:
    return shannon_entropy(PMF.pure(a)) == 0


@_theorem(FINITE_ENTROPY, "H(image of p under the constant map to b) = 0")
def shannonEntropy_map_const(p: PMF, b: int) -> bool:
    return shannon_entropy(p.map(lambda a: b)) == 0


@_theorem(FINITE_ENTROPY, "H(image of p under a bijection e) = H(p)")
def shannonEntropy_map_equiv(p: PMF, e: tuple[int, ...]) -> bool:
    return shannon_entropy(p.map(lambda a: e[a])) == shannon_entropy(p)


@_theorem(FINITE_ENTROPY, "H(image of p under a ↦ (a, 0)) = H(p)")
def shannonEntropy_map_prod_singleton(p: PMF) -> bool:
    return shannon_entropy(p.map(lambda a: (a, 0))) == shannon_entropy(p)


@_theorem(
    FINITE_ENTROPY,
    "toReal(KL(p‖q)) = Σₐ p(a)·ln(p(a)/q(a))",
    [ABSOLUTELY_CONTINUOUS],
    conventions="In nats. x/0 = 0 and log 0 = 0, so an outcome that either rules out adds 0 on the "
    "right. The hypothesis is needed: without it the left side is toReal(∞) = 0.",
)
def toReal_klDiv_toMeasure(p: PMF, q: PMF) -> bool:
    return to_real(kl_div(p, q)) == total(p(a) * log(p(a) / q(a) if q(a) else 0) for a in p)


@_theorem(
    FINITE_ENTROPY,
    "H(p, q) = H(p) + KL(p‖q)/ln 2",
    conventions="Both sides may be ∞. Dividing by ln 2 turns nats into bits.",
)
def crossEntropy_eq_shannonEntropy_add_klDiv(p: PMF, q: PMF) -> bool:
    return cross_entropy(p, q) == shannon_entropy(p) + kl_div(p, q).to("bits")


@_theorem(FINITE_ENTROPY, "H(p) ≤ H(p, q)", conventions="The right side may be ∞.")
def shannonEntropy_le_crossEntropy(p: PMF, q: PMF) -> bool:
    return shannon_entropy(p) <= cross_entropy(p, q)


@_theorem(
    FINITE_ENTROPY,
    "H(p, q) = H(p) ⇔ q = p",
    conventions="0·∞ = 0 keeps H(p, p) finite when p has zeros.",
)
def crossEntropy_eq_shannonEntropy_iff(p: PMF, q: PMF) -> Claim:
    return iff(cross_entropy(p, q) == shannon_entropy(p), q == p)
