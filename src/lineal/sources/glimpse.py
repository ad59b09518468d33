"""A look at a few rows of a table that has types, to tell cheaply whether it may end in totals."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from lineal.sources.interop import is_instance
from lineal.sources.means import DWARFS, MEAN, TOTAL
from lineal.sources.table import folded_name

_WORD = re.compile(f"{TOTAL}|{MEAN}".replace("i-u:", "i:"))
_NUMBER = (int, float, np.integer, np.floating)
_SPREAD, _LAST, _FEW_ROWS, _FEW_BYTES, _FAR_BEYOND = 10, 5, 10_000, 256 << 10, 20


def may_have_totals(data: Any) -> bool:
    """For a frame of any library, or a dict of columns. One without text has nothing to label a total with."""
    if isinstance(data, pl.LazyFrame):
        try:
            return _has_text(data.collect_schema().dtypes()) and may_have_totals(data.head(_FEW_ROWS).collect())
        except (pl.exceptions.PolarsError, OSError):  # Reading it says why, if the columns in use are at fault.
            return False
    return _gives_cause(_columns(data))


def parquet_may_have_totals(reader: Any, wanted: Sequence[str]) -> bool:
    """For an open Parquet file. Its last group of rows is read only where that is quick, or holds a huge number."""
    schema, last, names = reader.schema_arrow, reader.num_row_groups - 1, set(map(folded_name, wanted))
    texts = [field.name for field in schema if re.fullmatch(r"(?:dictionary<values=)?\w*string.*", str(field.type))]
    if not texts or reader.metadata.num_rows < 3:
        return False
    group = reader.metadata.row_group(last)
    stored = {chunk.path_in_schema: chunk for chunk in map(group.column, range(group.num_columns))}
    numbers = [one.name for one in schema if re.fullmatch(r"u?int\d+|float|double", str(one.type))]
    numbers = sorted(numbers, key=lambda name: folded_name(name) not in names)[: max(2, min(len(names), 4))]
    size = sum(stored[name].total_compressed_size for name in texts)
    if (group.num_rows <= _FEW_ROWS and size <= _FEW_BYTES) or _holds_huge(reader, {k: stored[k] for k in numbers}):
        return may_have_totals(reader.read_row_group(last, texts + numbers))
    return (
        size <= _FEW_BYTES and group.num_rows <= 10 * _FEW_ROWS and may_have_totals(reader.read_row_group(last, texts))
    )


def _holds_huge(reader: Any, stored: Mapping[str, Any]) -> bool:
    """Whether the writer's note of a column's extremes goes far beyond its first rows."""
    noted = {name: one.statistics for name, one in stored.items() if one.statistics and one.statistics.has_min_max}
    first = next(reader.iter_batches(1000, columns=list(noted), use_threads=False)) if noted else {}
    usual = {name: np.nan_to_num(pl.Series(first[name]).cast(pl.Float64).abs().to_numpy()).max() for name in noted}
    return any(max(-one.min, one.max) > _FAR_BEYOND * usual[name] for name, one in noted.items())


def row_labels(data: Any) -> pl.Series | None:
    """A pandas index, if it may hold text."""
    if not is_instance(data, "pandas", "DataFrame") or data.index.dtype.kind != "O":
        return None
    return pl.Series(list(map(_label, data.index)), dtype=pl.String)


def _label(key: object) -> str:
    return " ".join(map(str, key)).strip() if isinstance(key, tuple) else str(key)


def _has_text(dtypes: Iterable[pl.DataType]) -> bool:
    return any(isinstance(dtype, pl.String | pl.Categorical | pl.Enum) for dtype in dtypes)


def _positions(height: int) -> list[int]:
    """Some rows from all over, and the last few. None where there are too few to have a total."""
    return sorted({*range(0, height, height // _SPREAD + 1), *range(height)[-_LAST:]}) if height > 2 else []


def some_rows(frame: Any) -> Any:
    """Those of a pandas frame that a glimpse takes in."""
    return frame.take(_positions(len(frame)))


def _columns(data: Any) -> list[list[Any]]:
    """The cells in those rows, column by column; or nothing, where the types rule out text."""
    if isinstance(data, pl.DataFrame):
        rows = _positions(data.height) if _has_text(data.dtypes) else []
        return [
            one.to_list() for one in (data[rows] if rows else ()) if one.dtype.is_numeric() or _has_text([one.dtype])
        ]
    if is_instance(data, "pandas", "DataFrame"):
        return _pandas_columns(data)
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        kinds = [str(kind) for kind in data.schema.types]
        rows = _positions(data.num_rows) if any("string" in kind for kind in kinds) else []
        plain = [at for at, kind in enumerate(kinds) if re.search("string|int|float|double", kind)]
        return [[data.column(at)[row].as_py() for row in rows] for at in plain]
    if isinstance(data, Mapping):
        return [_cells(column) for column in data.values()]
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        return [[data[row].get(name) for row in _positions(len(data))] for name in data[0]]
    return [_cells(data[name]) for name in data.dtype.names or ()] if isinstance(data, np.ndarray) else []


def _pandas_columns(data: Any) -> list[list[Any]]:
    """Fetching a column takes a while, and a few of numbers tell as much as all."""
    kinds, has_labels = [dtype.kind for dtype in data.dtypes.array], data.index.dtype.kind == "O"
    if not ((has_labels or "O" in kinds or "U" in kinds) and (rows := _positions(len(data)))):
        return []
    texts, numbers = ([at for at, kind in enumerate(kinds) if kind in wanted] for wanted in ("OU", "fiu"))
    columns = [data[data.columns[at]] if data.columns.is_unique else data.iloc[:, at] for at in texts + numbers[-3:]]
    cells = [[column.array[0], *column.array[-_LAST:].tolist()] for column in columns[: len(texts)]]
    cells += [column.to_numpy()[rows].tolist() for column in columns[len(texts) :]]
    return [*cells, list(map(_label, data.index[rows]))] if has_labels else cells


def _cells(column: Any) -> list[Any]:
    if is_instance(column, "pandas", "Series"):
        column = column.array
    elif not isinstance(column, list | tuple | pl.Series | np.ndarray) or getattr(column, "ndim", 1) != 1:
        return []
    return [column[row] for row in _positions(len(column))]


def _gives_cause(columns: Sequence[Sequence[Any]]) -> bool:
    """Whether there is a word for a total; or the last row lacks the text of the others, or dwarfs their numbers."""
    texts = [cells for cells in columns if any(isinstance(cell, str) for cell in cells)]
    if not texts:
        return False
    if any(map(_WORD.search, {cell for cells in texts for cell in cells if isinstance(cell, str)})):
        return True
    if not any(isinstance(cells[-1], str) and cells[-1] for cells in texts):
        return True
    numbers = (cells for cells in columns if cells and isinstance(cells[-1], _NUMBER))
    sizes = (
        [abs(float(cell)) if isinstance(cell, _NUMBER) and cell == cell else 0 for cell in cells] for cells in numbers
    )
    return sum(last > DWARFS * max(others) > 0 for *others, last in sizes) > 1
