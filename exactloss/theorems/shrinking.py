"""From a failing instance to a minimal one: no simpler step fails in the same way."""

from collections.abc import Callable, Iterable
from itertools import islice

from exactloss.strategies import draws
from exactloss.strategies.kinds import SAMPLE
from exactloss.strategies.space import Instance
from exactloss.theorems.scripts import literal
from exactloss.theorems.trial import Outcome, Trial

# A descent stops once it has evaluated this many rows, beyond so many passes over its sample.
MOST_ROWS_TRIED, MOST_PASSES = 20_000, 30
# A descent can stall, as on a near tie that every single step undoes. So a few more start from the
# failures among some small random instances.
SMALL_DRAWS, SMALL_SIZE, SMALL_LABELS, RESTARTS = 1000, 4, 2, 6


def smallest(trial: Trial, failure: Instance, outcome: Outcome) -> Instance:
    """A minimal instance that fails like this one, with no more rows or labels."""
    space, choose = trial.theorem.instances, draws.seeded("small")
    best = _descend(trial, failure, outcome, space.simpler)
    small = (space.draw(choose, SMALL_SIZE, SMALL_LABELS) for _ in range(SMALL_DRAWS))
    starts = (
        each
        for each in small
        if each.labels <= best.labels
        and _rows(trial, each) <= _rows(trial, best)
        and trial.judge(each.values).fails_like(outcome)
    )
    others = [_descend(trial, each, outcome, space.simpler) for each in islice(starts, RESTARTS)]
    return min([best, *others], key=_size)


def fewest_rows(trial: Trial, failure: Instance, outcome: Outcome) -> Instance:
    """A minimal subset of the rows that still fails, with their values as they were."""
    return _descend(trial, failure, outcome, trial.theorem.instances.fewer_rows)


def _descend(
    trial: Trial,
    instance: Instance,
    outcome: Outcome,
    simpler: Callable[[Instance], Iterable[Instance]],
) -> Instance:
    budget = MOST_ROWS_TRIED + MOST_PASSES * _rows(trial, instance)
    while True:
        size = _size(instance)
        for candidate in simpler(instance):
            if _size(candidate) >= size:
                continue
            budget -= 1 + _rows(trial, candidate)
            if budget < 0:
                return instance
            if trial.judge(candidate.values).fails_like(outcome):
                instance = candidate
                break
        else:
            return instance


def _rows(trial: Trial, instance: Instance) -> int:
    return sum(len(instance.values[name]) for name in trial.theorem.instances.named(SAMPLE))


def _size(instance: Instance) -> tuple[int, str]:
    """Simpler means shorter to write down. Every step lowers this, so a descent ends."""
    text = " ".join(map(literal, instance.values.values()))
    return len(text), text
