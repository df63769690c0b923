"""Faults that are another definition of the loss. Each is found by fitting a model to results."""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from exactloss.auditing import exact
from exactloss.auditing.diagnosis.inquiry import Diagnosis, Inquiry, most
from exactloss.auditing.grading import Outcome
from exactloss.auditing.model import DENOMINATORS, UNITS, Model
from exactloss.auditing.spec import Array

_NAMED_UNITS = UNITS | {"decimal digits": 1 / math.log(10)}
_DIVIDE = (
    "Sum the weighted rows of the whole batch, and divide once by the total weight of the rows "
    "that count."
)


def _fit_scale(inquiry: Inquiry) -> Model:
    """The factor and denominator that best fit the ordinary cases, if any fit nearly all."""
    model = inquiry.model
    sample = [o for o in inquiry.losses("ordinary") if math.isfinite(o.observed) and o.observed]
    if not most(inquiry.failures("ordinary"), sample, 0.2) or len(sample) < 8:
        return model
    per_row = sample[0].result.per_row
    observed = np.array([o.observed for o in sample])
    rows = [exact.row_losses(o.case, model.renormalize) for o in sample]
    totals = np.array([r[o.row] if per_row else r.sum() for o, r in zip(sample, rows, strict=True)])
    tolerance = max(0.02, 16 * 2.0**-inquiry.spec.precision.precision)
    # N + eps shows most in the smallest batch.
    paddings = totals / observed * model.factor - [o.case.rows for o in sample]
    rivals = [model, *(replace(model, denominator=name) for name in DENOMINATORS)]
    rivals.append(replace(model, padding=float(np.median(paddings))))
    # Observed over predicted, for one rival of each behaviour.
    ratios: dict[tuple[float, ...], tuple[Model, Array]] = {}
    for rival in rivals:
        divisors = tuple(1 if per_row else rival.divisor(o.case) for o in sample)
        ratios.setdefault(divisors, (rival, observed * divisors / totals))
    named = dict.fromkeys((model.factor, *_NAMED_UNITS.values()))
    trials = [(rival, each, factor) for factor in named for rival, each in ratios.values()]
    trials += [(rival, each, float(np.median(each))) for rival, each in ratios.values()]

    def misses(each: Array, factor: float) -> float:
        return float(np.mean(~(np.abs(each / factor - 1) < tolerance)))

    # A gross difference is taken even if a second fault keeps the cases from passing.
    gross = misses(*trials[0][1:]) > 0.2
    best, best_score = model, len(sample) - len(inquiry.open(sample))
    for rival, each, factor in trials:
        if misses(each, factor) <= 0.15:
            trial = replace(rival, factor=factor)
            score = len(inquiry.passing(sample, trial))
            if score > max(best_score, 0.85 * len(sample)) or (gross and best is model):
                best, best_score = trial, score
    return best


def _unit_name(factor: float) -> str | None:
    return next((name for name, each in _NAMED_UNITS.items() if each == factor), None)


def denominator(inquiry: Inquiry) -> Diagnosis | None:
    """The mean of ordinary rows divides by something other than their number."""
    model, fit = inquiry.model, _fit_scale(inquiry)
    if (fit.denominator, fit.padding) == (model.denominator, model.padding):
        return None
    words = f"N + {fit.padding:.3g}" if fit.padding else DENOMINATORS[fit.denominator].words
    if _unit_name(fit.factor):
        fit = replace(fit, factor=model.factor)  # A second fault, which `unit` finds next.
    elif fit.denominator == "none":
        words = f"the fixed number {1 / fit.factor:.5g}"
    summed = fit.denominator == "none" and fit.factor == model.factor
    failures = inquiry.failures("ordinary")
    evidence = [o for o in failures if fit.divisor(o.case) != model.divisor(o.case)] or failures
    return Diagnosis(
        "denominator",
        "It returns the sum of the rows, not their mean."
        if summed
        else f"The mean divides by {words}.",
        _DIVIDE + ' If a sum is meant, declare Convention(reduction="sum").' * summed,
        inquiry.passing([o for o in evidence if o.finite], fit) or evidence[:1],
        model=fit,
        inferred={"denominator": "none (a sum)" if summed else words},
    )


