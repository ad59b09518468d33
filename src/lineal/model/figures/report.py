"""`LinearModel.report`: the summary, the checks and the plots on one page, from one pass over the rows."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lineal import __version__
from lineal.data import SourceOptions
from lineal.data.files.atomic import replacing
from lineal.data.files.sources import checked_path, extension, format_of, show_path
from lineal.errors import LinealError
from lineal.model.figures.gather import Needs, Sketch, sketch, sources_of
from lineal.model.figures.plots import Choices, coefficient_painter, default_kind, leading_columns, painters
from lineal.model.figures.surface import Variables
from lineal.model.least_squares.diagnosis import Diagnosis, Examiner
from lineal.model.least_squares.result import Model
from lineal.model.linear import LinearModel
from lineal.render.document import Document, Grid, number, probability
from lineal.render.page import folded, gallery, page, picture

_CAPTIONS = {
    "line": "The data and the fit.",
    "plane": "The data and the fitted surface. Red points lie above it.",
    "actual": "The response against its prediction. A perfect fit would follow the line.",
    "residuals": "Residuals against fitted values. A curve is a shape that the model misses. Numbers are rows, from 0.",
    "qq": "Quantiles of the residuals. Normal errors follow the dashed line.",
    "scale_location": "The size of the residuals. A slope means that their spread is not constant.",
    "leverage": "Rows with both high leverage and a large residual move the fit the most.",
}
_MOST_LISTED = 10_000


def report(model: LinearModel, path: Any, data: Any, y: Any, weights: Any, options: SourceOptions) -> None:
    """What `LinearModel.report` does."""
    if not isinstance(path, str | os.PathLike):
        raise LinealError('Name the file to write, as in `report(data, "report.html")` or `report(X, y, path)`.')
    _refuse_data_file(checked_path(path), data)
    needs = Needs(None if default_kind(model) == "actual" else Variables.of(model.design), standardized=True)
    if isinstance(model, Model):
        needs = replace(needs, added=leading_columns(model) if model.design.width > 1 else (), checks=True)
    with replacing(path) as stream:
        sections = _sections(model, needs, sketch(model, needs, data, y, weights, options))
        stream.write(page(model.summary().title, sections, f"Made by lineal {__version__}.").encode())


def _refuse_data_file(path: str, data: Any) -> None:
    """A query or frame does not say which files it came from, so any file that looks like data is spared too."""
    if not os.path.isfile(path):
        return
    is_read = any(not source.is_stream and os.path.samefile(source.path, path) for source in sources_of(data))
    if is_read or format_of(path) != "text" or extension(path) in (".csv", ".tsv", ".gz"):
        raise LinealError(f"{show_path(path)} holds data, and writing there would destroy it. Choose another name.")


def _sections(model: LinearModel, needs: Needs, found: Sketch) -> Iterator[tuple[str, str]]:
    def pictures(*kinds: str) -> Iterator[str]:
        for kind in kinds:
            for paint in painters(model, kind, needs, found, Choices()):
                yield picture(paint, _CAPTIONS[kind], solid=kind == "plane")

    yield "Summary", _summary(model)
    diagnosis = Examiner(model).conclude(found.checks) if isinstance(model, Model) else None
    if diagnosis:
        checks = diagnosis.summary()
        yield "Findings", Document("", notes=checks.notes).to_html() + Document("", checks.grids).to_html()
    estimates = picture(coefficient_painter(model, Choices()), "The coefficients, each in the units of its column.")
    yield "Fit", gallery([*pictures(default_kind(model)), estimates])
    yield "Residuals", gallery(pictures("residuals", "qq", "scale_location", *["leverage"] * bool(diagnosis)))
    if needs.added:
        panels = zip(painters(model, "added_variable", needs, found, Choices()), needs.added, strict=True)
        shown, width = len(needs.added), model.design.width
        heading = "Added variables" if shown == width else f"Added variables ({shown} of {width:,})"
        yield heading, gallery(picture(paint, f"What {name} adds to the other columns.") for paint, name in panels)
    if diagnosis and isinstance(model, Model) and model.design.terms:
        yield "Analysis of variance", _anova(model).to_html()
        yield "Collinearity", _inflation(diagnosis).to_html()


def _summary(model: LinearModel) -> str:
    """The summary, and under it every coefficient if it folded some away."""
    short = model.summary()
    full = model.summary(full=True) if model.design.width <= _MOST_LISTED else short
    text = replace(short, title="", notes=full.notes).to_html()
    return text if full.grids == short.grids else text + folded("Every coefficient", Document("", full.grids).to_html())


def _anova(model: Model) -> Document:
    rows = []
    for term, df, *values, p in model.anova().fill_null(math.nan).iter_rows():
        rows.append([term, f"{int(df):,}", *map(number, values), probability(p)])
    note = "Type 2: each term is tested after all the terms that do not contain it."
    if model.robust:
        note += f" Each F is a Wald test under the {model.robust.name} covariance."
    return Document(
        "", [Grid(["term", "df", "sum of squares", "mean square", "F", "p"], rows[:-1], [rows[-1][:4]])], notes=[note]
    )


def _inflation(diagnosis: Diagnosis) -> Document:
    rows = [[term, f"{df:,}", number(gvif, 4), number(root, 4)] for term, df, gvif, root in diagnosis.gvif.iter_rows()]
    note = "The last column is how many times wider the term's intervals are than with uncorrelated terms."
    return Document("", [Grid(["term", "df", "VIF or GVIF", "GVIF^(1/(2 df))"], rows)], notes=[note])
