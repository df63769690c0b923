"""What every format is read into: named fields, and their cells a chunk at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self, TypeVar

import numpy as np

from exactloss.errors import InvalidInput, InvalidRow
from exactloss.files.columns import Column, TextColumn, end_to_end
from exactloss.files.source import Source
from exactloss.files.spelling import rough
from exactloss.files.values import Array, Rows, Values, side_by_side
from exactloss.kernels.threads import thread_count

# Columns are chosen by their names and by this many rows.
SAMPLE_ROWS = 100
# Twice the largest vocabularies. Stored arrays have no such limit.
MAX_COLUMNS = 2**19
NO_ROWS = "the file has no rows"
# A file of fewer bytes is a single chunk, or is read in no time.
_AHEAD_FROM = 2**22


@dataclass(frozen=True, eq=False)
class Field:
    """A column. With a `width`, each row holds a vector. `shape` is that of a stored array."""

    name: str
    position: int
    sample: Sequence[str] = ()
    width: int = 0
    shape: tuple[int, ...] = ()

    @cached_property
    def numbers(self) -> list[float | None]:
        return [rough(cell) for cell in self.sample]


@dataclass(frozen=True)
class Places:
    """Where some rows are in their file: on which lines, in which rows or at which indices."""

    file: str
    unit: str
    numbers: Array

    def __getitem__(self, rows: Rows) -> Places:
        return replace(self, numbers=self.numbers[rows])

    def name(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.numbers[row]}"


@dataclass(frozen=True)
class Chunk:
    """Some rows of some fields. `share` is how much of the file has been read, from 0 to 1."""

    columns: dict[Field, Column]
    places: Places
    share: float

    def __len__(self) -> int:
        return len(self.places.numbers)

    def __getitem__(self, rows: Rows) -> Chunk:
        columns = {field: column[rows] for field, column in self.columns.items()}
        return Chunk(columns, self.places[rows], self.share)

    @contextmanager
    def reading(self, *fields: Field) -> Iterator[Column]:
        """Yield the columns end to end, and restate an error in a cell with the cell's place."""
        try:
            yield end_to_end([self.columns[field] for field in fields])
        except InvalidRow as error:
            column, row = divmod(int(np.ravel(error.row)[0]), len(self))
            place = f"{self.places.name(row)}, column {fields[column].name!r}"
            raise InvalidInput(f"{place}: {error.cause}") from None

    def values(self, fields: Sequence[Field], convert: Callable[[Column], Values]) -> Values:
        """The numbers of one field, or a matrix of several. Text is converted in one go."""
        if len(fields) > 1 and not all(isinstance(self.columns[f], TextColumn) for f in fields):
            return side_by_side([self.values([field], convert) for field in fields])
        with self.reading(*fields) as column:
            return convert(column).as_columns(len(fields)) if len(fields) > 1 else convert(column)


class Table(ABC):
    """A format's reader sets `fields` and defines `_read`."""

    unit = "line"
    mark = "."
    has_names = True
    fields: Sequence[Field]

    def __init__(self, source: Source) -> None:
        self.source = source
        # What was passed over, for the output. Each pass over the file counts again from zero.
        self.notes: list[str] = []
        self.skipped: Counter[str] = Counter()

    @abstractmethod
    def _read(self, fields: Sequence[Field]) -> Iterator[Chunk]: ...

    def _chunk(
        self, fields: Sequence[Field], columns: Iterable[Column], numbers: Array, share: float
    ) -> Chunk:
        places = Places(self.source.name, self.unit, numbers)
        return Chunk(dict(zip(fields, columns, strict=True)), places, share)

    def error(self, cause: str, number: int) -> InvalidInput:
        return InvalidInput(f"{self.source.name}, {self.unit} {number}: {cause}")

    def _check_columns(self, count: int, number: int) -> None:
        if count > MAX_COLUMNS:
            raise self.error(f"there are more columns than the limit of {MAX_COLUMNS:,}", number)

    def chunks(self, fields: Sequence[Field]) -> Iterator[Chunk]:
        """Every row, in order. No chunk is empty, and there is at least one."""
        self.source.check_unchanged()
        self.skipped = Counter()
        rows = 0
        chunks = self._read(list(dict.fromkeys(fields)))
        for chunk in _ahead(chunks) if self.source.size > _AHEAD_FROM else chunks:
            self.source.check_unchanged()
            if len(chunk):
                rows += len(chunk)
                yield chunk
        self.source.check_unchanged()
        if not rows:
            raise self.source.error(NO_ROWS)

    def whole(self, fields: Sequence[Field]) -> Chunk:
        chunks = list(self.chunks(fields))
        fields = list(chunks[0].columns)
        columns = (end_to_end([chunk.columns[field] for chunk in chunks]) for field in fields)
        return self._chunk(fields, columns, np.concatenate([c.places.numbers for c in chunks]), 1)


def _ahead(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Read each chunk while the one before it is in use."""
    if thread_count() == 1:
        yield from chunks
        return
    with ThreadPoolExecutor(1, thread_name_prefix="exactloss-reader") as reader:
        coming = reader.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = reader.submit(next, chunks, None)
            yield chunk


class Sliceable(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice) -> Self: ...


S = TypeVar("S", bound=Sliceable)


def aligned(streams: Sequence[Iterator[S]], names: Sequence[str]) -> Iterator[list[S]]:
    """Cut streams of rows at the same places. They must be equally long."""
    held = [next(stream, None) for stream in streams]
    done = 0
    while len(parts := [part for part in held if part is not None]) == len(streams):
        size = min(map(len, parts))
        yield [part if len(part) == size else part[:size] for part in parts]
        done += size
        held = [
            part[size:] if len(part) > size else next(stream, None)
            for part, stream in zip(parts, streams, strict=True)
        ]
    if parts:
        counts = (
            f"{name} has {done + (len(part) if part else 0) + sum(map(len, stream)):,}"
            for name, part, stream in zip(names, held, streams, strict=True)
        )
        raise InvalidInput(f"the numbers of rows differ: {', '.join(counts)}")
