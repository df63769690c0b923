"""The closed form of every finite loss, in nats: a rational, plus logarithms, plus rows of logits.

By Lindemann–Weierstrass the three parts cannot cancel one another once each row's constant log m
has joined the logarithms. So a form is zero exactly when each part is, and any other form shows its
sign at some precision.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NoReturn

from exactloss.errors import Undecided
from exactloss.reals.arb import Ball, Q, precision, sign_of
from exactloss.reals.logs import Logs
from exactloss.reals.tails import Rows, Tails, enclose_sum

START_BITS = 128
# Precision may pass what was asked for by ALWAYS_BITS, which covers float64's whole range several
# times over, or by more for a short sum: up to MAX_BITS, while bits × terms is within MAX_WORK.
ALWAYS_BITS = 2**13
MAX_BITS = 2**19
MAX_WORK = 2**23


def precisions(start: int, terms: int) -> Iterator[int]:
    """Doubling precisions, as far as the work limit for a sum of so many terms."""
    limit = start + max(ALWAYS_BITS, min(MAX_BITS, MAX_WORK // max(terms, 1)))
    bits = start
    while bits < limit:
        yield bits
        bits *= 2
    yield limit


def give_up() -> NoReturn:
    raise Undecided(
        "the value is too close to the point that decides the answer: the limit on precision ran "
        "out, and no exact tie could be proven"
    )


@dataclass
class Form:
    """A value as its terms were written down. Only its maker adds to it."""

    rational: Q = field(default_factory=Q)
    logs: Logs = field(default_factory=Logs)
    rows: list[Rows] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.logs) + sum(each.logits.size for each in self.rows)

    @classmethod
    def combine(cls, parts: Iterable[tuple[Q, "Form"]]) -> "Form":
        """Σ factor·form."""
        total = cls()
        for factor, form in parts:
            total.rational += form.rational * factor
            total.logs.add(form.logs, factor)
            total.rows += [Rows(c * factor, logits) for c, logits in form.rows]
        return total

    def enclose(self, bits: int) -> Ball:
        with precision(bits):
            return sum((each.enclose() for each in self.rows), self.logs.enclose()) + self.rational

    # A form is also the simplest `Source` of a value.

    def estimate(self, bits: int) -> Ball:
        return self.enclose(max(START_BITS, bits + 32))

    def forms(self) -> Iterable["Form"]:
        return (self,)


class Reduced:
    """A form in which equal terms have cancelled, and which can prove itself zero."""

    def __init__(self, form: Form) -> None:
        self.rational = form.rational
        self.tails = Tails(form.rows)
        logs = form.logs
        self.logs = Logs(
            logs.terms + self.tails.constants, logs.products, logs.termwise
        ).cancelled()

    def __len__(self) -> int:
        return len(self.logs) + len(self.tails)

    def enclose(self, bits: int) -> Ball:
        with precision(bits):
            return self._enclose()

    def _enclose(self) -> Ball:
        return self.logs.enclose() + self.tails.enclose() + self.rational

    def sign(self) -> int:
        if (sign := sign_of(self.enclose(2 * START_BITS))) is not None:
            return sign
        enclose: Callable[[], Ball] = self._enclose
        terms = len(self)
        sign = self.logs.exact_sign()
        if sign is not None and not self.rational and not self.tails:
            return sign
        if sign == 0:
            self.logs = Logs()  # its rounding error would hide a tiny tail for ever
            if (sign := sign_of(self.enclose(2 * START_BITS))) is not None:
                return sign
            if not self.rational and (difference := self.tails.expanded()) is not None:
                enclose, terms = (lambda: enclose_sum(difference)), len(difference)
        for bits in precisions(4 * START_BITS, terms):
            with precision(bits):
                if (sign := sign_of(enclose())) is not None:
                    return sign
        give_up()
