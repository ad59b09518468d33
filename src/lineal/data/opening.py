"""From the arguments of a public function to `Rows`. Arrays never load Polars, so tables are imported when met."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.data.arrays import (
    ArrayRows,
    Matrix,
    as_labels,
    as_matrix,
    as_numbers,
    as_responses,
    as_vector,
    named_responses,
    numeric_frame,
    width_of,
)
from lineal.data.rows import WEIGHTS, Roles, Rows
from lineal.errors import DataError, FormulaError, LinealError, count, listing
from lineal.formula import Design, Variable
from lineal.formula.arithmetic import ConditionParser
from lineal.formula.factors import bare
from lineal.formula.parse import Formula, Parser
from lineal.options import flag
from lineal.sources import ReadOptions, Table, folded_name
from lineal.sources.files.urls import is_url
from lineal.sources.interop import align, is_dask, is_instance, is_path, is_table, shuffles, unpaired
from lineal.sources.opening import open_table, rereadable
from lineal.sources.options import FILE_OPTIONS, TYPING_OPTIONS
from lineal.sources.spool import releasing_queries

_NOT_FOR_ARRAYS = (*FILE_OPTIONS, *TYPING_OPTIONS)


@releasing_queries()
def open_rows(
    first: Any,
    second: Any,
    options: ReadOptions,
    weights: Any = None,
    intercept: bool | None = None,
    *,
    takes_bars: bool = False,
    many: Collection[str] | None = None,
    order: dict[str, Any] | None = None,
    tolerant: bool = False,
    **ids: Any,
) -> Rows:
    """The rows to fit, from `(formula, data)` or `(X, y)`. `ids` are options such as `cluster`, as they were given.

    Only a caller that `takes_bars` may be given a formula with absorbed effects or instruments. One that fits
    `many` models may be given several responses, and names there the columns of its groups, which are no terms.
    Nor are the ids or the `order` of one that takes the rows in order.
    """
    if second is None:
        raise DataError("Give a formula and its data, or `X` and `y`.")
    named = {name: one for option, given in ids.items() if given is not None for name, one in id_columns(option, given)}
    with_intercept = intercept is None or flag("intercept", intercept)
    roles = Roles(None, True, weights, named, order=order, tolerant=tolerant)
    keys = (
        (many or ()) if order is None else [one for one in (*named.values(), *order.values()) if isinstance(one, str)]
    )
    if not isinstance(first, str):
        return _open_arrays(first, replace(roles, response=second), options, with_intercept, many is not None, keys)
    if is_url(first):  # The parser would quote it, with any credentials.
        raise DataError('The formula comes first, then the data: `lineal.fit("y ~ x", data)`.')
    parser = Parser(first)
    table, roles = _open_table(second, parser.names, roles, options)

    written = parser.names  # A closure on the parser would form a cycle, which keeps a stream's copy past the call.

    def others(response: list[str]) -> list[str]:
        spelling = {table.find(name): name for name in written}
        taken = set(map(table.find, [*response, *keys]))
        return [spelling.get(name, name) for name in table.names if name not in taken]

    formula = parser.formula(table.names, others, many is not None)
    if (formula.absorbed or formula.endogenous) and not takes_bars:
        advice = " Here, write effects as terms, such as `+ C(firm)`." * (not formula.endogenous)
        raise FormulaError(
            "Absorbed effects and instruments, after `|`, are for a single `fit`: not for cross-validation, penalties, "
            f"descent, stepwise selection, groups or windows.{advice}"
        )
    if intercept is not None and with_intercept != formula.intercept:
        raise LinealError("With a formula, the formula decides the intercept: write `y ~ 0 + x` to leave it out.")
    _check_intercept_name(formula.intercept, [term[0].name for term in formula.terms if len(term) == 1])
    from lineal.data.binding import bind

    return bind(formula, table, roles, options)


@releasing_queries()
def reopen_rows(
    design: Design,
    data: Any,
    roles: Roles,
    options: ReadOptions,
    *,
    adding: bool = False,
    unseen_is_missing: bool = False,
) -> Rows:
    """Other rows for a fitted model: matched by name from a table, by position from an array.

    They are read as the fitted rows were. If `adding`, they may bring new levels.
    """
    if not (roles.has_response or roles.as_fitted) and type(data) is not np.ndarray and shuffles(data):
        raise unpaired("predict")
    if type(data) is not np.ndarray and hasattr(data, "to_frame"):
        data = _series_as_table(data, design.spec.predictors if design.spec else design.names)
    if design.spec is None and (type(data) is np.ndarray or not hasattr(data, "divisions")):
        carried = [design.names.index(str(name)) for name in roles.carried]
        if is_dask(data):
            return _dask_rows(design, data, roles, options, carried)
        if matrix := _matrix_for(design, data, roles, options):
            if roles.has_response and roles.response is None:
                raise DataError("With an array `X`, give the response `y` too.")
            return _array_rows(design, matrix, data, roles, options, carried)
    spec = design.by_name
    if spec.na or spec.letter_case:
        na, letter_case = tuple(dict.fromkeys([*spec.na, *options.na])), options.letter_case or spec.letter_case
        options = replace(options, na=na, letter_case=letter_case)
    narrowing = options.where
    if spec.where and roles.as_fitted:
        options = replace(options, where=f"({spec.where}) & ({options.where})" if options.where else spec.where)
    wanted = spec.predictors + list(spec.response.variables) * (roles.has_response and roles.response is None)
    if hasattr(data, "divisions") and not hasattr(data, "columns") and len(wanted) == 1:
        data = data.to_frame(wanted[0])
    table, roles = _open_table(data, wanted, roles, options, _given_as(design))
    if wanted and not (design.spec or design.labels or set(wanted) & {name.lower() for name in table.names}):
        raise DataError(
            f"The model was fitted to an array, so it knows its columns only as {listing(design.names)}. "
            "Give an array in the same order, as `.to_numpy()` does, or fit to a table."
        )
    if lacking := {name for name in roles.if_present if not _has_column(table, name)}:
        roles = _without(roles, lacking, spec.response.variables)
        if spec.where and lacking & set(ConditionParser(spec.where).names):
            options = replace(options, where=narrowing)
    from lineal.data.binding import rebind

    return rebind(design, table, roles, options, adding=adding, unseen_is_missing=unseen_is_missing)


def _given_as(design: Design) -> Sequence[str]:
    """The columns that responses stand for, if they come apart from the table."""
    return design.by_name.response.variables[: len(design.responses)]


def _has_column(table: Table, name: str) -> bool:
    try:
        table.find(name)
    except DataError:
        return folded_name(name) in map(folded_name, table.names)
    return True


def _without(roles: Roles, lacking: set[str], response: Sequence[str]) -> Roles:
    return replace(
        roles,
        has_response=roles.has_response and lacking.isdisjoint(response),
        weights=None if roles.weights in lacking else roles.weights,
        ids={key: name for key, name in roles.ids.items() if name not in lacking},
    )


def _series_as_table(data: Any, wanted: Sequence[str]) -> Any:
    """A series as the one column that it names, or a pandas one as the row that its index names. Else the data."""
    if is_instance(data, "pandas", "Series") and data.index.dtype.kind == "O" and set(wanted) & set(data.index):
        return [data.to_dict()]
    return data.to_frame() if [getattr(data, "name", None)] == list(wanted) else data


def id_columns(option: str, given: Any) -> list[tuple[str, Any]]:
    """The one or more columns of an option, each a name or its values, under what messages call those values."""
    if is_instance(given, "pandas", "DataFrame") or is_instance(given, "polars", "DataFrame"):
        columns = [given[name] for name in given.columns]
    elif isinstance(given, np.ndarray) and given.ndim == 2:
        columns = list(given.T)
    else:
        listed = isinstance(given, list | tuple) and all(hasattr(one, "__len__") for one in given)
        several = listed and (len(given) <= 3 or (option == "by" and len(given) == len(set(map(id, given))) <= 16))
        columns = list(given) if several else [given]
    return [(f"({option} {k})" if len(columns) > 1 else f"({option})", one) for k, one in enumerate(columns, 1)]


def _open_table(
    data: Any, wanted: list[str], roles: Roles, options: ReadOptions, responses: Sequence[str] = ()
) -> tuple[Table, Roles]:
    """The table, and the roles by their names in it. Those that were given as vectors become columns."""
    vectors = {} if roles.response is None else named_responses(roles.response, responses)
    vectors |= {name: value for name, value in roles.extras.items() if not isinstance(value, str)}
    names = {name: name if name in vectors else value for name, value in roles.extras.items()}
    wanted = [*wanted, *(name for name in names.values() if name not in vectors)]
    wanted += ConditionParser(options.where).names if options.where else []
    table = open_table(data, options, wanted, vectors)
    if table.is_stream or table.may_have_totals(wanted):
        from lineal.sources.margins import with_totals_marked

        table = with_totals_marked(table, data, options, wanted)
    return table, replace(roles, response=None, weights=names.get(WEIGHTS), ids={key: names[key] for key in roles.ids})


def _check_intercept_name(intercept: bool, names: Sequence[str]) -> None:
    if intercept and "Intercept" in names:
        raise DataError("A predictor is called `Intercept`, as the model's own is. Leave one out, or rename it.")


def _array_design(intercept: bool, width: int, responses: Sequence[str]) -> Design:
    if len(responses) < 2:
        return Design(intercept, width)
    names = Design(intercept, width).names
    return Design(intercept, width, labels=(*names, *_apart(responses, names)))


def _apart(responses: Sequence[str], names: Sequence[str]) -> list[str]:
    """The names of responses, changed where one is in use."""
    taken, found = set(names), []
    for name in responses:
        while name in taken:
            name += "_"
        taken.add(name)
        found.append(name)
    return found


def _several(y: Any) -> list[str]:
    """The names of the columns of `Y`, if it has several."""
    shape = y.shape if hasattr(y, "shape") else as_numbers("Y", y).shape
    if len(shape) != 2 or shape[1] < 2:
        return []
    return list(map(str, y.columns)) if hasattr(y, "columns") else [f"y{k + 1}" for k in range(shape[1])]


def _open_arrays(
    x: Any, roles: Roles, options: ReadOptions, intercept: bool, many: bool, keys: Collection[str]
) -> Rows:
    several = [] if not many or isinstance(roles.response, str) else _several(roles.response)
    if type(x) is not np.ndarray or x.dtype.names:
        if hasattr(x, "to_frame") and isinstance(getattr(x, "name", None), str) and x.name:
            x = x.to_frame()
        elif hasattr(x, "divisions") and not hasattr(x, "columns"):
            x = x.to_frame("x1")
        if isinstance(roles.response, str) or isinstance(x, os.PathLike):
            raise DataError('The formula comes first, then the data: `lineal.fit("y ~ x", data)`.')
        if is_table(x) or hasattr(x, "divisions"):
            return _open_frame(rereadable(x), roles, options, intercept, several, keys)
        if is_dask(x):
            return _dask_rows(_array_design(intercept, width_of(x), several), x, roles, options, ())
    matrix = as_matrix(x)
    return _array_rows(_array_design(intercept, matrix.width, several), matrix, x, roles, options)


def _as_numeric(x: Any, roles: Roles, options: ReadOptions) -> Matrix | None:
    """A frame as arrays, if nothing about it needs the rules for tables."""
    named = roles.order is not None or any(isinstance(extra, str) for extra in roles.extras.values())
    typed = any(getattr(options, name) for name in TYPING_OPTIONS)
    plain = getattr(getattr(roles.response, "dtype", None), "kind", "f") in "fiub"
    return numeric_frame(x) if plain and not (named or typed) else None


def _open_frame(
    x: Any, roles: Roles, options: ReadOptions, intercept: bool, several: Sequence[str], by: Collection[str]
) -> Rows:
    """A table as `X`: every column is a term, but for those that give groups."""
    matrix = _as_numeric(x, roles, options)
    names = matrix.names if matrix else [name for name in open_table(x, options, []).names if name not in by]
    given = getattr(roles.response, "name", None)
    response = given if isinstance(given, str) and given and not hasattr(roles.response, "chunksize") else "y"
    responses = _apart(several or [response], names)
    _check_intercept_name(intercept, names)
    design = Design(intercept, len(names), labels=(*names, *responses))
    if matrix:
        return _array_rows(design, matrix, x, roles, options)
    from lineal.data.binding import bind

    table, roles = _open_table(x, [], roles, options, responses)
    terms = tuple((bare(name),) for name in names)
    first, *more = map(bare, responses)
    rows = bind(Formula(design.formula, first, terms, intercept, more_responses=tuple(more)), table, roles, options)
    is_plain = all(one == Variable(one.name, "number") for one in rows.spec.variables)
    return rows.coded(design) if is_plain and not (options.na or options.where) else rows


def _matrix_for(design: Design, data: Any, roles: Roles, options: ReadOptions) -> Matrix | None:
    """New predictors for an array design, or None where they must be found by name in a table."""
    if type(data) is not np.ndarray or data.dtype.names:
        if is_path(data):
            return None
        if is_table(data):
            matrix = _as_numeric(data, roles, options)
            whole = roles.response is not None or not roles.has_response
            return matrix if matrix and whole and list(matrix.names) == design.names else None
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


def _refuse_names(roles: Roles) -> None:
    if named := [name for name, one in roles.extras.items() if isinstance(one, str)]:
        raise DataError(f"An array has no named columns. Give {listing(named)} as one value for each row.")


def _dask_rows(design: Design, x: Any, roles: Roles, options: ReadOptions, carried: Sequence[int]) -> Rows:
    from lineal.data.cluster import ClusterArrays

    options.refuse(_NOT_FOR_ARRAYS, "an array; it applies only to files and tables")
    _refuse_names(roles)
    _check_width(width_of(x), design.picked[0] if design.picked else design.width)
    return ClusterArrays(design, x, roles, options, carried)


def _array_rows(
    design: Design, matrix: Matrix, x: Any, roles: Roles, options: ReadOptions, carried: Sequence[int] = ()
) -> ArrayRows:
    options.refuse((*_NOT_FOR_ARRAYS, "scheduler"), "an array; it applies only to files and tables")
    height, y, weights, ids = matrix.height, roles.response, roles.weights, None
    if weights is not None or roles.ids or not (y is None or type(y) is np.ndarray):
        _refuse_names(roles)
        _, y, weights, *labels = align([("X", x), ("y", y), (WEIGHTS, weights), *roles.ids.items()])
        ids = {name: as_labels(name, values, height) for name, values in zip(roles.ids, labels, strict=True)}
        if weights is not None:
            weights = as_vector("weights", weights, height)
    y = None if y is None else as_responses(y, height, len(design.responses))
    return ArrayRows(design, matrix.parts, y, height, weights, ids, options.chunk_rows, 0, carried, roles.tolerant)
