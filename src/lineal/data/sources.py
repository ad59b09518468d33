"""From what a user passes to `Rows`: the one place that knows every kind of source."""

from __future__ import annotations

import numbers
import os
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from lineal.data.arrays import ArrayRows
from lineal.data.foreign import align, is_instance, refuse_unsorted
from lineal.data.rows import WEIGHTS, Rows
from lineal.data.table import Table, match_name
from lineal.data.vectors import Matrix, as_groups, as_matrix, as_vector, is_table, numeric_frame, series_as_table
from lineal.errors import DataError, LinealError, count, listing, quote, suggest
from lineal.formula import Design
from lineal.formula.parse import Formula, bare, mentioned

Clusters = dict[str, Any]
"""Each clustering, as a column's name or its values, under what messages call those values."""


class SourceOptions(TypedDict, total=False):
    """How a source is read. Every function that takes data takes these."""

    chunk_rows: int | None
    """The most rows to hold at a time."""
    scheduler: str | None
    """The address of a Dask scheduler whose workers read the files."""
    separator: str | None
    decimal: str | None
    na: Sequence[str] | str | None
    encoding: str | None
    sheet: str | int | None


def open_rows(
    first: Any,
    second: Any,
    options: SourceOptions,
    weights: Any = None,
    cluster: Any = None,
    intercept: bool | None = None,
    called: str = "groups",
) -> Rows:
    """The rows to fit, from `(formula, data)` or `(X, y)`. `called` is the user's name for the option `cluster`."""
    if options:
        _check(options)
    if second is None:
        raise DataError("Give a formula and its data, or `X` and `y`.")
    clusters = {} if cluster is None else _named_clusters(_cluster_columns(cluster), called)
    if intercept not in (None, True, False):
        raise LinealError(f"`intercept` must be True or False, not {quote(intercept)}.")
    if not isinstance(first, str):
        return _open_arrays(first, second, options, weights, clusters, intercept is None or bool(intercept))
    from lineal.data.tabular import bind, read_formula

    table, weights, grouping = _open_with(second, options, mentioned(first), weights, clusters)
    formula = read_formula(first, table)
    if intercept is not None and intercept != formula.intercept:
        raise LinealError("With a formula, the formula decides the intercept: write `y ~ 0 + x` to leave it out.")
    _check_intercept_name(formula.intercept, [term[0].name for term in formula.terms if len(term) == 1])
    return bind(formula, table, weights, grouping, options.get("chunk_rows"))


def reopen_rows(
    design: Design,
    data: Any,
    y: Any,
    options: SourceOptions,
    *,
    has_response: bool,
    weights: Any = None,
    complete: Sequence[str] = (),
    unseen_is_missing: bool = False,
    fixed: bool = True,
) -> Rows:
    """Other rows for an existing design: matched by name from a table, by position from an array.

    Rows of a table that lack a value in a column of `complete` are dropped too. Unless `fixed`, the
    levels are left open, so that a survey can add to them.
    """
    if options:
        _check(options)
    if type(data) is not np.ndarray and hasattr(data, "to_frame"):
        data = series_as_table(data, design.recipe.predictors if design.recipe else design.names)
    if design.recipe is None and _is_dask(data) and (y is not None or not hasattr(data, "columns")):
        return _dask_arrays(design, data, y, options, weights, {})
    if design.recipe is None and (matrix := _matrix_for(design, data)):
        if has_response and y is None:
            raise DataError("With an array `X`, give the response `y` too.")
        return _array_rows(design, matrix, data, y, options, weights, {})
    from lineal.data.tabular import TableRows

    recipe = design.by_name
    wanted = recipe.predictors + list(recipe.response.variables) * (has_response and y is None)
    response = {} if y is None else {recipe.response.variables[0]: y}
    table, weights, _ = _open_with(data, options, wanted, weights, {}, response)
    if wanted and not (design.recipe or design.labels or set(wanted) & {name.lower() for name in table.names}):
        raise DataError(
            f"The model was fitted to an array, so it knows its columns only as {listing(design.names)}. "
            "Give an array in the same order, as `.to_numpy()` does, or fit to a table."
        )
    others = [name for name in complete if name not in (*wanted, weights)]
    rows = TableRows(table, recipe, weights, others, options.get("chunk_rows"), has_response=has_response)
    rows.spell_as(design)
    if fixed or design.recipe is None:
        rows.fix(design, unseen_is_missing=unseen_is_missing)
    return rows


