"""The losses from their textbook definitions in MPFR. This shares no code with exactloss."""

import math
from fractions import Fraction

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq

BITS = 2600
# (precision, exponent of the least normal number, largest finite number)
FORMATS = {
    "float64": (53, -1022, 1.7976931348623157e308),
    "float32": (24, -126, 3.4028234663852886e38),
    "float16": (11, -14, 65504.0),
    "bfloat16": (8, -126, 3.3895313892515355e38),
    "float8_e5m2": (3, -14, 57344.0),
    "float8_e4m3fn": (4, -6, 448.0),
}
MODES = {"nearest": gmpy2.RoundToNearest, "down": gmpy2.RoundDown, "up": gmpy2.RoundUp}


def working(bits=BITS):
    return gmpy2.context(precision=bits, emin=gmpy2.get_emin_min(), emax=gmpy2.get_emax_max())


def number(x):
    if isinstance(x, str | Fraction):
        return mpfr(mpq(Fraction(x))) if x != "-inf" else mpfr(x)
    return mpfr(float(x))


def numbers(x):
    with np.errstate(all="ignore"):
        return np.frompyfunc(number, 1, 1)(np.asarray(x, dtype=object))


def rounded(x, name, mode="nearest"):
    """Rounded once by MPFR. Past the largest float8_e4m3fn, the result is infinite."""
    precision, emin, largest = FORMATS[name]
    context = gmpy2.context(precision=precision, round=MODES[mode], subnormalize=True)
    context.emin, context.emax = emin - precision + 2, math.frexp(largest)[1]
    with working(max(x.precision, 64)):
        if gmpy2.is_finite(x) and x and abs(x) < mpfr(2) ** -5000:
            x = gmpy2.sign(x) * mpfr(2) ** -5000
    result = float(context.plus(x))
    if abs(result) > largest and gmpy2.is_finite(x):
        toward_zero = mode == ("down" if result > 0 else "up")
        return math.copysign(largest if toward_zero else math.inf, result)
    return result


def acceptable(x, name, mode="nearest", slack=None):
    """The right rounding; or both candidates, if x is within MPFR's own error of a boundary."""
    with working(x.precision):
        if not gmpy2.is_finite(x):
            return {float(x)}
        slack = abs(x) * mpfr(2) ** (200 - x.precision) if slack is None else slack
        return {rounded(x - slack, name, mode), rounded(x + slack, name, mode)}


def term(coefficient, cost):
    return coefficient * cost if coefficient else mpfr(0)


def target_rows(labels, classes, ignore_index=None):
    labels = np.asarray(labels)
    if labels.ndim == 2:
        return numbers(labels)
    return numbers((labels[:, None] == np.arange(classes)) & (labels[:, None] != ignore_index))


def weights(given, count):
    return numbers(np.ones(count) if given is None else given)


def exp(x):
    """MPFR would underflow to 0. Below e^-100000, all that any rounding sees is that it is not."""
    return gmpy2.exp(max(x, -100_000) if gmpy2.is_finite(x) else x)


def log_softmax(row):
    top = max(row)
    rest = sorted(row)[:-1]
    tail = gmpy2.log1p(sum((exp(z - top) for z in rest), mpfr(0)))
    return [(z - top) - tail for z in row]


def log_loss_rows(y, p, sample_weight=None, clip=None, renormalize=False):
    """Each row's weighted loss, its weight, and its gradient."""
    p, w = numbers(p), weights(sample_weight, len(p))
    binary = p.ndim == 1
    targets = [(1 - t, t) for t in numbers(y)] if binary else target_rows(y, p.shape[1])
    eps = number(clip or 0)
    losses, gradients = [], []
    for row, target, weight in zip(p, targets, w, strict=True):
        row = (1 - row, row) if binary else row
        total = sum(row) if renormalize and not binary else 1
        q = [x / total for x in row]
        clipped = [min(max(x, eps), 1 - eps) for x in q]
        costs = (term(t * weight, -gmpy2.log(x)) for t, x in zip(target, clipped, strict=True))
        losses.append(sum(costs))
        by_q = [
            term(t * weight * (x == y), -1 / x) for t, x, y in zip(target, q, clipped, strict=True)
        ]
        if binary:
            gradients.append(by_q[1] - by_q[0])
        else:
            shared = sum(g * x for g, x in zip(by_q, q, strict=True)) if renormalize else 0
            gradients.append([(g - shared) / total for g in by_q])
    return losses, w, gradients


def softmax_rows(
    z, y, class_weight=None, sample_weight=None, ignore_index=None, label_smoothing=0, logs=False
):
    z, e = numbers(z), number(label_smoothing)
    rows, classes = z.shape
    w, by_class = weights(sample_weight, rows), weights(class_weight, classes)
    losses, counts, gradients = [], [], []
    for row, label, target, weight in zip(
        z, y, target_rows(y, classes, ignore_index), w, strict=True
    ):
        hard = np.ndim(label) == 0
        if weight == 0 or (hard and label == ignore_index):
            losses.append(mpfr(0)), counts.append(mpfr(0)), gradients.append([mpfr(0)] * classes)
            continue
        c = weight * by_class * ((1 - e) * target + e / classes)
        log_p = row if logs else log_softmax(row)
        losses.append(sum(term(a, -b) for a, b in zip(c, log_p, strict=True)))
        counts.append(weight * by_class[label] if hard else weight)
        gradients.append([sum(c) * exp(b) - a for a, b in zip(c, log_p, strict=True)])
    return losses, counts, gradients


def sigmoid_rows(z, y, pos_weight=None, sample_weight=None):
    losses, gradients, w = [], [], weights(sample_weight, len(z))
    for logit, t, weight in zip(numbers(z), numbers(y), w, strict=True):
        a, b = weight * t * number(1 if pos_weight is None else pos_weight), weight * (1 - t)
        up, down = log_softmax([logit, mpfr(0)])
        losses.append(term(a, -up) + term(b, -down))
        gradients.append(b * exp(up) - a * exp(down))
    return losses, w, gradients
