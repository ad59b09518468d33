"""Cross-validate least squares."""

from __future__ import annotations

from typing import Any, Unpack

from lineal.data import Rows, open_rows
from lineal.data import folds as dealing
from lineal.errors import LinealError, quote
from lineal.estimators.least_squares import refined
from lineal.formula.scale import SCALES
from lineal.options import check_choice, is_number, whole
from lineal.results.least_squares import Model
from lineal.results.validation import FOLDS, CrossValidation, Scheme, validate
from lineal.sources import ReadOptions, SourceOptions


def cross_validate(
    formula: Any,
    data: Any = None,
    *,
    folds: Any = None,
    groups: Any = None,
    holdout: float | None = None,
    seed: int | None = 0,
    scale: str | None = None,
    weights: Any = None,
    intercept: bool | None = None,
    **options: Unpack[SourceOptions],
) -> CrossValidation:
    """The error of least squares on held-out rows: each fold is predicted by the fit to all the others.

    Call it with `(formula, data)` or `(X, y)`, like `lineal.fit`. One pass sums each fold, and those sums give every
    fit and its errors exactly. Constants such as a spline's knots are those of all the rows. A row whose level the
    other folds lack is counted in `n_unseen`, and left out of the error.

    Args:
        folds: How many, 10 by default; "loo" for leave-one-out; or each row's fold, as a column's name or a vector.
        groups: A column's name or a vector. Each group's rows stay in one fold.
        holdout: In place of folds, the share of the rows to hold out once, such as 0.2.
        seed: Sets how rows are dealt. None gives new folds each time.
        scale: "median" or "mean", for errors on the original scale of a logged or rooted response.
        weights: A column's name or a vector, which weights both the fits and the errors.
        intercept, options: As for `lineal.fit`.

    >>> data = {"x": [0, 1, 2, 3], "y": [1.0, 3.5, 4.5, 7.0]}
    >>> round(cross_validate("y ~ x", data, folds=[1, 2, 1, 2]).rmse, 2)
    0.75
    """
    reading = ReadOptions.of(options, cross_validate)
    rows = open_rows(formula, data, reading, weights, intercept, **_ids(folds, groups))
    return validate(rows, _scheme(rows, folds, holdout, seed, scale))[0]


def fit_and_validate(
    formula: str,
    data: Any,
    *,
    folds: Any = None,
    groups: Any = None,
    holdout: float | None = None,
    seed: int = 0,
    scale: str | None = None,
    weights: Any = None,
    **options: Any,
) -> tuple[Model, CrossValidation]:
    """What `fit` and `cross_validate` give, from one reading of the data."""
    rows = open_rows(formula, data, ReadOptions(**options), weights, **_ids(folds, groups))
    held_out, design, statistics = validate(rows, _scheme(rows, folds, holdout, seed, scale))
    return refined(Model._solve(rows.weights, design, statistics), rows), held_out


def _are_given(folds: Any) -> bool:
    return folds != "loo" if isinstance(folds, str) else hasattr(folds, "__len__")


def _ids(folds: Any, groups: Any) -> dict[str, Any]:
    """The labels that keep rows in one fold, under the name of their option."""
    if groups is not None and hasattr(folds, "__len__"):
        raise LinealError("With `groups`, `folds` is a number. To hold out each group alone, give them as `folds`.")
    return {"folds": folds} if _are_given(folds) else {"groups": groups}


def _scheme(rows: Rows, folds: Any, holdout: float | None, seed: int | None, scale: str | None) -> Scheme:
    """What the options ask for, of rows that were opened with `_ids`."""
    seed = dealing.read_seed(seed)
    if scale is not None:
        check_choice("scale", scale, SCALES)
        rows.check_rereadable("`scale`")
    if len(rows.ids) > 1:
        raise LinealError("Folds or groups must be one column. Combine the columns into one label.")
    if holdout is not None:
        if folds is not None or rows.ids:
            raise LinealError("`holdout` splits the rows once, at random. Leave out `folds` and `groups`, or it.")
        if not (is_number(holdout) and 0.001 <= holdout <= 0.999):
            raise LinealError(f"`holdout` is a share of the rows, from 0.001 to 0.999, not {quote(holdout)}.")
        return Scheme("holdout", dealing.by_share(rows, holdout, seed), scale)
    if _are_given(folds):
        return Scheme("given", dealing.by_label(), scale)
    if isinstance(folds, str):
        rows.check_rereadable("leave-one-out")
        if scale == "mean":
            raise LinealError('Leave-one-out has no sigma for each row\'s mean. Use "median", or a number of folds.')
        return Scheme("loo", None, scale)
    count = whole("folds", FOLDS if folds is None else folds, 2)
    if rows.ids:
        return Scheme("groups", dealing.by_group(rows, count, seed), scale)
    return Scheme("rows", dealing.by_row(rows, count, seed), scale)
