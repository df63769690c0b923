import itertools
import math
import tracemalloc
from fractions import Fraction

import gmpy2
import ml_dtypes
import numpy as np
import pytest
import sympy

import exactloss as el
from exactloss import InvalidInput
from tests import cases, oracle

INF = math.inf


def option_pairs(**options):
    return [
        dict(chosen) for n in (0, 1, 2) for chosen in itertools.combinations(options.items(), n)
    ]


SOFTMAX_OPTIONS = option_pairs(
    class_weight=[0.5, 2, 0, 1.25], sample_weight=np.arange(9) / 4, ignore_index=1,
    label_smoothing=0.1, soft=True, reduction="sum",
)  # fmt: skip


@pytest.mark.parametrize("options", SOFTMAX_OPTIONS, ids=lambda options: "-".join(options))
def test_softmax_agrees_with_torch_in_float64(options, either_path, rng):
    torch = pytest.importorskip("torch")
    options = dict(options)
    z, y = torch.tensor(rng.normal(size=(9, 4)) * 3, requires_grad=True), torch.arange(9) % 4
    if options.pop("soft", False):
        y = torch.tensor(rng.dirichlet(np.ones(4), 9))
        options.pop("ignore_index", None)  # torch refuses this pair too
    shared = {
        k: options[k] for k in ("ignore_index", "label_smoothing", "reduction") if k in options
    }
    by_class = torch.tensor(options.get("class_weight", [1.0] * 4), dtype=torch.float64)
    theirs = torch.nn.functional.cross_entropy(z, y, by_class, **shared)
    if "sample_weight" in options:  # which torch lacks
        w = torch.tensor(options["sample_weight"])
        rows = torch.nn.functional.cross_entropy(z, y, by_class, **{**shared, "reduction": "none"})
        counts = w if y.ndim == 2 else w * by_class[y] * (y != options.get("ignore_index", -1))
        theirs = (w * rows).sum() / (1 if "reduction" in options else counts.sum())
    theirs.backward()
    assert float(el.softmax_cross_entropy(z, y, **options)) == pytest.approx(
        theirs.item(), rel=1e-14
    )
    np.testing.assert_allclose(el.softmax_cross_entropy_grad(z, y, **options), z.grad, atol=1e-14)
    if y.ndim == 1 and not {"label_smoothing", "sample_weight"} & set(options):
        logs = z.log_softmax(1)
        theirs = torch.nn.functional.nll_loss(logs, y, by_class, **shared)
        assert float(el.nll_loss(logs, y, **options)) == pytest.approx(theirs.item(), rel=1e-14)


@pytest.mark.parametrize(
    "options",
    option_pairs(pos_weight=[0.5, 2, 0], sample_weight=np.arange(12.0).reshape(4, 3), soft=True),
    ids=lambda options: "-".join(options),
)
def test_sigmoid_agrees_with_torch_in_float64(options, either_path, rng):
    torch = pytest.importorskip("torch")
    z, y = torch.tensor(rng.normal(size=(4, 3)) * 3, requires_grad=True), rng.random((4, 3))
    y = torch.tensor(y if "soft" in options else y.round())
    options = {k: torch.tensor(v, dtype=torch.float64) for k, v in options.items() if k != "soft"}
    weights = options.get("sample_weight", torch.ones_like(z))
    theirs = (
        torch.nn.functional.binary_cross_entropy_with_logits(
            z, y, weights, reduction="sum", pos_weight=options.get("pos_weight")
        )
        / weights.sum()
    )
    theirs.backward()
    assert float(el.sigmoid_cross_entropy(z, y, **options)) == pytest.approx(
        theirs.item(), rel=1e-14
    )
    np.testing.assert_allclose(el.sigmoid_cross_entropy_grad(z, y, **options), z.grad, atol=1e-15)


