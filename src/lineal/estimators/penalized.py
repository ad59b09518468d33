"""Fit with a ridge, lasso or elastic-net penalty."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from lineal.data import Rows, open_rows
from lineal.data import folds as dealing
from lineal.errors import LinealError, count, quote, warn
from lineal.estimators.penalty import PathOptions, PenalizedFit, PenaltyOptions, complete, read_alphas, read_settings
from lineal.estimators.samples import with_sample
from lineal.formula import Design
from lineal.options import check_choice, real, whole
from lineal.results.path import Path
from lineal.results.penalized import PenalizedModel
from lineal.solvers.penalized.validation import Sample, Splits, grid, problems
from lineal.sources import ReadOptions

_FOLDS = 10


def ridge(
    formula: Any,
    data: Any = None,
    *,
    alpha: float | str = "cv",
    folds: Any = _FOLDS,
    rule: str = "min",
    standardize: bool = True,
    **options: Unpack[PenaltyOptions],
) -> PenalizedModel:
    """Minimise RSS/(2n) + alpha/2 * |b|^2. The arguments are those of `lineal.elastic_net`.

    With `folds="loo"`, alpha is chosen by exact leave-one-out, which takes a second pass over the rows. The columns
    then keep the scale that they have in all the rows.

    >>> np.round(ridge("y ~ x", {"x": [-1, 1], "y": [0, 4]}, alpha=1).coef, 9).tolist()
    [2.0, 1.0]
    """
    return _fit(formula, data, 0.0, alpha, folds, rule, standardize, options)


def lasso(
    formula: Any,
    data: Any = None,
    *,
    alpha: float | str = "cv",
    folds: Any = _FOLDS,
    rule: str = "min",
    standardize: bool = True,
    **options: Unpack[PenaltyOptions],
) -> PenalizedModel:
    """Minimise RSS/(2n) + alpha * |b|_1, which sets some coefficients to zero.

    The arguments are those of `lineal.elastic_net`.

    >>> data = {"x": [-1, -1, 1, 1], "z": [-1, 1, -1, 1], "y": [0, 0.5, 4, 4.5]}
    >>> lasso("y ~ x + z", data, alpha=0.5).coef.to_dict()
    {'Intercept': 2.25, 'x': 1.5, 'z': 0.0}
    """
    return _fit(formula, data, 1.0, alpha, folds, rule, standardize, options)


def elastic_net(
    formula: Any,
    data: Any = None,
    *,
    alpha: float | str = "cv",
    l1_ratio: float = 0.5,
    folds: Any = _FOLDS,
    rule: str = "min",
    standardize: bool = True,
    **options: Unpack[PenaltyOptions],
) -> PenalizedModel:
    """Minimise RSS/(2n) + alpha * (l1_ratio * |b|_1 + (1 - l1_ratio)/2 * |b|^2).

    Call it with `(formula, data)` or `(X, y)`, like `lineal.fit`. With weights, RSS is weighted and n is their sum.
    The intercept is never penalised, and the coefficients come back in the original units.

    Args:
        alpha: The strength of the penalty, or "cv" to choose it by cross-validation. A number leaves nothing for
            `folds` and `rule` to do.
        l1_ratio: The share of the penalty that is the lasso's, from 0 for ridge to 1 for lasso.
        folds: How many folds, or the fold of each row, as a vector.
        rule: "min" takes the alpha of least error; "1se" the largest within a standard error of that.
        standardize: Penalise b_j * sd(x_j), with divisor n, and not b_j. Each training fold has its own sd.
        options: `weights`, `unpenalized`, `alphas`, `groups`, `seed` and more: see `PenaltyOptions` and `PathOptions`.

    >>> np.round(elastic_net("y ~ x", {"x": [-1, 1], "y": [0, 4]}, alpha=2, l1_ratio=0.5).coef, 9).tolist()
    [2.0, 0.5]
    """
    return _fit(formula, data, real("l1_ratio", l1_ratio, 1.0), alpha, folds, rule, standardize, options)


def path(
    formula: Any,
    data: Any = None,
    *,
    alphas: Any = None,
    l1_ratio: float = 1.0,
    standardize: bool = True,
    **options: Unpack[PathOptions],
) -> Path:
    """The coefficients that `elastic_net` would give at each of many alphas. `l1_ratio` is 1 for lasso, 0 for ridge.

    `alphas` is a list, whose order is kept, or a count (100 by default) of values that fall from the alpha at which
    the slopes all but vanish. For `weights` and the other options, see `PathOptions`.

    >>> path([-1, 1], [0, 4], alphas=[2, 1, 0]).coef.tolist()
    [[2.0, 0.0], [2.0, 1.0], [2.0, 2.0]]
    """
    reading, ratio = ReadOptions.of(options, path, PathOptions), real("l1_ratio", l1_ratio, 1.0)
    settings, wanted = read_settings(standardize, options), read_alphas(alphas)
    rows = open_rows(formula, data, reading, options.get("weights"), options.get("intercept"))

    def job(design: Design, sample: Sample, _splits: Splits) -> Path:
        problem = problems(sample, complete(settings, design, options))[0]
        values = grid(problem, ratio, wanted, sample.counts.n_used) if isinstance(wanted, int) else wanted
        order = np.argsort(-values, kind="stable")
        lines = problem.solve(values[order], ratio)
        if missed := int(np.count_nonzero(~lines.converged)):
            warn(
                f"The path did not converge at {count(missed, 'alpha')}; the largest duality gap is "
                f"{lines.gaps.max():.3g}. Raise `max_iter` or `tol`."
            )
        return Path.of(design, values, ratio, lines, order, problem.spreads)

    return with_sample(rows, job)


def _fit(
    formula: Any, data: Any, l1_ratio: float, alpha: Any, folds: Any, rule: str, standardize: bool, options: Any
) -> PenalizedModel:
    reading = ReadOptions.of(options, ridge, PenaltyOptions)
    settings = read_settings(standardize, options)
    check_choice("rule", rule, ("min", "1se"))
    if fixed := not (isinstance(alpha, str) and alpha == "cv"):
        alpha = real("alpha", alpha, otherwise=', or "cv" (which takes a list as `alphas`)')
        if options.get("alphas") is not None:
            raise LinealError('`alphas` are what `alpha="cv"` chooses from, and `alpha` is a number. Leave one out.')
    alphas, groups = read_alphas(options.get("alphas")), _grouping(folds, l1_ratio, options)
    called = "groups" if options.get("groups") is not None else "folds"
    rows = open_rows(formula, data, reading, options.get("weights"), options.get("intercept"), **{called: groups})
    dealt, by = (None, "") if fixed else _deal(rows, folds, options)

    def job(design: Design, sample: Sample, splits: Splits) -> PenalizedModel:
        completed, given = complete(settings, design, options), options.get("unpenalized")
        names = () if given is None else (given,) if isinstance(given, str) else tuple(map(str, given))
        problem = PenalizedFit(rows, design, sample, completed, l1_ratio, names)
        return problem.at(alpha) if fixed else problem.validated(splits, alphas, rule, by)

    return with_sample(rows, job, dealt, prefer_sums=by == "loo")


def _grouping(folds: Any, l1_ratio: float, options: PenaltyOptions) -> Any:
    """The labels that keep rows in one fold, if any."""
    groups = options.get("groups")
    if isinstance(folds, str):
        if folds != "loo":
            raise LinealError(f'`folds` must be a number, "loo" or the fold of each row, not {quote(folds)}.')
        if l1_ratio or groups is not None or options.get("positive"):
            raise LinealError('`folds="loo"` is for ridge without `groups` or `positive`. Give a number of folds.')
    elif hasattr(folds, "__len__"):
        if groups is not None:
            raise LinealError("`folds` gives the fold of each row already. Leave out `groups`, or give a number.")
        groups = folds
    else:
        whole("folds", folds, 2)
    return groups


def _deal(rows: Rows, folds: Any, options: PenaltyOptions) -> tuple[dealing.Folds | None, str]:
    """The folds, and a word for how they were made."""
    seed = dealing.read_seed(options.get("seed", 0))
    if isinstance(folds, str):
        rows.check_rereadable("leave-one-out")
        return None, "loo"
    if len(rows.ids) > 1:
        raise LinealError("`groups` must be one column. Combine the columns into one label.")
    if hasattr(folds, "__len__"):
        return dealing.by_group(rows, None, seed), "given"
    if rows.ids:
        return dealing.by_group(rows, int(folds), seed), "groups"
    return dealing.by_row(rows, int(folds), seed), "rows"
