"""`compare`: several models side by side."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from lineal.errors import LinealError, quote
from lineal.inference import FTest
from lineal.inference.anova import nested_test, same_rows
from lineal.output.document import Document, Grid, number, probability
from lineal.results.base import shown_columns
from lineal.results.describe import UNIDENTIFIED
from lineal.results.least_squares import Model
from lineal.results.linear import LinearModel

_STATISTICS = {
    "alpha": "Alpha",
    "l1_ratio": "L1 ratio",
    "r_squared": "R-squared",
    "adj_r_squared": "Adjusted R-squared",
    "sigma": "Sigma",
    "log_likelihood": "Log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
}
_STARS = (0.05, 0.01, 0.001)


def compare(models: Iterable[LinearModel] | Mapping[str, LinearModel], *, full: bool = False) -> Document:
    """A table with a column for each model, from a list or a dict of name to model.

    Standard errors stand under the coefficients, and the figures of each fit below them. Where a least-squares
    model is nested in another on the same rows, an F test of what the larger adds follows. Long factors are folded
    unless `full`. Print the result, or call its `to_markdown`, `to_latex` or `to_html`.

    >>> import lineal
    >>> data = {"x": [0, 1, 2, 3], "y": [1.0, 3.5, 4.5, 7.0]}
    >>> table = compare({"mean": lineal.fit("y ~ 1", data), "line": lineal.fit("y ~ x", data)})
    >>> table.grids[1].rows
    [['line against mean', '80.22', '1', '2', '0.012']]
    """
    named = _named(models)
    results = [model.to_dict() for model in named.values()]
    rows = list(_coefficients(list(named.values()), results, full))
    grids = [Grid(["term", *named], rows, list(_statistics(list(named.values()), results)))]
    if tests := list(_nested_tests(named)):
        grids.append(Grid(["nested models", "F", "df", "residual df", "p"], tests))
    notes = list(_notes(list(named.values()), results))
    if any(len(row) == 1 for row in rows):
        notes.append("To list every coefficient, use `full=True` or `--full`.")
    return Document("Comparison of models", grids, [(name, m.formula) for name, m in named.items()], notes)


def _named(models: Any) -> dict[str, LinearModel]:
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        named = {f"({k})": model for k, model in enumerate(models if isinstance(models, Iterable) else (), 1)}
    if not named:
        raise LinealError("Give a list of models, or a dict of name to model, as in `compare([small, large])`.")
    for name, model in named.items():
        if not isinstance(model, LinearModel):
            raise LinealError(
                f"Model {quote(name)} is a {quote(type(model).__name__)}, not a fitted model. "
                "Read a model file with `lineal.load`."
            )
    return named


def _coefficients(models: list[LinearModel], results: list[dict[str, Any]], full: bool) -> Iterator[list[str]]:
    """Each coefficient that any model's summary shows, grouped by term, and a count of each term's others."""
    terms: dict[str, dict[str, bool]] = {"": {"Intercept": True}} if any(m._design.intercept for m in models) else {}
    for design in (model._design for model in models):
        shown = set(shown_columns(design, full))
        for term in design.terms:
            names = terms.setdefault(":".join(sorted(term.factors)), {})
            for k in term.columns:
                names[design.name(k)] = k in shown or names.get(design.name(k), False)
    unlisted = 0
    for term_name, names in terms.items():
        for name in itertools.compress(names, names.values()):
            yield [name, *(_estimate(result, name) for result in results)]
            if any(errors := [_error(result, name) for result in results]):
                yield ["", *errors]
        hidden = len(names) - sum(names.values())
        if hidden == len(names):
            unlisted += hidden
        elif hidden:
            yield [f"... {hidden:,} more of {term_name}"]
    if unlisted:
        yield [f"... {unlisted:,} more"]


def _estimate(result: dict[str, Any], name: str) -> str:
    if name not in result["coef"]:
        return ""
    value, p = result["coef"][name], (result.get("p_value") or {}).get(name)
    stars = "" if p is None else "*" * sum(p < level for level in _STARS)
    stars = "(!)" if name in result.get("unidentified", ()) else stars
    return ("aliased" if value is None else number(value, 4)) + stars.ljust(len(_STARS))


def _error(result: dict[str, Any], name: str) -> str:
    error = (result.get("std_err") or {}).get(name)
    return "" if error is None else f"({number(error, 4)})  "


def _statistics(models: list[LinearModel], results: list[dict[str, Any]]) -> Iterator[list[str]]:
    rows = {
        "Method": [model.kind.replace("_", " ") for model in models],
        "Response": [model._design.response for model in models],
        "Std errors": [result.get("cov") or "" for result in results],
        "Rows": [f"{result['n_obs']:,}" if result.get("n_obs") else "" for result in results],
    }
    for key, name in _STATISTICS.items():
        rows[name] = [number(value) if isinstance(value := result.get(key), int | float) else "" for result in results]
    if not any(result.get("alpha") for result in results):
        del rows["Alpha"], rows["L1 ratio"]
    if set(rows["Method"]) == {"least squares"}:
        del rows["Method"]
    yield from ([name, *(cell + "   " for cell in cells)] for name, cells in rows.items() if any(cells))


def _notes(models: list[LinearModel], results: list[dict[str, Any]]) -> Iterator[str]:
    if any(result.get("p_value") for result in results):
        yield "Standard errors are in brackets. * p < 0.05, ** p < 0.01, *** p < 0.001."
    if any(result.get("unidentified") for result in results):
        yield UNIDENTIFIED
    fits = [model._fit for model in models if isinstance(model, Model)]
    counts = {result.get("n_obs") for result in results} - {None}
    responses = {model._design.response for model in models if model._design.spec}
    if len(counts) > 1:
        cause = "were fitted to different rows"
    elif len(responses) > 1:
        cause = "have different responses"
    else:
        cause = "" if all(same_rows(fits[0], one) for one in fits[1:]) else "were fitted to different rows or weights"
    if cause:
        yield f"The models {cause}, so their R-squared, AIC and BIC cannot be compared."
    if len({model._design.intercept for model in models}) > 1:
        yield "R-squared is uncentred without an intercept, so it cannot be compared with that of a model with one."


def _nested_tests(named: dict[str, LinearModel]) -> Iterator[list[str]]:
    """Each least-squares model against the nearest earlier one that it contains or is contained in."""
    fits = [(name, model) for name, model in named.items() if isinstance(model, Model)]
    for k, later in enumerate(fits):
        for earlier in reversed(fits[:k]):
            (small, inner), (large, outer) = sorted([earlier, later], key=lambda item: item[1].rank)
            if test := _test(inner, outer):
                figures = [number(test.statistic, 4), f"{test.df:,}", f"{test.df_resid:,}", probability(test.p_value)]
                yield [f"{large} against {small}", *figures]
                break


def _test(small: Model, large: Model) -> FTest | None:
    try:
        return nested_test(small._fit, large._fit)
    except LinealError:
        return None
