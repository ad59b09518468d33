"""A look at a few rows of a table that has types, to tell cheaply whether it may end in totals."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import methodcaller
from typing import Any

import numpy as np
import polars as pl

from lineal.sources.interop import is_instance
from lineal.sources.means import DWARFS, MEAN, TOTAL
from lineal.sources.table import folded_name

_WORD = re.compile(f"{TOTAL}|{MEAN}".replace("i-u:", "i:"))
_NUMBER = (int, float, np.integer, np.floating)
_FIRST, _LAST, _MOST_NUMBERS = 10, 5, 4
_FEW_ROWS, _FEW_BYTES, _FAR_BEYOND = 100_000, 256 << 10, 20
_from_arrow = methodcaller("to_pylist")


def may_have_totals(data: Any, wanted: Sequence[str]) -> bool:
    """For a frame of any library, or a dict of columns. One without text has nothing to label a total with."""
    return _gives_cause(_columns(data, wanted))


def pandas_may_have_totals(data: Any, fetch: Callable[[int], Any], wanted: Sequence[str]) -> bool:
    """Fetching a column takes a while, so a table shares those that it needs anyway."""
    return _gives_cause(_pandas_columns(data, fetch, wanted))


def query_may_have_totals(query: pl.LazyFrame, schema: pl.Schema, wanted: Sequence[str]) -> bool:
    """Its last rows are enough to ask for, as a query may take as long to give any rows as all."""
    if not (chosen := _chosen(schema.names(), map(_polars_kind, schema.dtypes()), wanted)):
        return False
    try:
        return may_have_totals(query.select(pl.nth(chosen)).tail(_FIRST + _LAST).collect(engine="streaming"), wanted)
    except (pl.exceptions.PolarsError, OSError):  # Reading it says why, if the columns in use are at fault.
        return False


def parquet_may_have_totals(reader: Any, schema: Any, wanted: Sequence[str]) -> bool:
    """For an open Parquet file. Its last group of rows is read only where that is quick, or holds a huge number."""
    names, kinds, last = schema.names, list(map(_arrow_kind, schema.types)), reader.num_row_groups - 1
    if not (chosen := _chosen(names, kinds, wanted)) or reader.metadata.num_rows < 3:
        return False
    texts, numbers = ([names[at] for at in chosen if kinds[at] == kind] for kind in ("text", "number"))
    group = reader.metadata.row_group(last)
    stored = {chunk.path_in_schema: chunk for chunk in map(group.column, range(group.num_columns))}
    is_quick = group.num_rows <= _FEW_ROWS and sum(stored[name].total_compressed_size for name in texts) <= _FEW_BYTES
    if not (is_quick and group.num_rows <= _FEW_ROWS // 10) and not _holds_huge(
        reader, {k: stored[k] for k in numbers}
    ):
        if not is_quick:
            return False
        numbers = []
    rows = reader.read_row_group(last, texts + numbers, use_threads=False)
    return rows.num_rows < 3 or may_have_totals(rows, wanted)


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


def _polars_kind(dtype: pl.DataType) -> str:
    return "text" if isinstance(dtype, pl.String | pl.Categorical | pl.Enum) else "number" * dtype.is_numeric()


def _arrow_kind(dtype: Any) -> str:
    found = re.fullmatch(r"(?:dictionary<values=)?\w*(string).*|u?int\d+|float|double", str(dtype))
    return "" if not found else "text" if found[1] else "number"


def _chosen(names: Sequence[Any], kinds: Iterable[str], wanted: Sequence[str]) -> list[int]:
    """Where the columns of text are, and a few of numbers, those in use first. None if there is no text."""
    if "text" not in (kinds := list(kinds)):
        return []
    texts, numbers = ([at for at, kind in enumerate(kinds) if kind == one] for one in ("text", "number"))
    if len(numbers) > _MOST_NUMBERS:
        used = set(map(folded_name, wanted))
        numbers = sorted(numbers, key=lambda at: (folded_name(str(names[at])) not in used, -at))
    return texts + numbers[:_MOST_NUMBERS]


def last_rows(frame: Any, stop: int | None = None) -> Any:
    """As many as a glimpse takes in, up to `stop`, of a pandas, Polars or Arrow frame."""
    stop = len(frame) if stop is None else stop
    rows = frame.iloc if is_instance(frame, "pandas", "DataFrame") else frame
    return rows[max(stop - _FIRST - _LAST, 0) : stop]


def _columns(data: Any, wanted: Sequence[str]) -> list[list[Any]]:
    """The cells in the first and last rows, column by column; or nothing, where the types rule out text."""
    if isinstance(data, pl.DataFrame):
        chosen = _chosen(data.columns, map(_polars_kind, data.dtypes), wanted)
        return [_ends(data.to_series(at), pl.Series.to_list) for at in chosen]
    if is_instance(data, "pandas", "DataFrame"):
        return _pandas_columns(data, lambda at: data.iloc[:, at], wanted)
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        chosen = _chosen(data.schema.names, map(_arrow_kind, data.schema.types), wanted)
        return [_ends(data.column(at), _from_arrow) for at in chosen]
    if isinstance(data, Mapping):
        columns = (one.array if is_instance(one, "pandas", "Series") else one for one in data.values())
        return [_ends(one) for one in columns if _is_column(one)]
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        return [[row.get(name) for row in _ends(data)] for name in data[0]]
    return _columns({name: data[name] for name in data.dtype.names or ()}, wanted) if type(data) is np.ndarray else []


def _pandas_columns(data: Any, fetch: Callable[[int], Any], wanted: Sequence[str]) -> list[list[Any]]:
    """The index counts as a last column."""
    names, width = [*data.columns.tolist(), ""], data.shape[1]
    kinds = ["text" if dtype.kind in "OU" else "number" * (dtype.kind in "fiu") for dtype in data.dtypes.array]
    chosen = _chosen(names, [*kinds, "text" * (data.index.dtype.kind == "O")], wanted)
    cells = [_pandas_ends(fetch(at).values) for at in chosen if at < width]
    return [*cells, list(map(_label, _ends(data.index)))] if width in chosen else cells


def _pandas_ends(values: Any) -> list[Any]:
    if is_instance(values, "pandas.arrays", "ArrowExtensionArray"):
        return _ends(values.__arrow_array__(), _from_arrow)
    return _ends(values, methodcaller("tolist"))


def _is_column(value: Any) -> bool:
    is_array = isinstance(value, pl.Series | np.ndarray) or is_instance(
        value, "pandas.api.extensions", "ExtensionArray"
    )
    return isinstance(value, list | tuple) or (is_array and getattr(value, "ndim", 1) == 1)


def _ends(column: Any, as_list: Callable[[Any], list[Any]] = list) -> list[Any]:
    """Its first and last cells. None where there are too few to have a total."""
    height = len(column)
    return as_list(column[:_FIRST]) + as_list(column[max(height - _LAST, _FIRST) :]) if height > 2 else []


def _is_filled(cells: Sequence[Any]) -> bool:
    """Whether most rows have text, as names do and remarks do not."""
    return 2 * sum(isinstance(cell, str) and cell != "" for cell in cells) >= len(cells)


def _gives_cause(columns: Sequence[Sequence[Any]]) -> bool:
    """Whether there is a word for a total; or the last row lacks the text of the others, or dwarfs their numbers."""
    texts = [cells for cells in columns if any(issubclass(kind, str) for kind in set(map(type, cells)))]
    if not texts:
        return False
    if any(map(_WORD.search, {cell for cells in texts for cell in cells if isinstance(cell, str)})):
        return True
    if not any(isinstance(cells[-1], str) and cells[-1] for cells in texts) and any(map(_is_filled, texts)):
        return True
    return sum(map(_ends_far_out, filter(None, columns))) > 1


def _ends_far_out(cells: Sequence[Any]) -> bool:
    least = abs(float(cells[-1])) / DWARFS if isinstance(cells[-1], _NUMBER) else 0
    others = (cell for cell in cells[:-1] if isinstance(cell, _NUMBER))
    return least > 0 and not any(abs(float(cell)) >= least for cell in others)
