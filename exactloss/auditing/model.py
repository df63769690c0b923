"""What a result should be, if the target behaves in a given way.

A model starts from the declared convention. Diagnosis then tries other models, to find the one
that explains the results.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from exactloss.auditing import exact
from exactloss.auditing.bounds import roundoff, tiny
from exactloss.auditing.case import Case
from exactloss.auditing.convention import Convention
from exactloss.auditing.exact import Question
from exactloss.auditing.spec import Array, Spec

UNITS = {"nats": 1.0, "bits": 1 / math.log(2)}


class Denominator(NamedTuple):
    """A way to turn a sum of rows into one result."""

    words: str
    of: Callable[[Case], float]


def _total(case: Case, name: str, counted_only: bool) -> float:
    weights = case.option("sample_weight", case.rows)
    if name == "class_weight":
        weights = case.option(name, case.classes)[case.columns]
    return float(np.sum(weights * case.counted if counted_only else weights))


DENOMINATORS = {
    "weight": Denominator("the total weight of the rows that count", lambda c: c.weights.sum()),
    "none": Denominator("nothing, so that the result is a sum", lambda c: 1),
    "rows": Denominator("the number of rows, whatever their weights", lambda c: c.rows),
    "counted": Denominator("the number of rows not ignored", lambda c: c.counted.sum()),
    "nonzero": Denominator(
        "the number of rows of non-zero weight", lambda c: (c.weights > 0).sum()
    ),
    "sample weights": Denominator(
        "the sample weights alone, without the class weights",
        lambda c: _total(c, "sample_weight", True),
    ),
    "all sample weights": Denominator(
        "the sample weights of all rows, ignored ones too",
        lambda c: _total(c, "sample_weight", False),
    ),
    "class weights": Denominator(
        "the class weights alone, without the sample weights",
        lambda c: _total(c, "class_weight", True),
    ),
    "weight table": Denominator(
        "the sum of the table of class weights",
        lambda c: (
            c.option("class_weight", c.classes) if "class_weight" in c.options else c.weights
        ).sum(),
    ),
    "multipliers": Denominator(
        "a total weight that takes in pos_weight or smoothing", lambda c: c.multipliers.sum()
    ),
    "entries": Denominator("rows times classes", lambda c: c.weights.sum() * c.classes),
    "classes": Denominator("the number of classes", lambda c: c.classes),
    "one fewer": Denominator("N − 1", lambda c: c.weights.sum() - 1),
    "one fewer, at least 1": Denominator("max(N − 1, 1)", lambda c: max(c.weights.sum() - 1, 1)),
    "one more": Denominator("N + 1", lambda c: c.weights.sum() + 1),
}


class Clip(NamedTuple):
    """Limits on a row's loss. Binary labels have their own, for 1 − eps may round and eps not."""

    eps: float
    caps: tuple[tuple[float, float], tuple[float, float]]  # (least, most) for labels 0 and 1
    floor: float  # the most that the upper bound may lift a loss to
    smooth: bool = False  # eps may be added to p, and not only be a floor under it

    @classmethod
    def declared(cls, eps: float, spec: Spec) -> "Clip":
        """Clipping to [eps, 1 − eps], with these bounds exact or rounded."""

        def cap(rounded: float) -> tuple[float, float]:
            # C code often writes eps as a float, and takes its logarithm as one.
            single = float(np.float32(eps)) if eps > 1e-37 else eps
            caps = [-math.log(each) if each else math.inf for each in (eps, single, rounded)]
            caps.append(float(np.float32(caps[1])))
            return min(caps), max(caps)

        low, high = spec.snap([eps, 1 - eps]).astype(np.float64).tolist()
        caps = cap(1 - high if spec.kind.binary else low), cap(low)
        return cls(eps, caps, max(-math.log1p(-eps), -math.log(high)))

    def apply(self, case: Case, low: Array, high: Array) -> tuple[Array, Array]:
        """Clip an enclosure of unweighted losses."""
        least, most = np.array(self.caps)[case.labels if case.kind.binary else [1]].T
        if self.smooth:
            return -np.logaddexp(-low, -least), np.minimum(high, most) + self.floor * case.classes
        return np.minimum(low, least), np.minimum(np.maximum(high, self.floor), most)


