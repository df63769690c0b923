"""Cases for each declared option, for every pair of them, and for all at once."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from exactloss.auditing.case import Case
from exactloss.auditing.cases.drafting import Drafter
from exactloss.auditing.spec import Array

_SCALARS: dict[str, tuple[Any, ...]] = {
    "label_smoothing": (0.25, 0.125, 0.5),
    "pos_weight": (3.0, 0.25, 8.0),
    "reduction": ("sum", "none", "mean"),
    "unit": ("bits", "bits", "nats"),
    "clip": (0.25, 0.125, 2.0**-7),
    "renormalize": (True,),
}
_WEIGHTS = np.array([3, 0.25, 1.5, 0, 0.5, 2, 1])


def options(draft: Drafter) -> Iterator[Case]:
    """Pairs run on small batches; single options also on wide, long, shifted and masked ones."""
    names = draft.spec.options
    groups = [*combinations(names, 1), *combinations(names, 2), *([names] * (len(names) > 2))]
    for group in groups:
        for variant, (rows, classes) in enumerate(((8, 3), (32, 10), (5, 10), (8, 3))):
            yield _with(draft, draft.noise(rows, classes, 1.5), group, variant)
    for name in names:
        for rows, classes in ((2, 1025), (2, 8192), (2, 2**15 + 1), (1025, 2), (4097, 2)):
            if rows * draft.width(classes) <= 2**20:
                logits = draft.noise(rows, classes)
                logits[-rows // 8 :] *= 3
                yield _with(draft, logits, (name,), 0, "large")
        for scale in (6, 12):
            yield _with(draft, draft.noise(5, 10, scale), (name,), 0, "confident")
        if draft.spec.kind.name == "logits":
            yield _with(draft, draft.noise(5, 10) + 1000, (name,), 0, "offset")
        yield from _edges(draft, name)


def _with(
    draft: Drafter, logits: Array, group: tuple[str, ...], variant: int, pattern: str = ""
) -> Case:
    rows, classes = logits.shape
    labels = draft.labels(logits)
    labels[0], labels[-1] = 1, 0  # The first row always counts, and its weights are not 0.
    chosen = {
        name: _SCALARS[name][variant % len(_SCALARS[name])] for name in group if name in _SCALARS
    }
    if "sample_weight" in group:
        # The last variant's weights total less than 1, which a guard such as max(total, 1) alters.
        weights = np.append(3, draft.random.choice(_WEIGHTS, rows - 1))
        chosen["sample_weight"] = weights / (64 if variant == 3 else 1)
    if "class_weight" in group:
        runs = np.resize(np.roll(_WEIGHTS, variant % 2), min(classes, 14))
        weights = runs[np.arange(classes) * len(runs) // classes]
        chosen["class_weight"] = weights / (32 if variant == 3 and len(group) == 1 else 1)
    if "labels" in group:
        chosen["labels"] = np.roll(np.arange(classes), 1 + variant % (classes - 1))
    if "ignore_index" in group:
        chosen["ignore_index"] = (-100, 0, classes + 245, -1)[variant]
        # Padding gathers at the end of a batch, so its parts differ in how many rows count.
        ignored = draft.random.random(rows) < np.linspace(0, 0.7, rows)
        ignored[-1] = rows > 1
        labels[ignored] = chosen["ignore_index"]
    case = draft.from_logits(logits, labels, pattern, **chosen)
    if "renormalize" in group:
        return draft.case(case.values * 0.75, case.labels, pattern, **case.options)
    return case


def _edges(draft: Drafter, name: str) -> Iterator[Case]:
    """A row of infinite loss that must add nothing, and the values at which an option is off."""
    logits = draft.noise(8, 3)
    labels = np.array([1, 1, 0, 1, 1, 1, 1, 1])
    if name == "label_smoothing":
        yield draft.from_logits(logits, labels, label_smoothing=0.0)
        yield draft.from_logits(logits, labels, label_smoothing=1.0)
    if name == "ignore_index":
        same = np.repeat(logits[:1], 8, axis=0)
        same[[2, 5, 7], 0] += 3
        yield draft.from_logits(
            same, [1, 1, -100, 1, 1, -100, 1, -100], "uniform", ignore_index=-100
        )
        yield draft.from_logits(logits, -100, "nothing to count", ignore_index=-100)
    if draft.spec.kind.name == "binary-logits" or draft.spec.rows.nearest(8) < 3:
        return
    logits[2, 0] = -math.inf
    if name == "sample_weight":
        yield draft.from_logits(logits, labels, "zero weight", sample_weight=labels)
    if name == "class_weight":
        weights = np.arange(logits.shape[1]) > 0
        yield draft.from_logits(logits, labels, "zero weight", class_weight=weights)
    if name == "ignore_index":
        for index in (0, -100):
            yield draft.from_logits(
                logits, np.where(labels, 1, index), "zero weight", ignore_index=index
            )
    if name == "label_smoothing":
        for smoothing in (0.0, 0.25):
            yield draft.from_logits(logits, 1, "masked", label_smoothing=smoothing)
