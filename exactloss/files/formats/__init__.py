"""The file formats. To add one, write a `Table` and give it an entry in `_FORMATS`."""

import os
import re
from importlib import import_module

from exactloss.files.options import Options
from exactloss.files.source import Source
from exactloss.files.table import NO_ROWS, Table

_BOM = rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?"
# How a file starts, and the module and callable that read it. The first match wins, and the name
# of a file counts for nothing, so pipes work too.
_FORMATS = {
    rb"PAR1": "parquet.ParquetTable",
    rb"\x93NUMPY": "arrays.open_npy",
    rb"PK\x03\x04.{26}[^\x00]*?\.npy": "arrays.open_npz",
    rb"PK\x03\x04": "xlsx.open_workbook",
    rb".{4}\x00{4}\{": "arrays.open_safetensors",
    _BOM + rb'((//|```)[^\n]*)?[\s\x00]*(\[[\s\x00]*)?\{[\s\x00]*"': "jsonl.JsonLinesTable",
    rb"": "delimited.DelimitedTable",
}
_REFUSED = {
    rb"\x80[\x02-\x05]": "it is a pickle, and loading one can run code: save it as .npy or CSV",
    rb"\xd0\xcf\x11\xe0": "it is an old or encrypted Excel file: save it as plain .xlsx or CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "it is compressed, but not with gzip: unpack it first",
    rb"\Z": NO_ROWS,
}


def open_table(path: str | os.PathLike[str], options: Options) -> Table:
    source = Source(path)
    with source.open() as stream:
        start = stream.read(512)
    reader = next(_FORMATS[sign] for sign in _FORMATS if re.match(sign, start, re.DOTALL))
    for sign, cause in _REFUSED.items():
        if re.match(sign, start) and "safetensors" not in reader:
            raise source.error(cause)
    module, _, name = reader.partition(".")
    table: Table = getattr(import_module(f"{__name__}.{module}"), name)(source, options)
    return table