class Rows(NamedTuple):
    """An enclosure of each row's weighted loss in nats, and the rows where it is not the exact."""

    low: Array
    high: Array
    altered: Array


@dataclass(frozen=True)
class Model:
    """A way of departing from the definition."""

    clip: Clip | None = None
    renormalize: bool = False
    factor: float = 1.0
    denominator: str = "weight"
    padding: float = 0.0  # added to the denominator
    at_least_one: bool = False  # the denominator is raised to 1
    gradient_clip: float | None = None
    flush: bool = False

    @classmethod
    def declared(cls, convention: Convention, spec: Spec) -> "Model":
        """The model of a convention."""
        return cls(
            clip=Clip.declared(convention.clip, spec) if convention.clip else None,
            renormalize=convention.renormalize,
            factor=UNITS[convention.unit],
            denominator="none" if convention.reduction == "sum" else convention.denominator,
            gradient_clip=convention.gradient_clip,
            flush=convention.flush_subnormals,
        )

    def under(self, case: Case, spec: Spec) -> "Model":
        """This model, overridden by what the case asks for."""
        model, options = self, case.options
        if "clip" in options:
            model = replace(model, clip=Clip.declared(options["clip"], spec))
        if "renormalize" in options:
            model = replace(model, renormalize=options["renormalize"])
        if "unit" in options:
            model = replace(model, factor=UNITS[options["unit"]])
        if options.get("reduction") == "sum":
            model = replace(model, denominator="none", padding=0.0)
        elif options.get("reduction") == "mean" and model.denominator == "none":
            model = replace(model, denominator="weight")
        return model

    def divisor(self, case: Case) -> float:
        """What the sum of the rows is divided by."""
        divisor = float(DENOMINATORS[self.denominator].of(case)) + self.padding
        return max(divisor, 1) if self.at_least_one else divisor

    def question(self, case: Case, per_row: bool) -> Question | None:
        """The call of an array function that gives this model's answer, if there is one."""
        unit = next((name for name, factor in UNITS.items() if factor == self.factor), None)
        if per_row:
            reduction = "none"
        elif self.divisor(case) == case.weights.sum():
            reduction = "mean"
        elif self.divisor(case) == 1:
            reduction = "sum"
        else:
            return None
        return Question(reduction, unit, None, self.renormalize) if unit else None

    def rows(self, case: Case, spec: Spec) -> Rows:
        """Where each row's loss lies."""
        losses = exact.row_losses(case, self.renormalize)
        flushes = self.flush and not case.kind.logits
        if not (self.clip or flushes):
            return Rows(losses, losses, np.zeros(1, bool))
        weights = case.multipliers
        plain = np.divide(losses, weights, out=np.zeros(case.rows), where=weights > 0)
        low = high = plain
        if flushes:
            subnormal = case.at_label.astype(np.float64) < tiny(spec.grid)
            high = np.where(subnormal & (plain > 1), np.inf, plain)
        if self.clip:
            low, high = self.clip.apply(case, low, high)
        altered = ((low != plain) | (high != plain)) & (weights > 0)
        return Rows(
            np.where(altered, low * weights, losses),
            np.where(altered, high * weights, losses),
            altered,
        )

    def unconstrained(self, case: Case, spec: Spec) -> Array:
        """The rows whose gradient may be anything: it is clipped, or 1/p is out of range."""
        eps = max(self.gradient_clip or 0, self.clip.eps if self.clip else 0)
        if self.clip and self.clip.smooth:  # An added eps is felt until it is below p's last bit.
            eps = min(eps * 2.0**spec.precision.precision, 1)
        if not eps and case.kind.logits:
            return np.zeros(case.rows, bool)
        weights = np.where(case.multipliers > 0, case.multipliers, np.nan)
        losses = exact.row_losses(case, self.renormalize) / weights
        smallest = 2 * eps if case.kind.logits else max(2 * eps, 16 / spec.grid.largest)
        near_one = 2 * eps + 16 * roundoff(spec.precision) if eps else 0
        return np.asarray((losses > -math.log(smallest)) | (losses < near_one))
