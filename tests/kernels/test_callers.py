"""The losses keep the kernels' preconditions: on extreme inputs, Arb gives the same answers."""

import gmpy2
import numpy as np
import pytest

import exactloss
from exactloss import kernels
from tests.oracle import working

if not kernels.available():
    pytest.skip("needs Numba", allow_module_level=True)

from tests.kernels.support import LARGEST, seeded

PROBABILITIES = [0.5, 0.25, 0.1, 5e-324, 1e-300, 2**-26, 2**-60, 1 - 2**-53, 1 - 2**-26, 0.0, 1.0]
WEIGHTS = [1.0, 1.0, 0.1, 3.0, 0.0, 5e-324, 2.0**-600, 2.0**500, 2.0**824, LARGEST]
LOGITS = [0.0, -0.0, 1.0, 0.1, 5e-324, 2**-53, 36.7, 745.2, 832.0, 1e9, 2.0**53, 2.0**824, LARGEST]
LOGITS += [-z for z in LOGITS] + [-np.inf]
TEXT = ["0.1", "1/3", "1e-320", "1e-400", "0." + "9" * 40]


def any_call(random):
    """(function name, arguments, options)."""
    rows, classes = random.randint(1, 3), random.randint(2, 3)

    def pick(values, *shape, text=TEXT):
        pool = random.choices(values + text if random.random() < 0.25 else values, k=4)
        cells = random.choices(pool, k=int(np.prod(shape)))
        return np.array(cells, object).reshape(shape).tolist()

    logit_text = [*TEXT, "1e400", "-1e400", "1000000000.0000000000000000000001"]
    hard = [random.randrange(classes) for _ in range(rows)]
    soft = [[p, 1 - p, 0.0][:classes] for p in pick(PROBABILITIES, rows, text=[])]
    labels = random.choice((hard, hard, soft))
    binary = random.choice(([y % 2 for y in hard], pick(PROBABILITIES, rows)))
    clip = random.choice((0.5, 1e-300, 0.1, "1e-15"))
    name, arguments, always, options = random.choice(
        [
            ("log_loss", (binary, pick(PROBABILITIES, rows)), {}, {"clip": clip}),
            (
                "log_loss",
                (labels, pick(WEIGHTS, rows, classes)),
                {"renormalize": True},
                {"clip": clip},
            ),
            (
                "softmax_cross_entropy",
                (pick(LOGITS, rows, classes, text=logit_text), labels),
                {},
                {"class_weight": pick(WEIGHTS, classes), "label_smoothing": pick(PROBABILITIES)},
            ),
            (
                "sigmoid_cross_entropy",
                (pick(LOGITS, rows, text=logit_text), binary),
                {},
                {"pos_weight": pick(WEIGHTS)},
            ),
        ]
    )
    options |= {"sample_weight": pick(WEIGHTS, rows), "unit": "bits"}
    return name, arguments, always | {k: v for k, v in options.items() if random.random() < 0.4}


def answers(name, arguments, options, dtype, mode):
    loss, gradient = getattr(exactloss, name), getattr(exactloss, f"{name}_grad")
    for question in (
        lambda: loss(*arguments, **options).round(dtype, mode),
        lambda: loss(*arguments, **options, reduction="none").round(dtype, mode).tolist(),
        lambda: gradient(*arguments, **options, dtype=dtype).tolist(),
    ):
        try:
            yield question()
        except exactloss.InvalidInput:
            yield "refused"


def test_kernels_and_arb_agree_on_extreme_inputs(rng, monkeypatch):
    random, refused = seeded(rng), 0
    for _ in range(600):
        call, results = any_call(random), []
        dtype = random.choice(("float64", "float64", "float32", "bfloat16"))
        mode = random.choice(("nearest", "down", "up"))
        for use in (True, False):
            monkeypatch.setattr(kernels, "wanted", lambda work, use=use: use and work > 0)
            monkeypatch.setattr(kernels, "loaded", lambda use=use: use)
            results.append(list(answers(*call, dtype, mode)))
        assert results[0] == results[1], (call, dtype, mode)
        refused += "refused" in results[0]
    assert refused < 200


@pytest.mark.parametrize("mask", [float(np.finfo(np.float32).min), -LARGEST])
def test_a_loss_far_below_the_kernels_floor_prints(mask, compiled):
    """The kernel's enclosure is then wider than the loss by more bits than memory holds."""
    loss = exactloss.softmax_cross_entropy([[0.0, mask]], [0])
    with working(1200):
        logarithm = mask / gmpy2.log(10)
        power = int(gmpy2.floor(logarithm))
        assert format(loss, ".5e") == f"{float(10 ** (logarithm - power)):.5f}e{power}"
