"""The commands that fit by least squares."""

from __future__ import annotations

from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Annotated

from typer import Option

import lineal
from lineal.cli.options import Data, Format, FormatOption, Formula, Full, ModelFile, Save, Weights, reads_data
from lineal.cli.output import refuse_overwriting, show
from lineal.data import SourceOptions
from lineal.data.files.atomic import replacing
from lineal.errors import quote


@reads_data
def fit(
    data: Data,
    formula: Formula,
    *,
    weights: Weights = None,
    cov: Annotated[str | None, Option(metavar="NAME", help="Robust errors: HC0 to HC3, or HAC for Newey-West.")] = None,
    cluster: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Cluster the errors; twice for two ways.")
    ] = None,
    lags: Annotated[int | None, Option(metavar="N", help="The lags of Newey-West errors.")] = None,
    format: FormatOption = Format.text,
    full: Full = False,
    save: Save = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report with findings and plots.")] = None,
    options: SourceOptions,
) -> None:
    """Fit by least squares and print the summary.

    Example: lineal fit homes.csv "log(price) ~ area + district" --cov HC3 --save homes.json
    """
    refuse_overwriting(data, save, report)
    if report and (data == "-" or Path(data).is_fifo()):
        raise lineal.DataError("A report reads the data twice, and a pipe can be read only once. Save it to a file.")
    model = lineal.fit(formula, data, weights=weights, cov=cov, cluster=cluster or None, lags=lags, **options)
    show(model, format, full, save)
    if report:
        model.report(data, report, **options)


@reads_data
def stepwise(
    data: Data,
    formula: Formula,
    *,
    criterion: Annotated[str, Option(metavar="aic|bic", help="What each step must lower.")] = "aic",
    direction: Annotated[str, Option(metavar="both|forward|backward", help="Which steps to try.")] = "both",
    keep: Annotated[list[str] | None, Option(metavar="TERM", help="A term for every model. Can be repeated.")] = None,
    weights: Weights = None,
    format: FormatOption = Format.text,
    full: Full = False,
    save: Save = None,
    options: SourceOptions,
) -> None:
    """Choose among the formula's terms by AIC or BIC, in one pass over the data.

    Example: lineal stepwise homes.csv "price ~ ." --criterion bic
    """
    refuse_overwriting(data, save)
    model = lineal.stepwise(
        formula, data, criterion=criterion, direction=direction, keep=keep or (), weights=weights, **options
    )
    show(model, format, full, save)


@reads_data
def update(
    model: ModelFile,
    data: Data,
    *,
    format: FormatOption = Format.text,
    full: Full = False,
    save: Annotated[
        Path | None, Option("--save", "-o", metavar="FILE", help="Write the new model here; it may be MODEL.")
    ] = None,
    options: SourceOptions,
) -> None:
    """Add rows to a saved least-squares model, as a refit on all the rows would.

    MODEL is left as it is unless --save names it. Example: lineal update homes.json march.csv --save homes.json
    """
    refuse_overwriting(data, save)
    show(_least_squares(model).update(data, **options), format, full, save)


@reads_data
def diagnose(model: ModelFile, data: Data, *, options: SourceOptions) -> None:
    """Check a saved least-squares model against the data that it was fitted to, and print the findings."""
    from lineal.model.diagnosis import examine

    fitted = _least_squares(model)
    print(examine(fitted, fitted.reopen(data, None, None, options)))


def example(
    *, save: Annotated[Path | None, Option(metavar="FILE", help="Write the table to this new CSV file.")] = None
) -> None:
    """Fit a small bundled table of house prices. The data is synthetic."""
    with resources.as_file(resources.files("lineal.cli") / "homes.csv") as path:
        if save:
            if save.exists():
                raise lineal.LinealError(f"{quote(save)} exists already. Choose another name.")
            with replacing(save) as file:
                file.write(path.read_bytes())
        print("Synthetic house prices. To try your own formulas on them: lineal example --save homes.csv\n")
        print(lineal.fit("price ~ area + age + district", path).summary())


def _least_squares(path: Path) -> lineal.Model:
    model = lineal.load(path)
    if not isinstance(model, lineal.Model):
        raise lineal.LinealError(f"{quote(path)} is not a least-squares fit, which this needs. Refit on all the rows.")
    return model


COMMANDS: list[Callable[..., None]] = [example, fit, diagnose, stepwise, update]
