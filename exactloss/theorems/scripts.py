"""A failing instance, written as Python."""

import math
import os
from fractions import Fraction
from typing import Any

from exactloss.strategies.kinds import CLASSIFIER, DISTRIBUTION
from exactloss.strategies.space import Instance
from exactloss.theorems.catalogue import THEOREMS
from exactloss.theorems.theorem import Theorem, parameters
from exactloss.theorems.trial import Outcome


def as_python(theorem: Theorem, instance: Instance, outcome: Outcome) -> str:
    """A script that confirms the refutation, or that raises the error again."""
    assignments = [f"{name} = {literal(value)}" for name, value in instance.values.items()]
    imports = [
        f"from {module} import {name}"
        for module, name in (("decimal", "Decimal"), ("fractions", "Fraction"))
        if any(f"{name}(" in line for line in assignments)
    ]
    if theorem.instances.named(CLASSIFIER):
        imports.append("from exactloss.formal import PMF, Classifier")
    elif theorem.instances.named(DISTRIBUTION):
        imports.append("from exactloss.formal import PMF")
    needs, reference = _reference(theorem)
    paths = {
        theorem.conclusion: "conclusion",
        **{h.holds: f"hypotheses[{n}].holds" for n, h in enumerate(theorem.hypotheses)},
        **{test: f"cases[{name!r}]" for name, test in theorem.cases.items()},
    }
    test = outcome.culprit or theorem.conclusion
    call = f"_theorem.{paths[test]}({', '.join(f'{v}={v}' for v in parameters(test))})"
    last = call if outcome.error else f"assert not {call}"
    return "\n".join([*imports, *needs, f"_theorem = {reference}", *assignments, last])


def _reference(theorem: Theorem) -> tuple[list[str], str]:
    """The imports, and the expression, by which a script reaches `theorem`."""
    if THEOREMS.get(theorem.name) is theorem:
        return ["from exactloss.theorems import THEOREMS"], f"THEOREMS[{theorem.name!r}]"
    module = getattr(theorem.conclusion, "__globals__", {})
    is_in_file = os.path.isfile(module.get("__file__") or "")
    if is_in_file and getattr(module.get(theorem.name), "theorem", None) is theorem:
        found = f"load_conjectures({module['__file__']!r})[{theorem.name!r}]"
        return ["from exactloss.theorems import load_conjectures"], found
    return [], f"{theorem.name}.theorem"


def literal(value: Any) -> str:
    """A value as Python source. Long integers go in hex, which Python reads at any length."""
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, Fraction) and max(abs(value.numerator), value.denominator) >> 2000:
        return f"Fraction({value.numerator:#x}, {value.denominator:#x})"
    return repr(value)
