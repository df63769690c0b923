"""The state of a diagnosis: which failures are still unexplained, and under what model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from exactloss.auditing.grading import Outcome, judge
from exactloss.auditing.model import Model
from exactloss.auditing.result import Result
from exactloss.auditing.spec import Spec

Test = Callable[[Outcome], object]
LARGE = ("many-classes", "many-rows")


@dataclass
class Diagnosis:
    """One fault. `evidence` is what shows it best; `covers` says which failures it accounts for.

    A fault that is a different definition of the loss has a `model` instead, and accounts for the
    failures that pass under it.
    """

    cause: str
    sentence: str
    remedy: str
    evidence: list[Outcome]
    covers: Test = lambda outcome: False
    model: Model | None = None
    inferred: dict[str, Any] = field(default_factory=dict)
    explained: list[Result] = field(default_factory=list)
    before: Model | None = None  # the model under which the evidence fails


class Inquiry:
    """Outcomes, regraded each time that the model changes."""

    def __init__(self, outcomes: Sequence[Outcome], model: Model, spec: Spec) -> None:
        self.spec, self.model = spec, model
        self.outcomes = [outcome for outcome in outcomes if outcome.result.values is not None]
        self._open = {outcome.result for outcome in self.outcomes if outcome.fails}

    def losses(self, *regimes: str) -> list[Outcome]:
        """Every outcome that is not a gradient, in these regimes or else in all."""
        return [
            outcome
            for outcome in self.outcomes
            if not outcome.result.gradient and (not regimes or outcome.case.regime in regimes)
        ]

    def singles(self, *regimes: str) -> list[Outcome]:
        """The losses of cases that are one row, repeated if the target needs more."""
        rows = self.spec.rows.nearest(1)
        return [
            outcome
            for outcome in self.losses(*regimes)
            if outcome.case.rows == rows
            and not outcome.case.options
            and (outcome.case.predictions == outcome.case.predictions[0]).all()
        ]

    def open(self, outcomes: Iterable[Outcome]) -> list[Outcome]:
        """Those that fail, and that no diagnosis has accounted for."""
        return [outcome for outcome in outcomes if outcome.result in self._open]

    def failures(self, *regimes: str) -> list[Outcome]:
        """The open losses, in these regimes or else in all."""
        return self.open(self.losses(*regimes))

    def rows_fail(self) -> bool:
        """Whether some small rows are wrong by themselves, which no size or sum could explain."""
        return bool(self.open(self.singles("ordinary", "confident", "confidently-wrong", "tied")))

    def mostly_wrong(self) -> bool:
        """Whether ordinary rows fail, in which case it means nothing that hard ones do too."""
        singles = self.singles("ordinary")
        return most(self.open(singles), singles, 0.5)

    def passing(self, outcomes: Iterable[Outcome], model: Model) -> list[Outcome]:
        """Those that would pass under another model."""
        return [o for o in outcomes if not judge(o.result, model, self.spec).fails]

    def accept(self, diagnosis: Diagnosis) -> None:
        """Close the failures that a diagnosis accounts for, and adopt its model."""
        diagnosis.before = self.model
        if diagnosis.model:
            self.model = diagnosis.model
            self.outcomes = [
                judge(o.result, self.model, self.spec) if o.result in self._open else o
                for o in self.outcomes
            ]
        shown = {outcome.result for outcome in diagnosis.evidence}
        diagnosis.explained = [
            outcome.result
            for outcome in self.open(self.outcomes)
            if not outcome.fails or outcome.result in shown or diagnosis.covers(outcome)
        ]
        self._open -= set(diagnosis.explained)
        # Where a loss is wrong, so in all likelihood is its gradient, for the same reason.
        losses = [result for result in diagnosis.explained if not result.gradient]
        cases, settings = {result.case for result in losses}, set(map(_setting, losses))
        diagnosis.explained += [
            o.result
            for o in self.open(self.outcomes)
            if o.result.gradient
            and (o.case in cases if diagnosis.model else _setting(o.result) in settings)
        ]
        self._open -= set(diagnosis.explained)


def _setting(result: Result) -> tuple[str, frozenset[str]]:
    return result.case.regime, frozenset(result.case.options)


def most(part: Sequence[object], whole: Sequence[object], share: float = 0.8) -> bool:
    """Whether `part` is not empty, and makes up at least this share of `whole`."""
    return bool(part) and len(part) >= share * len(whole)
