"""What a caller may say about how a predictions file is to be read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from exactloss.errors import InvalidInput

PROBABILITIES, LOGITS, LOG_PROBABILITIES = TAKES = ("probabilities", "logits", "log-probabilities")
READ_AS = ("exact", "float64", "float32")


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `read_predictions`. Whatever is left out is taken from the file."""

    label: str | Sequence[str] = ()
    prob: str | Sequence[str] = ()
    truth: str | os.PathLike[str] | None = None
    id: str | Sequence[str] = ()
    weight: str | None = None
    takes: str | None = None
    positive: str | None = None
    ignore_label: str | int | None = None
    read_as: str = "exact"
    header: bool | None = None
    sheet: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.takes not in (None, *TAKES):
            raise InvalidInput(f"takes= is {self.takes!r}, not one of {', '.join(TAKES)}")
        if self.read_as not in READ_AS:
            raise InvalidInput(f"read_as= is {self.read_as!r}, not one of {', '.join(READ_AS)}")

    @property
    def columns(self) -> list[str]:
        """Every column name that was given."""
        given = (self.label, self.prob, self.id, self.weight or ())
        return [name for names in given for name in listed(names)]


def listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]
