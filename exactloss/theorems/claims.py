"""Connectives that remember which way they went, so that a run can show it met both."""

from dataclasses import dataclass

BOTH_TRUE, BOTH_FALSE = "both sides true", "both sides false"
PREMISE_TRUE, PREMISE_FALSE = "premise true", "premise false"


@dataclass(frozen=True, slots=True)
class Claim:
    """A truth value, the case that it reached, and the cases that a run of it must reach."""

    holds: bool
    case: str
    required: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.holds


def iff(left: object, right: object) -> Claim:
    """left ⇔ right. A run is conclusive only if it sees both sides true and both sides false."""
    a, b = truth(left), truth(right)
    case = "sides differ" if a != b else BOTH_TRUE if a else BOTH_FALSE
    return Claim(a == b, case, (BOTH_TRUE, BOTH_FALSE))


def implies(premise: object, consequence: object) -> Claim:
    """premise ⇒ consequence. A run is conclusive only if the premise is sometimes true."""
    a, b = truth(premise), truth(consequence)
    return Claim(b or not a, PREMISE_TRUE if a else PREMISE_FALSE, (PREMISE_TRUE,))


def truth(value: object) -> bool:
    """`value` as True or False. Accepting None or a number would pass or refute by accident."""
    if isinstance(value, bool | Claim) or getattr(value, "dtype", None) == "bool":
        return bool(value)
    raise TypeError(f"expected True or False, and got {type(value).__name__}: return a comparison")
