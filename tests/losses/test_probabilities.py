import csv
import math
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import exactloss as el
from exactloss import InvalidInput, Loss

P = [["1/2", "1/3", "1/6"], ["1/8", "1/8", "3/4"], ["1/5", "3/5", "1/5"]]


def surprisal(*probabilities):
    return Loss.sum_of_logs([(-1, p) for p in probabilities]) / len(probabilities)


@pytest.mark.parametrize(
    ("y", "p", "mean"),
    [([1, 0], [0.6, 0.4], "0.51083"), ([1, 0], [0.9, 0.1], "0.10536"),
     ([1], [0.01], "4.60517"), ([1], [0.4], "0.91629")],
)  # fmt: skip
def test_worked_examples(y, p, mean):
    assert f"{el.log_loss(y, p):.5f}" == mean
    assert el.log_loss(y, p, reduction="sum") == len(y) * el.log_loss(y, p)


def test_public_predictions(public_data):
    mnist = (np.load(public_data / f"mnist_{part}.npy") for part in ("labels", "probs"))
    assert el.log_loss(*mnist).digits(17) == Decimal("0.030282361928926784")
    with open(public_data / "538_nfl_games.csv") as file:
        games = list(csv.DictReader(file))
    y, p = ([[game[f"prob{i}{end}"] for i in "12"] for game in games] for end in ("_outcome", ""))
    assert el.log_loss(y, p).digits(17) == Decimal("0.63197060468747702")
    cifar = (np.load(public_data / f"cifar10_vgg19_{part}.npy") for part in ("logits", "labels"))
    assert el.softmax_cross_entropy(*cifar).digits(17) == Decimal("0.35189145199801588")


@pytest.mark.parametrize(
    ("y", "labels"),
    [
        ([0, 2, 1], None),
        ([0.0, 2.0, 1.0], None),
        (np.array([0, 2, 1], ">u2"), None),
        (np.array([0, 2, 1], ml_dtypes.bfloat16), None),
        ([[0], [2], [1]], None),
        ([Fraction(0), 2, Decimal(1)], None),
        (["ant", "cat", "bee"], None),
        (np.array(["ant", "cat", "bee"]), None),
        ([1, 3, 2], None),
        ([-5, 2**70, 7], None),
        (["z", "a", "m"], ["z", "m", "a"]),
        ([2, 0, 1], [2, 1, 0]),
        (["z", 4, b"x"], ["z", b"x", 4]),
        ([[1, 0, 0], [0, 0, 1], [0, 1, 0]], None),
        (np.eye(3, dtype=bool)[[0, 2, 1]], None),
    ],
)
def test_labels_of_every_kind(y, labels, either_path):
    assert el.log_loss(y, P, labels=labels) == surprisal("1/2", "3/4", "3/5")
    assert el.likelihood(y, P, labels=labels) == Fraction(9, 40)


@pytest.mark.parametrize(
    ("y", "labels"),
    [([1, 0], None), ([True, False], None), ([1, -1], None), ([2.0, 1.0], None), (["1", "0"], None),
     (["yes", "no"], None), ([0, 1], [1, 0]), (["cat", "dog"], ["dog", "cat"]),
     ([[0, 1], [1, 0]], None)],
)  # fmt: skip
@pytest.mark.parametrize("p", [[0.25, 1e-30], [[0.25], [1e-30]]])
def test_binary_labels(y, labels, p, either_path):
    assert el.log_loss(y, p, labels=labels) == surprisal(0.25, 1 - Fraction(1e-30))


def test_soft_labels(either_path):
    expected = surprisal("1/8", "7/8", "7/8", "7/8")
    for y in ([0.25], ["1/4"], [[0.75, 0.25]]):
        assert el.log_loss(y, [0.125]) == expected
    assert el.log_loss([[0.75, 0.25, 0]], [[0.875, 0.125, 0]]) == expected
    assert (
        el.log_loss(["1e-400"], [0.0]) == el.log_loss([1 - Fraction(1, 10**30)], [1.0]) == math.inf
    )
    assert el.log_loss([[1e-300, 1]], [1.0]) == math.inf


