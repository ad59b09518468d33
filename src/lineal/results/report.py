"""`LinearModel.report`: what the model says, how well it predicts, its checks and its tables, on one page."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lineal.data import WEIGHTS
from lineal.errors import LinealError, quote
from lineal.formula.scale import Scale
from lineal.inference import Inference
from lineal.inference.anova import anova
from lineal.output.document import Document, Grid, number, probability
from lineal.output.page import folded, gallery, page, paragraphs, part, picture
from lineal.output.saving import check_targets, replacing
from lineal.results.base import Result
from lineal.results.diagnosis import Diagnosis, conclude
from lineal.results.figures.explanation import explanation, leading_predictors
from lineal.results.figures.gather import Needs, Sketch, Source, open_plotted, sketch
from lineal.results.figures.plots import Choices, coefficient_painter, leading_columns, painters
from lineal.results.figures.wording import Wording, amount, enumeration
from lineal.results.prediction import FittedLine
from lineal.results.validation import cross_validate_rows, unseen_notes
from lineal.version import __version__

_CAPTIONS = {
    "actual": "Each row's actual value against its prediction. A perfect fit would follow the line.",
    "residuals": "Residuals against fitted values. A curve is a shape that the model misses. Numbers are rows, from 0.",
    "qq": "Quantiles of the residuals. Normal errors follow the dashed line.",
    "scale_location": "The size of the residuals. A slope means that their spread is not constant.",
    "leverage": "Rows with both high leverage and a large residual move the fit the most.",
}
_WORDS = {
    "coef": "coefficient",
    "std err": "standard error",
    "Std errors": "Standard errors",
}
_MOST_LISTED, _MOST_NAMED = 10_000, 12


def report(
    result: Result, model: FittedLine, scale: Scale | None, path: Any, title: str | None, source: Source
) -> None:
    """What `LinearModel.report` does. `scale` is the original one of a logged or rooted response."""
    if not isinstance(path, str | os.PathLike):
        raise LinealError('Name the file to write, as in `report(data, "report.html")` or `report(X, y, path)`.')
    if not isinstance(title, str | None):
        raise LinealError(f"`title` is text, not {quote(title)}.")
    check_targets({"report": path}, source.data)
    model.roles(source.y, source.weights)  # A vector of weights must be given again.
    words, fit = Wording(model.design), model.inference
    with replacing(path) as stream:
        rows = open_plotted(model, source)
        again = rows.is_rereadable()
        two_stages = fit and fit.projection and fit.projection.instrumented
        added = leading_columns(fit) if fit and model.design.width > 1 and not two_stages else ()
        needs = Needs(leading_predictors(model, rows) if again else (), True, added, checks=True)
        found = sketch(model, needs, source) if again else sketch(model, needs, source, rows)
        whole = _Report(result, model, Choices(scale=scale, words=words), words, needs, found, source, again)
        heading = title or f"What predicts {whole.choices.response(model)}"
        stream.write(page(heading, whole.lead(), whole.sections(), f"Made by lineal {__version__}.").encode())


@dataclass
class _Report:
    result: Result
    model: FittedLine
    choices: Choices
    words: Wording
    needs: Needs
    found: Sketch
    source: Source
    rereadable: bool

    @cached_property
    def _record(self) -> dict[str, Any]:
        return self.result.to_dict()

    def lead(self) -> str:
        """What was fitted, and to which rows."""
        design, counts, words = self.model.design, self.model.counts, self.words
        names, where = design.spec.predictors if design.spec else design.names, design.spec and design.spec.where
        inputs = f"{len(names):,} columns" if len(names) > _MOST_NAMED else enumeration(names) or "no other column"
        text = f"This model predicts {self.choices.response(self.model)} from {inputs}. It was fitted to "
        text += f"{counts.n_used:,}{f' of {counts.n_rows:,}' * (counts.n_used < counts.n_rows)} rows"
        text += f", those where {words.expression(where)}." if where else "."
        if design.has_constant and (share := self._record["r_squared"]) is not None and share >= 0:
            net = f", less {words.offset}" if words.offset else ""
            text += f" In them it accounts for {_percent(share)} of the variation in {words.response}{net}."
        if self._record.get("converged") is False:
            text += " The fitting stopped before it was known to have converged, so the figures may not be its best."
        return paragraphs(text)

    def sections(self) -> Iterator[tuple[str, str]]:
        """Each heading with its HTML."""
        model, fit = self.model, self.model.inference
        if model.design.width:
            view = self.choices.view(model)
            content = paragraphs("The data could be read only once, and effects need a second reading.")
            if self.rereadable:
                content = explanation(model, self.needs.predictors, self.found.sample, view, self.source)
            yield f"What each column does to {view.response}", content
        yield "How well it predicts", gallery([f"<div>{self._held_out()}</div>", *self._pictures("actual")])
        diagnosis = conclude(fit, self.found.checks, self.source.data) if fit else None
        if diagnosis:
            diagnosis.findings[:0] = self.result._findings()
        checks = self._plain(replace(diagnosis.summary(), title="")) if diagnosis else Document("")
        plots = gallery(self._pictures("residuals", "qq", "scale_location", *["leverage"] * bool(fit)))
        lead = paragraphs(f"Residuals are the errors in {self.words.response}, on the rows of this report.")
        yield "Checks", lead + Document("", notes=checks.notes).to_html() + plots + Document("", checks.grids).to_html()
        yield "The model in full", "".join(self._tables(diagnosis))

    def _pictures(self, *kinds: str) -> Iterator[str]:
        for kind in kinds:
            for paint in painters(self.model, kind, self.needs, self.found, self.choices):
                yield picture(paint, _CAPTIONS[kind])

    def _held_out(self) -> str:
        model, scale, (data, y, weights, options) = self.model, self.choices.scale, self.source
        response = self.choices.response(model)
        if not self.rereadable:
            return paragraphs("The data could be read only once, so no rows were held out.")
        if not model.inference or model.inference.projection:
            return paragraphs(*self._own_errors(scale, response))
        try:
            found = cross_validate_rows(model.fitted_rows(data, y, weights, options), scale="mean" if scale else None)
        except LinealError:
            found = None
        if found is None or not math.isfinite(found.rmse):
            return paragraphs("The rows are too few, beside the columns, to measure the error on held-out ones.")
        text = f"On rows that it was not fitted to, the model's typical error in {response} is {amount(found.rmse)}."
        if found.r_squared > 0:
            text += f" Its predictions for them account for {_percent(found.r_squared)} of the variation in {response}."
        elif found.r_squared <= 0 and model.design.width:
            text += " That is no better than predicting one value for every row."
        method = (
            f"This is the root mean square error in {found.description}: the rows were dealt into parts at random, "
            "and each part was predicted by a fit to the others."
        )
        if model.inference.covariance.name in ("cluster", "HAC"):
            method += " Related rows fall in different parts, so the error for new groups or periods may be larger."
        if self._record["kind"] == "stepwise":
            method += " The terms were chosen on all the rows, so the error on new rows may be larger."
        return paragraphs(text, method, *unseen_notes(found.n_unseen))

    def _own_errors(self, scale: Scale | None, response: str) -> Iterator[str]:
        """What a model that cannot be refitted here knows of its errors."""
        if validation := self._record.get("cv"):
            error = amount(math.sqrt(validation["mean_error"][validation["alpha"].index(self._record["alpha"])]))
            yield (
                f"On rows that it was not fitted to, the model's typical error in {self.words.response} is {error}. "
                "This is the root mean square error in the cross-validation that chose its penalty."
            )
        rmse = self.model.predictor(scale=scale).score(open_plotted(self.model, self.source), strict=False).rmse
        yield f"On the rows of this report, the root mean square error in {response} is {amount(rmse)}."
        if not validation:
            yield "No rows were held out. If these are the rows that were fitted, expect a larger error on new ones."

    def _tables(self, diagnosis: Diagnosis | None) -> Iterator[str]:
        model, fit, width, short = self.model, self.model.inference, self.model.design.width, self.result.summary()
        full = self.result.summary(full=True) if width <= _MOST_LISTED else short
        facts = [("Method", short.title.partition(":")[0]), ("Response", self.words.response)]
        facts += [("Added as it is", self.words.offset)] if self.words.offset else []
        notes = [note for note in full.notes if not note.startswith("To list")]
        yield self._plain(Document("", short.grids, [*facts, *short.facts], notes)).to_html()
        if full.grids != short.grids:
            yield folded("Every coefficient", self._plain(Document("", full.grids)).to_html())
        if diagnosis and fit and model.design.terms:
            yield part("Analysis of variance", self._plain(_anova(fit)).to_html())
            yield part("Collinearity", self._plain(_inflation(diagnosis)).to_html())
        pictures = [picture(coefficient_painter(model, self.choices), "Each coefficient is in the units of its term.")]
        panels = painters(model, "added_variable", self.needs, self.found, self.choices)
        for paint, name in zip(panels, self.needs.added, strict=True):
            pictures.append(picture(paint, f"What {self.words.name(name)} adds to the other terms."))
        yield folded("Plots of the coefficients", gallery(pictures))

    def _plain(self, document: Document) -> Document:
        """A document with plain names, and without advice on code."""
        words = self.words

        def rows(lines: Sequence[Sequence[str]]) -> list[list[str]]:
            return [[words.row(name), *cells] for name, *cells in lines]

        grids = [Grid([_WORDS.get(one, one) for one in g.header], rows(g.rows), g.footer) for g in document.grids]
        facts = [(_WORDS.get(label, label), _fact(label, words.named(value))) for label, value in document.facts]
        return Document(document.title, grids, facts, list(map(words.note, document.notes)))


def _fact(label: str, text: str) -> str:
    """A fact of the summary without the names of options, or the formula of a correction."""
    text = (
        re.sub(r", factor G/[^;]*", "", text).replace("l1_ratio", "lasso share").replace(WEIGHTS, "the given weights")
    )
    return text.replace("_", " ") if label == "Loss" else text


def _percent(share: float) -> str:
    return f"{share:.0%}" if 0.01 < share < 0.99 else "over 99%" if share > 0.5 else "under 1%"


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
    return Document("", [Grid(["term", "df", "variance inflation", "widening"], rows)], notes=[note])
