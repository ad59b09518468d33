"""Recognise other libraries' objects without importing those libraries, and line pandas objects up by index."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lineal.errors import DataError, quote

QUERY_METHODS = ("to_arrow_reader", "fetch_record_batch")
"""What gives the result of a query as record batches, in DuckDB and in ADBC."""


def is_instance(value: object, module: str, *classes: str) -> bool:
    """`isinstance`, for a module that need not be imported: until it is, nothing is an instance."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name, ()) for name in classes))


def without_gaps(items: Iterable[Any]) -> list[Any]:
    """The items, with None for every library's mark of a missing value."""
    gap = getattr(sys.modules.get("pandas"), "NA", None)
    return [None if item is gap or item is np.ma.masked or item != item else item for item in items]


def align(named: Sequence[tuple[str, Any]]) -> list[Any]:
    """The values, with every pandas object in the row order of the first one.

    Weights and ids, whose names are in brackets, are refused if only their own shuffled index says how they line
    up, since position and label would then disagree.
    """
    values, leader = [], None
    for name, value in named:
        if is_dask(value):
            if shuffles(value):
                raise unpaired(name)
            value = value.compute()
        if is_instance(value, "pandas", "Series", "DataFrame"):
            if leader is None:
                leader = name, value.index
                if name.startswith("(") and _is_shuffled(value.index):
                    raise misaligned(name, "the data, which has none")
            elif not value.index.equals(leader[1]):
                comparable = value.index.is_unique and value.index.nlevels == leader[1].nlevels
                if not (comparable and leader[1].isin(value.index).all()):
                    raise misaligned(name, quote(leader[0]))
                value = value.reindex(leader[1])
        values.append(value)
    return values


def row_index(*given: Any) -> Any:
    """The index of the first pandas object among these or a dict's columns, with which `align` lines up the rest."""
    values = (value for one in given for value in (one.values() if isinstance(one, dict) else [one]))
    return next((value.index for value in values if is_instance(value, "pandas", "Series", "DataFrame")), None)


def _is_shuffled(index: Any) -> bool:
    return not index.is_monotonic_increasing and np.array_equal(index.sort_values(), np.arange(len(index)))


def misaligned(name: str, other: str) -> DataError:
    """The error for rows that their labels and their positions would pair differently."""
    return DataError(
        f"The index of {quote(name)} does not match that of {other}. "
        "Give both the same index, or use `.to_numpy()` to match rows by position."
    )


def shuffles(data: Any) -> set[str]:
    """The steps of a Dask collection that deal its rows out anew, each time in another order."""
    if not is_dask(data):
        return set()
    graph = data.optimize(fuse=False).dask if hasattr(data, "divisions") else data.__dask_graph__()
    steps = {str(key[0] if isinstance(key, tuple) else key) for key in graph}
    return {step for step in steps if re.search("shuffle|p2p", step, re.IGNORECASE)}


def unpaired(name: str) -> DataError:
    """The error for values that cannot be trusted to be in the order of the rows."""
    return DataError(
        f"Dask shuffles these rows, and may order them differently each time, so {quote(name)} cannot be paired with "
        "them by position. Call `.persist()` on the shuffled frame, and take every column from the result."
    )


def is_table(data: object) -> bool:
    """Whether the data has named columns."""
    return is_frame(data) or is_stream(data)


def is_stream(data: object) -> bool:
    """Whether the data gives its rows a frame at a time, and perhaps only once. A series is an Arrow stream too."""
    if isinstance(data, list | tuple):
        return bool(data) and hasattr(data[0], "columns") and is_frame(data[0])
    if isinstance(data, Iterator) or is_instance(data, "lineal.sources.streams", "FrameStream"):
        return True
    if not hasattr(kind := type(data), "__arrow_c_stream__"):
        return any(hasattr(kind, method) for method in QUERY_METHODS)
    return not (
        hasattr(kind, "dtype") or is_instance(data, "pyarrow", "ChunkedArray") or is_frame(data) or is_dask(data)
    )


def is_frame(data: object) -> bool:
    """Whether the data has named columns, and can be read any number of times."""
    return (
        (isinstance(data, Mapping) and not hasattr(data, "tocsr"))
        or is_instance(data, "pandas", "DataFrame")
        or is_instance(data, "polars", "DataFrame", "LazyFrame")
        or is_instance(data, "pyarrow", "Table", "RecordBatch")
        or (isinstance(data, np.ndarray) and data.dtype.names is not None)
        or (isinstance(data, list) and bool(data) and isinstance(data[0], Mapping))
    )


def is_path(data: object) -> bool:
    """Whether the data is a path, or a list of them."""
    paths = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def is_dask(data: object) -> bool:
    """Whether the data is a Dask collection."""
    return hasattr(type(data), "__dask_graph__")
