"""The commands that use saved models of any kind."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import lineal
from lineal.cli.options import (
    PRINTING,
    READING,
    Data,
    Full,
    ModelFile,
    Printing,
    Reading,
    given,
    refuse_overwriting,
    show,
)
from lineal.errors import printable


def summary(model: ModelFile, /, *, printing: Printing = PRINTING) -> None:
    """Print the summary of a saved model."""
    show(lineal.load(model), printing)


def predict(
    model: ModelFile,
    data: Data,
    /,
    *,
    output: Annotated[str | None, Parameter(alias="-o")] = None,
    interval: Literal["confidence", "prediction"] | None = None,
    level: float | None = None,
    weights: str | None = None,
    unseen: Literal["error", "nan"] = "error",
    reading: Reading = READING,
) -> None:
    """Write the rows of DATA, in order and with all their columns, and a prediction beside each.

    Example: lineal predict homes.json new.csv --interval prediction -o priced.csv

    Args:
        output: A CSV or Parquet file. Standard output by default.
        interval: Add bounds of this kind.
        level: The coverage of the interval. 0.95 by default.
        weights: A column with the weights of the new rows, for a prediction interval.
        unseen: What a level that the fit did not have gives.
    """
    from lineal.data.tabular import TableRows
    from lineal.output.tables import Copied, write_frames
    from lineal.sources import ReadOptions

    if level is not None and interval is None:
        raise lineal.LinealError("--level has no effect without --interval. Add that, or leave --level out.")
    predictor = lineal.load(model)._fitted.predictor(interval, 0.95 if level is None else level)
    refuse_overwriting(data, table=output or "-")
    rows, copied = predictor.open(data, weights, unseen, ReadOptions(**given(reading))), None
    if isinstance(rows, TableRows) and not rows.table.stores_types:
        copied = Copied(rows.reader.options, rows.table.notation.decimal, list(rows.reader.numeric))
    write_frames(predictor.beside_input(rows), output, copied)


def sql(model: ModelFile, /, *, dialect: str = "duckdb") -> None:
    """Print the prediction as one SQL expression over the columns that the model uses.

    Args:
        dialect: Such as duckdb, sqlite, postgres, mysql or bigquery.
    """
    expression = lineal.load(model).to_sql(dialect)
    print(printable(expression) if sys.stdout.isatty() else expression)


def compare(
    model: ModelFile,
    /,
    *others: Path,
    format: Literal["text", "markdown", "latex", "html"] = "text",
    full: Full = False,
) -> None:
    """Print saved models side by side, with F tests of those that are nested.

    Example: lineal compare small.json large.json --format markdown

    Args:
        others: More models.
        format: How to print the table.
    """
    paths = [model, *others]
    names = [path.stem for path in paths]
    if len(set(names)) < len(names):
        names = [f"({k}) {path}" for k, path in enumerate(paths, 1)]
    loaded = {name: lineal.load(path) for name, path in zip(names, paths, strict=True)}
    print(lineal.compare(loaded, full=full).render(format))
