"""Frames to CSV, Parquet, Excel or standard output, in bounded memory."""

from __future__ import annotations

import gzip
import io
import itertools
import os
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, BinaryIO

from lineal.errors import LinealError, printable, quote
from lineal.kernels.threads import check_polars_can_run
from lineal.output.saving import is_device, replacing, write_errors
from lineal.sources import ReadOptions, folded_name
from lineal.sources.files.header import unique_names
from lineal.sources.files.origin import allow_interrupts
from lineal.sources.files.paths import PathName, checked_path, extension, format_of, show_path
from lineal.sources.table import nameless

if TYPE_CHECKING:
    import polars as pl

_FORMULA = r"^(?:[\t\r]|\s*[=+@]|\s+-|-[0-9.]*[^0-9.])"
_HARMLESS = r"^\s*[+\-]?(?:[0-9.,()/ \-\p{Sc}]*(?:[eE][+\-]?[0-9]+)?%?|(?i:inf|infinity))\s*$"
"""Numbers, amounts and telephone numbers, which can name no function and no cell."""
_NOT_WRITTEN = (".json", ".jsonl", ".feather", ".arrow", ".zip", ".bz2", ".xz", ".zst")
_GROUP_ROWS, _GROUP_BYTES = 100_000, 32 << 20


def to_frame(data: Any, schema: Any = None, **options: Any) -> pl.DataFrame:
    """A result as a Polars frame. Polars is loaded only now."""
    import polars as pl

    check_polars_can_run()
    frame = pl.DataFrame(data, schema, **options)
    strings = (frame.to_series(k) for k, dtype in enumerate(frame.dtypes) if dtype == pl.String)
    texts = [frame.columns, *(nameless(column).drop_nulls().to_list() for column in strings)]
    if all(text.isprintable() and "$" not in text and "\\" not in text for text in map("".join, texts)):
        return frame
    from lineal.output.frames import EscapingFrame

    return EscapingFrame(frame)


def with_index(frame: pl.DataFrame, index: Any) -> pl.DataFrame:
    """A table with a row for each row of some data, whose pandas index, if it has one, `to_pandas` gives back."""
    if index is None:
        return frame
    from lineal.output.frames import IndexedFrame

    indexed = IndexedFrame(frame)
    indexed._index = index
    return indexed


@dataclass(frozen=True)
class Copied:
    """How text that was copied from a file was read."""

    options: ReadOptions
    decimal: str | None
    numeric: Collection[str]
    """The columns that a model took as numbers, so that their spelling means nothing."""
    text: Collection[str] = ()
    """The columns that a workbook held as text."""

    def is_used(self, cells: pl.Series) -> bool:
        """Whether the model took the column as numbers. In any other, the user's `na` codes stay as written."""
        return folded_name(cells.name) in map(folded_name, self.numeric)

    def present(self, cells: pl.Series) -> pl.Series:
        """The cells with a decimal point, and null where missing."""
        from lineal.sources.variables import present

        cells = present(cells, self.options if self.is_used(cells) else ReadOptions())
        return cells.str.replace_many([",", "."], [".", ","]) if self.decimal == "," else cells

    def converted(self, cells: pl.Series, dtype: pl.DataType) -> pl.Series:
        """The cells as numbers, or from ISO form as dates; null where they do not fit."""
        import polars as pl

        from lineal.sources import dates

        if dtype.is_temporal():
            text = self.present(cells)
            iso = text.str.extract(r"^([0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}:[0-9]{2})?)$")
            return dates.parse(iso if dtype == pl.Datetime else iso.str.extract("^(.{10})$"), None, False).cast(dtype)
        return self.present(cells).cast(dtype, strict=False)

    def is_lossless(self, cells: pl.Series, dtype: pl.DataType) -> bool:
        """Whether the type keeps all that the cells say. `007`, `3.10` and `12E3` may be codes."""
        if cells.name in self.text and not self.is_used(cells):
            return False
        text, numbers = self.present(cells), self.converted(cells, dtype)
        if numbers.null_count() > text.null_count() or self.is_used(cells) or dtype.is_temporal():
            return numbers.null_count() == text.null_count()
        return bool((numbers.cast(str).str.strip_suffix(".0") == text.str.strip_suffix(".0")).all())


def write_frames(frames: Iterable[pl.DataFrame], target: PathName | None, copied: Copied | None = None) -> None:
    """Write frames with the same columns as one table, in the format that the extension names.

    None and `-` mean CSV on standard output. A file is replaced only once the new one is whole.
    For text that was `copied` from a file, CSV keeps its decimal mark, and the others store numbers as numbers.

    >>> import polars as pl
    >>> write_frames([pl.DataFrame({"note": ["=1+1", "-1.5"], "y": [1.0, None]})], None)
    note,y
    '=1+1,1.0
    -1.5,
    """
    allow_interrupts()
    comma = copied is not None and copied.decimal == ","
    if target is None or target == "-":
        with write_errors("standard output"):
            _print_csv(_as_csv(frames, False, comma))
        return
    path = checked_path(target)
    zipped = extension(path) == ".gz"
    inner = path[:-3] if zipped else path
    is_typed = format_of(path) == "Parquet" or extension(path) == ".xlsx"
    if not is_typed and (format_of(inner) != "text" or extension(inner) in _NOT_WRITTEN):
        raise LinealError(f"Cannot write {show_path(path)}: end the name in .csv, .tsv, .csv.gz, .parquet or .xlsx.")
    lines = _as_csv(frames, extension(inner) in (".tsv", ".tab"), comma)
    with replacing(path) as stream:
        if is_typed:
            _write_typed(frames, stream, path, copied)
        elif zipped:
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                packed.writelines(lines)
        else:
            stream.writelines(map(_for_terminal, lines) if stream.isatty() else lines)


