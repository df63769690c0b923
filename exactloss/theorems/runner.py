"""Run a check from its settings to its result."""

import difflib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from exactloss.errors import InvalidInput
from exactloss.strategies.listings import Listing
from exactloss.strategies.space import (
    DEFAULT_LABELS,
    DEFAULT_SIZE,
    MOST_LABELS,
    MOST_ROWS,
    Instance,
    require_count,
)
from exactloss.theorems import search, shrinking
from exactloss.theorems.cases import NEED_LARGE_DENOMINATORS
from exactloss.theorems.catalogue import THEOREMS
from exactloss.theorems.data import Data, NoInstances
from exactloss.theorems.result import Result, Status
from exactloss.theorems.scripts import as_python
from exactloss.theorems.theorem import Theorem
from exactloss.theorems.trial import Tally, Trial, describe_error

MODES = ("mixed", "hypothesis", "bulk", "exhaustive")
DEFAULT_EXAMPLES = 2000
# In mixed mode Hypothesis, which is many times slower, draws a fifth of the instances up to this.
MOST_FROM_HYPOTHESIS = 200
SWEEP_SIZE, SWEEP_LABELS, SWEEP_DENOMINATOR = 2, 2, 4
MOST_INSTANCES, MOST_SWEEP_SIZE, MOST_WORKERS = 10**9, 20, 1024

Progress = Callable[[int, int], None]


