"""Turn rows of logits into a case of any kind, format and supported size."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactloss.auditing.case import Case
from exactloss.auditing.spec import Array, Spec


class Drafter:
    """Makes the cases of one regime, from a random stream that no other regime disturbs."""

    def __init__(self, spec: Spec, regime: str) -> None:
        self.spec, self.regime = spec, regime
        self.random = np.random.default_rng([spec.seed, zlib.crc32(regime.encode())])

    def width(self, wanted: int) -> int:
        """The supported number of classes that stands in for this one."""
        return self.spec.classes.nearest(wanted)

    def noise(self, rows: int, classes: int, scale: float = 1.0) -> Array:
        """Normal logits, at a supported number of classes. Wide rows repeat a few values."""
        width = self.width(classes)
        values = scale * self.random.standard_normal((rows, min(width, 16)))
        return values[:, np.arange(width) * values.shape[1] // width]

    def labels(self, logits: Array) -> Array:
        """A random label for each row."""
        return self.random.integers(logits.shape[1], size=len(logits))

    def from_logits(
        self, logits: ArrayLike, labels: ArrayLike, pattern: str = "", /, **options: Any
    ) -> Case:
        """The case whose predictions are those of these logits.

        Probabilities are kept off 0, 1 and the subnormals unless a logit is −inf, so that each
        regime tests one thing.
        """
        spec, rows = self.spec, np.atleast_2d(np.asarray(logits, np.float64))
        if spec.kind.logits:
            return self.case(
                rows[:, 1] - rows[:, 0] if spec.kind.binary else rows, labels, pattern, **options
            )
        terms = np.exp(rows - rows.max(axis=1, keepdims=True))
        p = terms / terms.sum(axis=1, keepdims=True)
        grid = spec.grid
        floor = max(
            2.0**grid.emin * min(1, 16 / rows.shape[1]), 2.0 ** (grid.emin - grid.precision + 1)
        )
        masked = np.isinf(rows)
        alone = masked.sum(axis=1, keepdims=True) == rows.shape[1] - 1
        p = np.where(masked | alone, p, np.clip(p, floor, 1 - 2.0**-grid.precision))
        return self.case(p[:, 1] if spec.kind.binary else p, labels, pattern, **options)

    def case(
        self, predictions: ArrayLike, labels: ArrayLike, pattern: str = "", /, **options: Any
    ) -> Case:
        """The case with these predictions, its rows repeated up to a supported number."""
        snapped = self.spec.snap(predictions)
        rows = np.arange(self.spec.rows.nearest(len(snapped))) % len(snapped)
        indices = np.broadcast_to(np.asarray(labels, np.int64), len(snapped))[rows]
        if "sample_weight" in options:
            options["sample_weight"] = self.spec.snap(options["sample_weight"])[rows]
        if "class_weight" in options:
            options["class_weight"] = self.spec.snap(options["class_weight"])
        return Case(self.spec.kind, snapped[rows], indices, options, self.regime, pattern)

    def margin_row(self, margin: float, label: int, classes: int = 2) -> Array:
        """A row whose largest logit is 0, and whose label leads all the others by `margin`."""
        row = np.full(self.width(classes), -max(margin, 0.0))
        row[label] = min(margin, 0.0)
        return row
