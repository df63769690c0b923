"""Decimal text in bulk, as pairs of floats within 2^-100 of the numbers that it spells."""

from fractions import Fraction

import numpy as np

from exactloss.kernels.compiler import Array, frozen, inline, kernel
from exactloss.kernels.floats import Pair, fast_two_sum, pair_product
from exactloss.numbers.rational import MAX_DIGITS

# What became of a cell. A short one has at most `short_digits` ≥ 18 significant digits.
DECLINED, SHORT, LONG = 0, 1, 2

# An int64 holds 18 digits. Two such words are kept; later digits only count as zero or not.
_WORD = 18
# Within 10^±280 no product below overflows, and underflow costs less than 2^-140 of the value.
_RANGE = 280
_BYTES = 0x0101010101010101
_SPACE, _PERCENT, _PLUS, _MINUS, _ZERO, _E = b" %+-0e"


def _power_of_ten(exponent: int) -> Pair:
    """Normalised, with a relative error of at most u²."""
    power = Fraction(10) ** exponent
    return float(power), float(power - Fraction(float(power)))


_TENS = np.array([_power_of_ten(exponent) for exponent in range(-_RANGE, _RANGE + 1)])
_WHOLE_TENS = 10 ** np.arange(_WORD + 1, dtype=np.int64)


def decimals(text: bytes, ends: Array, mark: str, short_digits: int) -> tuple[Array, Array, Array]:
    """(approx, residual, status) for the cells `text[ends[i - 1]:ends[i]]`.

    A cell is a sign, digits with one decimal `mark`, an exponent and a percent sign, all but the
    digits optional, between spaces. Any other is declined. For those that are not,
    |value − approx − residual| ≤ 2^-102·|approx| and |residual| ≤ 2^-51·|approx|. approx is 0 or 1
    only if the value is, and is otherwise on the same side of both.
    """
    approx, residual = np.empty(len(ends)), np.empty(len(ends))
    status = np.empty(len(ends), np.uint8)
    data = frozen(np.frombuffer(text, np.uint8))
    _read(data, frozen(ends.astype(np.int64)), ord(mark), short_digits, approx, residual, status)
    return approx, residual, status


@inline
def _at(text: Array, i: int, end: int) -> int:
    """The byte at i, or 0 past the end. An unsigned index spares the test for a negative one."""
    return np.int64(text[np.uint64(i)]) if i < end else 0  # type: ignore[return-value]


@inline
def _eight(text: Array, i: int, end: int) -> int:
    """The number that the next eight bytes spell, or −1 unless they are all digits."""
    if i + 8 > end:
        return -1
    word = 0
    for k in range(8):  # compiled to one load
        word |= np.int64(text[np.uint64(i + k)]) << (8 * k)  # type: ignore[assignment]
    word ^= _ZERO * _BYTES
    # Each byte is now its digit's value. Adding 6 carries into the upper half of any above 9.
    if (word | ((word & 0x0F * _BYTES) + 6 * _BYTES)) & ~(0x0F * _BYTES):
        return -1
    # Join neighbours: digits into twos, twos into fours, fours into eight.
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF
    return (word * 10_000 + (word >> 32)) & 0xFFFFFFFF


@inline
def _exponent(text: Array, i: int, end: int) -> tuple[int, int]:
    """The exponent that starts at i, if there is one of up to four digits, and where it ends."""
    if _at(text, i, end) | 0x20 != _E:
        return 0, i
    sign = _at(text, i + 1, end)
    first = j = i + 1 + ((sign == _PLUS) | (sign == _MINUS))
    value = 0
    while j < first + 4 and 0 <= _at(text, j, end) - _ZERO <= 9:
        value = 10 * value + _at(text, j, end) - _ZERO
        j += 1
    return -value if sign == _MINUS else value, j if j > first else i


@inline
def _scaled(head: int, tail: int, tail_digits: int, exponent: int) -> Pair:
    """(head + tail/10^tail_digits)·10^exponent, with a relative error below 10u²."""
    # head < 2^60, so the pair (high, low) is head exactly.
    high = float(head)
    low = float(head - int(high))
    if tail:
        # Here head ≥ 10^17 > 11/u. The quotient is below 1 and errs by at most 2u, the digits
        # that were cut off are worth less than 10^-18 < u, and the sum rounds by u·(u·head + 1).
        # Together that is less than (1 + 4/11)·u²·head.
        high, low = fast_two_sum(high, low + tail / _WHOLE_TENS[tail_digits])
    # The table adds u² and the product 7u²: 9.4u² in all.
    return pair_product(high, low, _TENS[exponent + _RANGE, 0], _TENS[exponent + _RANGE, 1])


@kernel
def _read(
    text: Array,
    ends: Array,
    mark: int,
    short_digits: int,
    approx: Array,
    residual: Array,
    status: Array,
) -> None:
    for cell in range(len(ends)):
        i, end = ends[cell - 1] if cell else 0, ends[cell]
        approx[cell], residual[cell], status[cell] = 0.0, 0.0, DECLINED
        if end - i > MAX_DIGITS:
            continue
        while _at(text, i, end) == _SPACE:
            i += 1
        sign = _at(text, i, end)
        i += (sign == _PLUS) | (sign == _MINUS)

        first, point = i, -1
        head = tail = extra = cut_off = 0
        while i < end:
            eight = _eight(text, i, end) if point >= 0 and head < 10 ** (_WORD - 8) else -1
            if eight >= 0:
                head, i = head * 10**8 + eight, i + 8
                continue
            digit = _at(text, i, end) - _ZERO
            if not 0 <= digit <= 9:
                if digit + _ZERO != mark or point >= 0:
                    break
                point = i
            elif head < 10 ** (_WORD - 1):
                head = 10 * head + digit
            else:
                if extra < _WORD:
                    tail = 10 * tail + digit
                else:
                    cut_off |= digit
                extra += 1
            i += 1
        if i - first == (point >= 0):
            continue
        places = i - point - 1 if point >= 0 else 0

        exponent, i = _exponent(text, i, end)
        while _at(text, i, end) == _SPACE:
            i += 1
        if _at(text, i, end) == _PERCENT:
            exponent, i = exponent - 2, i + 1
        while _at(text, i, end) == _SPACE:
            i += 1
        exponent += extra - places
        if i < end or abs(exponent) > _RANGE:
            continue

        high, low = _scaled(head, tail, min(extra, _WORD), exponent)
        if high == 1.0:
            # The digits say on which side of 1 the value lies. Moving `high` one float that way
            # leaves a residual below 3u, which rounds by 2u²: the tally is 12u² < 2^-102.
            one = _WHOLE_TENS[-exponent]  # 1 ≤ head < 10^18, so this is in the table
            if head < one:
                high, low = 1 - 2.0**-53, low + 2.0**-53
            elif tail or cut_off or head > one:
                high, low = 1 + 2.0**-52, low - 2.0**-52
            else:
                low = 0.0
        if sign == _MINUS and head:
            high, low = -high, -low
        approx[cell], residual[cell] = high, low
        status[cell] = SHORT if _WORD + extra <= short_digits else LONG
