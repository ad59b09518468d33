"""The commands that use a saved model of any kind."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

import lineal
from lineal.cli.options import Data, Format, FormatOption, Full, ModelFile, Weights, reads_data
from lineal.cli.output import refuse_overwriting, show
from lineal.data import SourceOptions


def summary(model: ModelFile, *, format: FormatOption = Format.text, full: Full = False) -> None:
    """Print the summary of a saved model."""
    show(lineal.load(model), format, full)


@reads_data
def predict(
    model: ModelFile,
    data: Data,
    *,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A CSV or Parquet file. Standard output by default."),
    ] = None,
    interval: Annotated[str | None, Option(metavar="KIND", help="Add bounds: confidence or prediction.")] = None,
    level: Annotated[float, Option(help="The coverage of the interval.")] = 0.95,
    weights: Weights = None,
    unseen: Annotated[str, Option(metavar="error|nan", help="What a level that the fit did not have gives.")] = "error",
    options: SourceOptions,
) -> None:
    """Write the rows of DATA, in order and with all their columns, and a prediction beside each.

    Example: lineal predict homes.json new.csv --interval prediction -o priced.csv
    """
    from lineal.data.files import write_frames

    refuse_overwriting(str(model), output)
    predictor = lineal.load(model).predictor(interval, level)
    write_frames(predictor.beside_input(predictor.open(data, weights, unseen, options)), output)


def sql(
    model: ModelFile,
    *,
    dialect: Annotated[str, Option(metavar="NAME", help="Such as duckdb, sqlite, postgres or bigquery.")] = "duckdb",
) -> None:
    """Print the prediction as one SQL expression over the columns that the model uses."""
    print(lineal.load(model).to_sql(dialect))


COMMANDS: list[Callable[..., None]] = [predict, summary, sql]
