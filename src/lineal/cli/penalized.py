"""The commands that fit with a penalty."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

import lineal
from lineal.cli.options import Data, Format, FormatOption, Formula, Full, Save, Weights, reads_data
from lineal.cli.output import refuse_overwriting, show
from lineal.data import SourceOptions

Ratio = Annotated[float, Option(metavar="R", help="The lasso's share of the penalty: 1 for lasso, 0 for ridge.")]
Alphas = Annotated[
    str | None, Option(metavar="N|A,B,...", help="How many alphas to try (100 by default), or a list of them.")
]
Standardize = Annotated[bool, Option(help="Penalise the coefficients of standardised columns.")]
Unpenalized = Annotated[
    list[str] | None, Option(metavar="TERM", help="A term or column that the penalty leaves alone. Can be repeated.")
]
Positive = Annotated[bool, Option("--positive", help="Keep the penalised coefficients from going below zero.")]
Tol = Annotated[float | None, Option(metavar="T", help="The duality gap allowed, relative to the response's variance.")]
MaxIter = Annotated[int | None, Option(metavar="N", help="The most sweeps at one alpha.")]


def _command(name: str, about: str) -> Callable[..., None]:
    """The command for the function of this name. Only the elastic net keeps `--l1-ratio`."""

    def fit(
        data: Data,
        formula: Formula,
        *,
        alpha: Annotated[str, Option(metavar="A|cv", help="The strength of the penalty, or cv to choose it.")] = "cv",
        l1_ratio: Ratio = 0.5,
        folds: Annotated[str, Option(metavar="N", help="How many folds. Ridge also takes loo: leave-one-out.")] = "10",
        rule: Annotated[str, Option(metavar="min|1se", help="The least error, or one standard error more.")] = "min",
        alphas: Alphas = None,
        groups: Annotated[str | None, Option(metavar="COLUMN", help="Keep each group of rows in one fold.")] = None,
        seed: Annotated[int | None, Option(metavar="N", help="Sets the folds; 0 by default.")] = None,
        standardize: Standardize = True,
        unpenalized: Unpenalized = None,
        positive: Positive = False,
        weights: Weights = None,
        tol: Tol = None,
        max_iter: MaxIter = None,
        format: FormatOption = Format.text,
        full: Full = False,
        save: Save = None,
        options: SourceOptions,
    ) -> None:
        refuse_overwriting(data, save)
        given = _given(alphas, groups=groups, seed=seed, unpenalized=unpenalized, tol=tol, max_iter=max_iter)
        given |= {"alpha": _number(alpha), "folds": _number(folds), "rule": rule, "standardize": standardize}
        given |= {"l1_ratio": l1_ratio} if name == "elastic_net" else {}
        model = getattr(lineal, name)(formula, data, weights=weights, positive=positive, **given, **options)
        show(model, format, full, save)

    signature = inspect.signature(fit, eval_str=True)
    kept = [p for p in signature.parameters.values() if p.name != "l1_ratio" or name == "elastic_net"]
    vars(fit)["__signature__"] = signature.replace(parameters=kept)
    fit.__name__ = name
    fit.__doc__ = f'{about}\n\nExample: lineal {name.replace("_", "-")} homes.csv "price ~ ." --rule 1se --save m.json'
    return reads_data(fit)


@reads_data
def path(
    data: Data,
    formula: Formula,
    *,
    alphas: Alphas = None,
    l1_ratio: Ratio = 1.0,
    standardize: Standardize = True,
    unpenalized: Unpenalized = None,
    positive: Positive = False,
    weights: Weights = None,
    tol: Tol = None,
    max_iter: MaxIter = None,
    format: FormatOption = Format.text,
    full: Full = False,
    options: SourceOptions,
) -> None:
    """Print the penalised coefficients at many alphas.

    Example: lineal path homes.csv "price ~ ." --alphas 50 --format csv
    """
    given = _given(alphas, weights=weights, unpenalized=unpenalized, tol=tol, max_iter=max_iter, **options)
    found = lineal.path(formula, data, l1_ratio=l1_ratio, standardize=standardize, positive=positive, **given)
    if format == Format.json:
        print(json.dumps(found.to_dict(), indent=2, allow_nan=False))
    elif format == Format.csv:
        from lineal.data.files import write_frames

        write_frames([found.table()], None)
    else:
        print(found.summary(full=full).render(format.value))


def _given(alphas: str | None, **options: Any) -> dict[str, Any]:
    """The options that were set."""
    if alphas is not None:
        options["alphas"] = _number(alphas) if "," not in alphas else [_number(a) for a in alphas.split(",") if a]
    return {name: value for name, value in options.items() if value is not None}


def _number(text: str) -> int | float | str:
    """The number that the text spells. Other text passes on, to be taken as a word or refused."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text


COMMANDS: list[Callable[..., None]] = [
    _command("ridge", "Fit with a ridge penalty, which shrinks the coefficients."),
    _command("lasso", "Fit with a lasso penalty, which sets some coefficients to zero."),
    _command("elastic_net", "Fit with a mix of the lasso and ridge penalties."),
    path,
]
