"""Settle what is being audited, from a caller's arguments and a built-in target's defaults."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from exactloss.auditing.assessment import Assessment, required_grade
from exactloss.auditing.convention import Convention
from exactloss.auditing.reports.code import Reference, Script
from exactloss.auditing.spec import make_spec
from exactloss.auditing.targets.frameworks import open_framework
from exactloss.auditing.targets.loading import find_builtin, load_function
from exactloss.auditing.targets.target import Function, Gradient, Target
from exactloss.auditing.witnesses import Writer
from exactloss.errors import InvalidInput


def checked_convention(convention: object) -> Convention:
    """A caller's `convention`, where None declares nothing."""
    if not isinstance(convention, Convention | None):
        raise InvalidInput(f"convention: give a Convention(...), not a {type(convention).__name__}")
    return convention or Convention()


def _function(argument: str, given: object) -> Function:
    function = load_function(given) if isinstance(given, str) else given
    if not callable(function):
        raise InvalidInput(
            f"{argument}: a {type(given).__name__} is not a function or the name of one"
        )
    return function


def prepare(
    fn: Function | str,
    *,
    takes: str | None = None,
    dtype: object = None,
    precision: object = None,
    framework: str = "numpy",
    device: object = None,
    options: Iterable[str] | None = None,
    grad: Gradient | str = None,
    convention: Convention | None = None,
    require: str = "stable",
    **limits: Any,
) -> Assessment:
    """An assessment whose writer holds the live target. `limits` are the sizes and the seed."""
    name = fn if isinstance(fn, str) else getattr(fn, "__qualname__", type(fn).__name__)
    builtin = find_builtin(fn, takes) if isinstance(fn, str) and ":" not in fn else None
    if builtin:
        fn = name = builtin.name
        takes, framework = builtin.takes, builtin.framework
        options = builtin.options if options is None else options
        dtype = dtype or ("float32" if "float32" in builtin.dtypes else builtin.dtypes[0])
        limits["max_classes"] = limits.get("max_classes") or builtin.max_classes
    spec = make_spec(takes, dtype or "float32", precision, options or (), **limits)
    if builtin:
        if spec.dtype.name not in builtin.dtypes:
            raise InvalidInput(
                f"dtype: {name} works in {', '.join(builtin.dtypes)}, not {spec.dtype.name}"
            )
        for option in sorted(set(spec.options) - set(builtin.options)):
            raise InvalidInput(f"options: {name} does not take {option}")
        convention = builtin.convention_in(spec.dtype.name) if convention is None else convention
    convention = checked_convention(convention)
    if framework == "jax" and not spec.kind.logits:  # XLA flushes, whatever the function does.
        convention = replace(convention, flush_subnormals=True)
    grade = required_grade(require)
    target = Target(
        builtin.function if builtin else _function("fn", fn),
        None if grad is None else False if grad is False else _function("grad", grad),
        open_framework(framework, spec, device),
    )
    script = Script(
        spec,
        Reference.to(fn, "loss"),
        Reference.to(grad, "gradient") if grad else None,
        framework,
        None if device is None else str(device),
    )
    libraries = builtin.needs if builtin else ()
    return Assessment(
        name.rpartition("<locals>.")[2],
        Writer(script, target),
        convention,
        grade,
        libraries=libraries,
    )
