from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace

import gmpy2
import ml_dtypes
import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from exactloss import InvalidInput
from exactloss.numbers.rational import MAX_DIGITS, MAX_EXPONENT, extended, rational, show


@pytest.mark.parametrize(
    ("x", "value"),
    [
        ("0.1", Fraction(1, 10)),
        (" -1E-30 ", Fraction(-1, 10**30)),
        (".5", Fraction(1, 2)),
        ("5.", 5),
        ("2 / 6", Fraction(1, 3)),
        ("0x1.8p-3", Fraction(3, 16)),
        ("-0X.4P+1", Fraction(-1, 2)),
        ("0x10", 16),
        (0.1, Fraction(3602879701896397, 2**55)),
        (5e-324, Fraction(1, 2**1074)),
        (True, 1),
        (np.True_, 1),
        (Decimal("0.1"), Fraction(1, 10)),
        (np.float32(0.1), Fraction(13421773, 2**27)),
        (ml_dtypes.bfloat16(0.1), Fraction(205, 2**11)),
        (np.array(0.5), Fraction(1, 2)),
        (np.uint64(2**64 - 1), 2**64 - 1),
        (Fraction(np.int8(100), np.int8(3)), Fraction(100, 3)),
        (Fraction(np.int8(100), 3), Fraction(100, 3)),
        (Fraction(100, np.int8(3)), Fraction(100, 3)),
        (sympy.Rational(1, 3), Fraction(1, 3)),
        (sympy.Float(0.375), Fraction(3, 8)),
        (gmpy2.mpq(2, 7), Fraction(2, 7)),
        (mpmath.mpf(-0.375), Fraction(-3, 8)),
        (mpmath.mpf(0), 0),
    ],
)
def test_what_a_number_means(x, value):
    q = rational(x)
    assert q == value
    assert type(q.numerator) is type(q.denominator) is int


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ("1/0", "divides by zero"),
        ("1e-999999999", "exponent"),
        (f"1e{MAX_EXPONENT + 1}", "exponent"),
        (Decimal("1e-999999999"), "exponent"),
        ("0x1p-999999999", "exponent"),
        (f"0x1p{4 * MAX_EXPONENT + 1}", "exponent"),
        (mpmath.mpf(2) ** (4 * MAX_EXPONENT + 1), "exponent"),
        (mpmath.mpf(2) ** (-4 * MAX_EXPONENT - 1), "exponent"),
        ("1e" + "9" * 5000, "exponent"),
        (mpmath.mpf(2) ** -(10**9), "exponent"),
        ("0." + "1" * 10**7, "digits"),
        ("nan", "finite"),
        (float("inf"), "finite"),
        (np.float32("nan"), "finite"),
        (mpmath.inf, "finite"),
        (sympy.oo, "finite"),
        *((x, "not a") for x in ("", "1,5", "1_0", "٣", "0x", "1e", "1/2/3", None, 1j, b"1", [1])),
        *((x, "not a") for x in (sympy.pi, sympy.sqrt(2), sympy.log(3), mpmath.pi)),
        *((x, "not a rational") for x in (sympy.pi, sympy.zoo, np.array([0.5]), np.zeros(2))),
        *((x, "not a rational") for x in (memoryview(np.array(0.5)), [0.5] * 1000)),
        (SimpleNamespace(is_infinite=True), "not a rational"),
        (SimpleNamespace(is_extended_real=True), "not a rational"),
    ],
    ids=lambda x: type(x).__name__,
)
def test_refusals_name_the_argument_and_the_cause(x, cause):
    with pytest.raises(InvalidInput, match=f"^weight: .*{cause}") as error:
        rational(x, "weight")
    assert len(str(error.value)) < 120


def test_the_limits_themselves_are_allowed():
    assert rational("0." + "9" * MAX_DIGITS) == 1 - Fraction(1, 10**MAX_DIGITS)
    assert rational(f"1e-{MAX_EXPONENT}") == Fraction(1, 10**MAX_EXPONENT)
    assert rational(f"1e{MAX_EXPONENT}") == 10**MAX_EXPONENT
    assert rational(mpmath.mpf(2) ** (4 * MAX_EXPONENT)) == 16**MAX_EXPONENT
    assert rational("1/" + "1" * 5000).denominator == (10**5000 - 1) // 9


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_floats_survive_every_exact_spelling(x):
    assert rational(x.hex()) == rational(str(Decimal(x))) == rational(x) == Fraction(x)


@given(st.text("0123456789.+-eEpPxX/ abfinty_", max_size=14))
def test_any_text_is_a_number_or_a_clean_refusal(text):
    try:
        value = extended(text)
    except InvalidInput:
        return
    if "x" in text.lower():
        assert abs(value) > 1e308 or float(value) == float.fromhex(text)
    elif isinstance(value, Fraction):
        assert value == Fraction(text.replace(" ", ""))
    else:
        assert repr(value) == repr(float(text))


def test_messages_quote_the_start_of_a_bad_value():
    with pytest.raises(InvalidInput, match=r"^value: 'half' is not"):
        rational("half")
    with pytest.raises(InvalidInput, match=r"^value: 'x{30,40}\.\.\. is not"):
        rational("x" * 1000)


def test_messages_never_spell_out_a_huge_integer():
    assert show(Fraction(1, 3)) == "1/3"
    assert show(Fraction(0.1)) == "0.1"
    assert show(Fraction(1, 3**50)).startswith("about 1.39")
    assert show(-Fraction(3, 10**9000)) == "about -3.000e-9000"
