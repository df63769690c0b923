"""Binary floating-point formats, as data."""

import math
from dataclasses import dataclass

from exactloss.errors import InvalidInput


@dataclass(frozen=True)
class Format:
    """The numbers m·2^(e − precision + 1) with |m| < 2^precision and e ≥ emin, up to `largest`."""

    name: str
    precision: int
    emin: int
    largest: float
    has_infinity: bool = True


def _ieee(name: str, precision: int, emax: int) -> Format:
    return Format(name, precision, 1 - emax, math.ldexp(2 - 2.0 ** (1 - precision), emax))


FORMATS = {
    each.name: each
    for each in (
        _ieee("float64", 53, 1023),
        _ieee("float32", 24, 127),
        _ieee("float16", 11, 15),
        _ieee("bfloat16", 8, 127),
        _ieee("float8_e5m2", 3, 15),
        Format("float8_e4m3fn", 4, -6, 448.0, has_infinity=False),
    )
}
FLOAT64 = FORMATS["float64"]


def format_of(dtype: object) -> Format:
    """The format for a name, or for a dtype object of Python, NumPy, torch, JAX or Polars."""
    if isinstance(dtype, Format):
        return dtype
    name = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or str(dtype)
    found = FLOAT64 if dtype is float else FORMATS.get(str(name).removeprefix("torch.").lower())
    if found is None:
        raise InvalidInput(f"dtype: {dtype!r} is not one of {', '.join(FORMATS)}")
    return found


def narrowed(bits: int) -> Format:
    """float64's range with only `bits` significant bits."""
    if not isinstance(bits, int) or not 2 <= bits <= FLOAT64.precision:
        raise InvalidInput(f"bits: {bits!r} is not a whole number from 2 to {FLOAT64.precision}")
    return _ieee(f"{bits}-bit float64", bits, 1023)