def _check(options: SourceOptions) -> None:
    for name in options.keys() - SourceOptions.__annotations__.keys():
        raise LinealError(f"There is no option {quote(name)}. {suggest(name, SourceOptions.__annotations__)}")
    rows = options.get("chunk_rows")
    if rows is not None and not (isinstance(rows, numbers.Integral) and rows >= 1):
        raise LinealError(f"`chunk_rows` must be a whole number from 1 up, not {quote(rows)}.")


def _check_intercept_name(intercept: bool, names: Sequence[str]) -> None:
    if intercept and "Intercept" in names:
        raise DataError("A predictor is called `Intercept`, as the model's own is. Leave one out, or rename it.")


def _file_options(options: SourceOptions) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name != "chunk_rows" and value is not None}


def _refuse_file_options(options: SourceOptions) -> None:
    if options and (given := _file_options(options)):
        raise LinealError(f"{listing(given)} can apply only to files, and this data is not a path. Leave it out.")


def is_path(data: object) -> bool:
    """Whether the data is a path, or a list of them."""
    paths = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def _is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def _cluster_columns(cluster: Any) -> list[Any]:
    """One or two clusterings, each a column's name or its values."""
    if is_instance(cluster, "pandas", "DataFrame"):
        return [column for _, column in cluster.items()]
    if is_instance(cluster, "polars", "DataFrame"):
        return list(cluster)
    if isinstance(cluster, np.ndarray) and cluster.ndim == 2:
        return list(cluster.T)
    several = isinstance(cluster, list | tuple) and len(cluster) <= 3 and all(hasattr(c, "__len__") for c in cluster)
    return list(cluster) if several else [cluster]


def open_table(data: Any, options: SourceOptions, wanted: Sequence[str]) -> Table:
    """Any source of named columns. `wanted` helps to find the header of a file."""
    if is_path(data):
        from lineal.data.files import ReadOptions, open_files

        given = _file_options(options)
        scheduler = given.pop("scheduler", None)
        files = open_files(data, ReadOptions(**given), wanted)
        if scheduler is None:
            return files
        from lineal.data.cluster import ClusterFiles

        return ClusterFiles(files, scheduler)
    if _is_dask(data):
        from lineal.data.cluster import ClusterFrame

        _refuse_file_options({**options, "scheduler": None})
        return ClusterFrame(data, options.get("scheduler"))
    from lineal.data.frames import FrameTable, LazyTable

    _refuse_file_options(options)
    return LazyTable(data) if is_instance(data, "polars", "LazyFrame") else FrameTable(data)


def _open_with(
    data: Any,
    options: SourceOptions,
    wanted: list[str],
    weights: Any,
    clusters: Clusters,
    vectors: dict[str, Any] | None = None,
) -> tuple[Table, str | None, list[str]]:
    """The table, and the names in it of the weights and clusters. Those given as vectors become columns."""
    from lineal.data.frames import FrameTable

    extras = {WEIGHTS: weights} | clusters
    names = [value if value is None or isinstance(value, str) else name for name, value in extras.items()]
    table = open_table(data, options, wanted + [value for value in extras.values() if isinstance(value, str)])
    given = dict(vectors or {})
    attached = given | {name: value for name, value in extras.items() if name in names}
    if attached:
        if not isinstance(table, FrameTable):
            raise DataError(f"This source is read in chunks, so {listing(attached)} must be given as a column's name.")
        aligned = align([("data", table.indexed), *attached.items()], optional_from=1 + len(given))[1:]
        for name, values in zip(attached, aligned, strict=True):
            table.attach(name, values)
    return table, names[0], [str(name) for name in names[1:]]


def _named_clusters(columns: list[Any], called: str) -> Clusters:
    return {f"({called} {k + 1})" if len(columns) > 1 else f"({called})": one for k, one in enumerate(columns)}


def _open_arrays(x: Any, y: Any, options: SourceOptions, weights: Any, clusters: Clusters, intercept: bool) -> Rows:
    if type(x) is not np.ndarray or x.dtype.names:
        if hasattr(x, "to_frame") and isinstance(getattr(x, "name", None), str) and x.name:
            x = x.to_frame()
        if _is_dask(x):
            return _dask_arrays(intercept, x, y, options, weights, clusters)
        if isinstance(y, str) or isinstance(x, os.PathLike):
            raise DataError('The formula comes first, then the data: `lineal.fit("y ~ x", data)`.')
        if is_table(x):
            return _open_frame(x, y, options, weights, clusters, intercept)
    matrix = as_matrix(x)
    return _array_rows(Design(intercept, matrix.width), matrix, x, y, options, weights, clusters)


