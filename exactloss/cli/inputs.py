"""The flags that say how to read prediction files, for every command that takes some."""

import argparse
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING

from exactloss.errors import InvalidInput
from exactloss.files.options import READ_AS, TAKES, Options

if TYPE_CHECKING:
    from exactloss.files import Predictions

_KEYWORDS = [field.name for field in fields(Options)]
# A keyword with its value, outside the quotes that hold a user's own text.
_KEYWORD = re.compile(
    rf"""(?<!\w)'[^']*'|(?<![^\s(])({"|".join(_KEYWORDS)}|clip|renormalize)=(True|False|"\w+")?"""
)


def add_input_arguments(parser: argparse.ArgumentParser, takes: bool = True) -> None:
    """With `takes=False`, the command defines --takes itself."""
    add = parser.add_argument_group(
        "reading files (unambiguous columns need no flags)"
    ).add_argument
    add("--label", action="append", metavar="COL", help="the labels; repeat to pair with --prob")
    add("--prob", action="append", metavar="COL", help="the predictions; repeat, or give 'p_*'")
    add("--truth", metavar="FILE", help="the file that holds the labels")
    add("--id", action="append", metavar="COL", help="join on this; twice if the names differ")
    add("--weight", metavar="COL", help="each row's weight")
    if takes:
        add("--takes", choices=TAKES, help="default: what the names say, or else probabilities")
    add("--positive", metavar="LABEL", help="the class that a single prediction is for")
    add("--ignore-label", metavar="LABEL", help="leave out, and count, rows with this label")
    add("--read-as", choices=READ_AS, help="round text to a float, as a program would")
    add("--header", action=argparse.BooleanOptionalAction, help="whether columns have names")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--encoding", metavar="NAME", help="default: UTF-8, UTF-16 or Windows-1252")


def _flag(match: re.Match[str]) -> str:
    keyword, value = match.groups("")
    if not keyword:
        return match[0]
    flag = f"--{'no-' * (value == 'False')}{keyword.replace('_', '-')}"
    return f"{flag} {value[1:-1]}" if value.startswith('"') else flag


@contextmanager
def remedies_as_flags() -> Iterator[None]:
    """Respell the keywords in a library error, such as renormalize=True, as flags."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(_KEYWORD.sub(_flag, str(error))) from None


def read_inputs(args: argparse.Namespace, paths: Sequence[str]) -> "list[Predictions]":
    from exactloss.files.predictions import read_all

    given = {key: value for key in _KEYWORDS if (value := getattr(args, key, None)) is not None}
    if "takes" in given:  # an audit's kinds also say "binary", which the columns show anyway
        given["takes"] = given["takes"].removeprefix("binary-")
    with remedies_as_flags():
        return read_all(paths, Options(**given))
