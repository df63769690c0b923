"""From graded results to a report, by the same rules for a live target and a file of results."""

import math
import platform
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

import numpy as np

from exactloss import __version__
from exactloss.auditing import baseline, declared, exact, theorems, witnesses
from exactloss.auditing.baseline import Baseline
from exactloss.auditing.convention import Convention
from exactloss.auditing.diagnosis import diagnose, residue
from exactloss.auditing.diagnosis.inquiry import Diagnosis, Inquiry
from exactloss.auditing.grading import ACCURATE, FAULTY, GRADES, Outcome
from exactloss.auditing.model import DENOMINATORS, Model
from exactloss.auditing.reports.report import Finding, Point, Regime, Report, Reversal, Theorems
from exactloss.auditing.spec import Spec
from exactloss.auditing.targets.frameworks import distribution
from exactloss.errors import InvalidInput


def required_grade(require: object) -> int:
    """The number of the grade that `require` names."""
    if require not in GRADES[1:]:
        raise InvalidInput(f"require: {require!r} is not one of {', '.join(GRADES[1:])}")
    return GRADES.index(require)


@dataclass(frozen=True)
class Assessment:
    """Everything about an audit but its results."""

    name: str
    writer: witnesses.Writer
    convention: Convention
    require: int
    baseline: Baseline | None = None
    libraries: tuple[str, ...] = ()
    checksum: int | None = None  # of the fixed cases

    def __post_init__(self) -> None:
        if self.baseline:
            self.baseline.check(self.settings)

    @property
    def spec(self) -> Spec:
        return self.writer.script.spec

    @property
    def model(self) -> Model:
        return Model.declared(self.convention, self.spec)

    @property
    def settings(self) -> dict[str, Any]:
        spec, script = self.spec, self.writer.script
        return {
            "takes": spec.kind.name,
            "dtype": spec.dtype.name,
            "precision": spec.precision.name,
            "framework": script.framework,
            "device": script.device,
            "options": list(spec.options),
            "rows": [spec.rows.allowed[0], spec.rows.allowed[-1]],
            "classes": [spec.classes.allowed[0], spec.classes.allowed[-1]],
            "convention": self.convention.declared(),
            "require": GRADES[self.require],
            "baseline": self.baseline is not None,
            "seed": spec.seed,
            "cases": self.checksum,
        }

    def diagnoses(self, outcomes: Sequence[Outcome]) -> list[tuple[int, Diagnosis]]:
        """Every fault and shortfall, with the grade that it holds the target to."""
        faults = residue.misbehaviour(outcomes, self.convention.overwrites_input)
        faults += diagnose(Inquiry(outcomes, self.model, self.spec))
        return [(FAULTY, fault) for fault in faults] + residue.shortfalls(outcomes)

    def report(self, outcomes: Sequence[Outcome], skipped: int) -> Report:
        """Diagnose the outcomes, and say whether they meet the bar."""
        if not outcomes:
            why = f": it {self.writer.target.last_refusal}" if self.writer.target else ""
            raise InvalidInput(f"{self.name} declined every case, so nothing can be graded{why}")
        graded = {o.result: self._with_side_effects(o) for o in outcomes}
        tested, pairs = self._theorems(outcomes)
        findings: list[Finding] = []
        notes, inferred = [], self._assumed(outcomes)
        for grade, diagnosis in self.diagnoses(outcomes):
            if grade >= max(self.require, ACCURATE):  # Few results are ever the nearest float.
                continue
            finding = self.writer.finding(diagnosis, self.convention)
            finding = replace(finding, reversal=_owned(pairs, diagnosis, grade))
            if grade >= self.require:
                notes.append(finding)
                continue
            hit = [graded[result] for result in diagnosis.explained]
            known = bool(self.baseline and self.baseline.knows(finding.cause, hit, self.settings))
            findings.append(replace(finding, known=known))
            inferred |= diagnosis.inferred
        conventions = list(self._conventions(outcomes, pairs))
        for each in conventions:
            inferred |= each.inferred
        short = [outcome for outcome in graded.values() if outcome.grade < self.require]
        return Report(
            target=self.name,
            passed=all(finding.known for finding in findings),
            grade=GRADES[min(outcome.grade for outcome in graded.values())],
            settings=self.settings,
            versions=self._versions(),
            regimes=_regimes(list(graded.values()), self.require),
            findings=findings,
            conventions=conventions,
            notes=notes,
            inferred=inferred,
            theorems=tested,
            skipped=skipped,
            shortfalls={
                baseline.key(o): (GRADES[o.grade], float(f"{baseline.size(o):.3g}")) for o in short
            },
            points=list(_points(outcomes)),
        )

    def _with_side_effects(self, outcome: Outcome) -> Outcome:
        if residue.overwrites(outcome, self.convention.overwrites_input):
            return replace(outcome, grade=FAULTY, excess=math.inf)
        return outcome

    def _assumed(self, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        """What was declared or is the default, once ordinary results have borne it out."""
        model = self.model
        ordinary = [o for o in outcomes if o.case.regime == "ordinary" and not o.result.gradient]
        if not ordinary or any(outcome.fails for outcome in ordinary):
            return {}
        facts: dict[str, Any] = {"unit": self.convention.unit}
        if not ordinary[-1].result.per_row:
            usual = (
                "the number of rows"
                if not self.spec.options
                else DENOMINATORS[model.denominator].words
            )
            facts["denominator"] = "none (a sum)" if model.denominator == "none" else usual
        facts["precision"] = self.spec.precision.name
        for regime, name, value in (
            ("confidently-wrong", "clip", model.clip and model.clip.eps),
            ("unnormalized", "renormalize", model.renormalize),
        ):
            grades = [o.grade for o in outcomes if o.case.regime == regime]
            if grades and min(grades) > FAULTY:
                facts[name] = value
        return facts

    def _theorems(
        self, outcomes: Sequence[Outcome]
    ) -> tuple[Theorems, dict[theorems.Pair, Reversal]]:
        examined, wrong = theorems.infinities(outcomes)
        first = min(wrong, key=lambda o: (o.case.predictions.size, o.case.magnitude), default=None)
        total, counts, smallest = theorems.reversals(outcomes, self.spec)
        pairs = {pair: witnesses.reversal(pair) for pair in smallest}
        example = witnesses.plain_example(first) if first else None
        return Theorems(examined, len(wrong), example, total, counts, tuple(pairs.values())), pairs

    def _conventions(
        self, outcomes: Sequence[Outcome], pairs: dict[theorems.Pair, Reversal]
    ) -> Iterator[Finding]:
        for diagnosis, without in declared.departures(outcomes, self.convention, self.spec):
            finding = self.writer.finding(diagnosis, without, allowed=self.model)
            yield finding
            reversal = _owned(
                {p: r for p, r in pairs.items() if not (p.better.fails or p.worse.fails)},
                diagnosis,
                FAULTY,
            )
            if reversal and diagnosis.cause == "clipping":
                yield replace(
                    finding,
                    cause="ordering",
                    message="Because of the clip, it ranks some models against their likelihoods.",
                    example=reversal.worse,
                    test=self.writer.script.test(
                        "ordering", next(iter(pairs)).worse.case, without, "stable"
                    ),
                    inferred={},
                    reversal=reversal,
                )

    def _versions(self) -> dict[str, str]:
        versions = {"exactloss": __version__, "python": platform.python_version()}
        for module in dict.fromkeys(("numpy", self.writer.script.framework, *self.libraries)):
            try:
                versions[distribution(module)] = metadata.version(distribution(module))
            except metadata.PackageNotFoundError:  # installed under another name
                versions[distribution(module)] = str(__import__(module).__version__)
        return versions


def _owned(
    pairs: dict[theorems.Pair, Reversal], diagnosis: Diagnosis, grade: int
) -> Reversal | None:
    """The reversal that this diagnosis accounts for, if any."""
    kind = theorems.REVERSAL_KINDS[2 - grade]
    for pair, reversal in pairs.items():
        if pair.kind == kind and {pair.better.result, pair.worse.result} & set(diagnosis.explained):
            return reversal
    return None


def _regimes(outcomes: Sequence[Outcome], require: int) -> dict[str, Regime]:
    groups = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda outcome: outcome.result.gradient):
        groups[witnesses.regime_of(outcome.result)].append(outcome)
    regimes = {}
    for name, group in groups.items():
        measured = [outcome for outcome in group if outcome.result.values is not None]
        medians = sorted(outcome.median_ulps for outcome in measured) or [math.nan]
        regimes[name] = Regime(
            GRADES[min(outcome.grade for outcome in group)],
            len(group),
            sum(outcome.grade < require for outcome in group),
            max((outcome.ulps for outcome in measured), default=math.nan),
            medians[len(medians) // 2],
            max(outcome.excess for outcome in group),
        )
    return regimes


def _points(outcomes: Sequence[Outcome]) -> Iterator[Point]:
    for outcome in outcomes:
        case = outcome.case
        measures = outcome.excess, outcome.ulps, outcome.result.gradient
        if case.regime == "many-classes":
            yield Point("classes", case.classes, *measures)
        elif case.regime == "many-rows":
            yield Point("rows", case.rows, *measures)
        elif case.regime in ("ordinary", "confident", "confidently-wrong"):
            losses = exact.row_losses(case)
            if (losses == losses[0]).all():
                # The log-odds of the label: −log(exp(L) − 1).
                with np.errstate(all="ignore"):
                    margin = -losses[0] - np.log(-np.expm1(-losses[0]))
                yield Point("margin", float(margin), *measures)
