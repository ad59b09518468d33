"""`CrossValidation`: how well a least-squares model predicts rows that it was not fitted to."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lineal.data import Rows, summarize
from lineal.data.folds import Folds, by_row
from lineal.errors import DataError, LimitError, LinealError, count
from lineal.formula import Design
from lineal.formula.scale import Scale, original_scale
from lineal.inference import Inference, dependencies, ratio
from lineal.inference.held_out import HeldOut, from_moments, leave_one_out
from lineal.limits import MAX_COLUMNS, MAX_FOLD_CELLS
from lineal.moments import Block, RowCounts, Statistics
from lineal.output.document import Document, Grid, number
from lineal.output.tables import to_frame
from lineal.results.base import Result, data_notes, defined, rows_fact
from lineal.results.prediction import FittedLine, Predictor
from lineal.solvers.least_squares import solve_statistics

if TYPE_CHECKING:
    import polars as pl

FOLDS = 10
_LISTED = 20


class Scheme(NamedTuple):
    """Which rows are held out, and on what scale their errors are measured."""

    method: str
    """"rows", "groups", "given", "holdout" or "loo"."""
    folds: Folds | None
    scale: str | None = None


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Result):
    """The errors of predictions for held-out rows, as `lineal.cross_validate` returns them."""

    _design: Design
    _counts: RowCounts
    _weights: str | None
    _scheme: Scheme
    _by_fold: Mapping[Any, HeldOut]

    @functools.cached_property
    def _total(self) -> HeldOut:
        return functools.reduce(operator.add, self._by_fold.values())

    @property
    def rmse(self) -> float:
        """The root of the mean squared error over all the held-out rows, under any weights."""
        return self._total.rmse

    @property
    def mse(self) -> float:
        """The mean squared error over all the held-out rows, under any weights."""
        return ratio(self._total.rss, self._total.response.weight)

    @property
    def r_squared(self) -> float:
        """1 - RSS/TSS over all the held-out rows, with TSS about their mean, or about zero without an intercept."""
        return self._total.r_squared(self._is_centred)

    @property
    def n_obs(self) -> int:
        """The number of held-out rows that were predicted."""
        return self._total.response.n_obs

    @property
    def n_unseen(self) -> int:
        """The number of held-out rows left unpredicted, as training lacked their level or combination of levels."""
        return self._total.n_unseen

    @property
    def folds(self) -> pl.DataFrame:
        """A row for each fold: `fold`, `n_obs`, `n_unseen`, `rmse`, `r_squared`. Leave-one-out has one, for all."""
        return to_frame(self._fold_rows(), infer_schema_length=None).cast({"rmse": float, "r_squared": float})

    @property
    def response(self) -> str:
        """What the errors are errors of: `log(price)`, or on the original scale `price`."""
        return response_name(self._design, self._scheme.scale)

    @property
    def description(self) -> str:
        """How rows were held out, such as "10-fold cross-validation"."""
        method, held = self._scheme.method, self.n_obs + self.n_unseen
        if method == "holdout":
            return f"{count(held, 'row')} held out from a fit to the other {self._counts.n_used - held:,}"
        way = {"groups": " by group", "given": " in the given folds"}.get(method, "")
        return f"{'leave-one-out' if method == 'loo' else f'{len(self._by_fold):,}-fold'} cross-validation{way}"

    @property
    def _is_centred(self) -> bool:
        return self._design.intercept or self._scheme.scale is not None

    def _fold_rows(self) -> list[dict[str, Any]]:
        return [
            {
                "fold": name if self._scheme.method in ("given", "loo") else name + 1,
                "n_obs": one.response.n_obs,
                "n_unseen": one.n_unseen,
                "rmse": defined(one.rmse),
                "r_squared": defined(one.r_squared(self._is_centred)),
            }
            for name, one in self._by_fold.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with None for an undefined number."""
        return {
            "formula": self._design.formula,
            "method": self._scheme.method,
            "response": self.response,
            "scale": self._scheme.scale,
            **{name: defined(getattr(self, name)) for name in ("rmse", "mse", "r_squared")},
            "n_obs": self.n_obs,
            "n_unseen": self.n_unseen,
            "folds": [row | {"fold": _plain(row["fold"])} for row in self._fold_rows()],
        }

    def summary(self, *, full: bool = False) -> Document:
        """The error over all folds, and that of each if they are few or `full`."""
        lines = [
            [
                str(row["fold"]),
                f"{one.response.n_obs:,}",
                *[f"{one.n_unseen:,}"] * bool(self.n_unseen),
                number(one.rmse),
                number(one.r_squared(self._is_centred), 4),
            ]
            for row, one in zip(self._fold_rows(), self._by_fold.values(), strict=True)
        ]
        if len(lines) > _LISTED and not full:
            lines[_LISTED:] = [[f"... {len(lines) - _LISTED:,} more"]]
        header = ["fold", "rows", *["unseen"] * bool(self.n_unseen), "RMSE", "R-squared"]
        notes = data_notes(self._design, self._counts, True)
        page = Document(f"Held-out error: {self._design.formula}", [Grid(header, lines)] * (len(lines) > 1))
        return self.added_to(replace(page, facts=[rows_fact(self._counts, self._weights)], notes=notes))

    def added_to(self, page: Document) -> Document:
        """A model's summary with this error in it."""
        figures = f"RMSE {number(self.rmse)} in {self.response}, R-squared {number(self.r_squared, 4)}"
        facts = [("Held out", figures + ", uncentred" * (not self._is_centred)), ("Measured by", self.description)]
        return replace(page, facts=[*page.facts, *facts], notes=[*page.notes, *unseen_notes(self.n_unseen)])


