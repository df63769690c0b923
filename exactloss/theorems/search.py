"""Ways to put many instances to a trial: through Hypothesis, or in batches on every core."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from itertools import islice
from random import Random
from typing import NamedTuple

from exactloss.errors import InvalidInput
from exactloss.strategies import draws, from_choices
from exactloss.strategies.listings import Listing
from exactloss.strategies.space import Instance
from exactloss.theorems.trial import Outcome, Tally, Trial

# About 30 ms of work: far more than handing it to a process costs, and still a smooth progress bar.
BATCH = 200


class Batches(NamedTuple):
    """`size` instances, of which any batch can be made alone from its range of indices."""

    size: int
    make: Callable[[range], Iterable[Instance]]

    def __call__(self, number: int) -> Iterable[Instance]:
        return self.make(range(number * BATCH, min((number + 1) * BATCH, self.size)))


def seeded(trial: Trial, count: int, seed: int, size: int, labels: int) -> Batches:
    """Random instances. A batch has its own generator, so the number of cores changes nothing."""

    def make(indices: range) -> Iterator[Instance]:
        choose = draws.seeded(f"{seed}/{indices.start}")
        return (trial.theorem.instances.draw(choose, size, labels) for _ in indices)

    return Batches(count, make)


def listed(listing: Listing) -> Batches:
    """Every instance of a listing."""
    return Batches(listing.count, lambda indices: map(listing.at, indices))


def in_batches(
    trial: Trial, batches: Batches, workers: int, tally: Tally, report: Callable[[], None]
) -> Instance | None:
    """Add the batches to `tally` in order, as far as the first failing instance, and return it."""
    with closing(_tallies(trial, batches, workers)) as tallies:
        for number, part in enumerate(tallies):
            tally.merge(part)
            report()
            if part.failed:
                return next(islice(batches(number), part.verdicts.total() - 1, None))
    return None


def with_hypothesis(
    trial: Trial,
    count: int,
    seed: int,
    size: int,
    labels: int,
    tally: Tally,
    report: Callable[[], None],
) -> Instance | None:
    """Add up to `count` instances to `tally`. If one fails, return it as Hypothesis shrinks it."""
    import hypothesis
    from hypothesis.errors import Flaky, NoSuchExample, Unsatisfiable

    failures: list[tuple[Instance, Outcome]] = []

    def fails(instance: Instance) -> bool:
        outcome = trial.judge(instance.values)
        if not failures:
            tally.add(outcome)
            report()
        if not outcome.failed or (failures and not outcome.fails_like(failures[0][1])):
            return False
        failures.append((instance, outcome))
        return True

    settings = hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        verbosity=hypothesis.Verbosity.quiet,
    )
    instances = from_choices(lambda choose: trial.theorem.instances.draw(choose, size, labels))
    with suppress(NoSuchExample, Unsatisfiable, Flaky):
        hypothesis.find(instances, fails, settings=settings, random=Random(seed))
    return failures[-1][0] if failures else None


def available_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _tallies(trial: Trial, batches: Batches, workers: int) -> Generator[Tally, None, None]:
    numbers = range(-(-batches.size // BATCH))
    workers = min(workers, len(numbers))
    if workers <= 1 or not _can_fork():
        yield from (trial.tally(batches(number)) for number in numbers)
        return
    # Forked workers inherit the trial. Its lambdas, and a user's closures, cannot be pickled.
    pool = ProcessPoolExecutor(
        workers, multiprocessing.get_context("fork"), _start_worker, (trial, batches)
    )
    try:
        pending: deque[Future[Tally]] = deque()
        for number in numbers:
            pending.append(pool.submit(_work, number))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    except BrokenProcessPool:
        raise InvalidInput(
            f"{trial.theorem.name}: a worker process died; try again with one worker"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _can_fork() -> bool:
    is_daemon = multiprocessing.current_process().daemon
    return "fork" in multiprocessing.get_all_start_methods() and not is_daemon


_job: tuple[Trial, Batches]  # set in worker processes only


def _start_worker(trial: Trial, batches: Batches) -> None:
    global _job
    _job = trial, batches
    # Ctrl-C ends a worker at once and in silence. The parent reports it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(number: int) -> Tally:
    trial, batches = _job
    return trial.tally(batches(number))
