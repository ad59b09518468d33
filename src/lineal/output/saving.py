"""Writing a file so that it is either whole and new, or as it was, and never over something else."""

from __future__ import annotations

import errno
import fnmatch
import glob
import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from lineal.errors import LinealError
from lineal.sources.files.paths import PathName, checked_path, extension, find_files, format_of, show_path
from lineal.sources.files.urls import is_url
from lineal.sources.interop import is_path


@contextmanager
def replacing(path: PathName) -> Iterator[BinaryIO]:
    """A stream whose bytes replace the file once the block ends without an exception.

    The file keeps its mode, and a symbolic link keeps pointing at it. Devices and pipes are written in place.

    >>> path = getfixture("tmp_path") / "note.txt"
    >>> with replacing(path) as stream:
    ...     _ = stream.write(b"whole")
    ...     path.exists()
    False
    >>> path.read_text()
    'whole'
    """
    name = checked_path(path)
    with write_errors(show_path(name)), _in_place(name) if is_device(name) else _swapping(name) as stream:
        yield stream


@contextmanager
def write_errors(shown: str) -> Iterator[None]:
    """Turn a failure to write into a `LinealError`. A closed pipe is left to the caller."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise LinealError(f"Cannot write {shown}: {error.strerror or error}.") from error


def is_device(path: str) -> bool:
    """Whether the path stands for something that a rename must not replace."""
    special = path.endswith(os.sep) or (os.path.exists(path) and not os.path.isfile(path))
    return special or _descriptor(path) is not None


def _descriptor(path: str) -> int | None:
    """The open file that a path such as /dev/stdout stands for."""
    absolute = os.path.abspath(path)
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", absolute)
    return int(numbered[1]) if numbered else {"/dev/stdout": 1, "/dev/stderr": 2}.get(absolute)


def _in_place(path: str) -> BinaryIO:
    """An open file is shared, not opened again, so that what others write to it is kept."""
    descriptor = _descriptor(path)
    return open(path, "wb") if descriptor is None else open(descriptor, "wb", closefd=False)


@contextmanager
def _swapping(path: str) -> Iterator[BinaryIO]:
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".lineal-{os.urandom(8).hex()}.tmp")
    mode = stat.S_IMODE(os.stat(target).st_mode) if os.path.lexists(target) else None
    if mode is not None and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    try:
        with open(temporary, "xb") as stream:
            if mode is not None:
                os.chmod(temporary, mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def check_targets(targets: Mapping[str, PathName | None], data: Any = None) -> None:
    """Refuse to write results where that would destroy something else. The keys are `model`, `report` and `table`.

    Nothing replaces the data, or joins its files. A file is replaced only by a result of the kind that it holds.
    """
    paths = {kind: checked_path(path) for kind, path in targets.items() if path is not None}
    if len(set(map(os.path.realpath, paths.values()))) < len(paths):
        raise LinealError(f"{show_path(next(iter(paths.values())))} is named for two results. Give each its own file.")
    inputs = [] if not is_path(data) else data if isinstance(data, list | tuple) else [data]
    inputs = [one for one in inputs if not is_url(os.fspath(one))]
    for kind, path in paths.items():
        if path == "-" and kind != "table":
            raise LinealError(f"A {kind} cannot go to standard output. Name a file in place of `-`.")
        shown = "Standard output" if path == "-" else show_path(path)
        if (
            inputs
            and (target := _identity(path, 1))
            and any(_identity(f.path, 0) == target for f in find_files(inputs))
        ):
            raise LinealError(f"{shown} is an input, and writing there would destroy it. Choose another name.")
        if path == "-" or is_device(path):
            continue
        for source in map(checked_path, inputs):
            if _takes_in(source, path):
                raise LinealError(
                    f"{shown} would be read as part of {show_path(source)} from then on. Write it somewhere else."
                )
        with write_errors(shown):
            os.stat(os.path.dirname(path) or ".")
            if os.path.isfile(path) and os.path.getsize(path) and _held_in(path) != kind:
                raise LinealError(
                    f"{shown} holds something other than a {kind}, and writing there would destroy it. "
                    "Choose another name, or delete that file first."
                )


def _identity(path: str, standard: int) -> tuple[int, int] | None:
    """What all the names of a regular file share. `-` means the `standard` descriptor."""
    with suppress(OSError):
        status = os.stat(standard if path == "-" else path)
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    return None


def _takes_in(source: str, path: str) -> bool:
    """Whether a folder or a glob would list a file at this path. A folder lists data files only, at any depth."""
    pattern, target = os.path.realpath(source), Path(os.path.realpath(path))
    pattern = glob.escape(pattern) if os.path.exists(source) else pattern
    is_data = format_of(path) != "text" or extension(path) in (".csv", ".tsv", ".tab", ".txt", ".gz")
    places = [target, *target.parents] if is_data else [target]
    if "**" in pattern:
        return any(fnmatch.fnmatch(str(place), pattern.replace(f"**{os.sep}", "*")) for place in places)
    return not target.name.startswith(".") and any(place.match(pattern) for place in places)


def _held_in(path: str) -> str:
    with open(path, "rb") as stream:
        start = stream.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n")
        if start[:1] == b"{" and (b'"lineal-model"' in start or b'"lineal-model"' in stream.read(1 << 28)):
            return "model"
    return "report" if extension(path) in (".html", ".htm") or start[:14].lower() == b"<!doctype html" else "table"
