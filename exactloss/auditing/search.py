"""Climb from the worst small cases toward still worse ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from exactloss.auditing.case import Case
from exactloss.auditing.cases.drafting import Drafter
from exactloss.auditing.grading import Outcome
from exactloss.auditing.spec import Array, Spec

CLIMBS, STEPS = 8, 30
_STARTS = ("ordinary", "confident", "confidently-wrong", "offset", "tied")


def search(
    outcomes: Sequence[Outcome], spec: Spec, evaluate: Callable[[Case], Outcome | None]
) -> Iterator[Outcome]:
    """The summit of each climb. Half chase the error that `stable` bounds, half `accurate`'s.

    Climbs start from cases that pass: the others have already shown their fault.
    """
    draft = Drafter(spec, "search")
    pool = [
        outcome
        for outcome in outcomes
        if outcome.case.regime in _STARTS
        and outcome.case.rows == spec.rows.nearest(1)
        and not (outcome.fails or outcome.result.gradient)
    ]
    for measure in ("excess", "inaccuracy"):
        ranked = sorted(pool, key=lambda outcome: getattr(outcome, measure), reverse=True)
        leaders = {outcome.case.regime: outcome for outcome in reversed(ranked)}
        for best in [outcome for outcome in ranked if outcome in leaders.values()][: CLIMBS // 2]:
            start = best
            for _ in range(STEPS):
                trial = evaluate(_neighbour(best.case, draft))
                if trial and (trial.fails or getattr(trial, measure) > getattr(best, measure)):
                    best = trial if trial.excess > best.excess or not best.fails else best
            if best is not start:
                yield best


@np.errstate(all="ignore")
def _neighbour(case: Case, draft: Drafter) -> Case:
    random, row = draft.random, _logits(case)
    step = random.standard_normal() * 10.0 ** random.uniform(-2.5, 1)
    move = random.integers(5)
    label = int(random.integers(len(row)) if move == 0 else case.labels[0])
    if move <= 1:
        row[random.integers(len(row))] += step
    elif move == 2:
        row *= 2.0 ** np.clip(step, -2, 2)
    elif move == 3:
        row += step * (1 + np.abs(row).max())
    else:
        row += step * draft.noise(1, len(row))[0]
    limit = draft.spec.reach / 2
    return replace(draft.from_logits(np.clip(row, -limit, limit), label), pattern="climb")


def _logits(case: Case) -> Array:
    first = case.values[0]
    if case.kind.logits:
        return np.array([0, first]) if case.kind.binary else np.array(first)
    return np.asarray(np.log([1 - first, first] if case.kind.binary else first))