def _open_frame(x: Any, y: Any, options: SourceOptions, weights: Any, clusters: Clusters, intercept: bool) -> Rows:
    """A table as `X`: every column is a term."""
    matrix = None if any(isinstance(extra, str) for extra in (weights, *clusters.values())) else numeric_frame(x)
    names = matrix.names if matrix else open_table(x, options, []).names
    response = _response_name(y, names)
    _check_intercept_name(intercept, names)
    if matrix:
        design = Design(intercept, matrix.width, labels=(*names, response))
        return _array_rows(design, matrix, x, y, options, weights, clusters)
    from lineal.data.tabular import bind

    table, weights, grouping = _open_with(x, options, [], weights, clusters, {response: y})
    text = Design(intercept, len(names), labels=(*names, response)).formula
    formula = Formula(text, bare(response), tuple((bare(name),) for name in names), intercept)
    return bind(formula, table, weights, grouping, options.get("chunk_rows"))


def _matrix_for(design: Design, data: Any) -> Matrix | None:
    """New predictors for an array design, or None where they must be found by name in a table."""
    if type(data) is not np.ndarray or data.dtype.names:
        if is_path(data) or _is_dask(data):
            return None
        if is_table(data):
            matrix = numeric_frame(data)
            return matrix if matrix and list(matrix.names) == design.names else None
    matrix = as_matrix(data)
    width, picked = design.picked or (design.width, None)
    if matrix.parts[0].ndim == 1 and matrix.height == width:
        matrix = Matrix([matrix.parts[0][None]], 1, width)
    _check_width(matrix.width, width)
    if picked is None or len(picked) == width:
        return matrix
    x = matrix.parts[0]
    parts = [x[:, k] for k in picked] if isinstance(x, np.ndarray) else [x[:, list(picked)]]
    return Matrix(parts, matrix.height, len(picked))


def _check_width(found: int, wanted: int) -> None:
    if found != wanted:
        raise DataError(f"`X` has {count(found, 'column')}, but the model was fitted to {wanted:,}.")


def _dask_arrays(
    design: Design | bool, x: Any, y: Any, options: SourceOptions, weights: Any, clusters: Clusters
) -> Rows:
    """Dask arrays for an existing design, or for a new one with or without an intercept."""
    from lineal.data.cluster import ClusterArrays, as_dask_matrix

    _refuse_file_options({**options, "scheduler": None})
    named = [("y", y), ("weights", weights), *clusters.items()]
    if hasattr(x, "divisions"):
        refuse_unsorted(named, "the Dask frame, which Dask may have sorted")
    y, weights, *labels = align(named, optional_from=1)
    if isinstance(design, Design) and hasattr(x, "columns"):
        columns = {str(label): label for label in x.columns}
        x = x[[columns[match_name(name, columns)] for name in design.names]]
    x, names = as_dask_matrix(x)
    if not isinstance(design, Design):
        design = Design(design, x.shape[1], labels=names and (*names, _response_name(y, names)))
    elif design.picked and not names:
        _check_width(x.shape[1], design.picked[0])
        x = x[:, list(design.picked[1])]
    _check_width(x.shape[1], design.width)
    return ClusterArrays(design, x, y, weights, dict(zip(clusters, labels, strict=True)), options)


def _response_name(y: Any, taken: Sequence[str]) -> str:
    name = getattr(y, "name", None)
    response = name if isinstance(name, str) and name and not hasattr(y, "chunksize") else "y"
    while response in taken:
        response += "_"
    return response


def _array_rows(
    design: Design, matrix: Matrix, x: Any, y: Any, options: SourceOptions, weights: Any, clusters: Clusters
) -> ArrayRows:
    _refuse_file_options(options)
    height, groups = matrix.height, None
    if weights is not None or clusters or not (y is None or type(y) is np.ndarray):
        extras = [("weights", weights), *clusters.items()]
        if named := [name for name, values in extras if isinstance(values, str)]:
            raise DataError(f"An array has no named columns. Give {listing(named)} as one value for each row.")
        _, y, weights, *labels = align([("X", x), ("y", y), *extras], optional_from=2)
        groups = {name: as_groups(name, values, height) for name, values in zip(clusters, labels, strict=True)}
        if weights is not None:
            weights = as_vector("weights", weights, height)
    y = None if y is None else as_vector("y", y, height)
    return ArrayRows(design, matrix.parts, y, height, weights, groups, options.get("chunk_rows"))