def test_zeros_weights_and_no_rows(either_path):
    assert el.log_loss([1, 0], [0.0, 0.5]).is_infinite
    assert el.log_loss([1, 0], [0.5, 1.0], sample_weight=[1, "1e-400"]).is_infinite
    assert el.log_loss([1, 0], [-0.0, 0.5], sample_weight=[-0.0, 3]) == surprisal(0.5)
    assert el.log_loss([1], ["1e-400"]) == surprisal("1e-400")
    assert el.log_loss([1, 1], [0.5, 0.25], sample_weight=["1e400", "1e400"]) == surprisal(
        0.5, 0.25
    )
    assert el.likelihood([1, 0], [0.5, 1.0]) == 0
    assert el.log_loss([], []) == el.log_loss([], np.empty((0, 3)), sample_weight=[]) == 0
    assert el.likelihood([], []) == 1
    assert el.log_loss([], [], reduction="none").round("float32").shape == (0,)
    assert el.log_loss_grad([], []).shape == (0,)
    assert el.log_loss([1], [0.5], sample_weight=[0], reduction="sum") == 0
    assert el.log_loss([0], [[1.0]], labels=[0]) == 0


def test_clipping_comes_after_renormalising(either_path):
    assert el.log_loss([1, 1], [0.0, 1.0], clip="1e-15") == surprisal(
        "1e-15", 1 - Fraction("1e-15")
    )
    assert el.log_loss([0], [[2, 6]], renormalize=True) == surprisal("1/4")
    assert el.log_loss([0], [[0.001, 0.099]], renormalize=True, clip="0.1") == surprisal("0.1")


def test_a_long_likelihood_is_in_lowest_terms(rng):
    p = rng.random(300)
    assert el.likelihood([1] * 300, p) == math.prod(map(Fraction, p.tolist()))
    assert el.likelihood([1, 1], ["3/4", "2/3"]).as_integer_ratio() == (1, 2)


@pytest.mark.parametrize("classes", [2, 3, 10, 100])
@pytest.mark.parametrize(
    "saved",
    [
        lambda p: p.astype(np.float32).astype(float),
        lambda p: p.astype(np.float16),
        lambda p: p.astype(np.float16).astype(float),
        lambda p: p.astype(ml_dtypes.bfloat16).astype(np.float32),
        lambda p: p.round(3),
        lambda p: p.round(4).astype(np.float32),
        lambda p: np.char.mod("%.6f", p),
        lambda p: np.char.mod("%.3g", p),
    ],
)
def test_rows_that_rounding_explains_are_taken_as_they_are(classes, saved, either_path, rng):
    p = saved(rng.dirichlet(np.full(classes, 0.3), 60))
    y = p.astype(float).argmax(axis=1)
    assert el.log_loss(y, p) == el.log_loss(np.ones(60), p[np.arange(60), y])


@pytest.mark.parametrize(
    "row",
    [[0.5, 0.4], [0.5, 0.49], [0.3, 0.3, 0.3], [0.6, 0.6], [1 / 3, 2 / 3 + 1e-4], [0.0] * 500],
)
def test_rows_that_it_does_not_are_refused(row, either_path):
    with pytest.raises(InvalidInput, match=r"y_prob, row 1: .*renormalize=True"):
        el.log_loss([0, 0], [np.eye(len(row))[0], row])