def test_gradient_formulas_are_the_derivatives_that_sympy_finds(either_path):
    x = sympy.symbols("x:3")
    point, t, w = (
        [sympy.Rational(s) for s in row.split()]
        for row in ("1/5 1/3 3/4", "1/6 1/2 1/3", "2 1/7 3")
    )
    e = sympy.Rational(1, 10)
    softmax = [sympy.exp(v) / sum(map(sympy.exp, x)) for v in x]
    sigmoid = [1 / (1 + sympy.exp(-v)) for v in x]
    for loss, gradient in (
        (
            -sum(w[k] * ((1 - e) * t[k] + e / 3) * sympy.log(softmax[k]) for k in range(3)),
            el.softmax_cross_entropy_grad([point], [t], class_weight=w, label_smoothing=e),
        ),
        (
            -sum(
                w[k] * t[k] * sympy.log(s) + (1 - t[k]) * sympy.log(1 - s)
                for k, s in enumerate(sigmoid)
            )
            / 3,
            el.sigmoid_cross_entropy_grad(point, t, pos_weight=w),
        ),
        (
            -sum(t[k] * sympy.log(x[k] / sum(x), 2) for k in range(3)),
            el.log_loss_grad([t], [point], renormalize=True, unit="bits"),
        ),
        (
            -sum(
                w[k] * (t[k] * sympy.log(v) + (1 - t[k]) * sympy.log(1 - v))
                for k, v in enumerate(x)
            ),
            el.log_loss_grad(t, point, upstream=w, reduction="none"),
        ),
    ):
        at = dict(zip(x, point, strict=True))
        expected = [float(str(loss.diff(v).subs(at).evalf(50))) for v in x]
        assert gradient.ravel().tolist() == expected


def test_where_no_gradient_exists(either_path):
    with pytest.raises(InvalidInput, match=r"logits, row 1: .*no gradient"):
        el.softmax_cross_entropy_grad([[0, 0], [0, -INF]], [1, 1])
    gradient = el.softmax_cross_entropy_grad(
        [[0, 0, -INF], [-INF] * 3], [0, -100], ignore_index=-100
    )
    assert gradient.tolist() == [[-0.5, 0.5, 0], [0, 0, 0]]
    assert el.sigmoid_cross_entropy_grad([-INF], [0]).tolist() == [0]
    at_the_clip = el.log_loss_grad([1] * 5, [0, 0.25, 0.5, 0.75, 1], clip=0.25, reduction="sum")
    assert at_the_clip.tolist() == [0, -4, -2, -4 / 3, 0]
    assert el.log_loss_grad([1], ["0.1"], clip="0.1").tolist() == [-10]


@pytest.mark.parametrize("dtype", [*cases.DTYPES, ml_dtypes.float8_e5m2])
def test_a_gradient_has_the_inputs_dtype_and_shape(dtype, either_path):
    gradient = el.softmax_cross_entropy_grad(np.zeros((2, 1, 4), dtype), [[0], [3]])
    assert (gradient.dtype, gradient.shape) == (dtype, (2, 1, 4))
    assert gradient[1, 0].astype(float).tolist() == [0.125, 0.125, 0.125, -0.375]


def test_leading_axes_in_any_layout(either_path, rng):
    z = rng.normal(size=(3, 5, 4, 3))[:, :-1].transpose(2, 0, 1, 3)
    y, w = rng.integers(3, size=z.shape[:-1]), rng.random((4, 1, 4))
    flat = z.reshape(-1, 3), y.ravel()
    spread = np.broadcast_to(w, y.shape).ravel()
    loss = el.softmax_cross_entropy(z, y, sample_weight=w)
    assert loss == el.softmax_cross_entropy(*flat, sample_weight=spread)
    assert loss == el.softmax_cross_entropy(z, np.asfortranarray(np.eye(3)[y]), sample_weight=w)
    rows = el.softmax_cross_entropy(z, y, reduction="none")
    assert (rows.shape, len(rows), rows.round().shape) == (y.shape, y.size, y.shape)
    assert (
        rows[1, 2, -1]
        == rows[23]
        == list(rows)[23]
        == el.softmax_cross_entropy(z[1, 2, 3], y[1, 2, 3])
    )
    assert sum(rows[:]) / y.size == el.softmax_cross_entropy(*flat)
    z[2, 1, 0, 1] = np.nan
    with pytest.raises(InvalidInput, match=r"row \(2, 1, 0\): NaN in column 1"):
        el.softmax_cross_entropy(z, y)


def test_blocks_that_straddle_leading_axes(compiled, rng):
    z, y = rng.normal(size=(3, 7, 3001))[:, 1:, 1:], rng.integers(2, size=(3, 6, 3000))
    rows = el.sigmoid_cross_entropy(z, y, reduction="none").round()
    assert (
        rows.ravel() == el.sigmoid_cross_entropy(z.ravel(), y.ravel(), reduction="none").round()
    ).all()
    w = rng.random((3, 6))
    by_sample = el.sigmoid_cross_entropy(z, y, sample_weight=w)
    assert float(by_sample) == float(
        el.sigmoid_cross_entropy(z, y, sample_weight=np.repeat(w[..., None], 3000, 2))
    )


