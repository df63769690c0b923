"""The cases of an audit. They depend on the settings and the seed, never on the target."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import numpy as np

from exactloss.auditing.case import Case
from exactloss.auditing.cases import options, shapes, values
from exactloss.auditing.cases.drafting import Drafter
from exactloss.auditing.spec import Spec

REGIMES: dict[str, Callable[[Drafter], Iterator[Case]]] = {
    "ordinary": values.ordinary,
    "confident": values.confident,
    "confidently-wrong": values.confidently_wrong,
    "zeros-and-ones": values.zeros_and_ones,
    "subnormal": values.subnormal,
    "offset": values.offset,
    "masked": values.masked,
    "tied": values.tied,
    "unnormalized": values.unnormalized,
    "ordering": values.ordering,
    "many-classes": shapes.many_classes,
    "many-rows": shapes.many_rows,
    "options": options.options,
}


@lru_cache(maxsize=1)  # A baseline, or the next loss in a test suite, reuses the exact answers.
@np.errstate(all="ignore")
def suite(spec: Spec) -> tuple[Case, ...]:
    """Every case for these settings, each once within its regime."""
    cases = (case for name, make in REGIMES.items() for case in make(Drafter(spec, name)))
    return tuple({(case.regime, case.pattern, case.fingerprint): case for case in cases}.values())


def checksum(cases: Iterable[Case], spec: Spec) -> int:
    """A number that differs if the cases do. It is exact in a float64, and so in JSON."""
    names = [spec.kind.name, spec.dtype.name, spec.precision.name]
    digest = hashlib.sha256(" ".join(names + [case.fingerprint for case in cases]).encode())
    return int.from_bytes(digest.digest()[:6], "little")
