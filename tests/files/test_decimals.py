"""The kernel for text decimals, against exact rationals from GMP."""

from decimal import Decimal

import numpy as np
import pytest
from gmpy2 import mpq

from exactloss import kernels

if not kernels.available():
    pytest.skip("needs Numba", allow_module_level=True)
from exactloss.kernels.decimals import DECLINED, LONG, SHORT, decimals


def read(cells, mark="."):
    ends = np.cumsum([len(cell.encode()) for cell in cells])
    return decimals("".join(cells).encode(), ends, mark, 27)


def worst_error(cells):
    """Check every promise, and return the largest relative error in units of u²."""
    worst = 0
    for cell, approx, residual, status in zip(cells, *read(cells), strict=True):
        assert status != DECLINED, cell
        value = mpq(*Decimal(cell.strip(" %")).as_integer_ratio()) / (100 if "%" in cell else 1)
        a, r = mpq(approx), mpq(residual)
        assert abs(r) <= abs(a) / 2**51, cell
        assert abs(value - a - r) <= abs(a) / 2**102, cell
        assert all((a > x, a == x) == (value > x, value == x) for x in (0, 1)), cell
        if status == SHORT:
            assert len(Decimal(cell.strip(" %")).as_tuple().digits) <= 27, cell
        worst = max(worst, abs(value - a - r) / abs(a) * 2**106 if a else 0)
    return worst


def digits(rng, count):
    return "".join(map(str, rng.integers(0, 10, count)))


def test_every_length_and_place_of_the_point(rng):
    cells = []
    for length in [*range(1, 60), 200]:
        for point in range(min(length, 45) + 1):
            text = "0" * rng.integers(3) * 5 + digits(rng, length)
            tail = rng.choice(["", "%", " % ", f"e{rng.integers(-50, 50)}", "E+07"])
            cells.append(f"{rng.choice(['', '-', '+', '  '])}{text[:point]}.{text[point:]}{tail}")
    worst_error(cells)


def test_the_bound_where_every_step_errs_most(rng):
    # Heads just above 10^17 or a power of two make the tail and the low part weigh most.
    heads = [10**17, 2**57, 2**58, 2**59, 10**18 - 2**21]
    cells = [
        f"{head + rng.integers(2**20)}{digits(rng, 22)}e{rng.integers(-300, 258)}"
        for head in heads
        for _ in range(8000)
    ]
    assert 1 < worst_error(cells) < 10


def test_beside_zero_and_one():
    cells = ["0", "-0", "0.000", "0e99", ".0", "1", "1.", "100%", "10e-1", "0.001e3", "-1"]
    for n in [*range(1, 60), 5000]:
        cells += ["0." + "9" * n, "1." + "0" * n, "1." + "0" * n + "1", f"99.{'9' * n}%"]
    cells += ["1" + "0" * n + f"e-{n}" for n in range(60)] + [
        "9" * n + f"e-{n}" for n in range(1, 60)
    ]
    worst_error([*cells, "1e-280", "9" * 18 + "e280", "0." + "0" * 279 + "1"])


@pytest.mark.parametrize(
    "cell",
    [
        *["", " ", ".", "-", "+.", "e5", "1e", "1e+", "1.2.3", "1 2", "- 1", "1%%", "%", "1,5"],
        *["1/3", "0x1p-3", "nan", "-inf", "1e-281", "1e281", "1e00001", "1\0", "1e5e5", "٣"],
        *["0.1234567:", "0.1234567/", "0.123456é", "0." + "1" * 20_000],
    ],
    ids=lambda cell: repr(cell[:12]),
)
def test_anything_else_is_declined_and_spoils_no_neighbour(cell):
    approx, _, status = read(["0.25", cell, "7"])
    assert (approx.tolist(), status.tolist()) == ([0.25, 0, 7], [SHORT, DECLINED, SHORT])


def test_no_other_byte_passes_for_a_digit():
    for place in range(8):
        cells = [b"0." + b"1" * place + bytes([byte]) + b"1" * (14 - place) for byte in range(256)]
        status = decimals(b"".join(cells), 17 * np.arange(1, 257), ".", 27)[2]
        assert bytes(np.flatnonzero(status).tolist()) == b"0123456789"


def test_a_decimal_comma_and_the_length_of_a_short_cell():
    approx, _, status = read(["0,5", "0.5", "0," + "3" * 27, "0," + "3" * 28], ",")
    assert (approx[0], status.tolist()) == (0.5, [SHORT, DECLINED, SHORT, LONG])