@pytest.mark.parametrize("dtype", cases.DTYPES)
def test_rows_of_a_vocabularys_width(dtype, compiled, rng):
    """Few distinct values keep the oracle quick."""
    values = np.array([0.0, -0.0, -3.5, -17, -60000, -INF])
    z = values[rng.integers(6, size=(3, 2**17 + 1))]
    z[1] = np.minimum(z[1], -17)
    z[:, -1], y = [0, 9, -3.5], [2**17] * 3
    with oracle.working(400):
        totals = [
            sum(int((row == v).sum()) * oracle.exp(oracle.number(v)) for v in set(row.tolist()))
            for row in z
        ]
        rows = [gmpy2.log(total) - row[-1] for total, row in zip(totals, z.tolist(), strict=True)]
        loss = el.softmax_cross_entropy(z.astype(dtype), y)
        cases.check_rounding(loss, sum(rows) / 3)
        assert format(loss, ".40e") == format(sum(rows) / 3, ".40e")
        gradient = el.softmax_cross_entropy_grad(z.astype(dtype), y, dtype="float64")
        for row, column in itertools.product(range(3), [*rng.integers(2**17, size=20), 2**17]):
            share = oracle.exp(oracle.number(z[row, column])) / totals[row]
            assert gradient[row, column] == oracle.rounded(
                (share - int(column == 2**17)) / 3, "float64"
            )


def test_ignored_rows_and_masks(either_path):
    z = [[0, 0, -INF], [-INF] * 3, [0, -INF, 0]]
    assert el.softmax_cross_entropy(z, [0, -100, 2], ignore_index=-100, unit="bits") == 1
    assert el.softmax_cross_entropy(z, [0, 0, 1], sample_weight=[2, 0, 0], unit="bits") == 1
    assert el.softmax_cross_entropy(z, [7, 7, 7], ignore_index=7, class_weight=[1, 2, 3]) == 0
    assert el.softmax_cross_entropy(z[:1], [0], label_smoothing="1e-30").is_infinite
    smoothed = el.softmax_cross_entropy(z[:1], [0], label_smoothing="0.3", class_weight=[1, 1, 0])
    assert smoothed.to("bits") == Fraction(9, 10)
    assert (
        el.softmax_cross_entropy([], [])
        == el.sigmoid_cross_entropy([], [])
        == el.nll_loss([], [])
        == 0
    )
    assert el.sigmoid_cross_entropy([-INF, -INF], [0, 1], reduction="none").round().tolist() == [
        0,
        INF,
    ]
    assert el.softmax_cross_entropy([[0, 1], [3, 0]], ["b", "a"]) == el.softmax_cross_entropy(
        [[0, 1], [3, 0]], [1, 0]
    )


@pytest.mark.parametrize("dtype", cases.DTYPES)
def test_gaps_on_a_boundary_are_rounded_in_bulk(dtype, compiled, rng, monkeypatch):
    z, y = (rng.normal(size=(300, 2)) * 2000).astype(dtype), np.zeros(300, int)
    z[:, 0] = -np.abs(z[:, 0]) - 200
    z[:, 1] = np.abs(z[:, 1])
    rows = el.softmax_cross_entropy(z, y, reduction="none")
    expected = {mode: [row.round(dtype, mode) for row in rows] for mode in oracle.MODES}
    assert expected["nearest"] != (z[:, 1] - z[:, 0]).tolist()  # the tail has broken some tie
    monkeypatch.setattr(el.Loss, "round", None)
    assert {mode: rows.round(dtype, mode).tolist() for mode in oracle.MODES} == expected


def test_repeated_rows_are_told_from_rows_that_only_look_alike(uncompiled):
    z, y, w = [1.0, 1.0, 1.0, 1.0, 2.0], [0, 1, 0, 0, 0], [1, 1, 1, 3, 1]
    rows = el.sigmoid_cross_entropy(z, y, sample_weight=w, reduction="none")
    assert rows.round().tolist() == [float(row) for row in rows]
    assert rows.ulp_error(range(5)).tolist() == [row.ulp_error(i) for i, row in enumerate(rows)]
    gradient = el.sigmoid_cross_entropy_grad(z, y, upstream=w, reduction="sum")
    singly = zip(z, y, w, strict=True)
    assert list(gradient) == [el.sigmoid_cross_entropy_grad(a, b, upstream=c) for a, b, c in singly]
    half = Fraction(1, 2)
    near = el.nll_loss(
        [[-half - Fraction(side, 10**400)] for side in (1, -1)], [0, 0], reduction="none"
    )
    assert near.round("float16", "down").tolist() == [0.5, 0.5 - 2**-12]


