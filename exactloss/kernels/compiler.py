"""How kernels are compiled: serial, without the GIL, and never with fast-math."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])
Array = NDArray[Any]

# fastmath is explicit because a helper would otherwise inherit it from its first caller.
_OPTIONS = {"fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads a kernel without first importing all of Numba's compiler, which takes a quarter second.

    A cached kernel needs only the runtime. This leans on Numba's internals, so it is used only with
    the releases that it is tested on.
    """

    RELEASES = ((0, 68),)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: F) -> F:
    """Compile an entry point, cached on disk if there is anywhere to write."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):
        if numba.version_info.short in _QuickCache.RELEASES:
            compiled._cache = _QuickCache(function)
        else:
            compiled.enable_caching()
    return cast(F, compiled)


def inline(function: F) -> F:
    """Compile a helper into its callers, so that their loops can be vectorised."""
    return cast(F, numba.njit(forceinline=True, **_OPTIONS)(function))


def frozen(array: Array) -> Array:
    """A read-only, contiguous view or copy: the one array type that inputs are compiled for."""
    flags = array.flags
    view = array.view() if flags.c_contiguous and flags.aligned else np.array(array, order="C")
    view.setflags(write=False)
    return view
