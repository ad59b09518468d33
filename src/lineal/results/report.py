"""`LinearModel.report`: the summary, the checks and the plots on one page, from one pass over the rows."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lineal.errors import LinealError
from lineal.inference import Inference
from lineal.inference.anova import anova
from lineal.output.document import Document, Grid, number, probability
from lineal.output.page import folded, gallery, page, picture
from lineal.output.saving import check_targets, replacing
from lineal.results.base import Result
from lineal.results.diagnosis import Diagnosis, conclude
from lineal.results.figures.gather import Needs, Sketch, Source, sketch
from lineal.results.figures.plots import Choices, coefficient_painter, default_kind, leading_columns, painters
from lineal.results.figures.surface import Predictors
from lineal.results.prediction import FittedLine
from lineal.version import __version__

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


def report(result: Result, model: FittedLine, path: Any, source: Source) -> None:
    """What `LinearModel.report` does."""
    if not isinstance(path, str | os.PathLike):
        raise LinealError('Name the file to write, as in `report(data, "report.html")` or `report(X, y, path)`.')
    check_targets({"report": path}, source.data)
    needs = Needs(None if default_kind(model) == "actual" else Predictors.of(model.design), standardized=True)
    if model.inference:
        needs = replace(needs, added=leading_columns(model.inference) if model.design.width > 1 else (), checks=True)
    with replacing(path) as stream:
        sections = _sections(result, model, needs, sketch(model, needs, source), source.data)
        stream.write(page(result.summary().title, sections, f"Made by lineal {__version__}.").encode())


def _sections(result: Result, model: FittedLine, needs: Needs, found: Sketch, data: Any) -> Iterator[tuple[str, str]]:
    def pictures(*kinds: str) -> Iterator[str]:
        for kind in kinds:
            for paint in painters(model, kind, needs, found, Choices()):
                yield picture(paint, _CAPTIONS[kind], solid=kind == "plane")

    yield "Summary", _summary(result, model.design.width)
    diagnosis = conclude(model.inference, found.checks, data) if model.inference else None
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
    if diagnosis and model.inference and model.design.terms:
        yield "Analysis of variance", _anova(model.inference).to_html()
        yield "Collinearity", _inflation(diagnosis).to_html()


def _summary(model: Result, width: int) -> str:
    """The summary, and under it every coefficient if it folded some away."""
    short = model.summary()
    full = model.summary(full=True) if width <= _MOST_LISTED else short
    text = replace(short, title="", notes=full.notes).to_html()
    return text if full.grids == short.grids else text + folded("Every coefficient", Document("", full.grids).to_html())


def _anova(model: Inference) -> Document:
    rows = []
    for term, df, *values, p in anova(model, 2):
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
