"""Results do not depend on threads, forks, the processor's mode or later changes to an input."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import ml_dtypes
import numpy as np
import pytest

import exactloss as el
from exactloss import InputChanged, InvalidInput

RNG = np.random.default_rng(5)
Y, P, Z = RNG.integers(2, size=600_000), RNG.random(600_000), RNG.normal(size=(40, 30_000))


def answers(digits=20):
    return (
        el.log_loss(Y, P).digits(20),
        el.log_loss(Y[:50], P[:50]).digits(digits),
        el.softmax_cross_entropy(Z, Y[:40]).digits(20),
        el.softmax_cross_entropy_grad(Z[:20], Y[:20], dtype="float32").tobytes(),
    )


def test_any_number_of_threads_and_callers(compiled, monkeypatch):
    monkeypatch.setenv("EXACTLOSS_THREADS", "1")
    digits = [20, 900, 40, 300] * 2
    expected = [answers(n) for n in digits]
    monkeypatch.setenv("EXACTLOSS_THREADS", "5")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answers, digits)) == expected
    monkeypatch.setenv("EXACTLOSS_THREADS", "none")
    with pytest.raises(InvalidInput, match="EXACTLOSS_THREADS"):
        answers()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_fork(compiled, monkeypatch):
    monkeypatch.setenv("EXACTLOSS_THREADS", "3")
    expected = answers()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(answers).get(timeout=120) == expected


def test_with_flush_to_zero(either_path):
    torch = pytest.importorskip("torch")
    tiny = [
        np.array([3 * 2.0**e] * 40).astype(t)
        for e, t in ((-1074, float), (-149, np.float32), (-133, ml_dtypes.bfloat16))
    ]
    negative, least, y = -tiny[0], 5e-324, [0, 1] * 20

    def results():
        for p in tiny:
            yield el.log_loss(y, p, sample_weight=p).digits(30)
            yield el.log_loss([0] * 40, p).round("float64").hex
            yield el.log_loss([0] * 40, p, reduction="none").round(p.dtype).tobytes()
            yield el.likelihood(y, p)
            yield el.sigmoid_cross_entropy_grad(
                p, [0.5] * 40, dtype=p.dtype, reduction="sum"
            ).tobytes()
            yield [
                row.digits(400) for row in el.nll_loss(negative[:2, None], [0, 0], reduction="none")
            ]
        yield el.Loss.rational(0) < least
        yield (el.Loss.rational(1) * least).digits(5)
        with pytest.raises(InvalidInput, match="row 0"):
            el.log_loss(y, negative)

    def collected():
        found = list(results())
        return lambda: [x() if callable(x) else x for x in found]

    expected = collected()
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush to zero")
    try:
        flushed = collected()
        assert least * 2 == 0  # the mode was on, and still is
    finally:
        torch.set_flush_denormal(False)
    assert flushed() == expected()
    assert expected()[-1] == Decimal("4.9407E-324")


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_a_small_input_is_copied(reduction, either_path):
    arrays = Y[:40].copy(), Z[:, :3].copy(), P[:40].copy(), P[:3].copy()

    def loss(y, z, w, by_class):
        result = el.softmax_cross_entropy(
            z, y, sample_weight=w, class_weight=by_class, reduction=reduction
        )
        return result, el.log_loss(y, w, reduction=reduction)

    def digits(results):
        return [(x if reduction == "mean" else x[5]).digits(60) for x in results]

    expected, results = digits(loss(*arrays)), loss(*arrays)
    for array in arrays:
        array[...] = 1
    assert digits(results) == expected


@pytest.mark.parametrize("changed", ["p", "w"])
def test_a_change_to_a_large_input_is_noticed(changed, compiled):
    arrays = {"p": P.copy(), "w": P[::-1].copy()}
    loss, rows = (
        el.log_loss(Y, arrays["p"], sample_weight=arrays["w"], reduction=r)
        for r in ("mean", "none")
    )
    nearest, saved = float(loss), pickle.dumps(loss)
    arrays[changed][[400_000, 400_001]] = arrays[changed][[400_001, 400_000]]
    assert float(loss) == nearest
    for question in (
        lambda: loss.digits(60),
        lambda: pickle.dumps(loss),
        rows.round,
        lambda: rows[400_000],
    ):
        with pytest.raises(InputChanged, match="changed"):
            question()
    assert float(pickle.loads(saved)) == nearest


def loaded_by(code):
    heavy = "numba", "sympy", "hypothesis", "polars", "mpmath", "torch"
    report = f"import sys; print('loaded:', *(m for m in {heavy} if m in sys.modules))"
    run = subprocess.run(
        [sys.executable, "-c", f"{code}\n{report}"], capture_output=True, text=True, check=True
    )
    return run.stdout.rpartition("loaded:")[2].split()


def test_small_jobs_and_help_load_nothing_heavy():
    code = """
import contextlib, exactloss as el
from exactloss.cli.main import COMMANDS, main
for command in ([], *([name] for name in COMMANDS)):
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
for _ in range(500):
    float(el.log_loss([1] * 100, [0.3] * 100))
el.softmax_cross_entropy_grad([[1.0, 2.0]] * 100, [0] * 100)
"""
    assert loaded_by(code) == []


def test_a_large_job_loads_the_kernels(compiled):
    assert loaded_by("import exactloss; exactloss.log_loss([1] * 10**5, [0.3] * 10**5)") == [
        "numba"
    ]


def test_without_numba_a_large_job_gives_the_same_answer():
    p = np.arange(1, 200_000) / 200_000
    code = f"""
import sys; sys.modules["numba"] = None
import exactloss, numpy as np
p = np.arange(1, 200_000) / 200_000
loss = exactloss.log_loss(p > 0.3, p)
p[:] = 0
assert str(loss.digits(40)) == "{el.log_loss(p > 0.3, p).digits(40)}"
del sys.modules["numba"]
"""
    assert loaded_by(code) == []
