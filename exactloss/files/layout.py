"""Which columns hold the labels and the predictions, and how the two correspond."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from exactloss.files import names
from exactloss.files.choice import (
    fits,
    has_fractions,
    is_binary,
    is_content,
    is_numeric,
    named,
    preferred,
    titles,
    undecided,
)
from exactloss.files.families import Family, families, miss, settled
from exactloss.files.labels import Classes, Indices, Lookup, PositiveOrOther, ZeroOrOne
from exactloss.files.options import LOG_PROBABILITIES, PROBABILITIES, Options, listed
from exactloss.files.spelling import class_order, folded, index, quoted, truth
from exactloss.files.table import Field, Table


@dataclass(frozen=True)
class Layout:
    """`labels` is one column of labels, or target probabilities in the order of `predictions`.

    It is empty where each row gives only the log-probability of what was observed.
    """

    takes: str
    predictions: Sequence[Field]
    labels: Sequence[Field]
    classes: Classes

    @property
    def has_target_rows(self) -> bool:
        return len(self.labels) > 1 or any(field.width for field in self.labels)


def choose_layout(
    table: Table, truth_table: Table, taken: Collection[Field], options: Options
) -> Layout:
    """`truth_table` may be `table`. `taken` are the columns that hold ids and weights."""
    return _Chooser(table, truth_table, taken, options).layout()


class _Chooser:
    def __init__(self, table: Table, truth: Table, taken: Collection[Field], options: Options):
        self.table, self.truth, self.options = table, truth, options
        self.asked = named(table, listed(options.prob))
        self.asked_labels = named(truth, listed(options.label))
        given = [*self.asked, *self.asked_labels]
        if len(set(given)) < len(given):
            raise table.source.error("a column is given twice among label= and prob=")
        used = {*taken, *given}
        self.free = [f for f in table.fields if f not in used and is_content(f)]
        self.free_labels = [f for f in truth.fields if f not in used and is_content(f)]
        announced = {names.takes(field.name) for field in self.asked or self.free} - {None}
        self.takes = options.takes or (len(announced) == 1 and announced.pop()) or PROBABILITIES

    def layout(self) -> Layout:
        labels = self.asked_labels
        if len(labels) > 1 and self.asked:
            return self._rows_of_targets(self.asked, labels)
        if len(labels) != 1 and len(pairs := self._pairs()) > 1:
            return self._rows_of_targets(list(pairs.values()), list(pairs))
        if self._is_token_file():
            return Layout(self.takes, [self._single(self._candidates([]))], [], Indices(1))
        labels = labels or self._labels()
        candidates = self._candidates(labels)
        if vector := self._vector(candidates):
            labels = [one_per_row(labels[0], vector), *labels[1:]]
            if len(labels) > 1 or labels[0].width:
                return self._rows_of_targets([vector], labels)
            return Layout(self.takes, [vector], labels, Indices(vector.width))
        if len(labels) > 1 or labels[0].width:
            return self._rows_of_targets(candidates, labels)
        return self._with_label(labels[0], candidates)

    # Labels

    def _pairs(self) -> dict[Field, Field]:
        """Outcome columns, each with the prediction column that has the rest of its name."""
        outcomes = self.asked_labels or list(filter(is_numeric, self.free_labels))
        if self.truth is self.table:
            outcomes = self.asked_labels or [f for f in outcomes if names.mentions_label(f.name)]
            marked = [field for field in outcomes if names.is_outcome_of(field.name)]
            outcomes = marked or [f for f in outcomes if not names.is_prediction(f.name)]
        elif not self.asked_labels and any(names.is_label(field.name) for field in outcomes):
            return {}
        partners: dict[tuple[str, ...], list[Field]] = {}
        for field in set(filter(is_numeric, self.asked or self.free)) - set(outcomes):
            partners.setdefault(names.stem(field.name), []).append(field)
        pairs = {}
        for outcome in outcomes:
            found = partners.get(names.stem(outcome.name), [])
            found = preferred(
                found,
                lambda field, name=outcome.name: field.name == name,  # type: ignore[misc]
                lambda field: names.takes(field.name) == self.takes,
            )
            if len(found) == 1 and not outcome.width:
                pairs[outcome] = found[0]
        complete = len(pairs) >= max(len(self.asked), len(self.asked_labels))
        return pairs if complete and len(set(pairs.values())) == len(pairs) else {}

    def _is_token_file(self) -> bool:
        candidates = self._candidates(self.asked_labels)
        if self.takes != LOG_PROBABILITIES or self.truth is not self.table or self.asked_labels:
            return False
        if len(self.asked) > 1 or any(field.width for field in candidates):
            return False
        return not any(names.is_label(field.name) for field in self.free) or (
            sum(fits(field, self.takes) and has_fractions(field) for field in candidates) == 1
            and not any(names.is_label(field.name) and is_binary(field) for field in self.free)
        )

    def _labels(self) -> list[Field]:
        fields = self.free_labels
        if self.truth is self.table:
            if len(self.table.fields) == 1:
                raise self.table.source.error("it holds no labels: give their file with truth=")
            fields = [field for field in fields if not names.is_prediction(field.name)]
        else:
            fields = preferred(fields, lambda field: folded(field.name) != "usage")
            if len(fields) == 1:
                return fields
            if not any(names.is_label(field.name) for field in fields):
                if any(field.width == len(fields) for field in self.asked or self.free):
                    return fields
                shared = {folded(field.name) for field in self.asked or self.free}
                if len(both := [field for field in fields if folded(field.name) in shared]) == 1:
                    return both
        found = [field for field in fields if names.is_label(field.name)]
        found = found or [field for field in fields if self._looks_like_labels(field)]
        found = preferred(found, lambda field: names.mentions_label(field.name))
        if len(found) != 1:
            raise undecided(self.truth, "labels", "label=", found)
        return found

    def _looks_like_labels(self, field: Field) -> bool:
        if field.width or has_fractions(field):
            return False
        if is_binary(field) or names.mentions_label(field.name):
            return True
        others = self._candidates([field])
        if any(other.width for other in others):
            return all(index(cell) is not None for cell in field.sample)
        return len(self.free) < 2000 and any(len(f) > 1 for f in families(others, field.sample))

    def _all_labels(self, label: Field) -> set[str]:
        chunks = self.truth.chunks([label])
        found = {cell for chunk in chunks for cell in chunk.columns[label].distinct()[0]}
        return {cell for cell in found if not is_ignored(cell, self.options)}

    # Predictions

    def _candidates(self, labels: Sequence[Field]) -> list[Field]:
        fields = [field for field in self.free if field not in labels]
        return self.asked or preferred(
            fields, lambda field: is_numeric(field) or names.takes(field.name)
        )

    def _vector(self, candidates: list[Field]) -> Field | None:
        if self.asked and len(self.asked) > 1 and any(field.width for field in self.asked):
            raise self.table.source.error("prob= must be one array, or columns of single numbers")
        vectors = preferred(
            [field for field in candidates if field.width],
            lambda field: names.takes(field.name) == self.takes,
            lambda field: names.is_prediction(field.name),
        )
        rivals = [f for f in candidates if not f.width and names.takes(f.name) == self.takes]
        if vectors and rivals and names.takes(vectors[0].name) != self.takes:
            return None
        if len(vectors) > 1:
            raise undecided(self.table, "predictions", "prob=", vectors)
        return vectors[0] if vectors else None

    def _single(self, candidates: list[Field]) -> Field:
        scalars = [field for field in candidates if not field.width]
        found = self.asked or preferred(
            scalars,
            lambda field: not names.is_label(field.name),
            lambda field: has_fractions(field) or names.takes(field.name),
            lambda field: names.takes(field.name) in (None, self.takes),
            lambda field: fits(field, self.takes) or names.takes(field.name),
            lambda field: names.is_prediction(field.name),
        )
        if len(found) != 1 or not (self.asked or is_numeric(found[0]) or len(self.free) <= 2):
            raise undecided(self.table, "predictions", "prob=", found)
        return found[0]

    def _with_label(self, label: Field, candidates: list[Field]) -> Layout:
        sample = {cell for cell in label.sample if not is_ignored(cell, self.options)}
        everything = cache(partial(self._all_labels, label))
        if len(self.asked) > 1:
            return self._asked_classes(label, everything())
        found = [family for family in families(candidates, sample) if len(family) > 1]
        if len(found) > 1 and len({folded(cell) for cell in sample}) < 3:
            found = [family for family in families(candidates, everything()) if len(family) > 1]
        found = [f for f in found if names.takes(next(iter(f)).name) == self.takes] or found
        found = [f for f in found if not any(f.keys() < other.keys() for other in found)]
        family = settled(found[0], self.takes, everything) if len(found) == 1 else None
        if found and family is None:
            members = list({field: None for family in found for field in family})
            raise undecided(self.table, "classes' predictions", "prob=, once for each", members)
        if family and len(family) > 1:
            return self._per_class(label, family)
        if len(candidates) > 1 and self.takes == PROBABILITIES and miss(candidates) < 1e-4:
            cause = f"the labels in {label.name!r} do not name the columns {titles(candidates)}"
            raise self.table.source.error(f"{cause}. Give prob= once for each, in class order")
        return self._binary(label, self._single(candidates), sample)

    def _asked_classes(self, label: Field, labels: set[str]) -> Layout:
        count = len(self.asked)
        found = [family for family in families(self.asked, labels) if len(family) == count]
        lookup = Lookup(found[0].values() if found else [])
        by_name = all(lookup.find(cell) is not None for cell in labels)
        if not by_name and all(index(cell) in range(count) for cell in labels):
            return Layout(self.takes, self.asked, [label], Indices(count))
        return self._per_class(label, found[0] if found else {f: f.name for f in self.asked})

    def _per_class(self, label: Field, family: Family) -> Layout:
        if len(set(family.values())) < len(family):
            raise self.table.source.error(f"a class is named twice among {titles(family)}")
        fields = sorted(family, key=lambda field: class_order(family[field]))
        return Layout(self.takes, fields, [label], Classes([family[field] for field in fields]))

    def _binary(self, label: Field, field: Field, sample: set[str]) -> Layout:
        if self.takes == LOG_PROBABILITIES:
            cause = "labels need one log-probability for each class, and there is one column"
            raise self.table.source.error(f"{cause}: leave the labels out if it is their own")
        if self.options.positive is not None:
            positive = str(self.options.positive)
            labels = self._all_labels(label)
            if len(labels) > 1 and all(Lookup([positive]).find(cell) is None for cell in labels):
                cause = f"positive= is {positive!r}, but the labels are {quoted(sorted(labels))}"
                raise self.truth.source.error(cause)
            return Layout(self.takes, [field], [label], PositiveOrOther(positive))
        stem = names.stem(field.name)
        own = {folded(cell): cell for cell in sample if stem and names.words(cell) == stem}
        if len(own) == 1 and not has_fractions(label) and field.name not in self._numbered():
            (positive,) = own.values()
            if truth(positive) == 0 and index(positive) == 0 and stem == ("0",):
                cause = f"{field.name!r} may be for the label 0 or 1: say which with positive="
                raise self.table.source.error(cause)
            if truth(positive) != 1 or any(truth(cell) is None for cell in sample):
                return Layout(self.takes, [field], [label], PositiveOrOther(positive.strip()))
        return Layout(self.takes, [field], [label], ZeroOrOne(sample))

    def _numbered(self) -> set[str]:
        """The names that stand for mere positions, in a file without a header."""
        titles = [field.name for field in self.table.fields]
        return set(titles) if titles == [str(k + 1) for k in range(len(titles))] else set()

    def _rows_of_targets(self, predictions: list[Field], labels: list[Field]) -> Layout:
        counts = [sum(field.width or 1 for field in fields) for fields in (predictions, labels)]
        if counts[0] != counts[1] or (len(labels) > 1 and any(field.width for field in labels)):
            cause = (
                f"the predictions ({titles(predictions)}) have {counts[0]} classes, and the labels "
                f"({titles(labels)}) have {counts[1]}. Pair them with label= and prob="
            )
            raise self.table.source.error(cause)
        if len(predictions) == 1 or len(labels) == 1:
            return Layout(self.takes, predictions, labels, Indices(counts[0]))
        if not self.asked:
            if self.asked_labels and not self._pairs():
                raise undecided(self.table, "labels' partners", "prob=, once for each", predictions)
            pairs = sorted(zip(labels, predictions, strict=True), key=_pair_order)
            labels, predictions = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        return Layout(self.takes, predictions, labels, Classes([field.name for field in labels]))


def _pair_order(pair: tuple[Field, Field]) -> list[tuple[float, str, str]]:
    return [class_order(word) for word in names.words(pair[0].name)]


def one_per_row(field: Field, predictions: Field) -> Field:
    """Labels of shape (batch, time) are one for each row of logits of shape (batch, time, K)."""
    return (
        replace(field, width=0) if field.shape and field.shape == predictions.shape[:-1] else field
    )


def is_ignored(label: str, options: Options) -> bool:
    return options.ignore_label is not None and folded(label) == folded(str(options.ignore_label))
