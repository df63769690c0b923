"""A predictions file with its labels, read a batch at a time and as often as needed."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exactloss.errors import InvalidInput
from exactloss.files import names
from exactloss.files.batch import Batch, Outcomes
from exactloss.files.choice import matching, named, titles
from exactloss.files.formats import open_table
from exactloss.files.join import Join, choose_ids, join
from exactloss.files.labels import SortedNames, target_values
from exactloss.files.layout import choose_layout, is_ignored, one_per_row
from exactloss.files.options import PROBABILITIES, Options
from exactloss.files.spelling import Notation, folded, quoted
from exactloss.files.table import Chunk, Field, Table, aligned
from exactloss.files.values import Array, Values
from exactloss.numbers.environment import standard_floats

if TYPE_CHECKING:
    import polars as pl

Path = str | os.PathLike[str]
UNLABELLED, IGNORED = "predictions whose id has no label", "rows with the ignored label"


class Arrays(NamedTuple):
    """A whole file as floats, shaped for the array functions. Text is within an ulp."""

    labels: Array
    predictions: Array
    weights: Array | None


def read_predictions(path: Path, **options: Any) -> Predictions:
    """Open a file of any size, or "-" for standard input, and choose its columns.

    The keywords are the fields of `Options`, and mean what the flags of the same names do.
    """
    return read_all([path], Options(**options))[0]


def read_all(paths: Sequence[Path], options: Options) -> list[Predictions]:
    """Several files, which share one file of labels if there is one."""
    if [*paths, options.truth].count("-") > 1:
        raise InvalidInput("standard input can be read as one file only")
    truth = None if options.truth is None else open_table(options.truth, options)
    return [Predictions(path, open_table(path, options), copy(truth), options) for path in paths]


class Predictions:
    """What `read_predictions` returns. Rows are read, and so checked, only when they are used."""

    def __init__(self, path: Path, table: Table, truth: Table | None, options: Options) -> None:
        self.path = os.fspath(path)
        self._table, self._truth, self._options = table, truth or table, options
        self._ids = choose_ids(table, self._truth, options)
        weights = self._weight_column()
        self._layout = choose_layout(table, self._truth, [*(self._ids or ()), *weights], options)
        self._weights = [one_per_row(field, self._layout.predictions[0]) for field in weights]
        if any(field.width for field in self._weights) or len(weights) > 1:
            raise table.source.error("weight= must be one number for each row")
        if options.ignore_label is not None and (self._layout.has_target_rows or not self.labelled):
            raise table.source.error("ignore_label= needs a single column of labels")
        self._ignored = 0

    def _weight_column(self) -> list[Field]:
        name = self._options.weight
        self._weighs_truth = name is not None and bool(matching(self._truth, name))
        return named(self._truth if self._weighs_truth else self._table, [name] if name else [])

    def __repr__(self) -> str:
        return f"<Predictions of {self.name}: {'; '.join(self.choices)}>"

    @property
    def name(self) -> str:
        return self._table.source.name

    @property
    def size(self) -> int:
        """In bytes."""
        return self._table.source.size

    @property
    def takes(self) -> str:
        return self._layout.takes

    @property
    def labelled(self) -> bool:
        """False for a file that gives only the log-probability of each observed token."""
        return bool(self._layout.labels)

    @property
    def has_target_rows(self) -> bool:
        """Whether labels come as one-hot or soft rows."""
        return self._layout.has_target_rows

    @property
    def sources(self) -> list[Path]:
        return [self._table.source.path, self._truth.source.path]

    @property
    def weighted(self) -> bool:
        return bool(self._weights)

    @property
    def classes(self) -> Sequence[str]:
        """The names of the classes, in the order of label indices and prediction columns."""
        return self._layout.classes.names

    @property
    def columns(self) -> dict[str, list[str]]:
        """The names of the columns in use: label, prob, weight, token and id."""
        layout, ids = self._layout, dict.fromkeys(field.name for field in self._ids or ())
        parts = {"label": layout.labels, "prob": layout.predictions, "weight": self._weights}
        parts["token"] = [layout.tokens] if layout.tokens else []
        return {key: [field.name for field in parts[key]] for key in parts} | {"id": list(ids)}

    @property
    def choices(self) -> list[str]:
        """How the file is read, in words."""
        layout, table, truth = self._layout, self._table, self._truth
        first = layout.predictions[0]
        said = [f"{self.takes} from {titles(layout.predictions)}"]
        if first.width:
            said[0] += f", {first.width:,} classes"
        elif len(layout.predictions) == 1:
            meant = (
                f"the label {quoted(self.classes[1:])}" if self.labelled else "what was observed"
            )
            said[0] += f", for {meant}"
        if isinstance(layout.classes, SortedNames):
            said[0] += f", in sorted order: {quoted(self.classes)}"
        if self.labelled:
            said.append(f"labels from {titles(layout.labels)}")
        if truth is not table:
            order = f"joined on {titles(self._ids[1:])}" if self._ids else "matched by position"
            said[-1] += f" in {truth.source.name}, {order}"
        if self._weights:
            said.append(f"weights from {titles(self._weights)}")
        elif unused := [field for field in truth.fields if names.is_weight(field.name)]:
            said.append(f"{titles(unused)} is not used")
        if self._options.read_as != "exact":
            said.append(f"text is rounded to {self._options.read_as}")
        others = [] if truth is table else [f"in {truth.source.name}, {n}" for n in truth.notes]
        return said + table.notes + others

    @property
    def skipped(self) -> dict[str, int]:
        """What the last pass over the file left out, and how many of each."""
        counts = Counter({IGNORED: self._ignored}) + self._table.skipped
        if self._truth is not self._table:
            counts += self._truth.skipped
        if self._join:
            counts[UNLABELLED] = int(np.count_nonzero(~self._join.labelled))
        return dict(+counts)

    # Reading

    @property
    def _truth_fields(self) -> list[Field]:
        tokens = [self._layout.tokens] if self._layout.tokens else []
        return [*self._layout.labels, *tokens, *self._weights * self._weighs_truth]

    @property
    def _own_fields(self) -> list[Field]:
        return [*self._weights * (not self._weighs_truth), *(self._ids or ())[:1]]

    @cached_property
    def _join(self) -> Join | None:
        if self._ids is None:
            return None
        if self._truth is self._table:
            whole = self._table.whole(self._own_fields + self._truth_fields)
            return join(whole, whole, self._ids)
        truth = self._truth.whole([self._ids[1], *self._truth_fields])
        return join(self._table.whole(self._own_fields), truth, self._ids)

    def _chunks(self) -> Iterator[Sequence[Chunk]]:
        """Equally long chunks of the predictions' file and of the labels'."""
        fields = [*self._layout.predictions, *self._own_fields]
        if self._truth is self._table:
            _ = self._join  # ids are checked even where there is nothing to join
            for chunk in self._table.chunks(fields + self._truth_fields):
                yield chunk, chunk
        elif self._join is None:
            streams = self._table.chunks(fields), self._truth.chunks(self._truth_fields)
            yield from aligned(streams, [self.name, self._truth.source.name])
        else:
            seen = done = 0
            for chunk in self._table.chunks(fields):
                labelled = self._join.labelled[seen : (seen := seen + len(chunk))]
                chunk = chunk if labelled.all() else chunk[np.flatnonzero(labelled)]
                yield chunk, self._join.truth[done : (done := done + len(chunk))]

    def _notation(self, table: Table) -> Notation:
        return Notation(table.mark, self._options.read_as)

    def _values(self, table: Table, chunk: Chunk, fields: Sequence[Field]) -> Values:
        return chunk.values(fields, lambda column: column.values(self._notation(table)))

    def _outcomes(self, own: Chunk, truth: Chunk) -> Outcomes:
        layout, notation = self._layout, self._notation(self._truth)
        labels: Array | Values = np.zeros(len(own), np.intp)
        if layout.has_target_rows:
            labels = truth.values(layout.labels, lambda column: target_values(column, notation))
        elif layout.labels:
            with truth.reading(layout.labels[0]) as column:
                labels = layout.classes.read(column, notation)
        table, chunk = (self._truth, truth) if self._weighs_truth else (self._table, own)
        weights = self._values(table, chunk, self._weights) if self._weights else None
        tokens = truth.columns[layout.tokens] if layout.tokens else None
        return Outcomes(labels, tokens, truth.places, weights, chunk.places)

    def _counted(self, truth: Chunk) -> Array | None:
        """The rows whose label is not the ignored one, unless that is all of them."""
        if self._options.ignore_label is None:
            return None
        cells, codes = truth.columns[self._layout.labels[0]].distinct()
        ignored = np.array([is_ignored(cell, self._options) for cell in cells], bool)
        return np.flatnonzero(~ignored[codes]) if ignored.any() else None

    @standard_floats
    def _batch(self, own: Chunk, truth: Chunk) -> Batch:
        outcomes = self._outcomes(own, truth)
        values = self._values(self._table, own, self._layout.predictions)
        values = values if self.labelled else values[:, None]
        ids = own.columns[self._ids[0]] if self._ids else None
        return Batch(self._layout, values, outcomes, own.places, ids, own.share)

    def batches(self) -> Iterator[Batch]:
        """Every row that counts, in the file's order and in bounded memory."""
        self._ignored, total = 0, 0.0
        for own, truth in self._chunks():
            if len(own) and (rows := self._counted(truth)) is not None:
                self._ignored += len(own) - len(rows)
                own, truth = own[rows], truth[rows]
            if len(own):
                yield (batch := self._batch(own, truth))
                if self._layout.tokens:
                    total += float(np.maximum(batch.predictions.approx.astype(float), -1e200).sum())
        if self._layout.tokens:
            _check_no_total(batch[-1:], total)

    def outcomes_by_id(self) -> tuple[pl.Series, Outcomes]:
        """The sorted ids of a file that has some, and what was observed for each."""
        joined = self._join
        assert joined is not None
        order = joined.ids.arg_sort().to_numpy()
        if (rows := self._counted(joined.truth[order])) is not None:
            order = order[rows]
        return joined.ids[order], self._outcomes(joined.own[order], joined.truth[order])

    def arrays(self) -> Arrays:
        """The whole file in memory. Labels are class indices, unless some are soft."""
        batches = list(self.batches())
        for batch in batches:
            batch.loss("none", renormalize=self.takes == PROBABILITIES)
        if not batches:
            raise self._table.source.error("every row is ignored")
        labels = [batch.outcomes.labels for batch in batches]
        weights = [w.approx for batch in batches if (w := batch.outcomes.weights) is not None]
        floats = np.concatenate([x.approx if isinstance(x, Values) else x for x in labels])
        if floats.dtype.kind not in "iu" and np.isin(floats, (0, 1)).all():
            floats = floats.argmax(axis=1) if floats.ndim > 1 else floats.astype(np.intp)
        predictions = np.concatenate([batch.predictions.approx for batch in batches])
        return Arrays(floats, predictions, np.concatenate(weights) if weights else None)

    def exact_rows(self) -> Iterator[tuple[tuple[Fraction, ...], tuple[Fraction, ...]]]:
        """(target, probabilities) for each row, in the order of `classes`.

        Rows are as the file has them, so their sums may miss 1.
        """
        if self.takes != PROBABILITIES:
            raise self._table.source.error(f"it holds {self.takes}, which give no rational rows")
        for batch in self.batches():
            batch.loss("none", renormalize=True)
            targets = batch.outcomes.targets(len(self.classes))
            yield from zip(targets.rows(), batch.predictions.rows(), strict=True)


def _check_no_total(last: Batch, total: float) -> None:
    """Without labels, nothing else would show that a last row only adds up the others."""
    tokens, value = last.outcomes.tokens, float(last.predictions.approx[0, 0])
    named = tokens is not None and folded(tokens.texts()[0]) in ("total", "totals", "sum")
    if named and math.isclose(2 * value, total, rel_tol=1e-3):
        raise InvalidInput(f"{last.places.name(0)}: this is a row of totals: remove it")
