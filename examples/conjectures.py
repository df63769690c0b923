"""One true conjecture and two false ones. Run `exactloss check examples/conjectures.py`."""

from fractions import Fraction

from exactloss.formal import cross_entropy_loss, divide, likelihood, surprisal, total
from exactloss.theorems import conjecture, implies


@conjecture
def concatenation_is_the_weighted_mean(f, D, E):
    """The loss of a concatenated sample is the size-weighted mean of the two losses."""
    whole = cross_entropy_loss(f, D + E) * len(D + E)
    return whole == cross_entropy_loss(f, D) * len(D) + cross_entropy_loss(f, E) * len(E)


def accuracy(f, D):
    """The share of rows whose label is likelier than every other."""
    right = [all(f(x)(y) > f(x)(other) for other in f(x) if other != y) for x, y in D]
    return Fraction(sum(right), len(D))


@conjecture(
    hypotheses={
        "nonempty": lambda D: len(D) > 0,
        "finite": lambda f, g, D: likelihood(f, D) > 0 and likelihood(g, D) > 0,
    }
)
def higher_accuracy_means_lower_loss(f, g, D):
    """The more accurate classifier has the lower loss."""
    return implies(
        accuracy(f, D) > accuracy(g, D), cross_entropy_loss(f, D) < cross_entropy_loss(g, D)
    )


def clipped_loss(f, D, eps):
    """The loss as most libraries compute it, with probabilities clipped to [eps, 1 - eps]."""
    return divide(total(surprisal(min(max(f(x)(y), eps), 1 - eps)) for x, y in D), len(D))


@conjecture(eps=[Fraction(1, 10**7), Fraction(1, 10**15)])
def clipping_keeps_the_ordering(f, g, D, eps):
    """If f is better than g, then after clipping it is at least as good."""
    return implies(
        cross_entropy_loss(f, D) < cross_entropy_loss(g, D),
        clipped_loss(f, D, eps) <= clipped_loss(g, D, eps),
    )
