"""`exactloss.testing`."""

import math

import numpy as np
import pytest

from exactloss import InvalidInput, log_loss
from exactloss.testing import assert_audit_passes, assert_input_passes, assert_loss_close
from tests.auditing import zoo

SMALL = {"takes": "logits", "max_rows": 64, "max_classes": 64}
LOG_2, INFINITE = log_loss([1], [0.5]), log_loss([1], [0.0])


def test_a_failed_audit_prints_its_finding():
    assert assert_audit_passes(zoo.textbook, **SMALL).grade == "stable"
    with pytest.raises(AssertionError, match=r"(?s)\[overflow\].*remedy.*def test_overflow"):
        assert_audit_passes(zoo.ZOO["no shift"].function, **SMALL)


def test_one_input():
    assert_input_passes(zoo.textbook, [[0, -17]], [0], takes="logits")
    with pytest.raises(AssertionError, match=r"not accurate(.|\n)*exact 4\.14e-08"):
        assert_input_passes(zoo.textbook, [[0, -17]], [0], takes="logits", require="accurate")


@pytest.mark.parametrize(
    ("observed", "exact", "settings", "close"),
    [
        (math.log(2), LOG_2, {"ulps": 0.5}, True),
        (math.nextafter(math.log(2), 1), LOG_2, {"ulps": 0.5}, False),
        (np.float32(math.log(2)), LOG_2, {}, True),
        (0.6931472, LOG_2, {}, False),
        (0.6931472, LOG_2, {"dtype": "float32"}, True),
        (0.69, LOG_2, {"atol": 0.01}, True),
        (0.68, LOG_2, {"atol": 0.01}, False),
        (math.nan, LOG_2, {"atol": 1e300}, False),
        (math.inf, LOG_2, {}, False),
        (math.inf, INFINITE, {}, True),
        (math.nan, INFINITE, {}, False),
        (1e308, INFINITE, {}, False),
        ([0.7, 0.7], LOG_2, {"atol": 1}, False),
    ],
)
def test_loss_close(observed, exact, settings, close):
    if close:
        assert_loss_close(observed, exact, **settings)
    else:
        with pytest.raises(AssertionError, match="observed"):
            assert_loss_close(observed, exact, **settings)


def test_rows_name_the_first_that_is_off():
    exact = log_loss([1, 1, 0], [0.5, 0.25, 1.0], reduction="none")
    assert_loss_close(exact.round("bfloat16"), exact, ulps=0.5)
    with pytest.raises(AssertionError, match=r"row 1: observed 1\.5"):
        assert_loss_close(np.float32([math.log(2), 1.5, np.inf]), exact)


def test_the_reference_must_be_exact():
    with pytest.raises(InvalidInput, match="give a Loss"):
        assert_loss_close(LOG_2, 0.69)