def check(
    statement: Any,
    *,
    mode: str = "mixed",
    examples: int | None = None,
    seed: int = 0,
    size: int | None = None,
    labels: int | None = None,
    denominator: int | None = None,
    drop: str | Collection[str] = (),
    workers: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """Look for a counterexample to a theorem, given by name, or to a conjecture.

    >>> check("shannonEntropy_le_crossEntropy").status
    'passed'
    >>> check("crossEntropyLoss_eq_neg_logb_prod", drop="nonzero").status
    'refuted'
    """
    if mode not in MODES:
        raise InvalidInput(f"mode must be one of {', '.join(MODES)}")
    run = _Run(statement, drop, workers, progress)
    if mode == "exhaustive":
        if examples is not None:
            raise InvalidInput("an exhaustive sweep runs every instance, so it takes no examples")
        failure = run.listed(sweep(run.trial.theorem, size, labels, denominator))
        required = [c for c in run.trial.required_cases() if c not in NEED_LARGE_DENOMINATORS]
        return run.conclude(mode, None, required, failure)
    if denominator is not None:
        raise InvalidInput("a denominator bounds only the exhaustive mode")
    if type(seed) is not int:
        raise InvalidInput("seed must be an integer")
    return _sample(
        run,
        mode,
        _setting("examples", examples, DEFAULT_EXAMPLES, MOST_INSTANCES),
        seed,
        _setting("size", size, DEFAULT_SIZE, MOST_ROWS),
        _setting("labels", labels, DEFAULT_LABELS, MOST_LABELS),
    )


def check_data(
    statement: Any,
    data: Data,
    *,
    drop: str | Collection[str] = (),
    workers: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """Evaluate a theorem or conjecture on real predictions. No case is required of them."""
    run = _Run(statement, drop, workers, progress)
    try:
        listing = data.instances(run.trial.theorem.instances)
    except NoInstances as reason:
        return run.result("data", None, "inconclusive", reason=str(reason))
    return run.conclude("data", None, [], run.listed(listing))


def sweep(
    theorem: Theorem, size: int | None, labels: int | None, denominator: int | None
) -> Listing:
    """The instances of an exhaustive run, unless there are too many."""
    listing = theorem.instances.every(
        _setting("size", size, SWEEP_SIZE, MOST_SWEEP_SIZE),
        _setting("labels", labels, SWEEP_LABELS, MOST_LABELS),
        _setting("denominator", denominator, SWEEP_DENOMINATOR, MOST_INSTANCES),
    )
    if listing.count > MOST_INSTANCES:
        raise InvalidInput(
            f"{theorem.name} has more than {MOST_INSTANCES:,} instances to sweep: "
            "lower the size, the labels or the denominator"
        )
    return listing


def lookup(name: str, theorems: Mapping[str, Theorem] = THEOREMS) -> Theorem:
    """The theorem of this name. The error lists the near matches."""
    if name in theorems:
        return theorems[name]
    folded = {_folded(each): each for each in theorems}
    near = difflib.get_close_matches(_folded(name), folded, n=5)
    near += [each for each in folded if _folded(name) in each and each not in near]
    hint = "near matches" if near else "the names are"
    raise InvalidInput(
        f"nothing is named {name[:80]!r}; {hint}: {', '.join(folded[n] for n in near or folded)}"
    )


def require_hypotheses(theorems: Iterable[Theorem], texts: Iterable[str]) -> None:
    """Refuse a text that names no hypothesis of any of the theorems."""
    known = [each for theorem in theorems for each in theorem.hypotheses]
    for text in texts:
        if not any(each.answers_to(text) for each in known):
            names = ", ".join(dict.fromkeys(str(each) for each in known))
            choices = f"the choices are {names}" if known else "there is none to drop"
            raise InvalidInput(f"no hypothesis is named {text[:80]!r}; {choices}")


def _folded(name: str) -> str:
    return name[:200].lower().replace("_", "")


def _setting(name: str, value: int | None, default: int, most: int) -> int:
    if value is None:
        return default
    require_count(name, value, most)
    return value


def _sample(run: "_Run", mode: str, examples: int, seed: int, size: int, labels: int) -> Result:
    trial, failure, run.total = run.trial, None, examples
    shares = {"hypothesis": examples, "mixed": min(examples // 5, MOST_FROM_HYPOTHESIS), "bulk": 0}
    if count := shares[mode]:
        failure = search.with_hypothesis(trial, count, seed, size, labels, run.tally, run.report)
    if failure is None and mode != "hypothesis":
        rest = examples - run.tally.verdicts.total()
        failure = run.batches(search.seeded(trial, rest, seed, size, labels))
    return run.conclude(mode, seed, trial.required_cases(), failure)


class _Run:
    """A trial and its tally so far."""

    def __init__(
        self,
        statement: Any,
        drop: str | Collection[str],
        workers: int | None,
        progress: Progress | None,
    ) -> None:
        theorem = lookup(statement) if isinstance(statement, str) else statement
        theorem = getattr(theorem, "theorem", theorem)
        if not isinstance(theorem, Theorem):
            raise InvalidInput("expected a theorem's name, or a function marked with @conjecture")
        texts = [drop] if isinstance(drop, str) else drop
        require_hypotheses([theorem], texts)
        self.trial = Trial(theorem, theorem.hypotheses_named(texts))
        if workers is not None:
            require_count("workers", workers, MOST_WORKERS)
        self.workers, self.progress, self.tally, self.total = workers, progress, Tally(), 0

    def report(self) -> None:
        if self.progress:
            self.progress(self.tally.verdicts.total(), self.total)

    def batches(self, batches: search.Batches) -> Instance | None:
        # A short run stays in this process, where a conjecture may use what cannot be forked.
        workers = self.workers or (search.available_cores() if self.total > DEFAULT_EXAMPLES else 1)
        return search.in_batches(self.trial, batches, workers, self.tally, self.report)

    def listed(self, listing: Listing) -> Instance | None:
        self.total = listing.count
        return self.batches(search.listed(listing))

    def conclude(
        self,
        mode: str,
        seed: int | None,
        required: Sequence[str],
        failure: Instance | None,
    ) -> Result:
        if failure is not None:
            return self._failed(mode, seed, failure)
        verdicts = self.tally.verdicts
        required = [*required, *(self.tally.required if mode != "data" else ())]
        missed = [case for case in required if not self.tally.cases[case]]
        if verdicts["undecided"]:
            reason = f"{verdicts['undecided']:,} could not be decided within the work limit"
        elif not verdicts["holds"]:
            reason = "no instance met the hypotheses"
        elif missed:
            reason = f"never reached: {'; '.join(missed)}. Try more or larger instances"
        else:
            return self.result(mode, seed, "passed", required)
        return self.result(mode, seed, "inconclusive", required, missed=missed, reason=reason)

    def _failed(
        self,
        mode: str,
        seed: int | None,
        failure: Instance,
    ) -> Result:
        theorem = self.trial.theorem
        outcome = self.trial.judge(failure.values)
        reason = "it failed on this instance once, and then did not: it is not deterministic"
        if outcome.failed:
            shrink = shrinking.fewest_rows if mode == "data" else shrinking.smallest
            failure = shrink(self.trial, failure, outcome)
            outcome = self.trial.judge(failure.values)
        if outcome.error:
            filename = getattr(getattr(outcome.culprit, "__code__", None), "co_filename", None)
            reason = f"raised {describe_error(outcome.error, filename)}"
        script = as_python(theorem, failure, outcome)
        if outcome.verdict == "refuted":
            return self.result(mode, seed, "refuted", counterexample=script)
        return self.result(mode, seed, "error", reason=reason, counterexample=script)

    def result(
        self,
        mode: str,
        seed: int | None,
        status: Status,
        required: Sequence[str] = (),
        **found: Any,
    ) -> Result:
        trial, verdicts, reached = self.trial, self.tally.verdicts, self.tally.cases
        order = [*trial.standard_cases(), *required, *sorted(reached)]
        return Result(
            name=trial.theorem.name,
            status=status,
            source=trial.theorem.source,
            statement=trial.theorem.statement,
            hypotheses={each.name: each.statement for each in trial.hypotheses},
            dropped={each.name: each.statement for each in trial.dropped},
            mode=mode,
            seed=seed,
            instances=verdicts.total(),
            met_hypotheses=verdicts["holds"] + verdicts["refuted"],
            undecided=verdicts["undecided"],
            cases={case: reached[case] for case in order if reached[case] or case in required},
            **found,
        )
