"""The Lean definitions of entropy and log loss, made computable on rational instances.

Values are in bits, except `kl_div` and `log`, which are in nats as in Mathlib. Arithmetic is that
of [0, ∞]: 0·∞ = 0, 0/0 = 0 and ∞/N = ∞. Lean's logarithm is total, with log 0 = 0.

Each function follows its definition and uses no theorem. In particular `cross_entropy_loss` adds
one logarithm a row and never forms the likelihood, so that comparing the two tests something.
"""

import math
from collections.abc import Callable, Hashable, ItemsView, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from typing import Any, Self

from exactloss.errors import InvalidInput, InvalidRow
from exactloss.numbers.rational import extended, rational, show
from exactloss.reals.arb import rational_product, to_q
from exactloss.reals.loss import Loss

__all__ = [
    "PMF",
    "Classifier",
    "cross_entropy",
    "cross_entropy_loss",
    "divide",
    "kl_div",
    "likelihood",
    "lintegral",
    "log",
    "log2",
    "observed",
    "of_real",
    "shannon_entropy",
    "surprisal",
    "to_real",
    "total",
]

_ZERO, _ONE = Fraction(0), Fraction(1)
# Python refuses to read or write decimal integers past a limit that can be set as low as 640.
_DECIMAL_LIMIT = 10**600

Sample = Iterable[tuple[Any, Any]]
Model = Callable[[Any], Any] | Mapping[Any, Any]


class PMF(Mapping[Any, Fraction]):
    """A finite distribution whose probabilities sum to exactly 1.

    A sequence gives the probabilities of 0, 1, 2, ... An outcome that is not listed has
    probability 0, and `p(a)` is `p[a]`.

    >>> p = PMF({"cat": "0.25", "dog": "3/4"})
    >>> p("cat"), p("bird")
    (Fraction(1, 4), Fraction(0, 1))
    """

    __slots__ = ("_mass",)
    _mass: dict[Any, Fraction]

    def __init__(self, probabilities: Mapping[Any, Any] | Iterable[Any]) -> None:
        self._mass = _masses(probabilities)
        excess = sum(self._mass.values(), _ZERO) - 1
        if excess:
            raise InvalidInput(
                f"PMF: the probabilities must sum to exactly 1, and miss it by {show(excess)}. "
                "A float means its binary value, so write 0.1 as '0.1', or divide by the sum "
                "with PMF.normalize"
            )

    @classmethod
    def _of(cls, mass: dict[Any, Fraction]) -> Self:
        pmf = cls.__new__(cls)
        pmf._mass = mass
        return pmf

    @classmethod
    def pure(cls, outcome: Hashable) -> Self:
        """The point mass δ at `outcome`."""
        return cls._of({_plain(outcome): _ONE})

    @classmethod
    def normalize(cls, weights: Mapping[Any, Any] | Iterable[Any]) -> Self:
        """The distribution proportional to `weights`."""
        if type(weights) is list and all(type(w) is int and w >= 0 for w in weights):
            mass: dict[Any, Any] = dict(enumerate(weights))
        else:
            mass = _masses(weights)
        whole = sum(mass.values())
        if not whole:
            raise InvalidInput("PMF: at least one weight must be positive")
        return cls._of({a: Fraction(w, whole) for a, w in mass.items()})

    def map(self, function: Callable[[Any], Hashable]) -> Self:
        """The distribution of function(a), where a follows this one."""
        mass: dict[Any, Fraction] = {}
        for outcome, probability in self.items():
            image = _plain(function(outcome))
            mass[image] = mass.get(image, _ZERO) + probability
        return self._of(mass)

    def __getitem__(self, outcome: Hashable) -> Fraction:
        return self._mass.get(_plain(outcome), _ZERO)

    __call__ = __getitem__

    def __contains__(self, outcome: object) -> bool:
        return _plain(outcome) in self._mass

    def __iter__(self) -> Iterator[Any]:
        return iter(self._mass)

    def __len__(self) -> int:
        return len(self._mass)

    def items(self) -> ItemsView[Any, Fraction]:
        return self._mass.items()

    def _support(self) -> dict[Any, Fraction]:
        return {a: probability for a, probability in self.items() if probability}

    def __eq__(self, other: object) -> bool:
        return self._support() == other._support() if isinstance(other, PMF) else NotImplemented

    def __hash__(self) -> int:
        return hash(frozenset(self._support().items()))

    def __repr__(self) -> str:
        if list(self) == list(range(len(self))):
            return f"PMF([{', '.join(_literal(q) for q in self.values())}])"
        return f"PMF({{{', '.join(f'{a!r}: {_literal(q)}' for a, q in self.items())}}})"


