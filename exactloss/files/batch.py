"""Some rows of a predictions file, ready for an array function."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from exactloss.errors import InvalidInput, InvalidRow
from exactloss.files.columns import Column
from exactloss.files.layout import Layout
from exactloss.files.options import LOGITS, PROBABILITIES
from exactloss.files.table import Field, Places
from exactloss.files.values import Array, Rows, Values
from exactloss.losses import log_loss, nll_loss, sigmoid_cross_entropy, softmax_cross_entropy


@dataclass(frozen=True)
class Outcomes:
    """What was observed: class indices, or target probabilities shaped like the predictions."""

    labels: Array | Values
    tokens: Column | None
    places: Places
    weights: Values | None
    weight_places: Places

    def __len__(self) -> int:
        return len(self.places.numbers)

    def __getitem__(self, rows: Rows) -> Outcomes:
        weights = None if self.weights is None else self.weights[rows]
        tokens = None if self.tokens is None else self.tokens[rows]
        places = self.places[rows]
        return Outcomes(self.labels[rows], tokens, places, weights, self.weight_places[rows])

    def targets(self, classes: int) -> Values:
        """The target probabilities, one-hot if the labels are indices. One column may be left."""
        if isinstance(self.labels, Values):
            return self.labels
        return Values.of((self.labels[:, None] == np.arange(classes)).astype(float))


@dataclass(frozen=True)
class Batch:
    """`predictions` has a column for each class, or no second axis if it is for class 1 of two."""

    layout: Layout
    predictions: Values
    outcomes: Outcomes
    places: Places
    ids: Column | None
    share: float

    @property
    def takes(self) -> str:
        return self.layout.takes

    def __len__(self) -> int:
        return len(self.outcomes)

    def __getitem__(self, rows: Rows) -> Batch:
        ids = None if self.ids is None else self.ids[rows]
        parts = self.predictions[rows], self.outcomes[rows], self.places[rows]
        return Batch(self.layout, *parts, ids, self.share)

    def loss(self, reduction: str = "sum", clip: object = None, renormalize: bool = False) -> Any:
        """What the array function for these predictions returns. Errors name file and line."""
        outcomes, predictions = self.outcomes, self.predictions.numbers
        labels = outcomes.labels.numbers if isinstance(outcomes.labels, Values) else outcomes.labels
        weights = None if outcomes.weights is None else outcomes.weights.numbers
        shared: dict[str, Any] = {"sample_weight": weights, "reduction": reduction}
        try:
            if self.takes == PROBABILITIES:
                return log_loss(labels, predictions, clip=clip, renormalize=renormalize, **shared)
            if clip is not None or renormalize:
                raise InvalidInput(f"clip= and renormalize=True do not apply to {self.takes}")
            if self.takes != LOGITS:
                return nll_loss(predictions, labels, **shared)
            if len(predictions.shape) == 1:
                return sigmoid_cross_entropy(predictions, labels, **shared)
            return softmax_cross_entropy(predictions, labels, **shared)
        except InvalidRow as error:
            raise self._restated(error) from None

    def _restated(self, error: InvalidRow) -> InvalidInput:
        row = int(np.ravel(error.row)[0])
        if error.argument in ("y_true", "labels"):
            return _in_file(self.outcomes.places.name(row), self.layout.labels, error.cause)
        if error.argument == "sample_weight":
            return InvalidInput(f"{self.outcomes.weight_places.name(row)}, weight: {error.cause}")
        cause = error.cause.replace("use softmax_cross_entropy", _AS_LOGITS)
        approx = self.predictions.approx[row]
        if self.takes == PROBABILITIES and np.any(
            ((approx < 0) | (approx > 1)) & np.isfinite(approx)
        ):
            cause += f"; for logits, {_AS_LOGITS}"
        return _in_file(self.places.name(row), self.layout.predictions, cause)


_AS_LOGITS = 'give takes="logits"'


def _in_file(place: str, fields: Sequence[Field], cause: str) -> InvalidInput:
    """An array function counts columns, and a file names them."""
    if len(fields) == 1:
        return InvalidInput(f"{place}, column {fields[0].name!r}: {cause}")
    if match := re.search(r" in column (\d+)", cause):
        place += f", column {fields[int(match[1])].name!r}"
        cause = cause.replace(match[0], "")
    return InvalidInput(f"{place}: {cause}")
