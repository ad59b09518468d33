"""Arguments that several commands share, each declared once, and the output that they ask for."""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import lineal
from lineal.errors import LinealError, quote

if TYPE_CHECKING:
    from lineal.results.validation import CrossValidation

Data = Annotated[
    str, Parameter(help="A data file or URL, zipped or not; a folder or quoted glob of them; or - for standard input.")
]
Formula = Annotated[
    str, Parameter(help='The model, such as "price ~ area + district", or "price ~ ." for all columns.')
]
ModelFile = Annotated[Path, Parameter(help="A model written by --save.")]
Weights = Annotated[str | None, Parameter(help="A column of weights, inversely proportional to the variance.")]
Standardize = Annotated[bool, Parameter(negative="--no-standardize", help="Work on standardised columns.")]
Scale = Annotated[
    Literal["median", "mean"] | None,
    Parameter(help="Undo a logarithm or root of the response, to predict the median or the mean."),
]
Full = Annotated[bool, Parameter(help="List every coefficient, however many.")]


def given(options: object) -> Any:
    """The fields of a group of options that were set, as keyword arguments."""
    found = {name: value for name, value in vars(options).items() if value is not None}
    if "storage_options" in found:
        found["storage_options"] = dict(map(_storage_option, found["storage_options"]))
    return found


def _storage_option(text: str) -> tuple[str, Any]:
    """Numbers stay text unless the setting is a count or a time, as a key may be all digits."""
    name, equals, value = text.partition("=")
    try:
        if not (equals and name.isidentifier()):
            raise ValueError
        is_json = value.lower() in ("true", "false") or (
            value.isdecimal() and re.search("size|timeout|retries|port", name)
        )
        return name, json.loads(value.lower()) if is_json else json.loads(value) if value[:1] == "{" else value
    except ValueError:
        pass
    raise LinealError("--storage-option takes NAME=VALUE, such as anon=true. A value in braces must be JSON.")


@Parameter(name="*", group="Reading the data")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options of `lineal.sources.options.ReadOptions`."""

    where: Annotated[str | None, Parameter(help='Use only the rows that meet this, such as "year >= 2020".')] = None
    separator: Annotated[str | None, Parameter(help="Between fields. Found from the header by default.")] = None
    decimal: Annotated[str | None, Parameter(help="The decimal mark: a point or a comma.")] = None
    na: Annotated[
        list[str] | None,
        Parameter(help="Another word for a missing value. Can be repeated.", allow_leading_hyphen=True),
    ] = None
    encoding: Annotated[str | None, Parameter(help="Of a text file, such as cp1252. UTF-8 by default.")] = None
    sheet: Annotated[str | None, Parameter(help="The sheet of a workbook, by name or number.")] = None
    header: Annotated[
        bool | None, Parameter(negative="--no-header", help="Whether the first line names the columns.")
    ] = None
    last_line: Annotated[int | None, Parameter(help="The last line that belongs to the table.")] = None
    date_order: Annotated[Literal["dmy", "mdy"] | None, Parameter(help="Whether 01/02/2024 has the day first.")] = None
    first_year: Annotated[int | None, Parameter(help="The earliest year that two digits can stand for.")] = None
    letter_case: Annotated[Literal["ignore", "keep"] | None, Parameter(help="For levels such as Condo and CONDO.")] = (
        None
    )
    chunk_rows: Annotated[int | None, Parameter(help="The most rows to hold at a time.")] = None
    scheduler: Annotated[str | None, Parameter(help="The address of a Dask scheduler, to read on its workers.")] = None
    storage_options: Annotated[
        list[str] | None,
        Parameter(name="--storage-option", help="For a URL: NAME=VALUE, such as anon=true. Can be repeated."),
    ] = None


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
class Saving(Printing):
    """How a model is printed and saved."""

    save: Annotated[Path | None, Parameter(help="Write the model to this JSON file.")] = None


READING, PRINTING, SAVING = Reading(), Printing(), Saving()


def refuse_overwriting(source: object, **targets: Path | str | None) -> None:
    """Check where the results will go before any work is done."""
    if any(targets.values()):
        from lineal.output.saving import check_targets

        check_targets(targets, source)


def show(result: Any, how: Printing, held_out: "CrossValidation | None" = None) -> None:
    """Save a model if asked, then print it, or anything else that has a summary, a table and a dict."""
    if isinstance(how, Saving) and how.save:
        result.save(how.save)
    if how.format == "json":
        more = {"held_out": held_out.to_dict()} if held_out else {}
        print(json.dumps(result.to_dict() | more, indent=2, allow_nan=False))
    elif how.format == "csv":
        from lineal.output.tables import write_frames

        write_frames([result.table().fill_nan(None)], None)
        if held_out:  # The table has no place for it.
            print(held_out, file=sys.stderr)
    else:
        page = result.summary(full=how.full)
        print((held_out.added_to(page) if held_out else page).render(how.format))


def load_one(path: Path) -> Any:
    """A saved model, unless it is a set of many fits."""
    if (model := lineal.load(path)).kind == "many":
        raise LinealError(
            f"{quote(path)} holds many fits, and this needs one. Fit one response, and choose its group with --where."
        )
    return model


def number_or_word(text: str) -> int | float | str:
    """The number that the text spells. Other text passes on, to be taken as a word or refused."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
