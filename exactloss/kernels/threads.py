"""One pool of threads for all kernels. Numba's own survives neither a fork nor two callers."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import TypeVar

from exactloss.errors import InvalidInput
from exactloss.numbers.environment import standard_floats

T = TypeVar("T")
R = TypeVar("R")

THREADS_VARIABLE = "EXACTLOSS_THREADS"


def thread_count() -> int:
    """The value of EXACTLOSS_THREADS, or else the number of usable cores."""
    if setting := os.environ.get(THREADS_VARIABLE):
        if not (setting.isdecimal() and 1 <= int(setting) <= 4096):
            raise InvalidInput(f"{THREADS_VARIABLE}: {setting!r} is not a number from 1 to 4096")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="exactloss")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run_all(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`list(map(function, items))` on all threads. Of several errors, the earliest is raised."""
    tasks = list(items)
    if len(tasks) < 2 or (threads := thread_count()) == 1:
        return [function(task) for task in tasks]
    results: dict[int, R] = {}
    errors: dict[int, BaseException] = {}
    queue, lock = enumerate(tasks), threading.Lock()

    @standard_floats
    def work() -> None:
        while not errors:
            with lock:
                claimed = next(queue, None)
            if claimed is None:
                return
            try:
                results[claimed[0]] = function(claimed[1])
            except BaseException as error:
                errors[claimed[0]] = error

    # The caller works too and waits only for helpers that started, so calls can nest.
    helpers = []
    with suppress(RuntimeError):  # no thread starts while the interpreter shuts down
        for _ in range(min(threads, len(tasks)) - 1):
            helpers.append(_pool(threads - 1).submit(work))
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    if errors:
        raise errors[min(errors)]
    return [results[i] for i in range(len(tasks))]
