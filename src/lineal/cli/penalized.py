"""The commands that fit with a penalty."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import lineal
from lineal.cli.options import (
    PRINTING,
    READING,
    SAVING,
    Data,
    Formula,
    Printing,
    Reading,
    Saving,
    Standardize,
    Weights,
    given,
    number_or_word,
    refuse_overwriting,
    show,
)

Ratio = Annotated[float, Parameter(help="The lasso's share of the penalty: 1 for lasso, 0 for ridge.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class PathArguments:
    """The options of a path.

    Args:
        alphas: How many alphas to try (100 by default), or a list of them with commas between.
        unpenalized: A term or column that the penalty leaves alone. Can be repeated.
        positive: Keep the penalised coefficients from going below zero.
        tol: The duality gap allowed, relative to the response's variance.
        max_iter: The most sweeps at one alpha.
    """

    alphas: str | None = None
    standardize: Standardize = True
    unpenalized: list[str] | None = None
    positive: bool = False
    weights: Weights = None
    tol: float | None = None
    max_iter: int | None = None

    def arguments(self) -> dict[str, Any]:
        """As the functions take them."""
        found: dict[str, Any] = given(self)
        for name in found.keys() & {"alpha", "alphas", "folds"}:
            text = found[name]
            found[name] = (
                [number_or_word(part) for part in text.split(",") if part] if "," in text else number_or_word(text)
            )
        return found


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class SearchArguments(PathArguments):
    """The options of a fit at one alpha.

    Args:
        alpha: The strength of the penalty, or cv to choose it.
        folds: How many folds. Ridge also takes loo, for leave-one-out.
        rule: Choose the least error, or the simplest fit within one standard error of it.
        groups: A column whose groups of rows each stay in one fold.
        seed: Sets the folds.
    """

    alpha: str = "cv"
    folds: str = "10"
    rule: Literal["min", "1se"] = "min"
    groups: str | None = None
    seed: int = 0


PENALTY, SEARCH = PathArguments(), SearchArguments()


def ridge(
    data: Data,
    formula: Formula,
    /,
    *,
    search: SearchArguments = SEARCH,
    result: Saving = SAVING,
    reading: Reading = READING,
) -> None:
    """Fit with a ridge penalty, which shrinks the coefficients.

    Example: lineal ridge homes.csv "price ~ ." --folds loo --save m.json
    """
    _fit(lineal.ridge, data, formula, result, search.arguments() | given(reading))


def lasso(
    data: Data,
    formula: Formula,
    /,
    *,
    search: SearchArguments = SEARCH,
    result: Saving = SAVING,
    reading: Reading = READING,
) -> None:
    """Fit with a lasso penalty, which sets some coefficients to zero.

    Example: lineal lasso homes.csv "price ~ ." --rule 1se --save m.json
    """
    _fit(lineal.lasso, data, formula, result, search.arguments() | given(reading))


def elastic_net(
    data: Data,
    formula: Formula,
    /,
    *,
    l1_ratio: Ratio = 0.5,
    search: SearchArguments = SEARCH,
    result: Saving = SAVING,
    reading: Reading = READING,
) -> None:
    """Fit with a mix of the lasso and ridge penalties.

    Example: lineal elastic-net homes.csv "price ~ ." --l1-ratio 0.8 --save m.json
    """
    _fit(lineal.elastic_net, data, formula, result, search.arguments() | given(reading) | {"l1_ratio": l1_ratio})


def path(
    data: Data,
    formula: Formula,
    /,
    *,
    l1_ratio: Ratio = 1.0,
    penalty: PathArguments = PENALTY,
    printing: Printing = PRINTING,
    reading: Reading = READING,
) -> None:
    """Print the penalised coefficients at many alphas.

    Example: lineal path homes.csv "price ~ ." --alphas 50 --format csv
    """
    show(lineal.path(formula, data, l1_ratio=l1_ratio, **penalty.arguments(), **given(reading)), printing)


def _fit(function: Callable[..., Any], data: str, formula: str, result: Saving, arguments: dict[str, Any]) -> None:
    refuse_overwriting(data, model=result.save)
    show(function(formula, data, **arguments), result)
