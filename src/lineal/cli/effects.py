"""The commands that say what a saved least-squares model means."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import lineal
from lineal.cli.options import PRINTING, READING, Data, ModelFile, Printing, Reading, given, load_one, show
from lineal.errors import quote

Predictor = Annotated[str, Parameter(help="A column that the model predicts from.")]


@Parameter(name="*", group="The average")
@dataclass(frozen=True, kw_only=True)
class Averaging:
    """The options of `Model.means`."""

    by: Annotated[list[str] | None, Parameter(help="Average within each group of this column. Can be repeated.")] = None
    at: Annotated[
        list[str] | None, Parameter(help="Values to set a column to, such as area=80,120. Can be repeated.")
    ] = None
    scale: Annotated[Literal["mean", "median"] | None, Parameter(help="Undo a logged or rooted response.")] = None
    level: Annotated[float, Parameter(help="The coverage of the intervals.")] = 0.95
    weights: Annotated[str | None, Parameter(help="A column of weights for the rows. The fit's by default.")] = None
    unseen: Annotated[
        Literal["error", "nan"], Parameter(help="With nan, leave out rows with a level that the fit did not have.")
    ] = "error"


AVERAGING = Averaging()


def means(
    model: ModelFile,
    data: Data,
    column: Predictor,
    /,
    *,
    averaging: Averaging = AVERAGING,
    printing: Printing = PRINTING,
    reading: Reading = READING,
) -> None:
    """Print the average prediction over DATA, with COLUMN set to each of its levels or its values in --at.

    Example: lineal means homes.json homes.csv district --at area=80,120
    """
    show(_effects("means", model, data, column, averaging, reading), printing)


def slopes(
    model: ModelFile,
    data: Data,
    column: Predictor,
    /,
    *,
    averaging: Averaging = AVERAGING,
    printing: Printing = PRINTING,
    reading: Reading = READING,
) -> None:
    """Print the average over DATA of the prediction's derivative with respect to COLUMN.

    Example: lineal slopes homes.json homes.csv area --by district
    """
    show(_effects("slopes", model, data, column, averaging, reading), printing)


def contrasts(
    model: ModelFile,
    data: Data,
    column: Predictor,
    /,
    *,
    averaging: Averaging = AVERAGING,
    printing: Printing = PRINTING,
    reading: Reading = READING,
) -> None:
    """Print the differences between the means of COLUMN, with Tukey's adjustment.

    Example: lineal contrasts homes.json homes.csv district
    """
    show(_effects("contrasts", model, data, column, averaging, reading), printing)


def _effects(kind: str, path: Path, data: str, column: str, how: Averaging, reading: Reading) -> object:
    from lineal.sources import ReadOptions

    if not isinstance(model := load_one(path), lineal.Model):
        raise lineal.LinealError(f"Only a least-squares fit has {kind} with errors. Save one with `lineal fit`.")
    source = (data, None, how.weights, ReadOptions(**given(reading)), how.unseen)
    return model._effects(kind, column, source, how.by, _values(how.at or []), how.level, how.scale)


def _values(settings: list[str]) -> dict[str, list[str]]:
    """The values of `--at` are a line of CSV, so one that holds a comma goes between double quotes."""
    found: dict[str, list[str]] = {}
    for setting in settings:
        name, _, values = setting.partition("=")
        if not values:
            raise lineal.LinealError(f"--at takes a column and its values, as in area=80,120, not {quote(setting)}.")
        rows = csv.reader(values.splitlines(), skipinitialspace=True)
        found.setdefault(name.strip(), []).extend(value for row in rows for value in row)
    return found
