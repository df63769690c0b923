"""Outcome columns beside prediction columns of like names: prob1_outcome, or y_cat and p_cat."""

from collections import defaultdict
from collections.abc import Sequence

from exactloss.files import names
from exactloss.files.choice import is_binary, is_numeric, preferred
from exactloss.files.spelling import class_order
from exactloss.files.table import Field


def outcome_columns(fields: Sequence[Field], own_file: bool) -> list[Field]:
    """In a file of their own, any columns can be outcomes. Beside predictions, names must tell."""
    fields = [f for f in fields if not f.width and (is_numeric(f) or is_binary(f))]
    if own_file:
        return [] if any(names.is_label(field.name) for field in fields) else fields
    fields = [field for field in fields if names.mentions_label(field.name)]
    marked = [field for field in fields if names.is_outcome_of(field.name)]
    return marked or [field for field in fields if not names.is_prediction(field.name)]


def _partner(outcome: Field, candidates: list[Field], takes: str) -> list[Field]:
    return preferred(
        candidates,
        lambda field: field.name == outcome.name,
        lambda field: names.takes(field.name) == takes,
    )


def pair(outcomes: Sequence[Field], fields: Sequence[Field], takes: str) -> dict[Field, Field]:
    """Each outcome that has a partner among the fields, with that partner, in class order."""
    by_stem, taken = defaultdict(list), set(outcomes)
    for field in fields:
        if field not in taken and not field.width and is_numeric(field):
            by_stem[names.stem(field.name)].append(field)
    pairs = {}
    for outcome in sorted(outcomes, key=lambda f: list(map(class_order, names.words(f.name)))):
        if len(found := _partner(outcome, by_stem[names.stem(outcome.name)], takes)) == 1:
            pairs[outcome] = found[0]
    return pairs if len(set(pairs.values())) == len(pairs) else {}
