"""Errors on test rows: one model's as a page, and those of several on the rows that all of them can predict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lineal.data import Roles, reopen_rows
from lineal.errors import DataError, LinealError
from lineal.formula import Design, Node
from lineal.formula.scale import SCALES
from lineal.inference.goodness import Score, score
from lineal.kernels import Floats
from lineal.moments import Block, Columns, Moments
from lineal.output.document import Document, number
from lineal.results.linear import LinearModel
from lineal.results.prediction import Predictor
from lineal.results.validation import response_name, unseen_notes
from lineal.sources import ReadOptions, rereadable
from lineal.sources.interop import shuffles, unpaired


def score_summary(design: Design, found: Score, scale: str | None, weights: str | None) -> Document:
    """A model's score, to be read."""
    centring = "" if design.has_constant or scale else ", uncentred"
    facts = [
        ("Rows", f"{found.n_obs:,} complete" + (f", weighted by {weights}" if weights else "")),
        ("Errors in", response_name(design, scale) + (f", predicting its {scale}" if scale else "")),
        ("RMSE", number(found.rmse)),
        ("MAE", number(found.mae)),
        ("R-squared", number(found.r_squared, 4) + centring),
    ]
    return Document(f"Score: {design.formula}", [], facts, unseen_notes(found.n_unseen))


class SharedScores(NamedTuple):
    """A score for each model. Its `n_unseen` is that model's own."""

    scores: list[Score]
    n_rows: int
    """The test rows that were asked for, usable or not."""
    scale: str | None
    comparable: bool
    """Whether all the errors are errors of one quantity."""


def shared_scores(
    models: Sequence[LinearModel], data: Any, roles: Roles, scale: str | None, options: ReadOptions
) -> SharedScores:
    """Score the models in step, a chunk at a time. R-squared is always that of the whole response, about its mean."""
    if len(models) > 1 and shuffles(data):
        raise unpaired("compare")
    scale, opened, data = scale or _common_scale(models), [], rereadable(data) if len(models) > 1 else data
    for model in models:
        opened.append(reopen_rows(model._design, data, roles, options, unseen_is_missing=True))
        if len(models) > 1:
            opened[-1].check_rereadable("scoring several models")
    tallies = [[0, 0] for _ in models]
    works = (partial(_errors, model._fitted.predictor(scale=model._scale(scale))) for model in models)
    streams = [_tallied(rows.map(work), tally) for rows, work, tally in zip(opened, works, tallies, strict=True)]
    totals = [Moments.empty(2)] * len(models)
    for pieces in _in_step(streams):
        shared = np.flatnonzero(~np.any([np.isnan(piece[0]) for piece in pieces], axis=0))
        found = (Moments.of(Columns([p[:2].T], p.shape[1]).take(shared), weights=p[2, shared]) for p in pieces)
        totals = [total + one for total, one in zip(totals, found, strict=True)]
    if not totals[0].n_obs:
        raise DataError("No test row is complete and has levels that every model knows. Give other rows.")
    scores = [score(total, True, n_unseen) for total, (_, n_unseen) in zip(totals, tallies, strict=True)]
    return SharedScores(scores, min(n for n, _ in tallies), scale, len(_measured(models, scale)) < 2)


def _measured(models: Sequence[LinearModel], scale: str | None) -> set[Node | str]:
    """The different quantities that the errors would be errors of."""
    named = [(model._scale(scale), spec.response) for model in models if (spec := model._design.spec)]
    return {original.name if original else response.nodes[0] for original, response in named}


def _common_scale(models: Sequence[LinearModel]) -> str | None:
    """The original scale, where the models transform one response in different ways; of the mean, if all have one."""
    for scale in reversed(SCALES) if len(_measured(models, None)) > 1 else ():
        with suppress(LinealError):
            if len(_measured(models, scale)) == 1:
                return scale
    return None


def _errors(predictor: Predictor, block: Block) -> tuple[Floats, int, int]:
    """The absolute error, response and weight of each input row; the rows asked for; and those that are unseen."""
    (predicted,), missed = predictor.predict(block)
    y, counts = block.observed, block.counts
    y = block.spread(predictor.scale.ends(y) if predictor.scale else y)
    weights = block.spread(np.ones(block.height) if block.weights is None else block.weights)
    asked = counts.n_rows - counts.n_excluded - counts.n_totals - counts.n_zero_weight
    return np.array([np.abs(y - predicted), y, weights]), asked, counts.n_unseen + missed.not_estimable


def _tallied(results: Iterator[tuple[Floats, int, int]], tally: list[int]) -> Iterator[Floats]:
    for values, asked, unseen in results:
        tally[:] = tally[0] + asked, tally[1] + unseen
        if values.size:
            yield values


def _in_step(streams: list[Iterator[Floats]]) -> Iterator[list[Floats]]:
    """Equally long pieces of each stream, however they are chunked."""
    empty = np.empty((3, 0))
    left = [empty] * len(streams)
    while True:
        left = [one if one.size else next(stream, empty) for one, stream in zip(left, streams, strict=True)]
        if not (length := min(one.shape[1] for one in left)):
            return
        yield [one[:, :length] for one in left]
        left = [one[:, length:] for one in left]
