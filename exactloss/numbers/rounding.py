"""Rounding once, in integers.

A grid numbers its points in increasing order. Rounding is monotone, so when both ends of an
enclosure have one index, so has every value between them. When the indices are neighbours, the side
of one rational boundary settles the matter.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Protocol

from exactloss.errors import InvalidInput
from exactloss.numbers.formats import Format

MODES = ("nearest", "down", "up")


class Grid(Protocol):
    def index(self, mantissa: int, exponent: int) -> int:
        """The index that mantissa·2^exponent rounds to."""

    def boundary(self, index: int) -> tuple[Fraction, int]:
        """Where rounding passes from `index` to the next, and the index that this value takes."""


def _to_integer(mantissa: int, exponent: int, mode: str) -> int:
    # Only right shifts meet a huge exponent, and those cost nothing.
    if exponent >= 0:
        return mantissa << exponent
    if mode == "down":
        return mantissa >> -exponent
    if mode == "up":
        return -(-mantissa >> -exponent)
    halves = mantissa >> (-exponent - 1)
    floor = halves >> 1
    is_tie = halves == _to_integer(mantissa, exponent + 1, "up")
    return floor + (halves & 1 and (floor & 1 or not is_tie))


class Integers:
    """Round to the nearest integer, ties to even."""

    def index(self, mantissa: int, exponent: int) -> int:
        return _to_integer(mantissa, exponent, "nearest")

    def boundary(self, index: int) -> tuple[Fraction, int]:
        return index + Fraction(1, 2), index + (index & 1)


@dataclass(frozen=True)
class Floats:
    """Round to a format. An index is a float's bit pattern with its sign; the last is infinity."""

    format: Format
    mode: str = "nearest"

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise InvalidInput(f"mode: {self.mode!r} is not one of {', '.join(MODES)}")

    @cached_property
    def overflow(self) -> int:
        """The index after the largest finite number's."""
        fraction, exponent = math.frexp(self.format.largest)
        precision = self.format.precision
        binades = exponent - 1 - self.format.emin
        return (binades << (precision - 1)) + int(math.ldexp(fraction, precision)) + 1

    def index(self, mantissa: int, exponent: int) -> int:
        if mantissa == 0:
            return 0
        precision, emin = self.format.precision, self.format.emin
        binade = max(mantissa.bit_length() - 1 + exponent, emin)
        steps = _to_integer(mantissa, exponent - (binade - precision + 1), self.mode)
        toward_zero = self.mode == ("down" if mantissa > 0 else "up")
        size = min(((binade - emin) << (precision - 1)) + abs(steps), self.overflow - toward_zero)
        return size if mantissa > 0 else -size

    def boundary(self, index: int) -> tuple[Fraction, int]:
        if self.mode == "down":
            return self._point(index + 1), index + 1
        if self.mode == "up":
            return self._point(index), index
        return (self._point(index) + self._point(index + 1)) / 2, index + (index & 1)

    def spacing(self, index: int) -> int:
        """The exponent of the gap between a point and the next one away from zero."""
        binades = max((abs(index) >> (self.format.precision - 1)) - 1, 0)
        return self.format.emin + binades - self.format.precision + 1

    def _steps(self, index: int) -> int:
        binades = self.spacing(index) - self.spacing(0)
        steps = abs(index) - (binades << (self.format.precision - 1))
        return steps if index >= 0 else -steps

    def _point(self, index: int) -> Fraction:
        return self._steps(index) * Fraction(2) ** self.spacing(index)

    def value(self, index: int) -> float:
        """The float at an index."""
        if abs(index) < self.overflow:
            return math.ldexp(self._steps(index), self.spacing(index))
        if not self.format.has_infinity:
            raise InvalidInput(
                f"dtype: the value is beyond ±{self.format.largest:g}, and {self.format.name} "
                "has no infinity; round to a wider format"
            )
        return math.inf if index > 0 else -math.inf
