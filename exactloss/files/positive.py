"""Which of two classes a single column of predictions is for."""

from collections.abc import Callable, Collection

from exactloss.files import names
from exactloss.files.choice import has_fractions
from exactloss.files.labels import Classes, Lookup, PositiveOrOther, ZeroOrOne
from exactloss.files.spelling import quoted, tidy, truth
from exactloss.files.table import Field, Table


def binary_classes(
    table: Table,
    field: Field,
    label: Field,
    positive: str | None,
    sample: Collection[str],
    everything: Callable[[], Collection[str]],
) -> Classes:
    """The class that is stated, or that the column is named for, as in p_spam, or else 1.

    `sample` holds the first labels. `everything` gives them all, at the cost of a pass.
    """
    if positive is not None:
        lookup = Lookup([positive := str(positive)])
        if all(lookup.find(cell) is None for cell in sample):
            labels = everything()
            if len(labels) > 1 and all(lookup.find(cell) is None for cell in labels):
                cause = f"positive= is {positive!r}, but the labels are {quoted(sorted(labels))}"
                raise table.source.error(cause)
        return PositiveOrOther(positive)
    stem = names.stem(field.name) if table.has_names else ()
    if stem == ("0",):  # the first of several models as often as the class 0
        cause = f"{field.name!r} may be for the label 0 or 1: say which with positive="
        raise table.source.error(cause)
    if len(stem) == 1 and truth(stem[0]) == 0:
        return PositiveOrOther(stem[0])
    kinds = {truth(cell) for cell in sample}
    if kinds == {1} or (kinds == {None} and len(sample) == 1):
        sample = everything()  # a sorted file starts with one label only
    if not has_fractions(label) and any(truth(cell) is None and tidy(cell) for cell in sample):
        for cell in sorted(sample):
            if stem and names.words(cell) == stem and not cell.strip().startswith("-"):
                return PositiveOrOther(tidy(cell))
    return ZeroOrOne(sample)
