"""Which files a user means, and whether they are still as they were."""

from __future__ import annotations

import errno
import glob
import hashlib
import io
import os
import re
import stat
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from lineal.errors import DataError, LinealError, printable, quote
from lineal.sources.files.origin import STDIN, OriginReader, piped
from lineal.sources.files.urls import is_url, public
from lineal.sources.spool import Spool

if TYPE_CHECKING:
    from lineal.sources.files.remote import RemoteFile

PathName: TypeAlias = "str | os.PathLike[str]"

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
    """An absolute path, `STDIN`, or a URL without its credentials."""
    shown: str
    """What messages call it."""
    format: str = "text"
    size: int = 0
    stamp: tuple[int, ...] | None = None
    """What the file system said when a local file was found."""
    folder: str = ""
    """The file's folder as the user reached it, before links are followed."""
    digest: bytes = b""
    """Of a sample of its bytes, by which another machine knows its own copy; or of its whole URL."""
    origin: RemoteFile | Spool | None = None
    """Where the bytes come from, unless it is a local file."""
    remote: RemoteFile | None = None
    """For a URL. It is the `origin` too, unless its server gives only whole files."""
    is_packed: ClassVar[bool] = False
    """Whether it is inside an archive."""

    @property
    def is_stream(self) -> bool:
        """Whether the size is unknown until it has been read."""
        return isinstance(self.origin, Spool) and not self.size

    def open(self) -> io.BufferedReader:
        """Its bytes, wherever it is kept. Readers use this and never `path`, which may be a URL."""
        return io.BufferedReader(OriginReader(self.origin, ahead=True)) if self.origin else open(self.path, "rb")

    def beside(self, name: str) -> File | None:
        """The file of this name in the same folder, if there is one."""
        if self.remote:
            return _describe_remote(found) if (found := self.remote.beside(name)) else None
        return _describe(path) if os.path.isfile(path := os.path.join(os.path.dirname(self.path), name)) else None

    def check_rereadable(self, job: str) -> None:
        """Raise if this is a stream that could not be kept, as `job` takes more than one pass."""
        if isinstance(self.origin, Spool):
            self.origin.check_rereadable(job)

    def portable(self) -> File:
        """The file as a worker is told of it."""
        if self.origin:
            return self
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
        if not same or (self.remote and not self.remote.is_unchanged()):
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


@dataclass(frozen=True)
class Pipe:
    """Stands for a pipe's path in a job that opens it several times, each of which then reads the same rows."""

    name: str
    file: File

    def __fspath__(self) -> str:
        return self.name


def as_pipe(given: PathName) -> PathName:
    """A `Pipe` if that is what the path names, or else the path."""
    path = os.fspath(given)
    is_pipe = path == STDIN or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))
    return Pipe(path, _describe(path)) if is_pipe and not isinstance(given, Pipe) else given


def extension(path: str) -> str:
    """The last extension, in lower case."""
    return os.path.splitext(public(path))[1].lower()


def format_of(path: str) -> str:
    """`Parquet`, `Excel`, `Stata`, `SPSS`, `SAS` or `text`, by the extension."""
    return _FORMATS.get(extension(path), "text")


def show_path(path: str) -> str:
    """A path as messages show it: a long one keeps its end."""
    text = printable(public(path))
    return f"`{text if len(text) <= 200 else '...' + text[-197:]}`"


def checked_path(given: object) -> str:
    """A local path as text, with `~` expanded."""
    path = os.fsdecode(given) if isinstance(given, str | os.PathLike) else ""
    if not path or "\0" in path:
        raise DataError(f"{quote(public(repr(given)))} is not a file name.")
    if is_url(path):
        raise DataError(f"{show_path(path)} is a URL, and only data can be read from one. Name a local file.")
    return path if os.path.exists(path) else os.path.expanduser(path)


def find_files(source: PathName | Sequence[PathName], storage_options: Mapping[str, Any] | None = None) -> list[File]:
    """The files that are meant. Those of a glob or a folder come in sorted order."""
    given = [source] if isinstance(source, str | bytes) or not isinstance(source, Sequence) else source
    try:
        sources = [file for item in given for file in _files(item, storage_options or {})]
    except OSError as error:
        raise DataError(f"Cannot read {show_path(str(error.filename))}: {error.strerror}.") from error
    if not sources:
        raise DataError("The list of files is empty.")
    times = Counter(map(_identity, sources))
    for found in sources:
        if times[_identity(found)] > 1:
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


def _identity(file: File) -> str:
    return file.path + file.digest.hex()


def _files(given: PathName, storage_options: Mapping[str, Any]) -> list[File]:
    if isinstance(given, Pipe):
        return [given.file]
    if not (isinstance(given, str) and is_url(given)):
        return list(map(_describe, _expand(checked_path(given))))
    from lineal.sources.files.remote import find_remote

    found: dict[str, RemoteFile] = {}
    for group in find_remote(given, storage_options, _is_litter):
        found |= {one.url: one for one in [one for one in group if extension(one.url) in _FORMATS] or group}
    if not found:
        raise DataError(f"No data files were found at {show_path(given)}.")
    return [_describe_remote(found[url]) for url in sorted(found)]


def _describe_remote(remote: RemoteFile) -> File:
    """URLs that differ only in their query are different files, which the digest tells apart."""
    from lineal.sources.files.remote import WebServer

    url, digest = remote.url, hashlib.sha256(remote.path.encode(errors="replace")).digest()
    file = File(url, show_path(url), format_of(url), folder=url.rpartition("/")[0], digest=digest, remote=remote)
    if remote.look_up() or not isinstance(remote.store, WebServer):
        return replace(file, size=remote.size, origin=remote)
    kind = "zip" if extension(url) == ".zip" else file.format
    spool = Spool(remote.store.download(remote.path, shows_its_end=kind in ("Parquet", "Excel", "zip")), file.shown)
    return replace(file, size=0 if kind == "text" else spool.size, origin=spool)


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
        return File(STDIN, "standard input", origin=Spool(piped(STDIN), "standard input"))
    status, format_ = os.stat(path), format_of(path)
    if not stat.S_ISREG(status.st_mode):
        if format_ != "text":
            raise DataError(f"{show_path(path)} is a pipe, and {format_} data must be in a real file.")
        return File(os.path.abspath(path), show_path(path), origin=Spool(piped(path), show_path(path)))
    real = os.path.realpath(path)
    absolute = real if os.path.exists(real) else os.path.abspath(path)
    return File(absolute, show_path(path), format_, status.st_size, _stamp(status), os.path.dirname(path))


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ino
