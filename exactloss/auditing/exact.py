"""The exact answers to a case, from the array functions."""

from typing import Any, NamedTuple

import numpy as np

from exactloss import losses
from exactloss.auditing.case import Case, per_case
from exactloss.auditing.spec import Array

_WEIGHTS = ("sample_weight", "class_weight", "pos_weight", "ignore_index", "label_smoothing")


class Question(NamedTuple):
    """The arguments of an array function that a convention may set as well as a case."""

    reduction: str = "mean"
    unit: str = "nats"
    clip: float | None = None
    renormalize: bool = False


def _by_label(case: Case, question: Question) -> bool:
    """Only the label's probability matters, so the rest of the row need not sum to 1."""
    return not (case.kind.binary or case.kind.logits or question.renormalize)


def _ask(case: Case, question: Question, gradient: bool, **more: Any) -> Any:
    more |= {name: case.options[name] for name in _WEIGHTS if name in case.options}
    more |= {"reduction": question.reduction, "unit": question.unit}
    function: Any
    if case.kind.logits:
        if case.kind.binary:
            function = (
                losses.sigmoid_cross_entropy_grad if gradient else losses.sigmoid_cross_entropy
            )
        else:
            function = (
                losses.softmax_cross_entropy_grad if gradient else losses.softmax_cross_entropy
            )
        return function(case.predictions, case.labels, **more)
    function = losses.log_loss_grad if gradient else losses.log_loss
    more["clip"] = question.clip
    if _by_label(case, question):
        return function(np.ones(case.rows, np.int64), case.at_label, **more)
    renormalize = question.renormalize and not case.kind.binary
    return function(case.columns, case.predictions, renormalize=renormalize, **more)


@per_case
def loss(case: Case, question: Question) -> Any:
    """A `Loss`, or one for each row."""
    return _ask(case, question, gradient=False)


@per_case
def rounded(case: Case, question: Question, dtype: str = "float64") -> Array:
    """The loss rounded once to `dtype`, and held in float64."""
    return np.asarray(loss(case, question).round(dtype)).astype(np.float64)


@per_case
def residual(case: Case, question: Question) -> Array:
    """The float64 nearest to the loss, less the loss, in ulps."""
    nearest = rounded(case, question)
    observed = nearest if nearest.ndim else float(nearest)
    return np.asarray(loss(case, question).ulp_error(observed, "float64", bits=20))


def row_losses(case: Case, renormalize: bool = False) -> Array:
    """Each row's weighted loss in nats, to the nearest float64."""
    return rounded(case, Question("none", renormalize=renormalize))


def upstream_weights(case: Case, per_row: bool) -> Array:
    """The derivative that autodiff is given for the result: not 1, and uneven from row to row."""
    return np.resize([0.75, 2, 0.25, 0, 1.5], case.rows) if per_row else np.array(0.75)


@per_case
def gradient(case: Case, question: Question, weighted: bool, dtype: str = "float64") -> Array:
    """The gradient rounded once to `dtype`, under the upstream weights if `weighted`."""
    upstream = upstream_weights(case, question.reduction == "none").tolist() if weighted else None
    more = {"upstream": np.array(upstream) if isinstance(upstream, list) else upstream}
    entries = _ask(case, question, gradient=True, dtype=dtype, **(more if weighted else {}))
    if not _by_label(case, question):
        return np.asarray(entries).astype(np.float64)
    whole = np.zeros(case.predictions.shape)
    whole[np.arange(case.rows), case.columns] = entries
    return whole


def has_gradient(case: Case) -> bool:
    """A gradient exists only where every row's loss is finite, and some row counts."""
    smoothed_mask = bool(case.options.get("label_smoothing")) and case.has_edges
    return bool(case.weights.any()) and not case.ruled_out.any() and not smoothed_mask
