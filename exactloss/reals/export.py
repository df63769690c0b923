"""Exact values as SymPy expressions and mpmath numbers. Neither library decides anything here."""

from typing import Any

from exactloss.errors import Undecided
from exactloss.reals.arb import Q, ends, precision
from exactloss.reals.decimals import bits_for
from exactloss.reals.form import Form
from exactloss.reals.real import Real
from exactloss.reals.units import from_nats

# SymPy builds some thousands of terms a second.
MAX_SYMBOLIC_TERMS = 200_000


def to_sympy(value: Real | float, unit: str) -> Any:
    import sympy

    if isinstance(value, float):
        return sympy.sympify(value)
    if len(value) > MAX_SYMBOLIC_TERMS:
        raise Undecided(f"the closed form has more than {MAX_SYMBOLIC_TERMS:,} terms")

    def number(q: Q) -> Any:
        return sympy.Rational(int(q.p), int(q.q))

    form = Form.combine(value.pieces())
    terms = [number(form.rational)]
    terms += [number(c) * sympy.log(number(r)) for c, r in form.logs.cancelled().expanded()]
    for block in form.rows:
        for c, gaps in block.exact():
            total = sympy.Add(*(count * sympy.exp(number(gap)) for gap, count in gaps))
            # Evaluating would make SymPy guess the sum's sign in floating point.
            terms.append(number(c) * sympy.log(total, evaluate=len(gaps) == 1))
    one = sympy.log(2) if unit == "bits" else 1
    return sympy.Add(*(term / one for term in terms))


def to_mpmath(value: Real | float, unit: str, digits: int) -> Any:
    import mpmath

    if isinstance(value, float):
        return mpmath.mpf(value)
    bits = bits_for(digits) + 8
    ball = value.accurate(bits)
    with precision(bits + 16):
        low, high, exponent = ends(from_nats(ball, unit))
    # Unlike mpf(), this does not round to the precision of mpmath's global context.
    return mpmath.mp.make_mpf(mpmath.libmp.from_man_exp(low + high, exponent - 1, bits, "n"))
