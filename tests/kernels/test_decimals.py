"""Decimal text becomes pairs within the stated bound, on the right side of 0 and 1."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

from exactloss import kernels

if not kernels.available():
    pytest.skip("needs Numba", allow_module_level=True)

from exactloss.kernels.decimals import DECLINED, LONG, SHORT, decimals
from tests.kernels.support import seeded


def read(cells):
    encoded = [cell.encode() for cell in cells]
    ends = np.cumsum([len(cell) for cell in encoded])
    return zip(*(part.tolist() for part in decimals(b"".join(encoded), ends, ".", 18)), strict=True)


def check(cells):
    for cell, (approx, residual, status) in zip(cells, read(cells), strict=True):
        assert status != DECLINED, cell
        value, size = Fraction(cell), abs(Fraction(approx))
        assert abs(value - Fraction(approx) - Fraction(residual)) <= size / 2**102, cell
        assert abs(residual) <= size / 2**51, cell
        for point in (0, 1):
            assert (approx < point, approx > point) == (value < point, value > point), cell


def test_any_length_point_and_exponent(rng):
    random, cells = seeded(rng), []
    for _ in range(6000):
        alphabet = random.choice(("0123456789", "09", "00001"))
        digits = "".join(random.choices(alphabet, k=random.randint(1, 45)))
        point = random.randint(0, len(digits))
        exponent = random.choice(("", f"e{random.randint(-230, 230)}"))
        cells.append(f"{random.choice(('', '-', '+'))}{digits[:point]}.{digits[point:]}{exponent}")
    check(cells)


def test_values_beside_one():
    forms = ("0.{9}", "0.{9}8", "1.{0}", "1.{0}1", "1{0}e-{n}", "{9}e-{n}", "0.{0}1e{m}")
    check(
        [
            form.replace("{9}", "9" * n).replace("{0}", "0" * n).format(n=n, m=n + 1)
            for form, n in itertools.product(forms, range(1, 60))
        ]
    )


def test_a_cell_reads_the_same_at_the_very_start_of_the_text():
    for cell in (".5", ".123456789012", "5", "5.", "-.5e1"):
        check([cell])
    for cell in (".", "..5", ".5.5", ""):
        assert next(read([cell]))[2] == DECLINED


def test_a_long_exponent_does_not_wrap_around():
    cells = [f"1e{2**64}", f"1e-{2**64 + 1}", f"1e{2**63}"]
    assert {status for _, _, status in read(cells)} == {DECLINED}


def test_the_ends_of_the_range():
    check(["1e-280", "3e-280", "9" * 18 + "e280", "9" * 40 + "e258", "0e280"])
    assert {status for _, _, status in read(["1e-281", "1e281", "1e99999"])} == {DECLINED}


def test_no_stray_character_passes_for_a_digit():
    strays = set(map(chr, range(256))) - set("0123456789eE")
    cells = [f"0.{'1' * n}{stray}{'1' * (17 - n)}" for stray in strays for n in range(17)]
    assert {status for _, _, status in read(cells)} == {DECLINED}


def test_minus_zero_is_read_as_plain_zero():
    assert [repr(approx) for approx, _, _ in read(["-0", "-0.00e5"])] == ["0.0", "0.0"]


def test_a_cell_is_long_from_its_nineteenth_digit_wherever_the_point_is():
    """Eight digits are taken at once only while they cannot carry the first word past 18."""
    for length, status in ((18, SHORT), (19, LONG)):
        spellings = "1".ljust(length - 1, "0") + "1", "9" * length
        cells = [f"{x[:point]}.{x[point:]}" for x in spellings for point in range(length + 1)]
        assert {found for _, _, found in read(cells)} == {status}
        check(cells)
