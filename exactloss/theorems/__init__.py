"""Run the Lean theorems on log loss, and your own conjectures, on exact instances."""

from exactloss.strategies.kinds import (
    BIJECTION,
    CLASSIFIER,
    DISTRIBUTION,
    EXTENDED_REAL,
    LABEL,
    PROBABILITY,
    SAMPLE,
)
from exactloss.theorems.catalogue import NONEMPTY, THEOREMS
from exactloss.theorems.claims import iff, implies
from exactloss.theorems.conjectures import ConjectureError, conjecture, load_conjectures
from exactloss.theorems.data import Data
from exactloss.theorems.result import Result
from exactloss.theorems.runner import check, check_data
from exactloss.theorems.theorem import Hypothesis, Theorem

__all__ = [
    "BIJECTION",
    "CLASSIFIER",
    "DISTRIBUTION",
    "EXTENDED_REAL",
    "LABEL",
    "NONEMPTY",
    "PROBABILITY",
    "SAMPLE",
    "THEOREMS",
    "ConjectureError",
    "Data",
    "Hypothesis",
    "Result",
    "Theorem",
    "check",
    "check_data",
    "conjecture",
    "iff",
    "implies",
    "load_conjectures",
]
