"""Every fault is caught under its own cause, as one finding, and no sound loss is accused."""

import pytest

import exactloss
from exactloss import audit
from tests.auditing.zoo import FAULTY, SOUND, ZOO, by_cases, run


def test_the_zoo_is_large_and_has_every_cause():
    assert len(FAULTY) >= 30 and len(SOUND) >= 10
    assert len({ZOO[name].cause for name in FAULTY}) == 16


@pytest.mark.parametrize("name", by_cases(ZOO))
def test_default_audit(name):
    animal, report = ZOO[name], run(name)
    assert [finding.cause for finding in report.findings] == [animal.cause] * bool(animal.cause)
    assert report.passed == (animal.cause is None) == (report.grade != "faulty")
    for finding in report.findings:
        assert_replays(finding, animal)


def assert_replays(finding, animal):
    """The pasted test fails on the loss that it was written for."""
    functions = {"loss": animal.function, "gradient": animal.settings.get("grad")}
    scope = functions | {getattr(each, "__name__", ""): each for each in functions.values()}
    exec(finding.test, scope)
    with pytest.raises(AssertionError, match="on this input"):
        scope[f"test_{finding.cause.replace('-', '_')}"]()


@pytest.mark.parametrize("seed", [1, 2])
def test_no_false_alarm_on_other_seeds(seed):
    """benchmarks/auditing.py runs twenty, at full size."""
    reports = (run(name, seed=seed, max_rows=4097, max_classes=4097) for name in by_cases(SOUND))
    assert [str(report) for report in reports if not report.passed] == []


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("clipped", "clip", 1e-15),
        ("eps twice", "clip", 2e-7),
        ("binary clipped", "clip", 1e-6),
        ("renormalised", "renormalize", True),
        ("log10", "unit", "decimal digits"),
        ("bits", "unit", "bits"),
        ("N - 1", "denominator", "N − 1"),
        ("logits cast to float16", "precision", "float16"),
        ("rows stored in bfloat16", "precision", "bfloat16"),
        ("smoothing by default", "label_smoothing", 0.1),
    ],
)
def test_what_is_inferred(name, key, value):
    assert run(name, max_rows=64, max_classes=64).inferred[key] == value


@pytest.mark.parametrize("name", ["no shift", "maximum added back", "softmax clipped", "bits"])
def test_witnesses_are_shrunk(name):
    (finding,) = run(name, max_rows=64, max_classes=64).findings
    assert finding.predictions.shape == (1, 2)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_the_exact_loss_is_correctly_rounded(dtype):
    report = audit(
        lambda x, y, **options: exactloss.softmax_cross_entropy(x, y, **options).round(dtype),
        takes="logits",
        dtype=dtype,
        options=("class_weight", "label_smoothing", "reduction", "unit"),
        grad=exactloss.softmax_cross_entropy_grad,
        require="correctly-rounded",
        max_rows=33,
        max_classes=33,
    )
    assert report.passed, report


def test_every_option_of_log_loss():
    report = audit(
        lambda p, y, **options: exactloss.log_loss(y, p, **options),
        takes="probabilities",
        options=("sample_weight", "clip", "renormalize", "labels", "unit", "reduction"),
        require="correctly-rounded",
        max_rows=33,
        max_classes=33,
    )
    assert report.passed, report
