"""Read the arguments of the array interface as numbers, without copying those that already are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lineal.data.block import Groups
from lineal.data.foreign import is_instance, without_gaps
from lineal.data.levels import factorize, factorize_integers
from lineal.errors import DataError, count, quote


class Matrix(NamedTuple):
    """Predictors: arrays side by side or one CSR matrix, with the names they came with."""

    parts: list[Any]
    height: int
    width: int
    names: tuple[str, ...] = ()


def is_table(data: object) -> bool:
    """Whether the data has named columns."""
    return (
        (isinstance(data, Mapping) and not hasattr(data, "tocsr"))
        or is_instance(data, "pandas", "DataFrame")
        or is_instance(data, "polars", "DataFrame", "LazyFrame")
        or is_instance(data, "pyarrow", "Table", "RecordBatch")
        or (isinstance(data, np.ndarray) and data.dtype.names is not None)
        or (isinstance(data, list) and bool(data) and isinstance(data[0], Mapping))
    )


def series_as_table(data: Any, wanted: Sequence[str]) -> Any:
    """A series as the one column that it names, or a pandas one as the row that its index names. Else the data."""
    if is_instance(data, "pandas", "Series") and data.index.dtype.kind == "O" and set(wanted) & set(data.index):
        return [data.to_dict()]
    return data.to_frame() if [getattr(data, "name", None)] == list(wanted) else data


def as_numbers(name: str, values: Any) -> NDArray[Any]:
    """An array of real numbers of any type, with NaN for None and for masked values."""
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    try:
        if np.ma.isMaskedArray(values):
            return np.asarray(np.ma.filled(values.astype(np.float64), np.nan))
        if is_instance(values, "pandas", "Series") and values.dtype.kind not in "mMc" and values.hasnans:
            values = values.to_numpy(np.float64, na_value=np.nan)
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = np.array(without_gaps(array.flat), np.float64).reshape(array.shape)
        elif array.dtype.kind in "UST":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(
            f"{quote(name)} must be a rectangular array of numbers: {error}. For text columns, use a formula."
        ) from error
    if array.dtype.kind not in "fiub":
        raise DataError(f"{quote(name)} holds {array.dtype} values, not real numbers. For dates, use a formula.")
    return array


def as_vector(name: str, values: Any, height: int) -> NDArray[Any]:
    """One number for each of `height` rows."""
    array = as_numbers(name, values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise DataError(f"{quote(name)} must be one column, but has shape {array.shape}.")
    _check_height(name, len(array), height)
    return array


def as_groups(name: str, values: Any, height: int) -> Groups:
    """One label for each of `height` rows."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iu":
        groups = factorize_integers(values)
    else:
        from lineal.data.frames import to_series

        series = to_series(name, values)[0]
        groups = factorize(series, "number" if series.dtype.is_numeric() else "text")
    _check_height(name, len(groups.codes), height)
    return groups


def _check_height(name: str, length: int, height: int) -> None:
    if length != height:
        raise DataError(f"{quote(name)} has {count(length, 'value')}, but `X` has {count(height, 'row')}.")


def as_matrix(x: Any) -> Matrix:
    """An array, nested lists or a sparse matrix as predictors. A vector is one column."""
    if type(x) is not np.ndarray and is_instance(x, "scipy.sparse", "sparray", "spmatrix"):
        if x.ndim != 2 or x.dtype.kind not in "fiub":
            raise DataError(f"Sparse `X` must be a matrix of real numbers, but is {x.dtype} of shape {x.shape}.")
        matrix = x.tocsr()
        try:
            matrix.check_format()  # Kernels trust the indices.
        except ValueError as error:
            raise DataError(f"Sparse `X` is malformed: {error}.") from error
        return Matrix([matrix], *x.shape)
    array = as_numbers("X", x)
    if array.ndim == 2:
        return Matrix([array], *array.shape)
    if array.ndim != 1:
        raise DataError(f"`X` must have rows and columns, but has shape {array.shape}.")
    return Matrix([array], len(array), 1)


def numeric_frame(x: Any) -> Matrix | None:
    """A pandas or Polars frame as predictors, if every column is plain numbers under a name of its own."""
    if is_instance(x, "pandas", "DataFrame") and all(isinstance(t, np.dtype) and t.kind in "fiub" for t in x.dtypes):
        parts = [column.to_numpy() for _, column in x.items()]
    elif is_instance(x, "polars", "DataFrame") and all(t.is_float() for t in x.dtypes):
        parts = [column.to_numpy() for column in x]
    else:
        return None
    names = tuple(map(str, x.columns))
    return Matrix(parts, len(x), len(names), names) if len(set(names)) == len(names) else None
