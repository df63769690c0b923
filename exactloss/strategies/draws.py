"""Random values aimed at what breaks a statement: zeros, ones, extremes, ties and near ties.

Every draw is a function of `choose(n)`, which returns one of range(n), with 0 the plainest choice.
Hypothesis supplies it when shrinking is wanted and `random` when speed is, so both share one aim.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from random import Random
from typing import TypeVar

from exactloss.formal import PMF, Classifier

T = TypeVar("T")
Choose = Callable[[int], int]
Rows = tuple[tuple[int, int], ...]

# Past the resolution of float32, float64 and double-double; then near and past float64's range.
SCALES = (2**30, 10**20, 10**40, 10**305, 10**330, 2**1100)
SMALL_WEIGHTS = 8
# A tie is built from powers of k/(k + 1). A larger k would make its numbers too long to read.
LARGEST_TIE_BASE = 256


@dataclass(slots=True)
class Scene:
    """What the variables of one instance share."""

    choose: Choose
    labels: int
    inputs: int
    size: int
    # Decided once an instance. Drawn for each entry, a zero would be in nearly every long sample.
    zeros: bool


def seeded(seed: str) -> Choose:
    """Uniform choices from a generator of their own, at half the cost of `randrange`."""
    bits = Random(seed).getrandbits
    return lambda n: bits(n.bit_length() + 16) % n


def pick(choose: Choose, options: Sequence[T]) -> T:
    """One of `options`. Repeating an option makes it likelier."""
    return options[choose(len(options))]


def scene(choose: Choose, size: int, labels: int) -> Scene:
    """Up to `labels` labels, and few enough inputs that a sample of `size` rows repeats some."""
    return Scene(
        choose,
        labels=_count(choose, labels),
        inputs=_count(choose, max(size // 2, 2)),
        size=size,
        zeros=choose(5) >= 3,
    )


def _count(choose: Choose, most: int) -> int:
    """A number from 1 to `most` that is seldom 1, where little can happen."""
    return 1 if most == 1 or choose(16) == 15 else 2 + choose(most - 1)


def probability(choose: Choose) -> Fraction:
    """A number in [0, 1]."""
    style = choose(7)
    if style < 2:
        return Fraction(style)
    if style >= 4:
        tiny = Fraction(1, pick(choose, SCALES))
        return 1 - tiny if style == 4 else tiny
    denominator = 2 + choose(11) if style == 2 else 2**53
    return Fraction(1 + choose(denominator - 1), denominator)


def extended_real(choose: Choose) -> Fraction | float:
    """A number in [0, ∞]."""
    q = probability(choose)
    if choose(5) < 3:
        return q
    return 1 / q if q else math.inf


def sample(scene: Scene) -> Rows:
    """Pairs (x, y). Half the time an input keeps one label, which leaves room for exact ties."""
    choose = scene.choose
    length = 1 + choose(scene.size) if choose(10) else 0
    cells = [divmod(choose(scene.inputs * scene.labels), scene.labels) for _ in range(length)]
    if choose(2):
        return tuple(cells)
    first_label = dict(reversed(cells))
    return tuple((x, first_label[x]) for x, _ in cells)


def pmf(scene: Scene) -> PMF:
    """A distribution on range(labels)."""
    choose, labels = scene.choose, scene.labels
    style = choose(10)
    base = 2**53 if style == 6 else SMALL_WEIGHTS
    weights = [1 + digit for digit in _digits(choose, base, labels)]
    if style >= 7:
        # One label is all but ruled out, or all but certain.
        scale, special = pick(choose, SCALES), choose(labels)
        weights = [w * scale if (a == special) == (style > 7) else w for a, w in enumerate(weights)]
    if scene.zeros:
        kept = _digits(choose, 2, labels)
        kept[choose(labels)] = 1
        weights = [w * keep for w, keep in zip(weights, kept, strict=True)]
    return PMF.normalize(weights)


def _digits(choose: Choose, base: int, count: int) -> list[int]:
    # One choice for all of them: a choice is the slow step under Hypothesis.
    number = choose(base**count)
    return [number // base**place % base for place in range(count)]


def related_pmf(scene: Scene, p: PMF) -> PMF:
    """A second distribution: unrelated to `p`, equal to it, a hair from it, or its mirror image."""
    style = scene.choose(8)
    if style < 4:
        return pmf(scene)
    if style == 4:
        return p
    if style == 5:
        return PMF.normalize([p(a) for a in reversed(range(scene.labels))])
    return _nudged(scene, p)


def _nudged(scene: Scene, p: PMF) -> PMF:
    """`p` with a sliver of its mass moved onto one label."""
    scale, target = pick(scene.choose, SCALES), scene.choose(scene.labels)
    weights = _weights(p)
    whole = sum(weights)
    return PMF.normalize([w * (scale - 1) + whole * (a == target) for a, w in enumerate(weights)])


def _weights(p: PMF) -> list[int]:
    """Integers in proportion to `p`. They are many times quicker to work with than fractions."""
    ratios = [q.as_integer_ratio() for _, q in p.items()]
    whole = math.lcm(*(denominator for _, denominator in ratios))
    return [numerator * (whole // denominator) for numerator, denominator in ratios]


def classifier(scene: Scene) -> Classifier:
    """A distribution for each of range(inputs)."""
    return Classifier({x: pmf(scene) for x in range(scene.inputs)})


def related_classifier(scene: Scene, f: Classifier, rows: Rows) -> Classifier:
    """A second classifier: unrelated to `f`, equal to it, or tied or nearly tied on `rows`."""
    style = scene.choose(16)
    if style < 6:
        return classifier(scene)
    g = f if style < 8 else _tied(f, rows)
    if style not in (7, 8, 9):
        return g
    x = pick(scene.choose, rows)[0] if rows else 0
    return Classifier({**g, x: _nudged(scene, g(x))})


def _tied(f: Classifier, rows: Rows) -> Classifier:
    """Another classifier with the same likelihood, changing as many of its factors as can be.

    An input can change if some label is never seen with it, to take up the slack. One such input,
    seen in a rows, has its observed probabilities multiplied by tᵇ. The others, seen in b rows in
    all, have theirs divided by tᵃ. So the likelihood is multiplied by tᵃᵇ / tᵃᵇ.
    """
    seen: dict[int, set[int]] = defaultdict(set)
    for x, y in rows:
        seen[x].add(y)
    free = {x: _weights(f(x)) for x in seen if len(seen[x]) < len(f(x))}
    if len(free) < 2:
        return f
    # The unobserved share of each input's mass, as 1/share rounded up. The raised one has the most.
    spare = {x: sum(w for y, w in enumerate(free[x]) if y not in seen[x]) for x in free}
    tightness = {x: -(-sum(free[x]) // spare[x]) for x in free if spare[x]}
    if not tightness:
        return f
    raised = min(tightness, key=tightness.__getitem__)
    a = sum(x == raised for x, _ in rows)
    b = sum(x in free for x, _ in rows) - a
    # With t = 1 + 1/k, Bernoulli's inequality gives tᵇ ≤ 1/(1 − b/k), so the raised mass stays ≤ 1.
    k = b * tightness[raised]
    if k > LARGEST_TIE_BASE:
        return f
    up, down = ((k + 1) ** b, k**b), (k**a, (k + 1) ** a)
    changed = {x: _rescaled(free[x], seen[x], *(up if x == raised else down)) for x in free}
    return Classifier({**f, **changed})


def _rescaled(weights: list[int], seen: set[int], above: int, below: int) -> PMF:
    """The labels in `seen` multiplied by above/below, and the rest of the mass shared equally."""
    rest = sum(weights) * below - sum(weights[y] for y in seen) * above
    others = len(weights) - len(seen)
    return PMF.normalize([w * above * others if y in seen else rest for y, w in enumerate(weights)])