def test_ulp_errors_in_bulk(either_path, rng):
    z = np.concatenate([rng.normal(size=20) * 30, [-INF, -INF, -2000, 5, 5, 2**20]])
    rows = el.sigmoid_cross_entropy(z, [0] * 21 + [1] + [0] * 4, reduction="none")
    for name in ("float64", "float16"):
        observed = rows.round("float32").astype(float)
        observed[-3:-1] = np.nan, INF
        expected = [row.ulp_error(x, name, 20) for row, x in zip(rows, observed, strict=True)]
        np.testing.assert_array_equal(rows.ulp_error(observed, name, 20), expected)


@pytest.mark.parametrize(
    ("function", "z", "y", "options", "message"),
    [
        (el.softmax_cross_entropy, [[0, 0], [0, math.nan]], [0, 0], {}, "logits, row 1: NaN"),
        (el.softmax_cross_entropy, [[0, 0], [0, -math.nan]], [0, 0], {}, "logits, row 1: NaN"),
        (el.softmax_cross_entropy, [[0, 0], [INF, 0]], [0, 0], {}, "logits, row 1: inf"),
        (
            el.softmax_cross_entropy,
            [[0, 0], [-INF, -INF]],
            [0, 0],
            {},
            "row 1: every class is masked",
        ),
        (el.softmax_cross_entropy, [[0, 0]] * 2, [0, 2], {}, "labels, row 1: 2 is not"),
        (el.softmax_cross_entropy, [[0, 0]] * 2, [0, -100], {}, "labels, row 1: .*ignore_index="),
        (el.softmax_cross_entropy, [[0] * 300], np.array([-1], np.int8), {}, "labels, row 0: -1"),
        (el.softmax_cross_entropy, [[0, 0]] * 2, [0], {}, "labels: its shape"),
        (el.softmax_cross_entropy, [[0, 0]], [[0.7, 0.7]], {}, "labels, row 0: the row sums"),
        (el.softmax_cross_entropy, [[0, 0]], [[0.5, 0.5]], {"ignore_index": 0}, "ignore_index"),
        (el.softmax_cross_entropy, [[0, 0]], [0], {"ignore_index": 0.5}, "ignore_index"),
        (el.softmax_cross_entropy, [[0, 0]], [0], {"class_weight": [1]}, "class_weight: its shape"),
        (el.softmax_cross_entropy, [[0, 0]], [0], {"class_weight": [1, -1]}, "class_weight, row 1"),
        (el.softmax_cross_entropy, [[0, 0]], [0], {"class_weight": [0, 1]}, "all 0"),
        (el.softmax_cross_entropy, [[0, 0]], [0], {"label_smoothing": 2}, "label_smoothing: 2"),
        (el.softmax_cross_entropy, 1.0, 0, {}, "logits: its shape"),
        (el.softmax_cross_entropy_grad, [[0, 0]], [0], {"upstream": [INF]}, "upstream, row 0"),
        (el.softmax_cross_entropy_grad, [[0, 0]], [0], {"dtype": "int8"}, "dtype"),
        (el.nll_loss, [[-1, -1], [0.5, -1]], [0, 1], {}, "log_probs, row 1: 0.5 .*softmax"),
        (el.sigmoid_cross_entropy, [0, INF], [0, 1], {}, "logits, row 1: inf"),
        (el.sigmoid_cross_entropy, [0, math.nan], [0, 1], {}, "logits, row 1: NaN"),
        (el.sigmoid_cross_entropy, [0, 0], [0, 2], {}, "labels, row 1: 2"),
        (el.sigmoid_cross_entropy, [0, 0], [0, 1], {"pos_weight": -1}, "pos_weight, row 0"),
        (
            el.sigmoid_cross_entropy,
            [0, 0],
            [0, 1],
            {"pos_weight": [1] * 3},
            "pos_weight: its shape",
        ),
    ],
)
def test_bad_input_names_the_row_and_the_cause(function, z, y, options, message, either_path):
    with pytest.raises(InvalidInput, match=message):
        function(z, y, **options)


@pytest.mark.parametrize(
    "layout", [lambda z: z, lambda z: z[:, :-1]], ids=["contiguous", "shifted"]
)
def test_a_large_input_is_not_copied(layout, compiled, monkeypatch):
    monkeypatch.setenv("EXACTLOSS_THREADS", "2")
    z = layout(np.tile(np.arange(50_000, dtype=np.float32) / 4096, (8, 101, 1)))
    y = np.zeros(z.shape[:-1], int)
    for function in (el.softmax_cross_entropy, el.softmax_cross_entropy_grad):
        function(z[0, :2], y[0, :2])  # compiling takes memory of its own
        tracemalloc.start()
        result = function(z, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak - getattr(result, "nbytes", 0) < z.nbytes / 10
