"""The sentences and table cells that the terminal and the HTML page share."""

import math

from exactloss.auditing.reports.code import array_code, option_code
from exactloss.auditing.reports.report import Example, Finding, Regime, Report, Reversal

COLUMNS = ("regime", "grade", "cases", "failed", "worst ulps", "median ulps", "error/bound")
_LONGEST_INPUT = 240
_REVERSALS = {
    "fault": "that no rounding could cause",
    "absolute-error": (
        "among small losses, that absolute error could cause but accurate code avoids"
    ),
    "rounding": "that any rounding could cause",
}


def figure(value: float) -> str:
    """A measurement, to about two digits."""
    if not math.isfinite(value):
        return "-" if math.isnan(value) else "inf"
    return f"{value:.2f}" if value < 10 else f"{value:,.0f}" if value < 1e5 else f"{value:.1e}"


def cells(name: str, regime: Regime) -> tuple[str, ...]:
    """One line of the table of regimes."""
    figures = map(figure, (regime.worst_ulps, regime.median_ulps, regime.excess))
    return name, regime.grade, str(regime.cases), str(regime.failed), *figures


def verdict(report: Report) -> str:
    """Passed or failed, and against what."""
    settings = report.settings
    text = f"{'passed' if report.passed else 'FAILED'}: graded {report.grade}"
    if not settings["baseline"]:
        return f"{text}, and {settings['require']} is required"
    worse = sum(not finding.known for finding in report.findings)
    return f"{text}, with {count(worse, 'finding')} new or worse than in the baseline"


def count(number: int, noun: str) -> str:
    """A number with its noun."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def setup(report: Report) -> str:
    """What was run."""
    settings = report.settings
    parts = [f"{settings['dtype']} {settings['takes']}"]
    if settings["precision"] != settings["dtype"]:
        parts.append(f"computed in {settings['precision']}")
    parts += [f"options {' '.join(settings['options'])}"] * bool(settings["options"])
    parts.append(f"seed {settings['seed']}")
    if "gradients" not in report.regimes:
        parts.append("gradients not examined")
    if report.skipped:
        parts.append(f"{count(report.skipped, 'case')} declined")
    return ", ".join(parts)


def inferences(report: Report) -> str:
    """What the results reveal about the implementation."""
    facts = report.inferred.items()
    return "; ".join(f"{name}: {_spoken(value)}" for name, value in facts)


def _spoken(value: object) -> object:
    return "yes" if value is True else "no" if value is None or value is False else value


def input_text(example: Example) -> str:
    """The arguments, cut short if need be."""
    parts = [array_code(example.predictions), f"labels {array_code(example.labels)}"]
    parts += [f"{name}={option_code(value)}" for name, value in example.options.items()]
    text = ", ".join(parts).replace("np.inf", "inf")
    return text if len(text) <= _LONGEST_INPUT else f"an input of shape {example.predictions.shape}"


def _apart(first: float, second: float) -> tuple[str, str]:
    """Two numbers, with digits enough to tell them apart."""
    digits = next((n for n in range(3, 17) if f"{first:.{n}g}" != f"{second:.{n}g}"), 16) + 1
    return f"{first:.{digits}g}", f"{second:.{digits}g}"


def outcome_text(example: Example) -> str:
    """What the target gave, beside the exact answer."""
    if example.problem:
        return example.problem
    observed, exact = _apart(example.observed, example.exact)
    ulps = f" ({figure(example.ulps)} ulps)" if math.isfinite(example.ulps) else ""
    return f"{example.quantity} {observed}, exact {exact}{ulps}"


def reversal_lines(reversal: Reversal) -> list[str]:
    """The two models, with the target's losses and the exact ones."""
    pair = reversal.better, reversal.worse
    observed, exact = _apart(*(e.observed for e in pair)), _apart(*(e.exact for e in pair))
    return [
        f"{rank}: {input_text(example)}: loss {given}, exact {true}"
        for rank, example, given, true in zip(
            ("more likely", "less likely"), pair, observed, exact, strict=True
        )
    ]


def _held(times: int, noun: str) -> str:
    return f"yes, in {count(times, noun)}." if times else f"untested, as no {noun} gave a result."


def theorem_lines(report: Report) -> list[tuple[str, list[str]]]:
    """Each theorem's verdict, with the lines of any counterexample."""
    theorems, example = report.theorems, report.theorems.infinity_example
    first = "Infinite exactly when a label is ruled out: "
    if example:
        first += f"no, in {theorems.wrong_infinities:,} of {count(theorems.results, 'case')}."
    else:
        first += _held(theorems.results, "case")
    lines = [(first, [f"{input_text(example)}: {outcome_text(example)}"] if example else [])]
    second, pairs = "Orders models as their likelihoods do: ", count(theorems.pairs, "pair")
    if not theorems.reversals:
        return [*lines, (second + _held(theorems.pairs, "pair"), [])]
    counts = [
        f"{theorems.reversed_pairs[r.kind]:,} {_REVERSALS[r.kind]}" for r in theorems.reversals
    ]
    gravest = theorems.reversals[0]
    answer = "up to rounding" if gravest.kind == "rounding" else "no"
    return [
        *lines,
        (f"{second}{answer}. Of {pairs} it reverses {'; '.join(counts)}.", reversal_lines(gravest)),
    ]


def extent(finding: Finding) -> str:
    """How many cases show a finding, and where."""
    return f"{count(finding.cases, 'case')}: {', '.join(finding.regimes)}"


def sections(report: Report) -> list[tuple[str, list[Finding]]]:
    """The lists of findings that are not empty, under their headings."""
    headed = [
        ("Findings", report.findings),
        ("Explained by convention", report.conventions),
        ("Short of a higher grade", report.notes),
    ]
    return [(heading, findings) for heading, findings in headed if findings]