def _print_csv(pieces: Iterable[bytes]) -> None:
    if sys.stdout is None:
        raise LinealError("There is no standard output to write to. Name a file instead.")
    sys.stdout.flush()
    if sys.stdout.isatty():
        sys.stdout.writelines(_for_terminal(data).decode() for data in pieces)
    elif hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.writelines(pieces)
    else:
        sys.stdout.writelines(data.decode() for data in pieces)
    sys.stdout.flush()


def _for_terminal(data: bytes) -> bytes:
    return "\n".join(map(printable, data.decode().split("\n"))).encode()


def _as_csv(frames: Iterable[pl.DataFrame], tabs: bool, decimal_comma: bool) -> Iterator[bytes]:
    import polars as pl

    separator = "\t" if tabs else ";" if decimal_comma else ","
    for index, frame in enumerate(frames):
        safe = pl.DataFrame({str(at): _as_cells(column) for at, column in enumerate(frame)})
        safe.columns = unique_names(_as_cells(pl.Series(frame.columns, dtype=pl.String)).to_list())
        buffer = io.BytesIO()
        safe.write_csv(buffer, include_header=index == 0, separator=separator, decimal_comma=decimal_comma)
        yield buffer.getvalue()


def _as_cells(column: pl.Series) -> pl.Series:
    """A column that CSV can hold, with an apostrophe before any text that a spreadsheet would run."""
    import polars as pl

    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise LinealError(f"CSV cannot hold the {column.dtype} values of {quote(column.name)}. Write Parquet.")
    column = nameless(column)
    if column.dtype == pl.Duration:
        column = column.dt.to_string("iso")
    if not isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        return column
    text = column.cast(pl.String)
    rows = text.str.contains(_FORMULA).arg_true()
    rows = rows.filter(~text.gather(rows).str.contains(_HARMLESS))
    return text.clone().scatter(rows, "'" + text.gather(rows)) if len(rows) else text


def _write_typed(frames: Iterable[pl.DataFrame], stream: BinaryIO, path: str, copied: Copied | None) -> None:
    import polars as pl

    folder, numbers = None if is_device(path) else os.path.dirname(os.path.realpath(path)), [pl.Int64(), pl.Float64()]
    if format_of(path) == "Parquet":
        _write_groups(_retyped(_grouped(frames), folder, copied, numbers), stream)
        return
    from lineal.output.workbook import within_limits, write_workbook

    types = [*numbers, pl.Date(), pl.Datetime()]
    write_workbook(_retyped(_grouped(within_limits(frames)), folder, copied, types), stream)


def _retyped(
    groups: Iterator[pl.DataFrame], folder: str | None, copied: Copied | None, candidates: Sequence[pl.DataType]
) -> Iterator[pl.DataFrame]:
    """Copied columns in the first type that loses nothing. That is known only at the end, so the rows wait on disk."""
    import polars as pl
    import pyarrow.parquet

    if copied is None:
        yield from groups
        return
    types: dict[str, list[pl.DataType]] = {}

    def tested(frame: pl.DataFrame) -> pl.DataFrame:
        for cells in (column for column in frame if column.dtype == pl.String and copied.present(column).count()):
            left = types.setdefault(cells.name, list(candidates))
            left[:] = [dtype for dtype in left if copied.is_lossless(cells, dtype)]
        return frame

    with tempfile.TemporaryFile(dir=folder) as spool:
        _write_groups(map(tested, groups), spool)
        stored = pyarrow.parquet.ParquetFile(spool)
        for frame in (pl.DataFrame(stored.read_row_group(k)) for k in range(stored.num_row_groups)):
            typed = {name: copied.converted(frame[name], left[0]) for name, left in types.items() if left}
            yield pl.DataFrame(frame.to_dict() | typed)


def _write_groups(groups: Iterator[pl.DataFrame], stream: IO[bytes]) -> None:
    import pyarrow.parquet

    first = next(groups).to_arrow()
    with pyarrow.parquet.ParquetWriter(stream, first.schema, compression="zstd") as writer:
        for table in itertools.chain([first], (group.to_arrow() for group in groups)):
            writer.write_table(table)


def _grouped(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The frames joined into groups of a useful size; at least one."""
    import polars as pl

    group: list[pl.DataFrame] = []
    rows, size = 0, 0.0
    for frame in frames:
        if rows >= _GROUP_ROWS or size >= _GROUP_BYTES:
            yield pl.concat(group)
            group, rows, size = [], 0, 0.0
        group.append(frame)
        rows, size = rows + frame.height, size + frame.estimated_size()
    yield pl.concat(group) if group else pl.DataFrame()
