"""JSON Lines. Numbers keep their text, and nested values become columns such as probs[0]."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from exactloss.files.columns import ListColumn
from exactloss.files.formats.text import BLOCK, encoding_of, open_lines
from exactloss.files.options import Options
from exactloss.files.source import Source
from exactloss.files.spelling import decimal_mark
from exactloss.files.table import NO_ROWS, SAMPLE_ROWS, Chunk, Field, Table

_WORDS = {None: "", True: "true", False: "false"}


class _RepeatedKey(ValueError):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise _RepeatedKey
    return found


_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_object
)


def _flatten(name: str, value: Any, cells: dict[str, str]) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _flatten(f"{name}.{key}" if name else key, item, cells)
    elif isinstance(value, list):
        for k, item in enumerate(value):
            _flatten(f"{name}[{k}]", item, cells)
    elif name in cells:
        raise _RepeatedKey
    elif isinstance(value, str):
        cells[name] = value if value.isascii() else value.encode(errors="backslashreplace").decode()
    else:
        cells[name] = _WORDS[value]


def _not_an_object(line: str, detail: str) -> str:
    if line.lstrip().startswith("["):
        return "this is a JSON array: write one object on each line"
    return f"the line is not a whole JSON object{detail}"


class JsonLinesTable(Table):
    def __init__(self, source: Source, options: Options) -> None:
        super().__init__(source)
        self._encoding = encoding_of(source, options.encoding)
        with open_lines(source, self._encoding) as lines:
            start = enumerate(lines.block(BLOCK).split("\n"), 1)
        filled = islice((numbered for numbered in start if numbered[1].strip()), SAMPLE_ROWS)
        rows = [self._cells(line, number) for number, line in filled]
        self._check_columns(max(map(len, rows), default=0), 1)
        if not any(rows):
            raise source.error(NO_ROWS)
        keys = dict.fromkeys(key for row in rows for key in row)
        self.fields = [
            Field(key, position, [row[key] for row in rows if key in row])
            for position, key in enumerate(keys)
        ]
        self.mark = decimal_mark(cell for field in self.fields[:100] for cell in field.sample)

    def _cells(self, line: str, number: int) -> dict[str, str]:
        cells: dict[str, str] = {}
        try:
            record = _DECODER.decode(line)
            if not isinstance(record, dict):
                raise self.error(_not_an_object(line, ""), number)
            if "\\" not in line and set(map(type, record.values())) == {str}:
                return record
            _flatten("", record, cells)
        except json.JSONDecodeError as error:
            detail = f" ({error.msg}, character {error.pos + 1})"
            raise self.error(_not_an_object(line, detail), number) from None
        except _RepeatedKey:
            raise self.error("a key is repeated", number) from None
        except RecursionError:
            raise self.error("the object is nested too deeply", number) from None
        return cells

    def _read(self, fields: Sequence[Field]) -> Iterator[Chunk]:
        keys = [field.name for field in fields]
        # A list or object that is read whole may not grow: its extra classes would go unseen.
        groups = {match[0] for key in keys if (match := re.match(r".*[.\[]", key))}
        others = {field.name for field in self.fields}
        nested = tuple(g for g in groups if sum(key.startswith(g) for key in keys) > 1)
        with open_lines(self.source, self._encoding) as lines:
            while (before := lines.count, text := lines.block(BLOCK))[1]:
                numbers, rows = [], []
                for number, line in enumerate(text.split("\n"), before + 1):
                    if not line or line.isspace():
                        continue
                    cells = self._cells(line, number)
                    try:
                        rows.append([cells[key] for key in keys])
                    except KeyError as error:
                        raise self.error(f"{error.args[0]!r} is missing", number) from None
                    for key in cells.keys() - others if nested else ():
                        if key.startswith(nested):
                            raise self.error(f"the row is ragged: it also has {key!r}", number)
                    numbers.append(number)
                columns = (ListColumn([row[k] for row in rows]) for k in range(len(keys)))
                yield self._chunk(fields, columns, np.array(numbers, np.int64), lines.share)