def unit(inquiry: Inquiry) -> Diagnosis | None:
    """Every result is off by one factor."""
    model, fit = inquiry.model, _fit_scale(inquiry)
    if fit.factor == model.factor:
        return None
    name, evidence = _unit_name(fit.factor), inquiry.failures("ordinary")
    return Diagnosis(
        "unit",
        f"The loss is in {name}, not {_unit_name(model.factor)}."
        if name
        else f"The loss is {fit.factor / model.factor:.6g} times what it should be.",
        "Take the negative natural logarithm, and scale it by nothing else. If bits are meant, "
        'declare Convention(unit="bits").',
        inquiry.passing(evidence, fit) or evidence[:1],
        model=fit,
        inferred={"unit": name or f"nats × {fit.factor:.6g}"},
    )


def renormalization(inquiry: Inquiry) -> Diagnosis | None:
    """Rows that miss 1 are divided by their sum; or are not, though that was declared."""
    failures = inquiry.failures("unnormalized")
    rival = replace(inquiry.model, renormalize=not inquiry.model.renormalize)
    evidence = inquiry.passing(failures, rival)
    if not most(evidence, failures, 0.5) or len(evidence) < min(
        4, len(inquiry.losses("unnormalized"))
    ):
        return None
    return Diagnosis(
        "renormalization",
        "Each row is divided by its sum, so a row that is no distribution is scored as if it were."
        if rival.renormalize
        else "Renormalising was declared, but rows are used as they are given.",
        "Use the probabilities as given, and refuse rows that miss 1; or let "
        "Convention(renormalize=...) say what is meant.",
        evidence,
        model=rival,
        inferred={"renormalize": rival.renormalize},
    )


def weighted_denominator(inquiry: Inquiry) -> Diagnosis | None:
    """With weights or ignored rows, the mean divides by the wrong total."""
    failures = [o for o in inquiry.failures("options") if o.finite and not o.result.per_row]
    failures = [o for o in failures if o.case.pattern != "large"]
    if not failures:
        return None
    fine = [o for o in inquiry.losses("options", "ordinary") if not o.fails and not o.case.pattern]
    fits = []
    for name, floor in product(DENOMINATORS, (False, True)):
        rival = replace(inquiry.model, denominator=name, at_least_one=floor)
        differing = [o for o in failures if rival.divisor(o.case) != inquiry.model.divisor(o.case)]
        evidence = inquiry.passing(differing, rival)
        if most(evidence, differing, 0.5) and most(evidence, failures, 0.3):
            at_risk = [o for o in fine if rival.divisor(o.case) != inquiry.model.divisor(o.case)]
            lost = len(at_risk) - len(inquiry.passing(at_risk, rival))
            fits.append((len(evidence) - lost / 100, rival, evidence))
    if not fits:
        return None
    _, rival, evidence = max(fits, key=lambda fit: fit[0])
    if len(evidence) < 2 and not rival.at_least_one:  # One case may fit by chance.
        return None
    words = DENOMINATORS[rival.denominator].words + ", or by 1 if that is more" * rival.at_least_one
    names = sorted(set.intersection(*(set(o.case.options) for o in evidence)))
    return Diagnosis(
        "denominator",
        f"With {' and '.join(names) or 'weights or ignored rows'}, the mean divides by {words}.",
        f"{_DIVIDE} If the count is meant, declare Convention(denominator=...).",
        evidence,
        lambda o: bool(names) and set(names) < o.case.options.keys() and not o.case.has_edges,
        rival,
        {"denominator": words},
    )


def hidden_smoothing(inquiry: Inquiry) -> Diagnosis | None:
    """The target is smoothed though no smoothing was asked for."""
    singles = inquiry.singles("ordinary")
    failures = [o for o in inquiry.open(singles) if o.finite]
    if not most(failures, singles, 0.6) or len(failures) < 8:
        return None
    shares = np.array([_smoothing(outcome, inquiry.model) for outcome in failures])
    share = float(np.median(shares))
    if not 0 < share < 1 or np.mean(np.abs(shares / share - 1) < 0.1) < 0.85:
        return None
    return Diagnosis(
        "options",
        f"It applies label smoothing of {share:.2g} unasked.",
        "Make the default of label_smoothing 0.",
        failures,
        covers=lambda outcome: True,
        inferred={"label_smoothing": float(f"{share:.3g}")},
    )


def _smoothing(outcome: Outcome, model: Model) -> float:
    case = outcome.case
    first = case.predictions[[0] * case.classes]
    every_label = replace(case, predictions=first, labels=np.arange(case.classes))
    spread = exact.row_losses(every_label).mean() * model.factor - outcome.expected
    return float((outcome.observed - outcome.expected) / spread) if spread else 0.0
