"""Arguments that several commands share, each declared once."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


class Format(StrEnum):
    """How a result is printed."""

    text = "text"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"
    html = "html"


Data = Annotated[
    str,
    Argument(help="A CSV, Parquet or Excel file; a folder or quoted glob of them; or - for standard input."),
]
Formula = Annotated[str, Argument(help='The model, such as "price ~ area + district", or "price ~ ." for all columns.')]
ModelFile = Annotated[Path, Argument(help="A model written by --save.")]
Weights = Annotated[str | None, Option(metavar="COLUMN", help="Weights, inversely proportional to the variance.")]
FormatOption = Annotated[Format, Option("--format", help="How to print the result; csv gives the coefficients.")]
Full = Annotated[bool, Option("--full", help="List every coefficient, however many.")]
Save = Annotated[Path | None, Option(metavar="FILE", help="Write the model to this JSON file.")]


def _reading(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Reading the data")


_READING = {
    "separator": Annotated[str | None, _reading("CHAR", "Between fields. Found from the header by default.")],
    "decimal": Annotated[str | None, _reading("CHAR", "The decimal mark: a point or a comma.")],
    "na": Annotated[list[str] | None, _reading("WORD", "Another word for a missing value. Can be repeated.")],
    "encoding": Annotated[str | None, _reading("NAME", "Of a text file, such as cp1252. UTF-8 by default.")],
    "sheet": Annotated[str | None, _reading("NAME", "The sheet of a workbook.")],
    "chunk_rows": Annotated[int | None, _reading("N", "The most rows to hold at a time.")],
    "scheduler": Annotated[str | None, _reading("ADDRESS", "A Dask scheduler whose workers read the files.")],
}


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading data. It receives those that were set as its `options` argument."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _READING}
        command(**arguments, options={name: value for name, value in given.items() if value not in (None, [])})

    own = [p for p in inspect.signature(command, eval_str=True).parameters.values() if p.name != "options"]
    shared = [
        inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=a) for n, a in _READING.items()
    ]
    vars(run)["__signature__"] = inspect.Signature([*own, *shared])
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *shared]}
    return run
