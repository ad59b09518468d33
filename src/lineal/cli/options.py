"""Arguments that several commands share, each declared once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

Data = Annotated[
    str, Parameter(help="A CSV, Parquet or Excel file; a folder or quoted glob of them; or - for standard input.")
]
Formula = Annotated[
    str, Parameter(help='The model, such as "price ~ area + district", or "price ~ ." for all columns.')
]
ModelFile = Annotated[Path, Parameter(help="A model written by --save.")]
Weights = Annotated[str | None, Parameter(help="A column of weights, inversely proportional to the variance.")]
Standardize = Annotated[bool, Parameter(negative="--no-standardize", help="Work on standardised columns.")]
Full = Annotated[bool, Parameter(help="List every coefficient, however many.")]


def given(options: object) -> Any:
    """The fields of a group of options that were set, as keyword arguments."""
    return {name: value for name, value in vars(options).items() if value is not None}


@Parameter(name="*", group="Reading the data")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options of `lineal.data.SourceOptions`."""

    separator: Annotated[str | None, Parameter(help="Between fields. Found from the header by default.")] = None
    decimal: Annotated[str | None, Parameter(help="The decimal mark: a point or a comma.")] = None
    na: Annotated[list[str] | None, Parameter(help="Another word for a missing value. Can be repeated.")] = None
    encoding: Annotated[str | None, Parameter(help="Of a text file, such as cp1252. UTF-8 by default.")] = None
    sheet: Annotated[str | None, Parameter(help="The sheet of a workbook, by name or number.")] = None
    chunk_rows: Annotated[int | None, Parameter(help="The most rows to hold at a time.")] = None
    scheduler: Annotated[str | None, Parameter(help="The address of a Dask scheduler, to read on its workers.")] = None


@Parameter(name="*", group="The result")
@dataclass(frozen=True, kw_only=True)
class Printing:
    """How a result is printed."""

    format: Annotated[
        Literal["text", "json", "csv", "markdown", "latex", "html"],
        Parameter(help="How to print it; csv gives the coefficients."),
    ] = "text"
    full: Full = False


@Parameter(name="*", group="The result")
@dataclass(frozen=True, kw_only=True)
class Result(Printing):
    """How a model is printed and saved."""

    save: Annotated[Path | None, Parameter(help="Write the model to this JSON file.")] = None


READING, PRINTING, RESULT = Reading(), Printing(), Result()
