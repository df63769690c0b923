"""A statement put to instances: the verdict on one, and the tally over many."""

import traceback
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from exactloss.errors import Undecided
from exactloss.strategies.space import Instance
from exactloss.theorems import cases
from exactloss.theorems.claims import Claim, truth
from exactloss.theorems.theorem import Hypothesis, Predicate, Theorem, parameters


class Outcome(NamedTuple):
    """What one instance showed."""

    verdict: Literal["holds", "excluded", "undecided", "refuted", "error"]
    cases: Sequence[str] = ()
    required: Sequence[str] = ()
    # For an error: what was raised, and the hypothesis, case or conclusion that raised it.
    error: BaseException | None = None
    culprit: Predicate | None = None

    @property
    def failed(self) -> bool:
        return self.verdict in ("refuted", "error")

    def fails_like(self, other: "Outcome") -> bool:
        same_error = type(self.error) is type(other.error) and self.culprit is other.culprit
        return self.verdict == other.verdict and same_error


@dataclass
class Tally:
    """Counts over a run. It holds only numbers and names, so that a worker can send it back."""

    verdicts: Counter[str] = field(default_factory=Counter)
    cases: Counter[str] = field(default_factory=Counter)
    required: dict[str, None] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return bool(self.verdicts["refuted"] or self.verdicts["error"])

    def add(self, outcome: Outcome) -> None:
        self.verdicts[outcome.verdict] += 1
        for case in outcome.cases:
            self.cases[case] += 1
        for case in outcome.required:
            self.required[case] = None

    def merge(self, other: "Tally") -> None:
        self.verdicts += other.verdicts
        self.cases += other.cases
        self.required |= other.required


class Trial:
    """A theorem, less any hypotheses that were dropped."""

    def __init__(self, theorem: Theorem, dropped: Sequence[Hypothesis] = ()) -> None:
        self.theorem, self.dropped = theorem, dropped
        self.hypotheses = [each for each in theorem.hypotheses if each not in dropped]
        self._families = cases.families(theorem.instances)
        tests = [theorem.conclusion, *theorem.cases.values()]
        tests += [each.holds for each in theorem.hypotheses]
        self._parameters = {test: parameters(test) for test in tests}

    def standard_cases(self) -> list[str]:
        """The cases of its kinds of variable that no hypothesis is known to rule out."""
        excluded = {case for each in self.hypotheses for case in each.excludes or ()}
        names = (name for family, _ in self._families for name in family.names)
        return [name for name in dict.fromkeys(names) if name not in excluded]

    def required_cases(self) -> list[str]:
        """What a run must reach. A hypothesis of unknown effect may rule any standard case out."""
        known = all(each.excludes is not None for each in self.hypotheses)
        standard = self.standard_cases() if known else []
        return [*standard, *self.theorem.cases, *map(_without, self.dropped)]

    def judge(self, values: Mapping[str, Any]) -> Outcome:
        """Evaluate the statement on one instance."""
        calls: list[Predicate] = []

        def call(test: Predicate) -> object:
            calls.append(test)
            return test(**{name: values[name] for name in self._parameters[test]})

        try:
            if not all(call(each.holds) for each in self.hypotheses):
                return Outcome("excluded")
            reached = [name for name, test in self.theorem.cases.items() if call(test)]
            reached += [_without(each) for each in self.dropped if not call(each.holds)]
            answer = call(self.theorem.conclusion)
            verdict: Literal["holds", "refuted"] = "holds" if truth(answer) else "refuted"
        except Undecided:
            return Outcome("undecided")
        except (Exception, SystemExit) as error:
            return Outcome("error", error=error, culprit=calls[-1])
        for family, variables in self._families:
            found = family.reached(*(values[name] for name in variables))
            reached += [name for name in found if name not in reached]
        if isinstance(answer, Claim):
            return Outcome(verdict, [*reached, answer.case], answer.required)
        return Outcome(verdict, reached)

    def tally(self, instances: Iterable[Instance]) -> Tally:
        """Judge the instances in turn, as far as the first that fails."""
        tally = Tally()
        for instance in instances:
            outcome = self.judge(instance.values)
            tally.add(outcome)
            if outcome.failed:
                break
        return tally


def describe_error(error: BaseException, filename: str | None) -> str:
    """The error, and the last line of `filename` that it passed through."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == filename]
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return f"{text} ({filename}, line {lines[-1]})" if lines else text


def _without(hypothesis: Hypothesis) -> str:
    return f"not {hypothesis.name}"
