"""Parquet, through Polars. A column of lists holds one vector for each row."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from polars.datatypes import DataTypeClass

from exactloss.files.columns import ArrayColumn, Column, SeriesColumn
from exactloss.files.options import Options
from exactloss.files.source import Source
from exactloss.files.spelling import EMPTY
from exactloss.files.table import NO_ROWS, SAMPLE_ROWS, Chunk, Field, Table

_VALUES_PER_CHUNK = 2**20
_FAILURES = pl.exceptions.PolarsError, pl.exceptions.PanicException


def _is_stored_number(dtype: pl.DataType | DataTypeClass) -> bool:
    return dtype in (pl.Boolean, *_INTEGERS) or dtype.is_float()


_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)


def _texts(series: pl.Series) -> list[str]:
    return ["" if cell is None else str(cell) for cell in series.to_list()]


class ParquetTable(Table):
    unit = "row"

    def __init__(self, source: Source, options: Options) -> None:
        super().__init__(source)
        with source.failures(*_FAILURES):
            self._frame = pl.scan_parquet(source.path, glob=False, hive_partitioning=False)
            self._rows = self._frame.select(pl.len()).collect().item()
            sample = self._frame.head(SAMPLE_ROWS).collect()
        if not self._rows:
            raise source.error(NO_ROWS)
        self.fields = [self._field(series, k) for k, series in enumerate(sample)]

    @staticmethod
    def _field(series: pl.Series, position: int) -> Field:
        name, dtype = series.name, series.dtype
        name = "" if name == "__index_level_0__" else name
        if isinstance(dtype, pl.List | pl.Array) and _is_stored_number(dtype.inner):
            return Field(
                name, position, width=max(len(series[0]) if series[0] is not None else 1, 1)
            )
        return Field(name, position, () if dtype.is_nested() else _texts(series))

    def _column(self, field: Field, series: pl.Series, first: int) -> Column:
        def refuse(where: pl.Series, cause: str, each: int = 1) -> None:
            if where.any():
                row = first + where.arg_true()[0] // each
                raise self.error(f"{cause} in column {field.name!r}", row)

        refuse(series.is_null(), EMPTY)
        if field.width:
            lists = series.arr.to_list() if isinstance(series.dtype, pl.Array) else series
            refuse(lists.list.len() != field.width, f"the list is not {field.width} long")
            flat = lists.list.to_array(field.width).reshape((-1,))
            refuse(flat.is_null(), EMPTY, field.width)
            return ArrayColumn(flat.to_numpy().reshape(-1, field.width))
        if _is_stored_number(series.dtype):
            return ArrayColumn(series.to_numpy())
        if series.dtype.is_nested():
            raise self.source.error(f"column {field.name!r} holds {series.dtype}, not numbers")
        return SeriesColumn(series.cast(pl.String))

    def _read(self, fields: Sequence[Field]) -> Iterator[Chunk]:
        size = max(_VALUES_PER_CHUNK // sum(field.width or 1 for field in fields), 1)
        wanted = self._frame.select(pl.nth([field.position for field in fields]))
        done = 0
        with self.source.failures(*_FAILURES):
            # A stream would be set up in vain for a file that makes one chunk.
            small = self._rows <= size
            for frame in [wanted.collect()] if small else wanted.collect_batches(chunk_size=size):
                numbers = np.arange(done + 1, done + 1 + len(frame))
                columns = [
                    self._column(*pair, done + 1) for pair in zip(fields, frame, strict=True)
                ]
                done += len(frame)
                yield self._chunk(fields, columns, numbers, done / self._rows)
