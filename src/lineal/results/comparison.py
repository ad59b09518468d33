"""`compare`: several models side by side."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from lineal.data import Roles
from lineal.errors import LinealError, count, quote
from lineal.inference import FTest
from lineal.inference.anova import nested_test, same_rows
from lineal.options import is_number, whole
from lineal.output.document import Document, Grid, number, probability
from lineal.results.describe import UNIDENTIFIED
from lineal.results.least_squares import Model
from lineal.results.linear import LinearModel
from lineal.results.listing import Listing, list_terms
from lineal.results.scoring import SharedScores, shared_scores
from lineal.results.validation import response_name
from lineal.sources import ReadOptions, SourceOptions

_STATISTICS = {
    "alpha": "Alpha",
    "l1_ratio": "L1 ratio",
    "r_squared": "R-squared",
    "adj_r_squared": "Adjusted R-squared",
    "within_r_squared": "Within R-squared",
    "sigma": "Sigma",
    "log_likelihood": "Log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
}
_STARS = (0.05, 0.01, 0.001)
_NAMED = 8


def compare(
    models: Iterable[LinearModel] | Mapping[str, LinearModel],
    data: Any = None,
    y: Any = None,
    *,
    keep: str | Iterable[str] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int | None = None,
    stars: Sequence[float] | bool = _STARS,
    full: bool = False,
    scale: str | None = None,
    weights: Any = None,
    **options: Unpack[SourceOptions],
) -> Document:
    """A table with a column for each model. Print it, or call its `to_markdown`, `to_latex` or `to_html`.

    Args:
        models: A list, or a dict of name to model. Nested least-squares models get an F test.
        data: Test rows, with `y` if they are an array. The models are scored on those that all can predict.
        keep: The terms or coefficients to list, in order. A factor that is left out gets a row of "Yes" and "No".
        labels: What to call terms, coefficients and responses.
        digits: Decimal places. By default numbers have significant digits instead.
        stars: The p-values that each earn a star, or False for none.
        full: List the levels of long factors too.
        scale: "median" or "mean", for test errors on the original scale of the responses.
        weights: Those of the test rows.

    >>> import lineal
    >>> data = {"x": [0, 1, 2, 3], "y": [1.0, 3.5, 4.5, 7.0]}
    >>> table = compare({"mean": lineal.fit("y ~ 1", data), "line": lineal.fit("y ~ x", data)})
    >>> table.grids[1].rows
    [['line against mean', '80.22', '1', '2', '0.012']]
    """
    named, reading = _named(models), ReadOptions.of(options, compare)
    if data is None and any(one is not None for one in (y, scale, weights, *options.values())):
        raise LinealError("`scale`, `weights`, `where` and the options for reading apply to test rows. Give `data`.")
    fitted, style = (
        list(named.values()),
        _Style(None if digits is None else whole("digits", digits, 0, 15), _levels(stars)),
    )
    listing, results = list_terms([m._design for m in fitted], keep, labels, full), [m.to_dict() for m in fitted]
    footer, notes = _statistics(results, listing, style), list(_notes(fitted, results, listing, style))
    if data is not None:
        tested = shared_scores(fitted, data, Roles(y, True, weights), scale, reading)
        footer, notes = (
            [*footer, *_test_errors(fitted, tested, style, labels or {})],
            [*notes, *_test_notes(named, tested)],
        )
    figures = [[name, *(cell + " " * len(style.stars) for cell in cells)] for name, cells in footer]
    grids = [Grid(["term", *named], list(_coefficients(listing, results, style)), figures)]
    if tests := list(_nested_tests(named)):
        grids.append(Grid(["nested models", "F", "df", "residual df", "p"], tests))
    shortened = keep is None and bool(listing.folded or listing.omitted)
    advice = ["To list every coefficient, use `full=True` or `--full`."] * shortened
    return Document("Comparison of models", grids, [(name, m.formula) for name, m in named.items()], notes, advice)


@dataclass(frozen=True)
class _Style:
    digits: int | None
    stars: list[float]

    def number(self, value: float, significant: int = 5) -> str:
        """With the decimal places asked for, or more where those would show nothing but zeros."""
        if self.digits is None or not math.isfinite(value) or abs(value) >= 1e15:
            return number(value, significant)
        return f"{value + 0.0:.{self.digits}f}" if round(value, self.digits) or not value else number(value, 2)


def _levels(stars: Any) -> list[float]:
    levels = _STARS if stars is True else () if stars is False or stars is None else stars
    levels = list(levels) if isinstance(levels, Iterable) else [levels]
    if not all(is_number(level) and 0 < level < 1 for level in levels):
        raise LinealError(f"`stars` must be p-values such as [0.1, 0.05, 0.01], or False, not {quote(stars)}.")
    return sorted(set(map(float, levels)), reverse=True)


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


def _coefficients(listing: Listing, results: list[dict[str, Any]], style: _Style) -> Iterator[list[str]]:
    for label, names in listing.lines:
        yield [label, *(_estimate(result, name, style) for result, name in zip(results, names, strict=True))]
        errors = [(result.get("std_err") or {}).get(name) for result, name in zip(results, names, strict=True)]
        if any(error is not None for error in errors):
            gap = " " * (len(style.stars) - 1)
            yield ["", *("" if error is None else f"({style.number(error, 4)}){gap}" for error in errors)]


def _estimate(result: dict[str, Any], name: str | None, style: _Style) -> str:
    if name is None:
        return ""
    value, p = result["coef"][name], (result.get("p_value") or {}).get(name)
    stars = "" if p is None else "*" * sum(p < level for level in style.stars)
    stars = "(!)" if name in result.get("unidentified", ()) else stars
    return ("aliased" if value is None else style.number(value, 4)) + stars.ljust(len(style.stars))


def _statistics(results: list[dict[str, Any]], listing: Listing, style: _Style) -> list[tuple[str, list[str]]]:
    rows = {
        "Method": [result["kind"].replace("_", " ") for result in results],
        "Response": listing.responses,
        "Std errors": [result.get("cov") or "" for result in results],
        "Rows": [f"{result['n_obs']:,}" if result.get("n_obs") else "" for result in results],
    }
    for key, name in _STATISTICS.items():
        rows[name] = [style.number(x) if isinstance(x := result.get(key), int | float) else "" for result in results]
    strengths = (result.get("instruments", {}).get("first_stage_f", {}).values() for result in results)
    rows["First-stage F"] = [", ".join(style.number(f, 4) for f in one if f is not None) for one in strengths]
    if not any(result.get("alpha") for result in results):
        del rows["Alpha"], rows["L1 ratio"]
    if set(rows["Method"]) == {"least squares"}:
        del rows["Method"]
    folded = [(name, ["Yes" if has else "No" for has in present]) for name, present in listing.folded]
    return folded + [(name, cells) for name, cells in rows.items() if any(cells)]


def _test_errors(
    models: list[LinearModel], tested: SharedScores, style: _Style, labels: Mapping[str, str]
) -> Iterator[tuple[str, list[str]]]:
    yield "Test rows", [f"{one.n_obs:,}" for one in tested.scores]
    if tested.scale or not tested.comparable:
        responses = (response_name(model._design, tested.scale) for model in models)
        yield "Test errors in", [str(labels.get(name, name)) for name in responses]
    for key, name in {"rmse": "Test RMSE", "mae": "Test MAE", "r_squared": "Test R-squared"}.items():
        yield name, [style.number(one[key]) for one in tested.scores]


def _test_notes(names: Iterable[str], tested: SharedScores) -> Iterator[str]:
    if not tested.comparable:
        yield "The test errors are on different scales, so they cannot be compared."
    if tested.scale:
        yield f"The test errors are those of the predicted {tested.scale}, on the original scale of the response."
    if lost := tested.n_rows - tested.scores[0].n_obs:
        unseen = [
            f"{one.n_unseen:,} for {name}" for name, one in zip(names, tested.scores, strict=True) if one.n_unseen
        ]
        causes = f"a missing value, or a level that a fit did not have ({', '.join(unseen)})"
        yield f"{count(lost, 'test row')} left out for every model, owing to {causes if unseen else 'missing values'}."


def _notes(models: list[LinearModel], results: list[dict[str, Any]], listing: Listing, style: _Style) -> Iterator[str]:
    if any(result.get("p_value") for result in results):
        key = ", ".join(f"{'*' * k} p < {level:g}" for k, level in enumerate(style.stars, 1))
        yield "Standard errors are in brackets." + (key and f" {key}.")
    if omitted := listing.omitted:
        more = f" and {len(omitted) - _NAMED:,} more" * (len(omitted) > _NAMED)
        yield f"Not shown: {', '.join(omitted[:_NAMED])}{more}."
    shown = (zip(line.names, results, strict=True) for line in listing.lines)
    if any(name in result.get("unidentified", ()) for pairs in shown for name, result in pairs):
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
    if len({model._design.has_constant for model in models}) > 1:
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
