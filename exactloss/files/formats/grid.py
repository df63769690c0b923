"""Rows of text cells, from CSV or a sheet: where the table starts, and which rows belong to it."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from exactloss.files import names
from exactloss.files.columns import ListColumn
from exactloss.files.options import Options
from exactloss.files.spelling import decimal_mark, folded, quoted, rough, tidy
from exactloss.files.table import NO_ROWS, Chunk, Field, Table

# A row's number in its file, and its cells.
Record = tuple[int, list[str]]
BLANK = "blank rows"
_NEVER_TITLES = {"true", "false", "na", "n/a", "#n/a", "null", "none", "-"}


def is_blank(cells: list[str]) -> bool:
    # A lone "" is how a missing value is written in a table of one column.
    return not "".join(cells).strip() and cells != [""]


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _numeric(cells: list[str]) -> list[bool]:
    return [rough(cell) is not None for cell in cells]


def _is_data(cells: list[str]) -> bool:
    """A header may name classes by whole numbers, but it holds no others, and not only those."""
    found = [x for cell in cells if (x := rough(cell)) is not None]
    words = _filled(cells) - len(found) - sum(folded(cell) in _NEVER_TITLES for cell in cells)
    return any(not x.is_integer() for x in found) or (bool(found) and not words)


class GridTable(Table):
    """A reader calls `_find_table` on its first records, and `_gather` on those after `header`."""

    header: int
    width: int

    def _find_table(self, first: Iterable[Record], options: Options) -> None:
        records = [record for record in first if not is_blank(record[1])]
        if not records:
            raise self.source.error(NO_ROWS)
        for number, cells in records:
            self._check_columns(len(cells), number)
        at = self._header_index(records, options)
        if at is None:
            self.header, self.has_names, body = 0, False, records
            self.width = len(records[0][1])
            titles = [str(position + 1) for position in range(self.width)]
            self.notes.append("there is no header, so columns are numbered from 1")
        else:
            (self.header, titles), body = records[at], records[at + 1 :]
            # NumPy writes a header as a comment.
            titles = titles[titles[0] == "#" and len(titles) > len(records[-1][1]) :]
            titles = [tidy(title) for title in [titles[0].removeprefix("# "), *titles[1:]]]
            while len(titles) > 1 and not titles[-1]:
                titles.pop()
            self.width = len(titles)
            if at:
                self.notes.append(f"the header is {self.unit} {self.header}; above it is no data")
        if not body:
            raise self.source.error(NO_ROWS)
        for record in body:
            self._check_width(record)
        samples = zip(*(cells[: self.width] for _, cells in body), strict=True)
        self.fields = [Field(titles[k], k, sample) for k, sample in enumerate(samples)]
        self.mark = decimal_mark(cell for field in self.fields[:100] for cell in field.sample)

    def _header_index(self, records: list[Record], options: Options) -> int | None:
        rows = [cells for _, cells in records]
        if options.header is False:
            return None
        if self._counts_columns(records, options):
            return 0
        first = rows[0]
        if (
            len(first) == 1
            and first in rows[1:]
            and not (options.header or names.is_known(first[0]))
        ):
            return None  # a list of names, of which the first comes again
        usual = Counter(map(_filled, rows[len(rows) // 2 :])).most_common(1)[0][0]
        given = {folded(name) for name in options.columns if rough(name) is None}
        last = _numeric(rows[-1])
        best, best_rank = None, (False, -1)
        for at, cells in enumerate(rows[:-1] or rows):
            if _is_data(cells):
                if _numeric(cells) == last:
                    break
                continue
            known = sum(names.is_known(cell) or folded(cell) in given for cell in cells)
            rank = _filled(cells) >= max(usual - 1, min(usual, 2)), known
            # Where rows hold no numbers, only its place tells the header from them.
            if rank > best_rank and (best is None or any(last) or not best_rank[0]):
                best, best_rank = at, rank
            if _numeric(cells) == last and any(last):
                break
        return 0 if best is None and options.header else best

    def _counts_columns(self, records: list[Record], options: Options) -> bool:
        """Whether the first row is 0, 1, 2..., a data frame's names for unnamed columns."""
        number, cells = records[0]
        titles = cells[1:] if cells[0] == "" else cells
        if [cell.strip() for cell in titles] != [str(k) for k in range(len(titles))]:
            return False
        if options.header or len(titles) > 2 or len(titles) < len(cells):
            return True
        if all(cell.strip().lstrip("-").isdecimal() for _, row in records for cell in row):
            return False
        cause = "it may be a header or a row of data: give header=True or header=False"
        raise self.error(cause, number)

    def _check_width(self, record: Record) -> None:
        number, cells = record
        if len(cells) < self.width or _filled(cells[self.width :]):
            model = "the header" if self.header else "the first row"
            count = f"only the cell {quoted(cells)}" if len(cells) == 1 else f"{len(cells)} cells"
            cause = f"the row is ragged: it has {count} where {model} has {self.width}"
            raise self.error(cause, number)

    def _gather(self, fields: Sequence[Field], records: Iterable[Record], share: float) -> Chunk:
        numbers, rows = [], []
        for number, cells in records:
            if not (cells and cells[0].strip()) and is_blank(cells):
                self.skipped[BLANK] += 1
                continue
            if len(cells) != self.width:
                self._check_width((number, cells))
            numbers.append(number)
            rows.append(cells)
        columns = (ListColumn([cells[field.position] for cells in rows]) for field in fields)
        return self._chunk(fields, columns, np.array(numbers, np.int64), share)
