"""The one table in a zip archive. Text is streamed; formats that are read out of order are unpacked first."""

from __future__ import annotations

import io
import re
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from lineal.errors import DataError, listing
from lineal.sources.files.paths import File, extension, format_of, show_path

_LITTER = r"(?i)(?:^|/)(?:__MACOSX/|\.(?!\.?/)|~\$|(?:thumbs\.db|desktop\.ini|_SUCCESS|Icon\r)$)|/$"
_NOTES = r"(?i)(?:^|[^a-z])(?:read.?me|licen[cs]e|copying|citation|changelog|code.?book|dictionary|notes)(?:[^a-z]|$)"
_TEXT = (".csv", ".tsv", ".tab", ".txt", ".gz", ".dat", ".data")
_MOST_COPIES = 2

_copies: weakref.WeakKeyDictionary[File, _Copy] = weakref.WeakKeyDictionary()


@dataclass(frozen=True, kw_only=True)
class Member(File):
    """A file in an archive. Its `path` is the archive's, and its `size` is as unpacked."""

    archive: File
    name: str
    is_packed = True

    def open(self) -> io.BufferedReader:
        if self.format == "text":
            return io.BufferedReader(_Unpacking(self))
        with on_disk(self) as path:
            return open(path, "rb")

    def portable(self) -> File:
        return replace(self, archive=self.archive.portable())

    def check_unchanged(self) -> None:
        self.archive.check_unchanged()


class _Unpacking(io.RawIOBase):
    """A member's bytes, checked against its checksum at their end."""

    def __init__(self, member: Member) -> None:
        self._member, self._files = member, ExitStack()
        with _failures(member):
            self._stream: Any = self._files.enter_context(_opened(member.archive)).open(member.name)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _failures(self._member):
            return int(self._stream.readinto(buffer))

    def tell(self) -> int:
        return int(self._stream.tell())

    def close(self) -> None:
        self._files.close()
        super().close()


@contextmanager
def _failures(source: File) -> Iterator[None]:
    from lzma import LZMAError

    try:
        yield
    except RuntimeError as error:  # Which covers a password, and a method such as Deflate64.
        why = "has a password" if "password" in str(error) else "is compressed in a way that lineal does not read"
        raise DataError(f"{source.shown} {why}. Unpack it first.") from error
    except (zipfile.BadZipFile, LZMAError, UnicodeError, OverflowError) as error:
        raise source.unreadable(error) from error


@contextmanager
def _opened(archive: File) -> Iterator[zipfile.ZipFile]:
    with archive.open() as stream, zipfile.ZipFile(stream) as found:
        yield found


def members(archive: File) -> list[Member]:
    """The files in an archive, without those that macOS and Windows add."""
    with archive.reading(), _failures(archive), _opened(archive) as found:
        entries = [(one.filename, one.file_size) for one in found.infolist()]
    return [
        Member(
            archive.path,
            f"{show_path(name)} in {archive.shown}",
            format_of(name),
            size,
            archive.stamp,
            archive.folder,
            origin=archive.origin,
            archive=archive,
            name=name,
        )
        for name, size in entries
        if not re.search(_LITTER, name.replace("\\", "/"))
    ]


def only_table(archive: File) -> Member:
    """The member that is a table. Scripts, documents and notes may lie beside it."""
    found = members(archive)
    tables = [one for one in found if one.format != "text" or extension(one.name) in _TEXT] or found
    named = [one for one in tables if not re.search(_NOTES, PurePosixPath(one.name.replace("\\", "/")).stem)]
    if len(tables := named or tables) == 1:
        return tables[0]
    if not tables:
        raise DataError(f"{archive.shown} is empty: it holds no files.")
    raise DataError(
        f"{archive.shown} holds {len(tables):,} files that could be the table: "
        f"{listing([one.name for one in tables], 20)}. Unpack it, and name the one to read."
    )


@contextmanager
def on_disk(source: File) -> Iterator[str]:
    """A local path with the file's bytes: its own, or that of a temporary copy."""
    copy = _copy(source) if source.is_packed or source.stamp is None else None
    yield copy.path if copy else source.path


def _copy(source: File) -> _Copy:
    """The last few are kept for later passes, as long as their tables are."""
    if (copy := _copies.get(source)) is None:
        for earlier in list(_copies)[: 1 - _MOST_COPIES]:
            _copies.pop(earlier, None)
        copy = _copies[source] = _Copy(source)
    return copy


class _Copy:
    """A file's bytes in a temporary folder, which goes when this does."""

    def __init__(self, source: File) -> None:
        weakref.finalize(self, shutil.rmtree, folder := tempfile.mkdtemp(prefix="lineal-"), ignore_errors=True)
        self.path = f"{folder}/copy"
        stream = _Unpacking(source) if isinstance(source, Member) else source.open()
        with stream, open(self.path, "wb") as target:
            shutil.copyfileobj(stream, target, 1 << 20)
