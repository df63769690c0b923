"""Which columns hold the labels and the predictions, and how the two correspond."""

from collections.abc import Callable, Collection, Sequence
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
from exactloss.files.labels import Classes, Indices, Lookup, SortedNames
from exactloss.files.options import LOG_PROBABILITIES, PROBABILITIES, Options, listed
from exactloss.files.pairs import outcome_columns, pair
from exactloss.files.positive import binary_classes
from exactloss.files.spelling import class_order, folded, index, tidy, truth
from exactloss.files.table import Field, Table

# Gives every label in a file, at the cost of a pass over it.
Labels = Callable[[], set[str]]


@dataclass(frozen=True)
class Layout:
    """`labels` is one column of labels, or target probabilities in the order of `predictions`.

    It is empty where each row gives only the log-probability of what was observed. That
    may be written in `tokens`.
    """

    takes: str
    predictions: Sequence[Field]
    labels: Sequence[Field]
    classes: Classes
    tokens: Field | None = None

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
        if len(labels) != 1 and self.table.has_names and (pairs := self._pairs()):
            return self._rows_of_targets(list(pairs.values()), list(pairs))
        if self._is_token_file():
            field = self._single(self._candidates([]))
            return Layout(self.takes, [field], [], Indices(1), self._tokens(field))
        labels = labels or self._labels()
        candidates = self._candidates(labels)
        if vector := self._vector(candidates):
            labels = [one_per_row(labels[0], vector), *labels[1:]]
            if len(labels) > 1 or labels[0].width:
                return self._rows_of_targets([vector], labels)
            return self._by_position(labels[0], [vector])
        if len(labels) > 1 or labels[0].width:
            return self._rows_of_targets(candidates, labels)
        return self._with_label(labels[0], candidates)

    # Labels

    def _pairs(self) -> dict[Field, Field]:
        own_file, fields = self.truth is not self.table, self.asked or self.free
        outcomes = self.asked_labels or outcome_columns(self.free_labels, own_file)
        pairs = pair(outcomes, fields, self.takes)
        if len(pairs) < max(len(self.asked), len(self.asked_labels), 2):
            if len(self.asked_labels) > 1:
                raise undecided(self.table, "labels' partners", "prob=, once for each", fields)
            return {}
        # A column like the others that has no outcome may be a class that never occurs.
        stems = {names.stem(field.name) for field in pairs.values()}
        strays = [
            field
            for field in fields
            if has_fractions(field)
            and names.stem(field.name) not in stems
            and (own_file or (names.takes(field.name) == self.takes and names.stem(field.name)))
        ]
        if strays and not self.asked_labels:
            cause = f"no column of outcomes goes with {titles(strays)}: choose with prob="
            raise self.table.source.error(cause)
        return pairs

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

    def _tokens(self, predictions: Field) -> Field | None:
        fields = [f for f in self.table.fields if f is not predictions and f.sample and not f.width]
        found = [field for field in fields if names.is_token(field.name)]
        found = preferred(found, lambda field: not is_numeric(field))
        return next(iter(found), None)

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
        # Among letters, the column y is a class.
        found = preferred(found, lambda field: all(field.name not in f.sample for f in found))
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
        named = self.table.has_names and len(self.free) < 2000
        return named and any(len(f) > 1 for f in families(others, field.sample))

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
            lambda field: "]." not in field.name,  # such as top_logprobs[0].logprob
            lambda field: has_fractions(field) or names.takes(field.name),
            lambda field: names.takes(field.name) in (None, self.takes),
            lambda field: fits(field, self.takes) or names.takes(field.name),
            lambda field: names.is_prediction(field.name),
        )
        if len(found) != 1 or not (self.asked or is_numeric(found[0]) or len(self.free) <= 2):
            raise undecided(self.table, "predictions", "prob=", found)
        (field,) = found
        if "%" in field.name and not self.asked and not any("%" in x for x in field.sample):
            cause = f"{field.name!r} may hold percentages: write them as 60%"
            raise self.table.source.error(f"{cause}, or say with prob= that they are fractions")
        for guess in () if self.asked else filter(is_binary, self.free):
            if (
                guess is not field
                and names.is_prediction(guess.name)
                and _is_confidence(field, guess)
            ):
                cause = f"{field.name!r} may be the probability of the class in {guess.name!r}"
                raise self.table.source.error(f"{cause}. If it is for 1, say so with prob=")
        return field

    def _with_label(self, label: Field, candidates: list[Field]) -> Layout:
        sample = {cell for cell in label.sample if not is_ignored(cell, self.options)}
        everything = cache(partial(self._all_labels, label))
        if not self.table.has_names and len(candidates) > 1:
            if self.asked or self.truth is not self.table or miss(candidates) < 1e-4:
                return self._by_position(label, candidates)
        elif len(self.asked) > 1:
            return self._asked_classes(label, sample, everything)
        elif family := self._family(candidates, sample, everything):
            return self._per_class(label, family)
        if len(candidates) > 1 and self.takes == PROBABILITIES and miss(candidates) < 1e-4:
            partly = [f for f in families(candidates, sample, 1) if len(f) == len(candidates)]
            if partly and any(index(cell) is None for cell in sample):
                return self._per_class(label, partly[0])  # which names the line of a stray label
            cause = f"the labels in {label.name!r} do not name the columns {titles(candidates)}"
            raise self.table.source.error(f"{cause}. Give prob= once for each, in class order")
        field = self._single(candidates)
        if self.takes == LOG_PROBABILITIES:
            cause = "labels need one log-probability for each class, and there is one column"
            raise self.table.source.error(f"{cause}: leave the labels out if it is their own")
        positive = self.options.positive
        classes = binary_classes(self.table, field, label, positive, sample, everything)
        return Layout(self.takes, [field], [label], classes)

    def _family(
        self, candidates: list[Field], sample: set[str], everything: Labels
    ) -> Family | None:
        found = [family for family in families(candidates, sample) if len(family) > 1]
        if len(found) > 1 and len({folded(cell) for cell in sample}) < 3:
            found = [family for family in families(candidates, everything()) if len(family) > 1]
        found = [f for f in found if names.takes(next(iter(f)).name) == self.takes] or found
        found = [f for f in found if not any(f.keys() < other.keys() for other in found)]
        if announced := [field for field in candidates if names.is_prediction(field.name)]:
            # Beside a column named prob, x0 and x1 are features and not the classes 0 and 1.
            found = [
                family
                for family in found
                if any(field in announced or field.name == name for field, name in family.items())
                or miss(family) < 1e-4
            ]
        family = settled(found[0], self.takes, everything) if len(found) == 1 else None
        if found and family is None:
            members = list({field: None for family in found for field in family})
            raise undecided(self.table, "classes' predictions", "prob=, once for each", members)
        return family if family and len(family) > 1 else None

    def _asked_classes(self, label: Field, sample: set[str], everything: Labels) -> Layout:
        count = len(self.asked)
        for whole in (False, True):
            labels = everything() if whole else sample
            found = [family for family in families(self.asked, labels) if len(family) == count]
            lookup = Lookup(found[0].values() if found else [])
            if found and all(lookup.find(cell) is not None for cell in labels):
                return self._per_class(label, found[0])
        if all(index(cell) in range(count) for cell in everything()):
            return Layout(self.takes, self.asked, [label], Indices(count))
        return self._per_class(label, found[0] if found else {f: f.name for f in self.asked})

    def _by_position(self, label: Field, fields: list[Field]) -> Layout:
        """Columns without names: labels count them, or are their names in sorted order."""
        count = fields[0].width or len(fields)
        if not is_numeric(label) and not is_binary(label):
            found = sorted({tidy(cell) for cell in self._all_labels(label)})
            if len(found) == count and "" not in found:
                return Layout(self.takes, fields, [label], SortedNames(found))
        return Layout(self.takes, fields, [label], Indices(count))

    def _per_class(self, label: Field, family: Family) -> Layout:
        if len(set(family.values())) < len(family):
            raise self.table.source.error(f"a class is named twice among {titles(family)}")
        fields = sorted(family, key=lambda field: class_order(family[field]))
        return Layout(self.takes, fields, [label], Classes([family[field] for field in fields]))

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
        return Layout(self.takes, predictions, labels, Classes([field.name for field in labels]))


def _is_confidence(field: Field, guess: Field) -> bool:
    """Whether a column favours its class even in the rows that are predicted to be 0."""
    rows = zip(field.numbers, guess.sample, strict=False)
    found = [x for x, cell in rows if x is not None and truth(cell) == 0]
    return bool(found) and min(found) >= 0.5 and not is_binary(field)


def one_per_row(field: Field, predictions: Field) -> Field:
    """Labels of shape (batch, time) are one for each row of logits of shape (batch, time, K)."""
    return (
        replace(field, width=0) if field.shape and field.shape == predictions.shape[:-1] else field
    )


def is_ignored(label: str, options: Options) -> bool:
    return options.ignore_label is not None and folded(label) == folded(str(options.ignore_label))
