"""The commands that use saved models of any kind."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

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
    Scale,
    given,
    load_one,
    number_or_word,
    refuse_overwriting,
    show,
)
from lineal.errors import printable, quote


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
    scale: Scale = None,
    weights: str | None = None,
    unseen: Literal["error", "nan"] = "error",
    reading: Reading = READING,
) -> None:
    """Write the rows of DATA, in order and with all their columns, and a prediction beside each.

    With --where, only the rows that meet it are written.

    Example: lineal predict homes.json new.csv --interval prediction -o priced.csv

    Args:
        output: A CSV, Parquet or .xlsx file. Standard output by default.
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
    fitted = load_one(model) if interval or scale or weights else lineal.load(model)
    options, copied = ReadOptions(**given(reading)), None
    refuse_overwriting(data, table=output or "-")
    if fitted.kind == "many":
        rows, frames = fitted._beside_input(data, unseen, options)
    else:
        predictor = fitted._fitted.predictor(interval, 0.95 if level is None else level, fitted._scale(scale))
        frames = predictor.beside_input(rows := predictor.open(data, weights, unseen, options))
    if isinstance(rows, TableRows) and not rows.table.stores_types:
        copied = Copied(
            rows.reader.options, rows.table.notation.decimal, list(rows.reader.numeric), rows.table.text_columns
        )
    write_frames(frames, output, copied)
    if fitted.kind != "many":
        _say_scale(fitted, scale, "The predictions are")


def _say_scale(model: "lineal.LinearModel", scale: str | None, subject: str) -> None:
    """Say so if the numbers are logarithms or roots, and how to undo that."""
    from lineal.formula.scale import transform_of
    from lineal.results.validation import response_name

    design = model._design
    if scale is None and (transform := transform_of(design.by_name.response.nodes[0])):
        print(
            f"Note: {subject} {transform}s, {quote(design.response)}. For {quote(response_name(design, 'median'))} "
            "itself, add --scale mean or --scale median.",
            file=sys.stderr,
        )


def score(
    model: ModelFile,
    data: Data,
    /,
    *,
    scale: Scale = None,
    weights: str | None = None,
    format: Literal["text", "json", "markdown", "latex", "html"] = "text",
    reading: Reading = READING,
) -> None:
    """Print the errors of a saved model on the complete rows of DATA.

    Rows with a level that the fit did not have are counted and left out. Example: lineal score homes.json test.csv

    Args:
        weights: A column that weighs the errors. They are unweighted by default.
        format: How to print them.
    """
    from lineal.results.scoring import score_summary
    from lineal.results.validation import response_name

    fitted = load_one(model)
    found = fitted.score(data, weights=weights, scale=scale, unseen="nan", **given(reading))
    if format == "json":
        response = response_name(fitted._design, scale)
        print(
            json.dumps({"response": response, "scale": scale, **found.to_dict(), "n_unseen": found.n_unseen}, indent=2)
        )
    else:
        print(score_summary(fitted._design, found, scale, weights).render(format))
    _say_scale(fitted, scale, "The errors are those of")


def sql(model: ModelFile, /, *, dialect: str = "duckdb", scale: Scale = None) -> None:
    """Print the prediction as one SQL expression over the columns that the model uses.

    Args:
        dialect: Such as duckdb, sqlite, postgres, mysql or bigquery.
    """
    fitted = load_one(model)
    expression = fitted.to_sql(dialect, scale=scale)
    print(printable(expression) if sys.stdout.isatty() else expression)
    _say_scale(fitted, scale, "The expression gives")


def compare(
    model: ModelFile,
    /,
    *others: Path,
    format: Literal["text", "markdown", "latex", "html"] = "text",
    full: Full = False,
    data: str | None = None,
    scale: Scale = None,
    weights: str | None = None,
    keep: list[str] | None = None,
    label: list[str] | None = None,
    digits: int | None = None,
    stars: str = "0.05,0.01,0.001",
    reading: Reading = READING,
) -> None:
    """Print saved models side by side, with F tests of those that are nested.

    Example: lineal compare small.json large.json --data test.csv --keep area --label "area=Floor area"

    Args:
        others: More models.
        format: How to print the table.
        data: A file of test rows, to score the models on.
        weights: A column that weighs the test rows.
        keep: A term or coefficient to list. Can be repeated.
        label: NAME=TEXT: what to call a term, coefficient or response. Can be repeated.
        digits: Decimal places.
        stars: The p-values that each earn a star, with commas between; or none.
    """
    paths = [model, *others]
    names = [path.stem for path in paths]
    if len(set(names)) < len(names):
        names = [f"({k}) {path}" for k, path in enumerate(paths, 1)]
    loaded = {name: load_one(path) for name, path in zip(names, paths, strict=True)}
    levels: Any = [] if stars == "none" else [number_or_word(level) for level in stars.split(",")]
    style: dict[str, Any] = {"keep": keep, "labels": dict(map(_label, label or ())), "digits": digits, "stars": levels}
    print(
        lineal.compare(loaded, data, full=full, scale=scale, weights=weights, **style, **given(reading)).render(format)
    )


def _label(text: str) -> tuple[str, str]:
    """Split at the first `=` outside brackets, as a name such as `ns(x, df=4)` may hold one."""
    depth = 0
    for at, letter in enumerate(text):
        depth += (letter in "([") - (letter in ")]")
        if letter == "=" and depth <= 0:
            return text[:at].strip(), text[at + 1 :].strip()
    raise lineal.LinealError(f'--label takes NAME=TEXT, such as "area=Floor area", not {quote(text)}.')
