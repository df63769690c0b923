"""The records that an audit returns."""

import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from exactloss.auditing.spec import Array
from exactloss.output import whole_file

FORMAT, VERSION = "exactloss-audit", 1


@dataclass(frozen=True, eq=False)
class Example:
    """An input, with what the target gave for it and what it should have.

    `quantity` says which number `observed` and `exact` are: the loss, one row's, or an entry of
    the gradient. `problem` stands in for both if the call misbehaved.
    """

    predictions: Array
    labels: Array
    options: dict[str, Any]
    quantity: str
    observed: float
    exact: float
    ulps: float
    problem: str | None = None


@dataclass(frozen=True, eq=False)
class Reversal:
    """Two models of the same labels. `better` has the greater likelihood, yet scores worse.

    `kind` is "rounding" if the gap is within the error of any accurate evaluation,
    "absolute-error" if it is within that of a stable one, and "fault" otherwise.
    """

    kind: str
    better: Example
    worse: Example


@dataclass(frozen=True, eq=False)
class Finding:
    """One fault, however many cases show it. `test` is a pytest function that replays it."""

    cause: str
    message: str
    remedy: str
    example: Example
    test: str
    cases: int
    regimes: tuple[str, ...]
    inferred: dict[str, Any] = field(default_factory=dict)
    reversal: Reversal | None = None
    known: bool = False  # The baseline has it too, and it is no worse.

    @property
    def predictions(self) -> Array:
        return self.example.predictions

    @property
    def labels(self) -> Array:
        return self.example.labels

    @property
    def options(self) -> dict[str, Any]:
        return self.example.options

    def __str__(self) -> str:
        from exactloss.auditing.reports.text import finding_text

        return finding_text(self)

    def __repr__(self) -> str:
        return f"Finding({self.cause!r}, {self.message!r})"


@dataclass(frozen=True)
class Regime:
    """The grade of one family of cases. `excess` is the worst error over the `stable` bound."""

    grade: str
    cases: int
    failed: int
    worst_ulps: float
    median_ulps: float
    excess: float


@dataclass(frozen=True, eq=False)
class Theorems:
    """Is the loss infinite exactly when a label is ruled out, and ordered as likelihoods are?"""

    results: int
    wrong_infinities: int
    infinity_example: Example | None
    pairs: int
    reversed_pairs: dict[str, int]
    reversals: tuple[Reversal, ...]  # the smallest of each kind, gravest first


class Point(NamedTuple):
    """One result, placed along one of the axes "margin", "classes" and "rows"."""

    axis: str
    position: float
    excess: float
    ulps: float
    gradient: bool


@dataclass(frozen=True, eq=False)
class Report:
    """The outcome of an audit.

    `findings` keep the target below the required grade. `conventions` are departures that were
    declared, and `notes` are what keeps it from a higher grade; neither fails the audit.
    """

    target: str
    passed: bool
    grade: str
    settings: dict[str, Any]
    versions: dict[str, str]
    regimes: dict[str, Regime]
    findings: list[Finding]
    conventions: list[Finding]
    notes: list[Finding]
    inferred: dict[str, Any]
    theorems: Theorems
    skipped: int
    shortfalls: dict[str, tuple[str, float]]  # by case, for use as a baseline
    points: list[Point]

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """The report as JSON text, which is also written to `path` if one is given."""
        from exactloss.auditing.reports.serial import report_json

        return _saved(report_json(self), path)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """The report as one self-contained page, which is also written to `path` if given."""
        from exactloss.auditing.reports.page import report_html

        return _saved(report_html(self), path)

    def __str__(self) -> str:
        from exactloss.auditing.reports.text import report_text

        return report_text(self)

    def __repr__(self) -> str:
        causes = [finding.cause for finding in self.findings]
        verdict = f"passed={self.passed}, grade={self.grade!r}"
        return f"Report({self.target!r}, {verdict}, findings={causes})"


def _saved(text: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        with whole_file(path) as draft:
            draft.write_text(text, encoding="utf-8")
    return text