class Classifier(Mapping[Any, PMF]):
    """An immutable table from inputs to distributions, in which `f(x)` is `f[x]`."""

    __slots__ = ("_table",)

    def __init__(self, table: Mapping[Any, Any]) -> None:
        self._table = {x: _pmf(p) for x, p in table.items()}

    def __getitem__(self, x: Hashable) -> PMF:
        return self._table[x]

    __call__ = __getitem__

    def __iter__(self) -> Iterator[Any]:
        return iter(self._table)

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return f"Classifier({self._table!r})"


def surprisal(q: Any) -> Loss:
    """∞ at q = 0, and otherwise max(0, −log₂ q), for q in [0, ∞]."""
    with suppress(InvalidInput):  # `rational` raises it again below, and names the argument
        if extended(q) == math.inf:
            return Loss.rational(_ZERO, "bits")
    value = rational(q, "q")
    if value < 0:
        raise InvalidInput(f"q: surprisal is defined on [0, inf], and got {show(value)}")
    return _surprisals([(_ONE, value)])


def cross_entropy(p: PMF, q: PMF) -> Loss:
    """H(p, q) = Σₐ p(a)·surprisal(q(a))."""
    return _surprisals(_cross_terms(_pmf(p), _pmf(q)))


def cross_entropy_loss(f: Model, D: Sample) -> Loss:
    """(Σₙ H(δ_yₙ, f(xₙ))) / N, which is 0 for an empty sample."""
    rows = [_cross_terms(PMF.pure(y), q) for q, y in _predictions(f, D)]
    return divide(_surprisals(chain.from_iterable(rows)), len(rows))


def observed(f: Model, D: Sample) -> list[Fraction]:
    """The probabilities pₙ = f(xₙ)(yₙ) that `f` gave to the labels that were seen."""
    return [q(y) for q, y in _predictions(f, D)]


def likelihood(f: Model, D: Sample) -> Fraction:
    """L(f) = ∏ₙ f(xₙ)(yₙ), which is 1 for an empty sample."""
    return rational_product([to_q(p) for p in observed(f, D)])


def shannon_entropy(p: PMF) -> Loss:
    """H(p) = (Σₐ −p(a)·ln p(a)) / ln 2. It does not go through `surprisal`."""
    return total([log(mass) * -mass for mass in _pmf(p).values()], "nats").to("bits")


def kl_div(p: PMF, q: PMF) -> Loss:
    """KL(p‖q) in nats: ∞ if q rules out what p does not, and otherwise an integral over q.

    The integrand is r·ln r + 1 − r at the density r = p(a)/q(a), Mathlib's `klFun`. That it comes
    to the familiar Σₐ p(a)·ln(p(a)/q(a)) is the theorem `toReal_klDiv_toMeasure`.
    """
    p, q = _pmf(p), _pmf(q)
    if any(mass and not q(a) for a, mass in p.items()):
        return Loss.infinity("nats")
    densities = [(p(a) / mass, mass) for a, mass in q.items() if mass]
    return total([(log(r) * r + (1 - r)) * mass for r, mass in densities], "nats")


def lintegral(p: PMF, function: Callable[[Any], Loss]) -> Loss:
    """The expectation under `p` of a function into [0, ∞], as a Lebesgue integral.

    It adds horizontal layers, each a rise in level times the probability of reaching that level.
    """
    p = _pmf(p)
    levels = sorted(((function(a), mass) for a, mass in p.items()), key=lambda pair: pair[0])
    if levels[0][0] < 0:
        raise InvalidInput("lintegral: the function must take values in [0, inf]")
    area = floor = Loss.rational(_ZERO, levels[0][0].unit)
    above = _ONE
    for level, mass in levels:
        area += (level - floor) * above
        if level.is_infinite:
            break
        floor, above = level, above - mass
    return area


def log(x: Any) -> Loss:
    """Lean's total natural logarithm, in nats: ln |x|, and 0 at x = 0."""
    return _total_logarithm(x, "nats")


def log2(x: Any) -> Loss:
    """Lean's total `logb 2`, in bits: log₂ |x|, and 0 at x = 0."""
    return _total_logarithm(x, "bits")


def of_real(value: Loss) -> Loss:
    """`ENNReal.ofReal`, which sends negative numbers to 0."""
    return Loss.rational(_ZERO, value.unit) if value < 0 else value


