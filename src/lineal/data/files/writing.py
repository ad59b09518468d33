"""Frames to CSV, Parquet or standard output, in bounded memory."""

from __future__ import annotations

import gzip
import io
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, BinaryIO

from lineal.data.files.atomic import is_device, replacing, write_errors
from lineal.data.files.batches import DEFAULT_ROWS
from lineal.data.files.header import unique_names
from lineal.data.files.options import ReadOptions
from lineal.data.files.sources import (
    PathName,
    allow_interrupts,
    checked_path,
    extension,
    format_of,
    show_path,
)
from lineal.errors import LinealError, printable, quote

if TYPE_CHECKING:
    import polars as pl

_FORMULA = r"^(?:[\t\r]|\s*[=+\-@])"
_HARMLESS = r"^\s*[+\-]?(?:[0-9.,]*(?:[eE][+\-]?[0-9]+)?%?|(?i:inf|infinity))\s*$"
_NOT_WRITTEN = (".json", ".jsonl", ".feather", ".arrow", ".zip", ".bz2", ".xz", ".zst")
_GROUP_BYTES = 32 << 20


def write_frames(frames: Iterable[pl.DataFrame], target: PathName | None, notation: ReadOptions | None = None) -> None:
    """Write frames with the same columns as one table, in the format that the extension names.

    None and `-` mean CSV on standard output. A file is replaced only once the new one is whole.
    `notation` is that of text columns that were copied from a file: CSV keeps its decimal mark, and Parquet
    stores those that hold nothing but numbers as numbers.

    >>> import polars as pl
    >>> write_frames([pl.DataFrame({"note": ["=1+1", "-1.5"], "y": [1.0, None]})], None)
    note,y
    '=1+1,1.0
    -1.5,
    """
    allow_interrupts()
    comma = notation is not None and notation.decimal == ","
    if target is None or target == "-":
        with write_errors("standard output"):
            _print_csv(_as_csv(frames, False, comma))
        return
    path = checked_path(target)
    zipped = extension(path) == ".gz"
    inner = path[:-3] if zipped else path
    if format_of(inner) == "Excel" or extension(inner) in _NOT_WRITTEN or (zipped and format_of(inner) != "text"):
        raise LinealError(f"Cannot write {show_path(path)}: end the name in .csv, .tsv, .csv.gz or .parquet.")
    lines = _as_csv(frames, extension(inner) in (".tsv", ".tab"), comma)
    with replacing(path) as stream:
        if format_of(path) == "Parquet":
            folder = None if is_device(path) else os.path.dirname(os.path.realpath(path))
            _write_parquet(frames, stream, folder, notation)
        elif zipped:
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                packed.writelines(lines)
        else:
            stream.writelines(lines)


def _print_csv(pieces: Iterable[bytes]) -> None:
    if sys.stdout is None:
        raise LinealError("There is no standard output to write to. Name a file instead.")
    sys.stdout.flush()
    if sys.stdout.isatty():
        sys.stdout.writelines("\n".join(map(printable, data.decode().split("\n"))) for data in pieces)
    elif hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.writelines(pieces)
    else:
        sys.stdout.writelines(data.decode() for data in pieces)
    sys.stdout.flush()


def _as_csv(frames: Iterable[pl.DataFrame], tabs: bool, decimal_comma: bool) -> Iterator[bytes]:
    import polars as pl

    separator = "\t" if tabs else ";" if decimal_comma else ","
    for index, frame in enumerate(frames):
        safe = pl.DataFrame({str(at): _as_cells(column) for at, column in enumerate(frame)})
        safe.columns = unique_names([_as_text(name) for name in frame.columns])
        buffer = io.BytesIO()
        safe.write_csv(buffer, include_header=index == 0, separator=separator, decimal_comma=decimal_comma)
        yield buffer.getvalue()


def _as_text(name: str) -> str:
    return f"'{name}" if re.search(_FORMULA, name) and not re.search(_HARMLESS, name) else name


def _as_cells(column: pl.Series) -> pl.Series:
    """A column that CSV can hold, with an apostrophe before any text that a spreadsheet would run."""
    import polars as pl

    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise LinealError(f"CSV cannot hold the {column.dtype} values of {quote(column.name)}. Write Parquet.")
    if column.dtype == pl.Duration:
        column = column.dt.to_string("iso")
    if not isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        return column
    text = column.cast(pl.String)
    risky = (text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)).fill_null(False)
    return ("'" + text).zip_with(risky, text) if risky.any() else text


def _write_parquet(
    frames: Iterable[pl.DataFrame], stream: BinaryIO, folder: str | None, notation: ReadOptions | None
) -> None:
    """Polars cannot append to a Parquet file, so groups of rows wait on disk and are then joined."""
    import shutil

    import polars as pl

    from lineal.data.files.retyping import numeric_columns

    with tempfile.TemporaryDirectory(prefix=".lineal-", dir=folder) as spool:
        paths: list[str] = []
        for group in _grouped(frames):
            paths.append(os.path.join(spool, str(len(paths))))
            buffer = io.BytesIO()
            group.write_parquet(buffer)
            with open(paths[-1], "wb") as part:
                part.write(buffer.getbuffer())
        whole = paths[0]
        if len(paths) > 1 or notation:
            whole = os.path.join(spool, "whole")
            try:
                rows = pl.scan_parquet(paths, glob=False, hive_partitioning=False)
                rows.with_columns(numeric_columns(rows, notation) if notation else []).sink_parquet(whole)
            except pl.exceptions.PolarsError as error:
                raise OSError(str(error)) from error
            for path in paths:
                os.unlink(path)
        with open(whole, "rb") as joined:
            shutil.copyfileobj(joined, stream)


def _grouped(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The frames joined into groups of a useful size; at least one."""
    import polars as pl

    group: list[pl.DataFrame] = []
    rows, size = 0, 0.0
    for frame in frames:
        if rows >= DEFAULT_ROWS or size >= _GROUP_BYTES:
            yield pl.concat(group)
            group, rows, size = [], 0, 0.0
        group.append(frame)
        rows, size = rows + frame.height, size + frame.estimated_size()
    yield pl.concat(group) if group else pl.DataFrame()
