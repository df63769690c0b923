"""Run in IEEE's default floating-point mode, whatever mode the caller has set.

`torch.set_flush_denormal(True)`, or loading any library built with fast-math, makes the processor
read subnormals as zero in every comparison, cast and operation. Every bound in this package assumes
gradual underflow and rounding to nearest, so each entry point restores both while it runs.
"""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_SMALLEST_NORMAL = sys.float_info.min
_EPSILON = sys.float_info.epsilon


def _is_standard() -> bool:
    keeps_subnormals = _SMALLEST_NORMAL / 2 * 2 == _SMALLEST_NORMAL
    rounds_to_nearest = 1 + _EPSILON / 4 == 1 and 1 - _EPSILON / 8 == 1
    return keeps_subnormals and rounds_to_nearest


@contextmanager
def _default_environment() -> Iterator[None]:
    if sys.platform == "win32":
        control = ctypes.cdll.ucrtbase._controlfp
        denormal_and_rounding_bits = 0x03000300
        previous = control(0, 0)
        control(0, denormal_and_rounding_bits)
        try:
            yield
        finally:
            control(previous, denormal_and_rounding_bits)
    else:
        libc = ctypes.CDLL(None)
        default = ctypes.c_void_p(-1)  # FE_DFL_ENV in glibc and musl
        if sys.platform == "darwin":
            default = ctypes.cast(libc._FE_DFL_ENV, ctypes.c_void_p)
        saved = ctypes.create_string_buffer(1024)  # larger than any platform's fenv_t
        libc.fegetenv(saved)
        libc.fesetenv(default)
        try:
            yield
        finally:
            libc.fesetenv(saved)


def standard_floats(function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` run with subnormals kept and rounding to nearest, on the calling thread."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        if _is_standard():
            return function(*args, **kwargs)
        with _default_environment():
            if not _is_standard():
                raise FloatingPointError(
                    "this thread flushes subnormals to zero or does not round to nearest, and "
                    "the mode cannot be changed on this platform; switch it off before the call"
                )
            return function(*args, **kwargs)

    return guarded
