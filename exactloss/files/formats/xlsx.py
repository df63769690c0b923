"""Excel workbooks, through openpyxl. A number means the shortest decimal that its cell holds."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from exactloss.errors import InvalidInput
from exactloss.files.formats.grid import GridTable, Record, is_blank
from exactloss.files.options import Options
from exactloss.files.source import Source
from exactloss.files.spelling import folded, quoted
from exactloss.files.table import SAMPLE_ROWS, Chunk, Field

_CELLS_PER_CHUNK = 2**17


@contextmanager
def _workbook(source: Source) -> Iterator[Any]:
    openpyxl = source.reader("openpyxl", "xlsx")
    # On damaged XML, openpyxl lets out whatever its parser or its own checks raise.
    damage = SyntaxError, LookupError, TypeError, ValueError, RuntimeError
    with source.open() as stream, source.failures(*damage):
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not used
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        yield book


def _records(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # some writers understate them, which would hide rows
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = ["" if cell is None else str(cell) for cell in row]
        yield number, cells if any(cells) else []


class SheetTable(GridTable):
    unit = "row"

    def __init__(self, source: Source, sheet: Any, options: Options) -> None:
        super().__init__(source)
        self.title, self._length = sheet.title, sheet.max_row
        filled = (record for record in _records(sheet) if not is_blank(record[1]))
        first = list(islice(filled, SAMPLE_ROWS))
        # A sheet stores nothing for the empty cells at the end of a row.
        self._padded = max((len(cells) for _, cells in first), default=0)
        self._find_table(map(self._pad, first), options)

    def _pad(self, record: Record) -> Record:
        number, cells = record
        return number, cells and cells + [""] * (self._padded - len(cells))

    def _read(self, fields: Sequence[Field]) -> Iterator[Chunk]:
        with _workbook(self.source) as book:
            records = map(self._pad, islice(_records(book[self.title]), self.header, None))
            while block := list(islice(records, max(_CELLS_PER_CHUNK // self.width, 1))):
                share = block[-1][0] / max(self._length or 0, block[-1][0])
                yield self._gather(fields, block, share)


def open_workbook(source: Source, options: Options) -> SheetTable:
    if all(member.filename != "[Content_Types].xml" for member in source.members()):
        raise source.error("it is a zip archive, but neither .xlsx nor .npz: unpack it first")
    with _workbook(source) as book:
        sheets = book.worksheets
        titles = quoted(sheet.title for sheet in sheets)
        if len(sheets) == 1:
            return SheetTable(source, sheets[0], options)
        tables = []
        for sheet in sheets:
            if options.sheet is None:
                with suppress(InvalidInput):
                    tables.append(SheetTable(source, sheet, options))
            elif folded(sheet.title) == folded(options.sheet):
                tables.append(SheetTable(source, sheet, options))
    if len(tables) > 1:
        tables = [t for t in tables if any(x is not None for f in t.fields for x in f.numbers)]
    if len(tables) != 1:
        raise source.error(f"its sheets are {titles}: choose one with sheet=")
    tables[0].notes.append(f"the sheet is {tables[0].title!r}")
    return tables[0]
