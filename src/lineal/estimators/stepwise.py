"""Stepwise selection."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from lineal.data import open_rows, summarize
from lineal.data.subset import Subsets
from lineal.errors import DataError, LinealError, count
from lineal.formula import Design
from lineal.inference.goodness import log_likelihood
from lineal.options import check_choice
from lineal.results.base import defined
from lineal.results.least_squares import Model
from lineal.results.stepwise import StepwiseModel
from lineal.solvers.stepwise import Search
from lineal.sources import ReadOptions, SourceOptions


def stepwise(
    formula: Any,
    data: Any = None,
    *,
    criterion: str = "aic",
    direction: str = "both",
    keep: str | Sequence[str] = (),
    weights: Any = None,
    intercept: bool | None = None,
    **options: Unpack[SourceOptions],
) -> StepwiseModel:
    """Add and drop whole terms, one at a time, while that lowers -2 log L + penalty * parameters.

    The penalty is 2 for "aic" and log(n) for "bic". The formula, or `(X, y)`, is the largest model. An interaction
    is in a model only with its margins. The data is read once, and every model uses the rows that the largest can.

    Args:
        criterion: "aic" or "bic".
        direction: "backward" and "both" start from the largest model, "forward" from the smallest.
        keep: Terms that are in every model, along with their margins, the terms that an interaction contains.
        weights, intercept, options: As for `lineal.fit`.

    >>> data = {"y": [1.1, 1.9, 3.2, 3.9, 5.1, 5.8], "x": [1, 2, 3, 4, 5, 6], "z": [1, 1, 0, 0, 1, 1]}
    >>> stepwise("y ~ x + z", data).coef.keys()
    ['Intercept', 'x']
    """
    check_choice("criterion", criterion, ("aic", "bic"))
    check_choice("direction", direction, ("both", "forward", "backward"))
    rows = open_rows(formula, data, ReadOptions.of(options, stepwise), weights, intercept)
    largest = summarize(rows, partial(Model._solve, rows.weights))
    design, pool = largest._design, largest._statistics
    terms, n_obs, subsets = design.terms, largest.n_obs, Subsets(design, pool)
    if direction != "forward" and largest.df_resid == 0:
        raise DataError(f"The largest model fits its {count(n_obs, 'row')} exactly. Set `direction` to `forward`.")
    penalty, kept = 2.0 if criterion == "aic" else math.log(n_obs), _with_margins(design, keep)
    factors = [term.factors for term in terms]
    categorical = {operand.name for operand in design.by_name.operands if operand.basis is None}
    search = Search(pool.moments, pool.noise, design.intercept, factors, categorical, subsets.columns, penalty)
    free, none = frozenset(range(len(terms))) - kept, frozenset[int]()
    start = kept if direction == "forward" else kept | free
    if subsets.columns(start) is None:
        raise LinealError("The terms in `keep` need their margins in the formula. Write interactions with `*`.")
    walk = search.walk(start, none if direction == "backward" else free, none if direction == "forward" else free)
    visited = [(at, defined(penalty * (rank + 1) - 2 * log_likelihood(rss, pool.moments))) for at, rss, rank in walk]
    moves = [("start", "", visited[0][1])]
    for (before, _), (after, score) in itertools.pairwise(visited):
        moves.append(("add" if after > before else "drop", terms[min(before ^ after)].name, score))
    design, chosen = subsets.model(visited[-1][0])
    model = StepwiseModel._solve(rows.weights, design, chosen.pooled(replace(chosen.moments, precise=True)))
    model.criterion, model._moves = criterion, tuple(moves)
    return model


def _with_margins(design: Design, names: str | Sequence[str]) -> frozenset[int]:
    named = design.find_terms("keep", names, coefficients=False)
    return frozenset(k for k, other in enumerate(design.terms) if any(other.factors <= term.factors for term in named))
