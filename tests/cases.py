"""Seeded random problems, aimed at the edges, and their comparison with the MPFR oracle."""

import math
from fractions import Fraction
from functools import partial

import gmpy2
import ml_dtypes
import numpy as np
import pytest

import exactloss
from tests import oracle

DTYPES = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16]
LOGIT_KINDS = ["ordinary", "confident", "wrong", "offset", "masked", "tied", "subnormal", "spread"]
PROBABILITY_KINDS = ["ordinary", "confident", "wrong", "subnormal", "edges", "tied"]


def pick(rng, options):
    return options[rng.integers(len(options))]


def stored(rng, values):
    """In some float format, or as rationals that are no floats."""
    if rng.random() < 0.15:
        text = np.char.mod("%.19e", values).ravel().tolist()
        return np.array([x if x == "-inf" else Fraction(x) for x in text], object).reshape(
            values.shape
        )
    dtype = pick(rng, DTYPES)
    largest = float(ml_dtypes.finfo(dtype).max)
    return np.where(np.isinf(values), values, np.clip(values, -largest, largest)).astype(dtype)


def logits(rng, kind, labels, classes):
    rows = np.arange(len(labels))
    z = rng.normal(size=(len(labels), classes)) * 3
    margin = pick(rng, [20, 40, 100, 720, 900]) * rng.uniform(0.9, 1.1, len(labels))
    if kind in ("confident", "wrong"):
        z[rows, labels] += margin if kind == "confident" else -margin
    elif kind == "offset":
        z += rng.choice([-1, 1], (len(labels), 1)) * 2.0 ** rng.integers(5, 60, (len(labels), 1))
    elif kind == "masked":
        mask = rng.random(z.shape) < 0.5
        mask[rows, labels] = False
        z[mask] = pick(rng, [-np.inf, -np.inf, -1e9, -3e38, -1.7e308])
    elif kind == "tied":
        z = rng.integers(0, 2, z.shape) * pick(rng, [0.0, 1.0, 64.0])
    elif kind == "subnormal":
        z *= pick(rng, [2.0**-1070, 2.0**-145, 2.0**-22])
    elif kind == "spread":
        z *= pick(rng, [30, 300, 1e30])
    return z


def probabilities(rng, kind, labels, classes):
    rows = np.arange(len(labels))
    p = rng.dirichlet(np.ones(classes), len(labels))
    if kind in ("confident", "wrong", "subnormal"):
        depth = (
            (1022, 1075) if kind == "subnormal" else pick(rng, [(20, 60), (100, 150), (60, 1e3)])
        )
        p *= 2.0 ** -rng.uniform(*depth, (len(labels), 1))
        favourite = labels if kind == "confident" else rng.integers(classes, size=len(labels))
        p[rows, favourite] = 0
        p[rows, favourite] = 1 - p.sum(axis=1)
    elif kind == "edges":
        certain = rng.random(len(labels)) < 0.5
        favourite = np.where(rng.random(len(labels)) < 0.9, labels, 0)
        p[certain] = np.eye(classes)[favourite[certain]]
    elif kind == "tied":
        p[:] = 1 / classes
    return p


def some_weights(rng, count):
    scale = pick(rng, [1, 1, 1, 1e-3, 1e3, 1e-310, 1e200])
    w = rng.integers(0, 4, count) * (rng.random(count) * scale if rng.random() < 0.7 else 1.0)
    return stored(rng, w)


def some_options(rng, **makers):
    return {name: make() for name, make in makers.items() if rng.random() < 0.35}


def soft_rows(rng, labels, classes):
    return stored(rng, probabilities(rng, pick(rng, PROBABILITY_KINDS), labels, classes))


def log_loss_case(rng, rows, classes=None):
    binary = classes is None and rng.random() < 0.5
    classes = 2 if binary else classes or int(rng.integers(2, 7))
    y = rng.integers(classes, size=rows)
    p = stored(rng, probabilities(rng, pick(rng, PROBABILITY_KINDS), y, classes))
    y = soft_rows(rng, y, classes) if rng.random() < 0.25 else y
    y, p = (y[:, 1] if y.ndim == 2 else y, p[:, 1]) if binary else (y, p)
    options = some_options(
        rng,
        sample_weight=lambda: some_weights(rng, rows),
        clip=lambda: pick(rng, [1e-15, "1e-7", 2.0**-52, 0.25, 0.5]),
        renormalize=lambda: True,
    )
    return exactloss.log_loss, exactloss.log_loss_grad, oracle.log_loss_rows, (y, p), options


