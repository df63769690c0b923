"""Matching predictions to their labels by id."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from exactloss.errors import InvalidRow
from exactloss.files import names
from exactloss.files.choice import has_fractions, is_binary, named, preferred, titles, undecided
from exactloss.files.options import Options, listed
from exactloss.files.spelling import EMPTY, folded, quoted
from exactloss.files.table import Chunk, Field, Table
from exactloss.files.values import Array

if TYPE_CHECKING:
    import polars as pl


def choose_ids(table: Table, truth: Table, options: Options) -> tuple[Field, Field] | None:
    """The id column of each table, or None if rows correspond by their order."""
    if given := listed(options.id):
        ours, theirs = named(table, given[:1]), named(truth, given[-1:])
        if len(given) > 2 or len(ours) + len(theirs) > 2 or ours[0].width or theirs[0].width:
            raise table.source.error("id= takes one column, or its names in the two files")
        return ours[0], theirs[0]
    if truth is table:
        return None
    by_name = {folded(field.name): field for field in truth.fields}
    shared = [f for f in table.fields if folded(f.name) in by_name and _could_be_id(f)]
    shared = preferred(shared, lambda field: names.is_id(field.name), _is_unique)
    if len(shared) > 1:
        raise undecided(table, "ids", "id=", shared)
    if shared:
        return shared[0], by_name[folded(shared[0].name)]
    ours, theirs = ([f for f in t.fields if names.is_id(f.name)] for t in (table, truth))
    if ours and theirs:
        cause = f"it has {titles(ours)}, and {truth.source.name} has {titles(theirs)}"
        raise table.source.error(f"{cause}: give id= twice, with the name in each")
    return None


def _is_unique(field: Field) -> bool:
    return len(set(field.sample)) == len(field.sample) > 0


def _could_be_id(field: Field) -> bool:
    name = field.name
    if field.width or names.is_id(name):
        return not field.width
    # A data frame's unnamed index often starts again from 0 in the file of predictions.
    if not name or names.is_known(name) or name.isdecimal() or name in ("array", "Unnamed: 0"):
        return False
    return not (has_fractions(field) or is_binary(field) or names.is_weight(name))


def _keys(chunk: Chunk, field: Field) -> "pl.Series":
    """The ids, each checked to be there and to be the only one."""
    with chunk.reading(field) as column:
        keys = column.series().str.strip_chars().alias("id")
        if keys.str.contains(".", literal=True).any():
            keys = keys.str.replace(r"^(-?\d+)\.0+$", "$1")
        if (keys.str.len_bytes() != keys.str.len_chars()).any():
            keys = keys.str.normalize("NFC")
        if (keys == "").any():
            raise InvalidRow("", (keys == "").arg_true()[0], f"the id is missing: {EMPTY}")
        if keys.n_unique() < len(keys):
            row = (~keys.is_first_distinct()).arg_true()[0]
            first = chunk.places.numbers[(keys == keys[row]).arg_true()[0]]
            cause = f"duplicate id {quoted([keys[row]])}, first at {chunk.places.unit} {first}"
            raise InvalidRow("", row, cause)
    return keys


@dataclass(frozen=True)
class Join:
    """Everything but the predictions, in memory, for the predictions that have a label.

    `labelled` has an entry for every prediction. The rest have one for each that is labelled.
    """

    labelled: Array
    ids: "pl.Series"
    truth: Chunk
    own: Chunk


def join(own: Chunk, truth: Chunk, ids: Sequence[Field]) -> Join:
    keys = _keys(own, ids[0])
    if truth is own:
        return Join(np.ones(len(own), bool), keys, own, own)
    wanted = _keys(truth, ids[1])
    if keys.equals(wanted):
        return Join(np.ones(len(own), bool), keys, truth, own)
    found = keys.to_frame().join(
        wanted.to_frame().with_row_index("row"), on="id", how="left", maintain_order="left"
    )["row"]
    labelled, rows = found.is_not_null().to_numpy(), found.drop_nulls().to_numpy()
    if len(rows) < len(truth):
        missing = np.ones(len(truth), bool)
        missing[rows] = False
        row, count = int(np.argmax(missing)), int(missing.sum())
        cause = f"the id {quoted([wanted[row]])} is missing from {own.places.file}"
        with truth.reading(ids[1]):
            raise InvalidRow("", row, cause + (f", like {count - 1:,} more" if count > 1 else ""))
    kept = np.flatnonzero(labelled)
    return Join(labelled, keys[kept], truth[rows], own[kept])
