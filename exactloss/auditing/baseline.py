"""Tell the findings that an earlier audit already had from those that are new or worse."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from exactloss.auditing.grading import FAULTY, GRADES, STABLE, Outcome
from exactloss.auditing.reports.report import FORMAT, VERSION, Report
from exactloss.errors import InvalidInput

# The same code may round differently on another processor, so an error must double to count.
_GROWTH = 2
_LARGEST_FILE = 2**28
_SAME_CASES = ("cases", "require")


def key(outcome: Outcome) -> str:
    """The name of a result in a saved report."""
    result = outcome.result
    return result.case.fingerprint + "-gradient" * result.gradient


def size(outcome: Outcome) -> float:
    """How far an outcome is past the bound of the next grade up."""
    return {FAULTY: outcome.excess, STABLE: outcome.inaccuracy}.get(outcome.grade, outcome.ulps)


@dataclass(frozen=True)
class Baseline:
    """What an earlier audit found."""

    settings: dict[str, Any]
    causes: frozenset[str]
    shortfalls: dict[str, tuple[int, float]]

    def check(self, settings: Mapping[str, Any]) -> None:
        """Refuse an audit that cannot be compared with this one."""
        for name in ("takes", "dtype", "precision"):
            if self.settings[name] != settings[name]:
                raise InvalidInput(
                    f"baseline: it was made with {name} {self.settings[name]!r}, "
                    f"but this audit has {settings[name]!r}"
                )

    def knows(self, cause: str, outcomes: Sequence[Outcome], settings: Mapping[str, Any]) -> bool:
        """Whether a finding is no worse than before: case by case, if the cases are the same."""
        comparable = all(self.settings.get(name) == settings[name] for name in _SAME_CASES)
        anything_known = False
        for outcome in outcomes:
            if before := self.shortfalls.get(key(outcome)):
                grade, earlier = before
                if outcome.grade < grade and size(outcome) > _GROWTH:
                    return False
                if outcome.grade == grade and size(outcome) > _GROWTH * earlier:
                    return False
                anything_known = True
            elif (
                comparable
                and outcome.case.regime not in ("search", "data")
                and size(outcome) > _GROWTH
            ):
                return False
        return cause in self.causes or (comparable and anything_known)


def is_saved(baseline: object) -> bool:
    """Whether a baseline is a report in some form, and not an implementation to audit."""
    if isinstance(baseline, str):
        return (
            baseline.lstrip().startswith("{")
            or baseline.endswith(".json")
            or os.path.isfile(baseline)
        )
    return isinstance(baseline, Report | Mapping | os.PathLike)


def read_baseline(saved: Any) -> Baseline:
    """From a `Report`, its JSON as text or parsed, or the path of a file that holds that."""
    where = "baseline"
    try:
        if isinstance(saved, Report):
            saved = saved.to_json()
        elif isinstance(saved, os.PathLike) or (isinstance(saved, str) and "{" not in saved[:8]):
            where = f"baseline {os.fspath(saved)}"
            with Path(saved).open("rb") as file:
                saved = file.read(_LARGEST_FILE)
        content = saved if isinstance(saved, Mapping) else json.loads(saved)
        if content["format"] != FORMAT:
            raise KeyError("format")
        if content["version"] != VERSION:
            raise InvalidInput(
                f"{where}: it has format version {content['version']!r}, and this exactloss reads "
                f"{VERSION}"
            )
        for name in ("takes", "dtype", "precision"):
            content["settings"][name]
        return Baseline(
            dict(content["settings"]),
            frozenset(finding["cause"] for finding in content["findings"]),
            {k: (GRADES.index(grade), float(v)) for k, (grade, v) in content["shortfalls"].items()},
        )
    except InvalidInput:
        raise
    except OSError as error:
        raise InvalidInput(f"{where}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InvalidInput(f"{where}: it is not an audit's JSON report") from None