def softmax_case(rng, rows, classes=None, logs=False):
    classes = classes or int(rng.integers(2, 7))
    y = rng.integers(classes, size=rows)
    z = logits(rng, pick(rng, LOGIT_KINDS), y, classes)
    z = stored(rng, -np.abs(z) if logs else z)
    options = some_options(
        rng,
        class_weight=lambda: some_weights(rng, classes),
        sample_weight=lambda: some_weights(rng, rows),
        ignore_index=lambda: pick(rng, [-100, 0]),
        label_smoothing=lambda: pick(rng, [0.1, "0.1", 0.5, 1]),
    )
    if "ignore_index" in options:
        y[1:][rng.random(rows - 1) < 0.3] = options["ignore_index"]
    elif rng.random() < 0.3:
        y = soft_rows(rng, y, classes)
    if logs:
        options.pop("label_smoothing", None)
        return exactloss.nll_loss, None, partial(oracle.softmax_rows, logs=True), (z, y), options
    functions = exactloss.softmax_cross_entropy, exactloss.softmax_cross_entropy_grad
    return *functions, oracle.softmax_rows, (z, y), options


def sigmoid_case(rng, rows):
    y = rng.integers(2, size=rows)
    z = logits(rng, pick(rng, LOGIT_KINDS), y, 2)
    z = stored(rng, np.where(np.isfinite(z[:, 0]), z[:, 1] - np.maximum(z[:, 0], -1e300), 0))
    y = soft_rows(rng, y, 2)[:, 1] if rng.random() < 0.3 else y
    options = some_options(
        rng,
        pos_weight=lambda: pick(rng, [0, 0.3, "0.3", 7]),
        sample_weight=lambda: some_weights(rng, rows),
    )
    functions = exactloss.sigmoid_cross_entropy, exactloss.sigmoid_cross_entropy_grad
    return *functions, oracle.sigmoid_rows, (z, y), options


MAKERS = {
    "log_loss": log_loss_case,
    "softmax": softmax_case,
    "nll": partial(softmax_case, logs=True),
    "sigmoid": sigmoid_case,
}
ARRAY_FORMATS = [name for name in oracle.FORMATS if name != "float8_e4m3fn"]


def check_rounding(loss, truth, context=None):
    """Every format in every mode. Returns how many roundings that is."""
    for name in oracle.FORMATS:
        for mode in oracle.MODES:
            try:
                got = loss.round(name, mode)
            except exactloss.InvalidInput:
                assert name == "float8_e4m3fn"
                got = math.inf
            assert got in oracle.acceptable(truth, name, mode), (name, mode, context)
    return len(oracle.FORMATS) * len(oracle.MODES)


def check_case(rng, case):
    """Compare a case's total, rows and gradient with MPFR. Returns how many values it compared."""
    function, gradient, reference, arguments, options = case
    unit, reduction = pick(rng, ["nats", "nats", "bits"]), pick(rng, ["mean", "sum"])
    context = function.__name__, arguments, options, unit, reduction
    with oracle.working():
        losses, weights, gradients = reference(*arguments, **options)
        per_unit = gmpy2.log(2) if unit == "bits" else 1
        divisor = sum(weights) if reduction == "mean" else 1
        if divisor == 0:
            ignored = np.all(arguments[1] == options.get("ignore_index"))
            if ignored:
                assert function(*arguments, **options) == 0
            else:
                with pytest.raises(exactloss.InvalidInput, match="all 0"):
                    function(*arguments, **options)
            return 1
        total = sum(losses) / divisor / per_unit
        options = {**options, "unit": unit}
        compared = check_rounding(
            function(*arguments, **options, reduction=reduction), total, context
        )

        name, mode = pick(rng, ARRAY_FORMATS), pick(rng, list(oracle.MODES))
        rows = function(*arguments, **options, reduction="none").round(name, mode)
        for got, truth in zip(rows.astype(float), losses, strict=True):
            assert got in oracle.acceptable(truth / per_unit, name, mode), (name, mode, context)
        if gradient is None:
            return compared + len(rows)

        upstream = rng.normal(size=len(rows)) if rng.random() < 0.5 else np.ones(len(rows))
        call = partial(gradient, *arguments, **options, reduction=reduction, upstream=upstream)
        if gmpy2.is_infinite(total):
            with pytest.raises(exactloss.InvalidInput, match="no gradient"):
                call()
            return compared + len(rows)
        entries = call(dtype=name).astype(float).reshape(len(rows), -1)
        for row, truths, factor in zip(entries, gradients, upstream.tolist(), strict=True):
            for got, truth in zip(row, np.atleast_1d(truths), strict=True):
                value = truth * factor / divisor / per_unit
                slack = abs(value) * 2.0**-1000 + gmpy2.mpfr(2) ** -1300
                assert got in oracle.acceptable(value, name, slack=slack), (name, context)
    return compared + len(rows) + entries.size
