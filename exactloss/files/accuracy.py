"""Which class each row predicts, decided exactly, and how often that is the label."""

import numpy as np

from exactloss.files.batch import Batch
from exactloss.files.options import PROBABILITIES
from exactloss.files.values import Array, Values, signs


def predicted(batch: Batch) -> Array:
    """Of two classes, the second wins a tie, so 0.5 counts as positive. Of more, the first does."""
    values = batch.predictions
    if values.approx.ndim == 1:
        if batch.takes != PROBABILITIES:
            return (values.approx >= 0).astype(np.intp)
        positive = values.approx >= 0.5
        if values.marks is not None:
            near = np.flatnonzero(np.abs(values.approx - 0.5) < 2.0**-48)
            half = Values(Values.of(np.full(len(near), 0.5)).numbers, np.ones(len(near), bool))
            positive[near] = signs(values[near], half) >= 0
        return positive.astype(np.intp)
    if values.approx.shape[1] == 2:
        return (signs(values[:, 1], values[:, 0]) >= 0).astype(np.intp)
    best = _argmax(values.approx)
    return best if values.marks is None else _among_close(values, best)


def _argmax(x: Array) -> Array:
    if x.itemsize >= 4:
        return x.argmax(axis=1)  # type: ignore[no-any-return]
    # NumPy has no vector instructions for narrower floats. Each block here stays in cache.
    step = max(2**16 // x.shape[1], 1)
    blocks = (x[start : start + step].astype(np.float32) for start in range(0, len(x), step))
    return np.concatenate([block.argmax(axis=1) for block in blocks])


def _among_close(values: Values, best: Array) -> Array:
    """Settle the rows in which text that is close to the largest may exceed or equal it."""
    top = values.approx[np.arange(len(best)), best][:, None]
    close = values.approx >= top - (np.abs(top) * 2.0**-48 + 2.0**-1000)
    rows = np.flatnonzero(close.sum(axis=1) > 1)
    close = close[rows]
    best[rows] = close.argmax(axis=1)
    for k in np.flatnonzero(close.any(axis=0)):
        rivals = rows[close[:, k] & (best[rows] != k)]
        best[rivals[signs(values[rivals, k], values[rivals, best[rivals]]) > 0]] = k
    return best


def count_right(batch: Batch) -> tuple[int, int]:
    """(rows predicted right, rows that have one true class). Soft labels have none."""
    labels, guesses = batch.outcomes.labels, predicted(batch)
    if not isinstance(labels, Values):
        return int(np.count_nonzero(guesses == labels)), len(batch)
    t = labels.approx
    if t.ndim == 1:
        return int(np.count_nonzero(t == guesses)), int(np.count_nonzero((t == 0) | (t == 1)))
    hard = ((t == 0) | (t == 1)).all(axis=1)
    right = hard & (t[np.arange(len(t)), guesses] == 1)
    return int(np.count_nonzero(right)), int(np.count_nonzero(hard))