def _plain(label: Any) -> Any:
    return label if isinstance(label, str | int | float) else str(label)


def response_name(design: Design, scale: str | None) -> str:
    """That of the response, on the formula's scale or the original one."""
    return original_scale(design.by_name.response.nodes[0], 0.0).name if scale else design.response


def unseen_notes(n_unseen: int) -> list[str]:
    """A note on held-out rows that got no prediction, if there are any."""
    cause = "a level, or a combination of values, that the training rows lacked"
    return [f"{count(n_unseen, 'row')} left out of the error for having {cause}."] * bool(n_unseen)


def cross_validate_rows(rows: Rows, *, scale: str | None = None, seed: int = 0) -> CrossValidation:
    """Ten folds of least squares on open rows, such as those that `FittedLine.fitted_rows` gives."""
    return validate(rows, Scheme("rows", by_row(rows, FOLDS, seed), scale))[0]


def validate(rows: Rows, scheme: Scheme) -> tuple[CrossValidation, Design, Statistics]:
    """The held-out errors, with the design and the statistics of all the rows, which the same pass gives."""
    most = math.isqrt(MAX_FOLD_CELLS // scheme.folds.count) if scheme.folds and scheme.folds.count else MAX_COLUMNS
    try:
        design, statistics, fits = summarize(rows, partial(_train, scheme), folds=scheme.folds, most_columns=most)
    except LimitError as error:
        if most == MAX_COLUMNS:
            raise
        raise LimitError(
            f"With this many folds a model may have {most:,} columns, counting each level. Use a smaller model, fewer "
            'folds, or `folds="loo"`, which holds no sums by fold.'
        ) from error
    if isinstance(fits, Inference):
        rows.check_rereadable("leave-one-out")
        work = partial(leave_one_out, fits, _scale(fits, scheme.scale))
        found = {"all": rows.coded(design).map_merge(work, unscreened=True)}
    else:
        found = {name: fit for name, fit in fits.items() if isinstance(fit, HeldOut)}
        if waiting := {name: fit for name, fit in fits.items() if isinstance(fit, Predictor)}:
            rows.check_rereadable("`scale`" if scheme.scale else "leaving out the rows that their fold cannot predict")
            assert scheme.folds is not None
            scored = rows.coded(design).map_merge(partial(_score, scheme.folds, waiting), _add, unscreened=True)
            found = {name: (found | (scored or {}))[name] for name in fits}
    by_fold = {name: one for name, one in found.items() if one}
    return CrossValidation(design, statistics.counts, rows.weights, scheme, by_fold), design, statistics.pooled()


def _train(
    scheme: Scheme, design: Design, statistics: Statistics
) -> tuple[Design, Statistics, Inference | dict[Any, HeldOut | Predictor]]:
    """For each fold its errors, or where only the rows can give those, what predicts them."""
    own = design.own(statistics)
    whole = _fit(design, own)  # Like the folds, it may call for more precise sums.
    if scheme.folds is None:
        return design, statistics, whole
    names = sorted((name for name, part in own.parts.items() if part.n_obs), key=lambda n: (isinstance(n, str), n))
    if len(names) < 2:
        raise DataError(
            f"The data has {count(own.counts.n_used, 'usable row')}, all in one fold, which leaves none to "
            f"{'hold out or none to ' * (scheme.method == 'holdout')}fit. Give more rows, or split them another way."
        )
    splits = replace(own, parts={name: own.parts[name] for name in names}).splits()
    found: dict[Any, HeldOut | Predictor] = {}
    for name, split in zip(names[:1] if scheme.method == "holdout" else names, splits, strict=False):
        train, held = split()
        fit = _fit(design, train)
        line = FittedLine(design, fit.solution.line, own.counts, None, dependencies(fit.solution, train))
        errors = None if scheme.scale else from_moments(line.line, line.dependencies, held.moments)
        found[name] = errors or line.predictor(scale=_scale(fit, scheme.scale))
    return design, statistics, found


def _fit(design: Design, statistics: Statistics) -> Inference:
    return Inference(design, statistics, solve_statistics(statistics, intercept=design.intercept))


def _scale(fit: Inference, scale: str | None) -> Scale | None:
    variance = fit.error_variance if scale == "mean" else 0.0
    if math.isnan(variance):
        raise LinealError('A fold has too few rows to estimate sigma, which the mean needs. Set `scale` to "median".')
    return original_scale(fit.design.by_name.response.nodes[0], variance) if scale else None


def _score(folds: Folds, predictors: Mapping[Any, Predictor], block: Block) -> dict[Any, HeldOut]:
    fold = folds.assign(block)
    parts = ((name, np.flatnonzero(fold == k)) for k, name in enumerate(folds.names(block)) if name in predictors)
    return {name: HeldOut.of_errors(*predictors[name].errors(block.take(rows))) for name, rows in parts if len(rows)}


def _add(a: dict[Any, HeldOut], b: dict[Any, HeldOut]) -> dict[Any, HeldOut]:
    return a | {name: a[name] + one if name in a else one for name, one in b.items()}
