"""Make a failing case smaller and plainer while it goes on failing in the same way."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from exactloss.auditing.case import Case
from exactloss.auditing.grading import Outcome
from exactloss.auditing.spec import Array, Spec

# Each trial calls the target, so both their number and their total size are limited.
_MOST_TRIALS, _MOST_ENTRIES = 120, 2**22


def shrink(start: Outcome, spec: Spec, attempt: Callable[[Case], Outcome | None]) -> Outcome:
    """Take simpler cases greedily. `attempt` gives None for one that does not fail alike."""
    best, seen, entries = start, {start.case.fingerprint}, 0
    improved = True
    while improved:
        improved = False
        for case in _simpler(best, spec):
            if case.fingerprint in seen or not _is_valid(case, spec):
                continue
            seen.add(case.fingerprint)
            entries += case.predictions.size
            if len(seen) > _MOST_TRIALS or entries > _MOST_ENTRIES:
                return best
            if outcome := attempt(case):
                best, improved = outcome, True
                break
    return best


def _is_valid(case: Case, spec: Spec) -> bool:
    if case.rows not in spec.rows or case.classes not in spec.classes or not case.weights.any():
        return False
    values = case.values.reshape(case.rows, -1)
    if case.kind.logits:
        return bool(np.isfinite(values.max(axis=1)).all())
    return bool(
        ((values >= 0) & (values <= 1)).all() and (case.kind.binary or values.any(axis=1).all())
    )


def _simpler(outcome: Outcome, spec: Spec) -> Iterator[Case]:
    case = outcome.case
    for name in case.options:
        if name != "ignore_index" or case.counted.all():
            yield replace(case, options={k: v for k, v in case.options.items() if k != name})
    if case.rows > 1:
        yield _with_rows(case, np.full(spec.rows.nearest(1), outcome.row))
    for kept in _subsets(case.rows, 1):
        yield _with_rows(case, kept)
    if not case.kind.binary and "labels" not in case.options:
        for kept in _subsets(case.classes, 2):
            yield _with_classes(case, np.union1d(kept, case.columns), spec)
    yield from _plainer(case, spec)


def _subsets(size: int, least: int) -> Iterator[Array]:
    """Both ends, either half, every other one, and then all but one."""
    every = np.arange(size)
    subsets = [np.unique([0, size - 1]), every[: size // 2], every[size // 2 :], every[::2]]
    subsets += [np.delete(every, index) for index in range(size if size <= 12 else 0)]
    return (subset for subset in subsets if least <= len(subset) < size)


def _with_rows(case: Case, kept: Array) -> Case:
    options = {k: v[kept] if k == "sample_weight" else v for k, v in case.options.items()}
    return replace(
        case, predictions=case.predictions[kept], labels=case.labels[kept], options=options
    )


def _with_classes(case: Case, kept: Array, spec: Spec) -> Case:
    values = case.values[:, kept]
    if not case.kind.logits:  # Each row keeps its sum.
        shares = values.sum(axis=1, keepdims=True) / case.values.sum(axis=1, keepdims=True)
        values = values / np.where(shares > 0, shares, 1)
    options = {k: v[kept] if k == "class_weight" else v for k, v in case.options.items()}
    labels = np.where(case.counted, np.searchsorted(kept, case.labels), case.labels)
    return replace(case, predictions=spec.snap(values), labels=labels, options=options)


def _plainer(case: Case, spec: Spec) -> Iterator[Case]:
    """Whole numbers, few digits, and zeros."""
    values = case.values
    distinct, places = np.unique(values, return_inverse=True)
    versions = [np.round(values)] if case.kind.logits else []
    if len(distinct) <= 1000:
        for digits in (0, 1, 2):
            short = np.array([float(f"{value:.{digits}e}") for value in distinct])
            versions.append(short[places].reshape(values.shape))
    for version in versions:
        if case.kind.name == "probabilities":
            top = np.arange(case.rows), values.argmax(axis=1)
            version[top] += values.sum(axis=1) - version.sum(axis=1)
        if len(repr(version.ravel()[:50].tolist())) < len(repr(values.ravel()[:50].tolist())):
            yield replace(case, predictions=spec.snap(version))
    if case.kind.logits and values.size <= 12:
        for index in np.flatnonzero(values):
            zeroed = case.predictions.copy()
            zeroed.flat[index] = 0
            yield replace(case, predictions=zeroed)