@pytest.mark.parametrize(
    ("y", "p", "options", "message"),
    [
        ([1, 0], [0.5, math.nan], {}, "y_prob, row 1: NaN"),
        ([1, 0], [0.5, 1.5], {}, r"y_prob, row 1: 1.5 is not a probability"),
        ([1, 0], [0.5, -5e-324], {}, "y_prob, row 1"),
        ([1, 0], [0.5, "1.00000000000000000000000001"], {}, "y_prob, row 1"),
        ([1, 0], [0.5, "-1e-999"], {}, "y_prob, row 1"),
        ([1, 0], [0.5, "1/0"], {}, "y_prob, row 1: .*zero"),
        ([1, 0], [0.5, "1e-999999999"], {}, "y_prob, row 1: .*exponent"),
        ([1, 0], [0.5, None], {}, "y_prob, row 1: None"),
        ([1, 0], [[0.5, 0.5], [1.5, -0.5]], {}, "y_prob, row 1: 1.5 in column 0"),
        ([1, 0], [[0.5, 0.5], ["a", 1]], {}, "y_prob, row 1: 'a'"),
        ([1, 0], [[0.5, 0.5], [1.0]], {}, "y_prob, row 1: it has shape"),
        ([1, 0], [[0.5, 0.5], [0, 0]], {"renormalize": True}, "y_prob, row 1: .*all 0"),
        ([1, 0], [0.5, 0.5j], {}, "y_prob: .*not real"),
        ([1, 0], np.ma.array([0.5, 0.5], mask=[0, 1]), {}, "y_prob, row 1: .*masked"),
        ([1], 0.5, {}, "y_prob: its shape"),
        ([1], {0.5}, {}, "y_prob: a set"),
        ([1, 0, 1], [0.5, 0.5], {}, "y_true: its shape"),
        ([0, 1, 2], [0.5] * 3, {}, "y_true, row 2: 2 is not a class index"),
        ([0, 3, 0], P, {}, "y_true, row 1: 3 .*labels="),
        ([0, -1, 0], P, {}, "y_true, row 1: -1"),
        ([0, 1.5, 2], P, {}, "y_true, row 1: 1.5"),
        ([0, 256, 0], P, {}, "y_true, row 1: 256"),
        ([0, math.nan, 1], P, {}, "y_true, row 1: .*missing"),
        (["a", None, "b"], P, {}, "y_true, row 1: .*missing"),
        (["a", "b", "a"], P, {}, "y_true, row 0: .*2 distinct.*labels="),
        (["a", 1, "b"], P, {}, "y_true, row 0"),
        (["a", "d", "b"], P, {"labels": list("abc")}, "y_true, row 1: 'd' is not in labels"),
        ([0, 1, 2], P, {"labels": [0, 1]}, "labels: its shape"),
        ([0, 1, 2], P, {"labels": [0, 1, 1]}, "labels: .*repeats"),
        ([0.5, 1.5], [0.5, 0.5], {}, "y_true, row 1: 1.5"),
        ([1, math.nan], [0.5, 0.5], {}, "y_true, row 1"),
        ([[1, 0], [1, 1]], [[0.5, 0.5]] * 2, {}, "y_true, row 1: the row sums to 2"),
        ([[1, 1], [0, 0]], [[0.5, 0.5]] * 2, {}, "y_true, row 0: the row sums to 2"),
        ([0, 0], [[1.0], [1.0]], {}, "y_prob: a single column"),
        ([1, 0], [0.5, 0.5], {"sample_weight": [1, -1]}, "sample_weight, row 1: -1"),
        ([1, 0], [0.5, 0.5], {"sample_weight": [1, math.inf]}, "sample_weight, row 1: inf"),
        ([1, 0], [0.5, 0.5], {"sample_weight": [1]}, "sample_weight: its shape"),
        ([1, 0], [0.5, 0.5], {"sample_weight": [0, 0]}, "all 0"),
        ([1], [0.5], {"clip": 0.6}, "clip: 0.6"),
        ([1], [0.5], {"clip": -1}, "clip: -1"),
        ([1], [0.5], {"reduction": "avg"}, "reduction: 'avg'"),
        ([1], [0.5], {"unit": "bans"}, "unit: 'bans'"),
    ],
)
def test_bad_input_names_the_row_and_the_cause(y, p, options, message, either_path):
    with pytest.raises(InvalidInput, match=message):
        el.log_loss(y, p, **options)


def test_the_first_bad_row_of_a_large_input_is_named_even_after_an_infinite_one():
    p = np.full(1_000_000, 0.5)
    p[[3, 700_001, 999_999]] = 0, 2, 3
    with pytest.raises(InvalidInput, match="row 700001: 2 "):
        el.log_loss(np.ones(len(p), bool), p)
