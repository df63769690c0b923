"""The kinds of variable that a statement ranges over: how each is drawn, listed and simplified.

Labels are range(labels) and inputs are range(inputs).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from exactloss.formal import PMF, Classifier
from exactloss.strategies import draws, listings
from exactloss.strategies.draws import Rows, Scene
from exactloss.strategies.listings import Listing

Earlier = Mapping["Kind", Any]

# The denominators that a value is rounded to, in the search for a simpler one that also fails.
ROUNDINGS = (*range(2, 11), *(10**2**j for j in range(1, 10)))


class Grid(NamedTuple):
    """One block of a sweep."""

    labels: int
    inputs: int
    size: int
    denominator: int


class Kind(ABC):
    """A set of values."""

    @abstractmethod
    def draw(self, scene: Scene, earlier: Earlier) -> Any:
        """A random value. `earlier` holds the first value drawn of each kind, to aim at ties."""

    @abstractmethod
    def every(self, grid: Grid) -> Listing:
        """All the values on a grid."""

    @abstractmethod
    def simpler(self, value: Any) -> Iterable[Any]:
        """Values that may be simpler, boldest first."""

    def without_label(self, value: Any, label: int) -> Any:
        """`value` once `label` is merged into the first other label, and the later ones move up."""
        return value

    def with_inputs(self, value: Any, renaming: Mapping[int, int]) -> Any:
        """`value` on the inputs that `renaming` keeps."""
        return value


class OneOf(Kind):
    """The listed values, simplest first."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = tuple(values)

    def draw(self, scene: Scene, earlier: Earlier) -> Any:
        return draws.pick(scene.choose, self.values)

    def every(self, grid: Grid) -> Listing:
        return listings.of(self.values)

    def simpler(self, value: Any) -> Iterable[Any]:
        return self.values


class _Label(Kind):
    def draw(self, scene: Scene, earlier: Earlier) -> int:
        return scene.choose(scene.labels)

    def every(self, grid: Grid) -> Listing:
        return listings.of(range(grid.labels))

    def simpler(self, value: int) -> Iterable[int]:
        return range(value)

    def without_label(self, value: int, label: int) -> int:
        return 0 if value == label else value - (value > label)


class _Bijection(Kind):
    def draw(self, scene: Scene, earlier: Earlier) -> Any:
        orderings = listings.permutations(scene.labels)
        return orderings.at(scene.choose(orderings.count))

    def every(self, grid: Grid) -> Listing:
        return listings.permutations(grid.labels)

    def simpler(self, value: tuple[int, ...]) -> Iterable[tuple[int, ...]]:
        return [tuple(sorted(value))]

    def without_label(self, value: tuple[int, ...], label: int) -> tuple[int, ...]:
        return tuple(LABEL.without_label(a, label) for a in value if a != label)


class _Probability(Kind):
    def draw(self, scene: Scene, earlier: Earlier) -> Fraction:
        return draws.probability(scene.choose)

    def every(self, grid: Grid) -> Listing:
        return listings.of(listings.probabilities(grid.denominator))

    def simpler(self, value: Fraction) -> Iterable[Fraction]:
        return (p(0) for p in DISTRIBUTION.simpler(PMF([value, 1 - value])))


class _ExtendedReal(Kind):
    def draw(self, scene: Scene, earlier: Earlier) -> Fraction | float:
        return draws.extended_real(scene.choose)

    def every(self, grid: Grid) -> Listing:
        low = listings.probabilities(grid.denominator)
        return listings.of([*low, *(1 / q for q in low if 0 < q < 1), math.inf])

    def simpler(self, value: Fraction | float) -> Iterable[Fraction]:
        if value <= 1:
            return PROBABILITY.simpler(value)
        inverse = Fraction(0) if value == math.inf else 1 / value
        return (1 / q for q in PROBABILITY.simpler(inverse) if q)


class _Distribution(Kind):
    def draw(self, scene: Scene, earlier: Earlier) -> PMF:
        return draws.related_pmf(scene, earlier[self]) if self in earlier else draws.pmf(scene)

    def every(self, grid: Grid) -> Listing:
        return listings.of(listings.pmfs(grid.labels, grid.denominator))

    def simpler(self, value: PMF) -> Iterator[PMF]:
        yield from listings.pmfs(len(value), 4 if len(value) <= 4 else 1)
        largest = max(value, key=value)
        for whole in ROUNDINGS:
            weights = [math.ceil(q * whole) for q in value.values()]
            weights[largest] -= sum(weights) - whole
            if weights[largest] > 0:
                yield PMF.normalize(weights)

    def without_label(self, value: PMF, label: int) -> PMF:
        merged = value.map(lambda a: LABEL.without_label(a, label))
        return PMF([merged(a) for a in range(len(value) - 1)])


class _Sample(Kind):
    def draw(self, scene: Scene, earlier: Earlier) -> Rows:
        return draws.sample(scene)

    def every(self, grid: Grid) -> Listing:
        row = listings.product([listings.of(range(grid.inputs)), LABEL.every(grid)])
        return listings.chain([listings.product([row] * n) for n in range(grid.size + 1)])

    def simpler(self, value: Rows) -> Iterator[Rows]:
        yield from shorter(value)
        for n, (x, y) in enumerate(value):
            rows = [*((x, lower) for lower in range(y)), *((lower, y) for lower in range(x))]
            yield from ((*value[:n], row, *value[n + 1 :]) for row in rows)

    def without_label(self, value: Rows, label: int) -> Rows:
        return tuple((x, LABEL.without_label(y, label)) for x, y in value)

    def with_inputs(self, value: Rows, renaming: Mapping[int, int]) -> Rows:
        return tuple((renaming[x], y) for x, y in value if x in renaming)


class _Classifier(Kind):
    def draw(self, scene: Scene, earlier: Earlier) -> Classifier:
        if self in earlier:
            return draws.related_classifier(scene, earlier[self], earlier.get(SAMPLE, ()))
        return draws.classifier(scene)

    def every(self, grid: Grid) -> Listing:
        tables = listings.product([DISTRIBUTION.every(grid)] * grid.inputs)
        return tables.map(lambda pmfs: Classifier(dict(enumerate(pmfs))))

    def simpler(self, value: Classifier) -> Iterator[Classifier]:
        for x, p in value.items():
            yield from (Classifier({**value, x: q}) for q in DISTRIBUTION.simpler(p))

    def without_label(self, value: Classifier, label: int) -> Classifier:
        return Classifier({x: DISTRIBUTION.without_label(p, label) for x, p in value.items()})

    def with_inputs(self, value: Classifier, renaming: Mapping[int, int]) -> Classifier:
        return Classifier({new: value(old) for old, new in renaming.items()})


def shorter(rows: Sequence[Any]) -> Iterator[Rows]:
    """`rows` with a run of them left out: all, then each half, and so on down to each row."""
    run = len(rows)
    while run:
        yield from ((*rows[:start], *rows[start + run :]) for start in range(0, len(rows), run))
        run //= 2


LABEL: Kind = _Label()
BIJECTION: Kind = _Bijection()
PROBABILITY: Kind = _Probability()
EXTENDED_REAL: Kind = _ExtendedReal()
DISTRIBUTION: Kind = _Distribution()
SAMPLE: Kind = _Sample()
CLASSIFIER: Kind = _Classifier()
