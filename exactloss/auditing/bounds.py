"""How much error each grade allows. docs/auditing.md gives the same derivation in prose.

u is the unit roundoff of the claimed precision, and v = min(u, 2⁻²⁴), since hardware and libraries
evaluate functions and carry running sums of 16-bit numbers in float32. To first order in u:

  exp, log   relative error F = u + 8v: four ulps in the wider format, then one rounding.
  a sum      of n positive terms has relative error S(n) = u·⌈log₂ n⌉ + v·min(n − 1, 256): a
             pairwise tree, whose leaves may be runs of up to 256 additions (SIMD lanes, tiles).

The textbook row is L = log Σ exp(dⱼ) − d_y, where dⱼ = xⱼ − max x and pⱼ = softmax(x)ⱼ.

  dⱼ         Up to three roundings (the subtraction, the constant log₂ e, the product with it) move
             exp(dⱼ) by 3u·|dⱼ| of itself, so the sum by 3u·Σ pⱼ|dⱼ| ≤ 3u·ln K of itself: that sum
             is the entropy of p less log Σ exp(dⱼ).
  exp, sum   add F + S(K), and a quotient or a rescaling 2u more.
  log        turns these relative errors into the absolute error A = 3u·ln K + F + S(K) + 2u, and
             adds F of its own result, which is at most L.
  the rest   d_y, the subtraction, two weights, a unit and the division by the total weight add
             6u·L. A mean adds S(N), twice if weights are summed too. Smoothing sums over the
             classes again, adding S(K). So B = F + 6u + S(N) [+ S(N)] [+ S(K)].
  underflow  loses at most the format's `tiny` in each of the K terms and in a few later steps.

A binary loss may also be formed as softplus(x) − x. Where that cancels it loses the lesser of u·|x|
and all of exp(−|x|), which is at most u·ln(1/u); this joins A.

`stable` allows A + B·L. `accurate` allows (A + B)·(L + Σ pⱼ|dⱼ|): the same steps, had the sum left
out the largest term and gone into log1p, err only in proportion to the terms that remain.
"""

import math
from typing import NamedTuple

import numpy as np

from exactloss.auditing.case import Case, per_case
from exactloss.auditing.spec import Array
from exactloss.numbers.formats import FORMATS, Format

_FLOAT32 = FORMATS["float32"]
_RUN = 256


class Allowance(NamedTuple):
    """The largest error of each grade."""

    stable: Array
    accurate: Array


def roundoff(format: Format) -> float:
    """The largest relative error of rounding to nearest."""
    return 2.0**-format.precision


def tiny(format: Format) -> float:
    """The most that one underflow loses. Hardware may flush float32's subnormals and below."""
    flushed = format.emin <= _FLOAT32.emin
    return 2.0 ** (format.emin if flushed else format.emin - format.precision)


def ulp(values: Array, format: Format) -> Array:
    """The spacing of `format` at each value."""
    exponent = np.where(values == 0, format.emin, np.frexp(values)[1] - 1)
    return np.asarray(np.ldexp(1.0, np.maximum(exponent, format.emin) - format.precision + 1))


def constants(case: Case, precision: Format, summed: bool) -> tuple[float, float]:
    """A and B above. `summed` says that the result is a sum or mean of the rows."""
    u = roundoff(precision)
    v = min(u, roundoff(_FLOAT32))
    function = u + 8 * v

    def sum_of(n: int) -> float:
        return u * math.ceil(math.log2(n)) + v * min(n - 1, _RUN)

    absolute = 3 * u * math.log(case.classes) + function + sum_of(case.classes) + 2 * u
    if case.kind.binary and case.kind.logits:
        absolute -= u * math.log(u)
    relative = function + 6 * u
    if summed:
        relative += sum_of(case.rows)
    if case.options.keys() & {"sample_weight", "class_weight", "ignore_index"}:
        relative += sum_of(case.rows)
    if case.options.get("label_smoothing"):
        relative += sum_of(case.classes)
    return absolute, relative


def _distances(case: Case) -> Array:
    """|dⱼ|, cut off where exp(dⱼ) is 0 in every format."""
    if case.kind.binary:
        return np.asarray(np.minimum(np.abs(case.values), 2000.0)[:, None] * [0, 1])
    values = case.values
    return np.asarray(np.minimum(values.max(axis=1, keepdims=True) - values, 2000.0))


@per_case
def _sensitivity(case: Case) -> Array:
    """Σ pⱼ|dⱼ| for each row of logits. A probability goes into its logarithm as it is."""
    if not case.kind.logits:
        return np.zeros(1)
    distances = _distances(case)
    terms = np.exp(-distances)
    return np.asarray(np.einsum("ij,ij->i", terms, distances) / terms.sum(axis=1))


def for_rows(case: Case, losses: Array, precision: Format, summed: bool) -> Allowance:
    """The error allowed in each row's weighted loss, in nats."""
    absolute, relative = constants(case, precision, summed)
    losses = np.where(np.isfinite(losses), losses, 0)
    lost = (case.classes + 4) * tiny(precision)
    # The weight e/K of a smoothed class may underflow too, and it multiplies a logarithm.
    smoothing = case.options.get("label_smoothing")
    underflow = lost * (case.multipliers + (losses / smoothing if smoothing else 0))
    stable = absolute * case.multipliers + relative * losses
    accurate = (absolute + relative) * (losses + case.multipliers * _sensitivity(case))
    return Allowance(stable + underflow, np.minimum(accurate, stable) + underflow)


def for_gradient(case: Case, exact: Array, scales: Array, precision: Format) -> Allowance:
    """The error allowed in the sum over each row (`stable`), and in each entry (`accurate`).

    `exact` has one line a row, and `scales` is the factor of each row's loss in the result.

    For logits an entry is scale·(pⱼ − tⱼ), where the target t sums to 1. pⱼ has relative error
    A + 3u·|dⱼ| + F·|log pⱼ|, the last if it is formed from its logarithm; weighted by pⱼ and summed
    that is at most A + (3u + F)·ln K ≤ 2A + B·ln K, and scaling both terms adds 2B. An accurate
    entry is good relative to itself, as far as the rounding of dⱼ lets it be. A smoothed one is a
    difference of positive numbers, and is held only to their size.

    For probabilities an entry is a quotient, −scale/p, and renormalising adds scale to each.
    """
    absolute, relative = constants(case, precision, summed=False)
    size, scales = np.abs(exact), scales[:, None]
    underflow = 4 * tiny(precision) * (1 + scales)
    if not case.kind.logits:
        # 1/N may be subnormal before it is divided by p.
        share = np.divide(underflow, scales, out=np.zeros_like(scales), where=scales > 0)
        each = (absolute + relative + share) * size + underflow
        return Allowance(each.sum(axis=1) + 2 * (absolute + relative) * scales[:, 0], each)
    logarithm = math.log(case.classes)
    row = (2 * absolute + (2 + logarithm) * relative) * scales + exact.shape[1] * underflow
    if case.options.get("label_smoothing"):
        size = size + scales / case.classes
        size[np.arange(case.rows), case.columns] += scales[:, 0]
    distances = _distances(case)[:, -exact.shape[1] :]
    conditioned = size * (1 + distances)
    if not case.kind.binary:  # The label's entry is the sum of the others.
        conditioned[np.arange(case.rows), case.columns] = conditioned.sum(axis=1)
    return Allowance(row[:, 0], (absolute + relative) * conditioned + exact.shape[1] * underflow)
