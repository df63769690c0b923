"""From failures to causes, by behaviour alone.

Rules run in order. Each looks at the failures that are still open and, if it knows their pattern,
closes all that the one fault accounts for. Changes of definition come first, since the rest are
judged under them; the broadest faults come before those that they would mimic.
"""

import numpy as np

from exactloss.auditing.diagnosis import arithmetic, clipping, definitions, residue, structure
from exactloss.auditing.diagnosis.inquiry import Diagnosis, Inquiry

RULES = (
    definitions.denominator,
    definitions.unit,
    definitions.renormalization,
    structure.labels,
    definitions.hidden_smoothing,
    clipping.clipping,
    clipping.floor,
    arithmetic.low_precision,
    arithmetic.overflow,
    arithmetic.wide_overflow,
    arithmetic.cancellation,
    structure.far_labels,
    structure.class_count,
    structure.row_count,
    structure.class_sum,
    definitions.weighted_denominator,
    arithmetic.masking,
    structure.options,
)


@np.errstate(all="ignore")
def diagnose(inquiry: Inquiry) -> list[Diagnosis]:
    """One diagnosis for each cause. Between them they account for every failure."""
    found: list[Diagnosis] = []
    for rule in RULES:
        if inquiry.failures() and (diagnosis := rule(inquiry)):
            inquiry.accept(diagnosis)
            if same := [each for each in found if each.cause == diagnosis.cause]:
                same[0].sentence += f" {diagnosis.sentence}"
                same[0].explained += diagnosis.explained
            else:
                found.append(diagnosis)
    # A climb ends at the edge of a fault, where its signature is faintest.
    if found and (summits := inquiry.failures("search")):
        edge = Diagnosis("", "", "", summits)
        inquiry.accept(edge)
        found[-1].explained += edge.explained
    for rule in (residue.unexplained, residue.gradient):
        if diagnosis := rule(inquiry):
            inquiry.accept(diagnosis)
            found.append(diagnosis)
    return found
