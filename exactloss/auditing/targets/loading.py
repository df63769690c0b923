"""Find a function from its name: a built-in target, `module:function` or `file.py:function`."""

import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from exactloss.auditing.targets.builtin import BUILTINS, Builtin
from exactloss.auditing.targets.frameworks import install_command
from exactloss.auditing.targets.target import Function
from exactloss.errors import InvalidInput


def find_builtin(name: str, takes: str | None) -> Builtin:
    """The named target, or the one from the same library that takes `takes`."""
    if name not in BUILTINS:
        near = get_close_matches(name.lower().replace("scikit-", "sk"), BUILTINS) or BUILTINS
        raise InvalidInput(
            f"no built-in target is named {name!r}; try {', '.join(near)}, "
            "or name your own as module:function or file.py:function"
        )
    found = BUILTINS[name]
    if takes not in (None, found.takes):
        siblings = (b for b in BUILTINS.values() if b.name.startswith(f"{name}-"))
        sibling = next((b for b in siblings if b.takes == takes), None)
        if sibling is None:
            raise InvalidInput(f"takes: {name} takes {found.takes}, not {takes}")
        found = sibling
    if not found.installed:
        raise InvalidInput(f"{name} is not installed; run: {install_command(*found.needs)}")
    return found


@contextmanager
def _importable(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def load_function(name: str) -> Function:
    """Import `module:function`, from the working directory too, or run `file.py:function`."""
    place, _, attribute = name.rpartition(":")
    if not place or not attribute:
        raise InvalidInput(f"{name!r} is not of the form module:function or file.py:function")
    is_file = place.endswith(".py")
    if is_file and not Path(place).is_file():
        raise InvalidInput(f"{place}: no such file")
    try:
        with _importable(Path(place).resolve().parent if is_file else Path.cwd()):
            home = SimpleNamespace(**runpy.run_path(place)) if is_file else import_module(place)
    except (Exception, SystemExit) as error:
        raise InvalidInput(f"cannot load {place}: {type(error).__name__}: {error}") from None
    try:
        function = reduce(getattr, attribute.split("."), home)
    except AttributeError:
        near = get_close_matches(attribute, dir(home))
        hint = f"; did you mean {' or '.join(near)}?" if near else ""
        raise InvalidInput(f"{place} has no {attribute!r}{hint}") from None
    if not callable(function):
        raise InvalidInput(f"{name} is a {type(function).__name__}, not a function")
    return function