def to_real(value: Loss) -> Loss:
    """`ENNReal.toReal`, which sends ∞ to 0."""
    return Loss.rational(_ZERO, value.unit) if value.is_infinite else value


def divide(value: Loss, n: Any) -> Loss:
    """Division in [0, ∞] by a rational n ≥ 0: 0/0 = 0, and anything else over 0 is ∞."""
    divisor = rational(n, "n")
    if divisor.numerator < 0:
        raise InvalidInput(f"n: division in [0, inf] needs n >= 0, and got {show(divisor)}")
    if divisor:
        return value / divisor
    return value if value == 0 else Loss.infinity(value.unit)


def total(values: Iterable[Loss], unit: str = "bits") -> Loss:
    """Σ of exact values. With none it is 0 in `unit`."""
    terms = list(values)
    return sum(terms[1:], terms[0]) if terms else Loss.rational(_ZERO, unit)


def _cross_terms(p: PMF, q: PMF) -> list[tuple[Fraction, Fraction]]:
    return [(mass, q(a)) for a, mass in p.items()]


def _surprisals(terms: Iterable[tuple[Fraction, Fraction]]) -> Loss:
    """Σ c·surprisal(q) over pairs (c, q), with one logarithm for each."""
    counted = [(c, q) for c, q in terms if c]  # 0·∞ = 0
    if not all(q for _, q in counted):
        return Loss.infinity("bits")
    return Loss.sum_of_logs([(-c, q) for c, q in counted if q.numerator < q.denominator], "bits")


def _total_logarithm(x: Any, unit: str) -> Loss:
    value = abs(rational(x, "x"))
    return Loss.sum_of_logs([(_ONE, value)] if value else [], unit)


def _plain(outcome: Any) -> Any:
    """A 0-d array as its scalar. A tensor hashes by identity, so it would match no outcome."""
    if type(outcome) is int:
        return outcome
    if getattr(outcome, "shape", None) == ():
        return outcome.item()
    if not isinstance(outcome, Hashable) or hasattr(outcome, "shape"):
        raise InvalidInput(
            f"a label must be one hashable value, and got a {type(outcome).__name__}"
        )
    return outcome


def _masses(values: Any) -> dict[Any, Fraction]:
    if isinstance(values, str | bytes | Set) or not isinstance(values, Iterable):
        raise InvalidInput(
            f"PMF: expected a mapping or a sequence, and got a {type(values).__name__}"
        )
    mass: dict[Any, Fraction] = {}
    for key, value in values.items() if hasattr(values, "items") else enumerate(values):
        outcome = _plain(key)
        if outcome in mass:
            raise InvalidInput(f"PMF: the outcome {outcome!r} is listed twice")
        mass[outcome] = rational(value, f"PMF, outcome {outcome!r}")
        if mass[outcome] < 0:
            raise InvalidInput(f"PMF, outcome {outcome!r}: {show(mass[outcome])} is negative")
    return mass


def _pmf(p: Any) -> PMF:
    return p if type(p) is PMF else PMF(p)


def _predictions(f: Model, D: Sample) -> list[tuple[PMF, Any]]:
    """Each row's distribution f(x), with its label."""
    if not callable(f) and not isinstance(f, Mapping):
        raise InvalidInput(
            f"f: expected a callable or a mapping from inputs to PMFs, and got a {type(f).__name__}"
        )
    if not hasattr(D, "__iter__"):
        raise InvalidInput(f"D: expected a sequence of (x, y) pairs, and got a {type(D).__name__}")
    predict = f if callable(f) else f.__getitem__
    predictions = []
    for n, row in enumerate(D):
        try:
            x, y = row
        except (TypeError, ValueError):
            raise InvalidRow("D", n, "expected a pair (x, y)") from None
        try:
            predictions.append((_pmf(predict(x)), y))
        except InvalidInput as error:
            raise InvalidRow("D", n, f"f({x!r}) is not a distribution: {error}") from None
        except (KeyError, TypeError):
            if not isinstance(f, Mapping):
                raise
            raise InvalidRow("D", n, f"f has no entry for the input {x!r}") from None
    return predictions


def _literal(q: Fraction) -> str:
    """A probability as Python source."""
    if q.denominator >= _DECIMAL_LIMIT:
        return f"Fraction({q.numerator:#x}, {q.denominator:#x})"
    return str(q) if q.denominator == 1 else f'"{q}"'
