"""Columns that each hold one class's prediction and are named for it, such as p_cat and p_dog."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from statistics import median

from exactloss.files import names
from exactloss.files.choice import fits, is_numeric
from exactloss.files.labels import Lookup
from exactloss.files.options import PROBABILITIES
from exactloss.files.spelling import folded, index, truth
from exactloss.files.table import Field

# The name of the class that each column is for.
Family = dict[Field, str]
Affix = tuple[str, str]
# A name of more words than this is only tried whole.
_WORDS = 8


def _key(label: str) -> object:
    return folded(label) if truth(label) is None else truth(label)


def _cuts(name: str) -> Iterator[tuple[Affix, str]]:
    """Each way to see a name as some whole words between a prefix and a suffix."""
    spans = [word.span() for word in names.WORD.finditer(name)]
    spans = spans if len(spans) <= _WORDS else []
    starts = {0, *(start for start, _ in spans), *(end + 1 for _, end in spans)}
    for start in sorted(starts):
        for end in sorted({len(name), *(end for _, end in spans)}):
            if start < end:
                yield (name[:start].lower(), name[end:].lower()), name[start:end]


def _members(fields: Sequence[Field], affix: Affix) -> Family:
    prefix, suffix = affix
    return {
        field: field.name[len(prefix) : len(field.name) - len(suffix)]
        for field in fields
        if field.name.lower().startswith(prefix)
        and field.name.lower().endswith(suffix)
        and len(field.name) > len(prefix + suffix)
    }


def families(fields: Sequence[Field], labels: Collection[str], least: int = 2) -> list[Family]:
    """The sets of columns whose names, less one prefix and suffix, cover most of the labels."""
    keys = {_key(label) for label in labels}
    covered: dict[Affix, set[object]] = defaultdict(set)
    for field in fields:
        for affix, middle in _cuts(field.name):
            if (key := _key(middle)) in keys:
                covered[affix].add(key)
    most = max(map(len, covered.values()), default=0)
    if most < min(len(keys), least):
        return []
    found: dict[tuple[Field, ...], Family] = {}
    for affix in sorted(covered, key=lambda affix: len("".join(affix))):
        if len(covered[affix]) == most:
            family = _members(fields, affix)
            found.setdefault(tuple(family), family)
    return list(found.values())


def miss(fields: Collection[Field]) -> float:
    """By how much the columns' sum typically misses 1."""
    rows = zip(*(field.numbers for field in fields), strict=False)
    return median([abs(sum(x or 0 for x in row) - 1) for row in rows] or [1])


def settled(family: Family, takes: str, labels: Callable[[], Collection[str]]) -> Family | None:
    """The family without strangers, or None if a column may or may not be a class.

    A column that no label names can be a rare class, or something else, such as an age or a fold.
    `labels` gives all the labels in the file, at the cost of a pass over it.
    """
    family = {field: name for field, name in family.items() if is_numeric(field)} or family
    if takes == PROBABILITIES and miss(family) < 1e-4:
        return family
    lookup = Lookup(family.values())
    seen = {lookup.find(label) for label in labels()}
    known = {field: name for k, (field, name) in enumerate(family.items()) if k in seen}
    numbered = all(index(name) is not None for name in known.values())
    plausible = {
        field: name
        for field, name in family.items()
        if field in known or (fits(field, takes) and (index(name) is not None or not numbered))
    }
    if len(plausible) == len(known):
        return known
    if takes == PROBABILITIES and min(miss(plausible), miss(known)) < 0.05:
        return plausible if miss(plausible) <= miss(known) + 1e-9 else known
    affixed = any(field.name != name for field, name in known.items())
    return plausible if affixed or numbered else None
