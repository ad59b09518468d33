"""Which files a user means, and whether they are still as they were."""

from __future__ import annotations

import errno
import glob
import hashlib
import os
import re
import signal
import stat
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import BinaryIO, ClassVar, TypeAlias

from lineal.errors import DataError, LinealError, printable, quote

PathName: TypeAlias = "str | os.PathLike[str]"

STDIN = "-"
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".gz"), "text"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "Parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "Excel"),
    ".dta": "Stata",
    **dict.fromkeys((".sav", ".zsav", ".por"), "SPSS"),
    **dict.fromkeys((".sas7bdat", ".xpt", ".xport"), "SAS"),
}


@dataclass(frozen=True)
class File:
    """One file or stream."""

    path: str
    """An absolute path, or `STDIN`."""
    shown: str
    """What messages call it."""
    format: str = "text"
    size: int = 0
    stamp: tuple[int, ...] | None = None
    """What the file system said when the file was found; None for a stream."""
    folder: str = ""
    """The file's folder as the user reached it, before links are followed."""
    digest: bytes = b""
    """Of a sample of its bytes, by which another machine knows its own copy."""
    is_packed: ClassVar[bool] = False
    """Whether it is inside an archive."""

    @property
    def is_stream(self) -> bool:
        return self.stamp is None

    def open(self) -> BinaryIO:
        """Its bytes, wherever it is kept. Readers use this and never `path`, which may be a URL."""
        return open(self.path, "rb")

    def check_rereadable(self, job: str) -> None:
        """Raise if this is a stream, as `job` takes more than one pass."""
        if self.is_stream:
            raise DataError(
                f"More than one pass over the data is needed for {job}, but {self.shown} can be read "
                "only once. Save the data to a file, and name that."
            )

    def portable(self) -> File:
        """The file as a worker is told of it."""
        digest = hashlib.sha256()
        with self.open() as stream:
            for start in (*range(0, self.size, max(self.size // 256, 4096)), max(self.size - 4096, 0)):
                stream.seek(start)
                digest.update(stream.read(4096))
        return replace(self, digest=digest.digest())

    def check_unchanged(self) -> None:
        """Raise if the file is not the one that was found."""
        try:
            same = self.stamp is None or (now := _stamp(os.stat(self.path))) == self.stamp
            if not same and self.stamp and self.digest and now[-1] != self.stamp[-1]:
                same = now[0] == self.size and self.portable().digest == self.digest
        except OSError:
            same = False
        if not same:
            raise DataError(f"{self.shown} changed while it was being read. Run again once it is complete.")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Check that the file stays as it was, and turn any failure to read it into a `DataError`."""
        from polars.exceptions import PanicException, PolarsError

        self.check_unchanged()
        try:
            yield
        except LinealError:
            self.check_unchanged()
            raise
        except (OSError, EOFError, zlib.error, PolarsError, PanicException) as error:
            self.check_unchanged()
            raise self.unreadable(error) from error
        self.check_unchanged()

    def unreadable(self, error: BaseException) -> DataError:
        """The error for a file that the system or a library gave up on."""
        if isinstance(error, OSError) and error.strerror:
            return DataError(f"Cannot read {self.shown}: {error.strerror}.")
        detail = printable(str(error).strip().partition("\n")[0][:200])
        return DataError(f"{self.shown} is truncated or damaged ({detail}). Copy or export it again.")


def allow_interrupts() -> None:
    """Let Ctrl-C end a wait on a pipe. Loading Polars makes the system resume such waits instead."""
    import polars  # noqa: F401

    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)


def extension(path: str) -> str:
    """The last extension, in lower case."""
    return os.path.splitext(path)[1].lower()


def format_of(path: str) -> str:
    """`Parquet`, `Excel`, `Stata`, `SPSS`, `SAS` or `text`, by the extension."""
    return _FORMATS.get(extension(path), "text")


def show_path(path: str) -> str:
    """A path as messages show it: a long one keeps its end."""
    text = printable(path)
    return f"`{text if len(text) <= 200 else '...' + text[-197:]}`"


def checked_path(given: object) -> str:
    """A local path as text, with `~` expanded."""
    path = os.fsdecode(given) if isinstance(given, str | os.PathLike) else ""
    if not path or "\0" in path:
        raise DataError(f"{quote(repr(given))} is not a file name.")
    if re.match(r"[A-Za-z][A-Za-z0-9+]+://", path) and not os.path.exists(path):
        raise DataError(f"{show_path(path)} is a URL, and lineal works with local files only.")
    return path if os.path.exists(path) else os.path.expanduser(path)


def find_files(source: PathName | Sequence[PathName]) -> list[File]:
    """The files that are meant. Those of a glob or a folder come in sorted order."""
    given = [source] if isinstance(source, str | bytes) or not isinstance(source, Sequence) else source
    try:
        sources = [_describe(path) for item in given for path in _expand(checked_path(item))]
    except OSError as error:
        raise DataError(f"Cannot read {show_path(str(error.filename))}: {error.strerror}.") from error
    if not sources:
        raise DataError("The list of files is empty.")
    times = Counter(found.path for found in sources)
    for found in sources:
        if times[found.path] > 1:
            raise DataError(f"{found.shown} is named twice, so its rows would count twice. Name it once.")
    return sources


def common_format(sources: Sequence[File]) -> str:
    """The format that all the files must have."""
    for found in sources:
        if found.format != sources[0].format:
            raise DataError(
                f"{sources[0].shown} is in {sources[0].format} format, but {found.shown} in {found.format} "
                "format. Choose one kind of file, with a pattern such as `*.csv`."
            )
    return sources[0].format


def _expand(path: str) -> list[str]:
    if os.path.isdir(path):
        found = _folder_files(path)
    elif path == STDIN or os.path.lexists(path):
        return [path]
    elif re.search(r"[*?[]", path):
        found = _glob_files(path)
    else:
        raise FileNotFoundError(errno.ENOENT, "there is no such file", path)
    if not found:
        raise DataError(f"No data files were found at {show_path(path)}.")
    return sorted(set(found))


def _glob_files(pattern: str) -> list[str]:
    folder = os.path.dirname(pattern)
    while folder and not os.path.isdir(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    matches = glob.glob(glob.escape(folder) + pattern[len(folder) :], recursive=True)
    kept = [match for match in matches if not _is_litter(match)]
    return [path for match in kept for path in (_folder_files(match) if os.path.isdir(match) else [match])]


def _folder_files(folder: str) -> list[str]:
    """The data files at any depth: those with a known extension, or all where none has one."""

    def fail(error: OSError) -> None:
        raise error

    paths: list[str] = []
    for root, folders, files in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not _is_litter(name)]
        paths += [os.path.join(root, name) for name in files if not _is_litter(name)]
    return [path for path in paths if extension(path) in _FORMATS] or paths


def _is_litter(path: str) -> bool:
    """Hidden files, Excel's lock files, and markers such as `_SUCCESS`."""
    name = os.path.basename(path)
    return name.startswith((".", "~$")) or (name.startswith("_") and extension(name) not in _FORMATS)


def _describe(path: str) -> File:
    if path == STDIN:
        return File(STDIN, "standard input")
    status, format_ = os.stat(path), format_of(path)
    if not stat.S_ISREG(status.st_mode):
        if format_ != "text":
            raise DataError(f"{show_path(path)} is a pipe, and {format_} data must be in a real file.")
        return File(os.path.abspath(path), show_path(path))
    real = os.path.realpath(path)
    absolute = real if os.path.exists(real) else os.path.abspath(path)
    return File(absolute, show_path(path), format_, status.st_size, _stamp(status), os.path.dirname(path))


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ino
