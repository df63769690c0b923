"""Choosing among a table's columns: as asked, or unasked where only one reading is sensible."""

import math
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

from exactloss.errors import InvalidInput
from exactloss.files import names
from exactloss.files.options import LOG_PROBABILITIES, PROBABILITIES
from exactloss.files.spelling import folded, quoted, tidy, truth
from exactloss.files.table import Field, Table


def titles(fields: Iterable[Field]) -> str:
    return quoted(field.name for field in fields)


def matching(table: Table, name: str) -> list[Field]:
    """The column of that name, or else the members of a list or object, or of a pattern."""
    for likeness in (tidy, folded):
        if found := [field for field in table.fields if likeness(field.name) == likeness(name)]:
            if len(found) > 1:
                raise table.source.error(f"{len(found)} columns are named {name!r}: rename them")
            return found
    return [
        field
        for field in table.fields
        if field.name.startswith((f"{name}[", f"{name}.")) or fnmatchcase(field.name, name)
    ]


def named(table: Table, given: Iterable[str]) -> list[Field]:
    fields = []
    for name in given:
        if not (found := matching(table, name)):
            cause = f"there is no column {name!r}: the columns are {titles(table.fields)}"
            raise table.source.error(cause)
        fields += found
    return fields


def undecided(table: Table, part: str, option: str, candidates: Sequence[Field]) -> InvalidInput:
    if len(candidates) > 1:
        problem = f"the {part} could be in {titles(candidates)}"
    else:
        problem = f"no column clearly holds the {part}; the columns are {titles(table.fields)}"
    return table.source.error(f"{problem}. Choose with {option}")


def preferred(fields: Sequence[Field], *tests: Callable[[Field], object]) -> list[Field]:
    """Narrow the fields by each test in turn, passing over a test that none would meet."""
    for test in tests:
        fields = [field for field in fields if test(field)] or fields
    return list(fields)


def _mostly(flags: Sequence[bool]) -> bool:
    # A few bad cells do not rule a column out: they should be reported by their line.
    return 2 * sum(flags) >= len(flags) > 0


def is_numeric(field: Field) -> bool:
    return bool(field.width) or _mostly([x is not None for x in field.numbers])


def fits(field: Field, takes: str) -> bool:
    """Whether a column's first values are in the range of such predictions."""
    low, high = {PROBABILITIES: (0, 1), LOG_PROBABILITIES: (-math.inf, 0)}.get(takes, _ANY)
    found = [x for x in field.numbers if x is not None and not math.isnan(x)]
    return bool(field.width) or (is_numeric(field) and all(low <= x <= high for x in found))


_ANY = (-math.inf, math.inf)


def has_fractions(field: Field) -> bool:
    return any(x is not None and not x.is_integer() for x in field.numbers)


def is_binary(field: Field) -> bool:
    return bool(field.sample) and all(truth(cell) is not None for cell in field.sample)


def is_content(field: Field) -> bool:
    """Whether a column is more than bookkeeping."""
    name = field.name
    return not (names.is_id(name) or names.is_counter(name) or names.is_weight(name))
