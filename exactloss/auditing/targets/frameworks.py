"""Array libraries: how to hand each an array, and how to differentiate in it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any

import numpy as np

from exactloss.auditing.spec import Array, Spec
from exactloss.errors import InvalidInput

_DISTRIBUTIONS = {"sklearn": "scikit-learn"}
Pullback = Callable[[Array], Any]


def require(module: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InvalidInput(f"{error}; install it with: {install_command(module)}") from None


def install_command(*modules: str) -> str:
    """The command that provides these top-level modules."""
    return "pip install " + " ".join(distribution(module) for module in modules)


def distribution(module: str) -> str:
    """The name that a module is installed under."""
    return _DISTRIBUTIONS.get(module, module)


class NumPy:
    """The base of the others. It has no autodiff."""

    def __init__(self, spec: Spec, device: str | None) -> None:
        if device not in (None, "cpu"):
            raise InvalidInput(f"device: {device!r} needs framework 'torch' or 'jax'")

    def context(self) -> AbstractContextManager[Any]:
        """What every call runs inside."""
        return nullcontext()

    def array(self, values: Array) -> Any:
        """A copy with the same bits, which the target is free to spoil."""
        return values.copy()

    def pullback(self, function: Callable[[Any], Any], x: Any) -> Pullback | None:
        """From upstream weights to the gradient, or None if `function` is opaque to autodiff."""
        return None


class Torch(NumPy):
    def __init__(self, spec: Spec, device: str | None) -> None:
        self.torch = require("torch")
        try:
            self.device = self.torch.zeros(1, device=device or "cpu").device
        except (RuntimeError, AssertionError, ImportError) as error:
            raise InvalidInput(f"device: torch cannot use {device!r}: {error}") from None

    def array(self, values: Array) -> Any:
        bits = values.view(f"int{8 * values.itemsize}").copy()
        return (
            self.torch.from_numpy(bits).view(getattr(self.torch, values.dtype.name)).to(self.device)
        )

    def pullback(self, function: Callable[[Any], Any], x: Any) -> Pullback | None:
        with self.torch.enable_grad():
            try:
                loss = function(x.requires_grad_().clone())
            except RuntimeError as error:
                if "requires grad" in str(error) or "automatic differentiation" in str(error):
                    return None  # It converts to NumPy, or writes through `out=`.
                raise
        if not getattr(loss, "requires_grad", False):
            return None
        return lambda upstream: self.torch.autograd.grad(
            loss, x, self.torch.from_numpy(upstream).to(loss).reshape(loss.shape)
        )[0]


class Jax(NumPy):
    def __init__(self, spec: Spec, device: str | None) -> None:
        self.jax = require("jax")
        self.wide = "float64" in (spec.dtype.name, spec.precision.name)
        platform, _, index = (device or "").partition(":")
        try:
            self.device = self.jax.devices(platform or None)[int(index or 0)]
        except (RuntimeError, ValueError, IndexError) as error:
            raise InvalidInput(f"device: JAX cannot use {device!r}: {error}") from None

    def context(self) -> AbstractContextManager[Any]:
        return self.jax.enable_x64(True) if self.wide else nullcontext()

    def array(self, values: Array) -> Any:
        return self.jax.device_put(values.copy(), self.device)

    def pullback(self, function: Callable[[Any], Any], x: Any) -> Pullback | None:
        try:
            loss, backward = self.jax.vjp(function, x)
        except self.jax.errors.JAXTypeError:  # It leaves JAX for Python or NumPy.
            return None
        return lambda upstream: backward(np.reshape(upstream, loss.shape).astype(loss.dtype))[0]


FRAMEWORKS = {"numpy": NumPy, "torch": Torch, "jax": Jax}


def open_framework(name: str, spec: Spec, device: object) -> NumPy:
    """The framework with this name, ready to use the device."""
    if name not in FRAMEWORKS:
        raise InvalidInput(f"framework: {name!r} is not one of {', '.join(FRAMEWORKS)}")
    return FRAMEWORKS[name](spec, None if device is None else str(device))
