"""A file's bytes, which can be read again for as long as they stay the same."""

import gzip
import os
import shutil
import stat
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import IO, Any, cast

from exactloss.errors import InputChanged, InvalidInput

STANDARD_INPUT = "-"
_GZIP = b"\x1f\x8b"


class Source:
    """A path, or "-". A pipe is copied to a temporary file, since an exact tie needs two looks."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        piped = path == STANDARD_INPUT
        self.name = "standard input" if piped else os.fspath(path)
        self.path = Path(path).absolute()
        with self.failures():
            if piped or not stat.S_ISREG(self.path.stat().st_mode):
                with nullcontext(sys.stdin.buffer) if piped else self.path.open("rb") as stream:
                    self.path = self._spool(stream)
            self._stamp = self._current_stamp()
            self.size = self.path.stat().st_size

    def _spool(self, stream: IO[bytes]) -> Path:
        folder = tempfile.mkdtemp(prefix="exactloss-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        with (copy := Path(folder, "input")).open("wb") as out:
            shutil.copyfileobj(stream, out)
        return copy

    def _current_stamp(self) -> tuple[int, ...]:
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def check_unchanged(self) -> None:
        try:
            unchanged = self._current_stamp() == self._stamp
        except OSError:
            unchanged = False
        if not unchanged:
            raise InputChanged(f"{self.name}: the file has changed since it was opened")

    def error(self, cause: str, line: int | None = None) -> InvalidInput:
        return InvalidInput(f"{self.name}{'' if line is None else f', line {line}'}: {cause}")

    @contextmanager
    def failures(self, *kinds: type[BaseException]) -> Iterator[None]:
        """Restate what a reader raises on an unreadable or damaged file."""
        damage: tuple[type[BaseException], ...]
        damage = (OSError, EOFError, zipfile.BadZipFile, NotImplementedError, zlib.error, *kinds)
        try:
            yield
        except InvalidInput:
            raise
        except damage as error:
            if isinstance(error, OSError) and error.strerror:
                raise self.error(f"cannot be read: {error.strerror}") from None
            detail = str(error).partition("\n")[0][:200]
            raise self.error(f"the file is truncated or damaged ({detail})") from None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The contents, decompressed if they are gzipped."""
        with self.failures(), self.path.open("rb") as raw:
            if raw.peek().startswith(_GZIP):
                with gzip.GzipFile(fileobj=raw) as unzipped:
                    yield cast(IO[bytes], unzipped)
            else:
                yield raw

    def members(self) -> list[zipfile.ZipInfo]:
        """The contents of a zip archive."""
        with self.open() as stream, self.failures(ValueError):
            members = zipfile.ZipFile(stream).infolist()
            # A reader would set aside memory for whatever size is claimed.
            if any(member.compress_size > stream.seek(0, os.SEEK_END) for member in members):
                raise EOFError("a part is larger than the archive")
        return members

    def share_read(self, stream: IO[Any]) -> float:
        """How far a stream from `open` has come, from 0 to 1."""
        return os.lseek(stream.fileno(), 0, os.SEEK_CUR) / max(self.size, 1)

    def reader(self, module: str, extra: str) -> Any:
        """An optional library that this file needs."""
        try:
            return import_module(module)
        except ImportError:
            command = f'pip install "{module}" (the "{extra}" extra of exactloss)'
            raise self.error(f"reading it needs another package: {command}") from None
