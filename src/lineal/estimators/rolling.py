"""Least squares on the window of every row."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, Unpack

import numpy as np
import polars as pl

from lineal.data import open_rows
from lineal.data.arrays import as_matrix
from lineal.data.passes import find_design
from lineal.data.rows import check_usable
from lineal.data.tabular import TableRows
from lineal.data.timeline import Beside, Stretch, StretchReader, Survey
from lineal.data.windows import Window
from lineal.errors import FormulaError, LimitError, LinealError, count, listing, quote, warn
from lineal.formula import ModelSpec
from lineal.kernels import Floats, Ints, Mask
from lineal.limits import MAX_HELD_CELLS, MAX_ROLLING_COLUMNS
from lineal.moments.windows import Timeline
from lineal.output.tables import with_index
from lineal.results.rolling import RollingTable
from lineal.solvers.rolling import Seeds, WindowFitter
from lineal.sources import ReadOptions, SourceOptions, rereadable
from lineal.sources.interop import is_dask, is_table, row_index, shuffles, unpaired
from lineal.sources.times import Clock

_ORDER, _PIECE_ROWS = "(order)", 100_000
_FIXED_FORMS = {
    "center": "I(x - 10)",
    "scale": "I((x - 10) / 2)",
    "poly": "poly(x, 2, raw=True)",
    "bs": "bs(x, knots=[2, 5], Boundary.knots=[0, 10])",
    "ns": "ns(x, knots=[2, 5], Boundary.knots=[0, 10])",
    "cut": "cut(x, [0, 5, 10])",
}


def rolling(
    formula: Any,
    data: Any = None,
    *,
    window: int | str | timedelta | None = None,
    half_life: float | str | timedelta | None = None,
    order: Any = None,
    by: Any = None,
    min_obs: int | None = None,
    weights: Any = None,
    intercept: bool | None = None,
    **options: Unpack[SourceOptions],
) -> pl.DataFrame:
    """For each row, `lineal.fit` on the window that ends with it. It takes `(formula, data)` or `(X, y)`.

    Args:
        window: A number of rows, or a span of `order` such as "30m", "90d", "6mo", or for plain numbers "90i". By
            default, all the rows so far.
        half_life: In place of `window`, the rows or the span in which a row's weight halves.
        order: A column of dates, times or numbers, by name or as a vector. By default, the order of the input.
        by: One or more columns, whose groups each have their own windows.
        min_obs: The usable rows that a window needs. By default one for each coefficient, and a window of rows must
            also have reached its length.
        weights: A column's name or a vector, inversely proportional to the variance.
        intercept: For arrays, True by default. A formula says `0 +` instead.
        options: How the source is read: see `ReadOptions`.

    The result has a row for each input row, in input order: the coefficients, their standard errors, `n_obs`,
    `r_squared`, and the `forecast` of the row from the window of the period before. What cannot be fitted is null.
    A row with a missing value keeps its place in the windows, and adds nothing to them. One with an infinite value, or
    an undefined transform, makes its windows null, with a warning.

    >>> found = rolling("y ~ x", {"x": [0, 1, 2, 3], "y": [1, 3, 5, 8]}, window=2)
    >>> found["x"].to_list(), found["forecast"].to_list()
    ([None, 2.0, 2.0, 3.0], [None, None, 5.0, 7.0])
    """
    shape, reading = Window.of(window, half_life, min_obs), ReadOptions.of(options, rolling)
    frame = RollingFit(formula, data, reading, shape, order, by, weights, intercept).at_once()
    return with_index(frame, row_index(formula, data))


class RollingFit:
    """A rolling fit whose source is open. `copied` names input columns to put before the results."""

    def __init__(
        self,
        formula: Any,
        data: Any,
        options: ReadOptions,
        window: Window,
        order: Any,
        by: Any,
        weights: Any,
        intercept: bool | None = None,
        copied: Sequence[str] = (),
    ) -> None:
        rows = _open(formula, data, options, order, by, weights, intercept)
        clock = None if order is None else Clock.of(rows.table, order if isinstance(order, str) else _ORDER, options)
        window.check(clock)
        design = find_design(rows)
        if design.width > MAX_ROLLING_COLUMNS:
            raise LimitError(
                f"The model has {design.width:,} columns; the limit for a rolling fit is {MAX_ROLLING_COLUMNS}. "
                "If a factor names units such as firms, give it as `by` instead."
            )
        self._design, self._window = design, window
        self.reader = StretchReader(rows.coded(design), clock, list(dict.fromkeys(copied)))
        self._table, self._n_null, self._first_fault = RollingTable(design), 0, ""

    def at_once(self) -> pl.DataFrame:
        """All the results, from rows in any order."""
        stretches, besides = [*zip(*self.reader.read(at_once=True), strict=True)] or [(), ()]
        if not (stretches and stretches[-1].stop):
            check_usable(None)
        stretch = Stretch.joined(stretches)
        del stretches
        line = self._timeline(stretch, 0)[0]
        out, n_obs = self._fitter(0, stretch.stop).fit(line, stretch.stop, np.empty(0, np.int64))
        self._blank_faulty(stretch, line, out)
        del line
        self._warn_of_faults()
        return self._table.frame(out, n_obs, Beside.joined(besides))

    def in_turn(self) -> Iterator[pl.DataFrame]:
        """The same a piece at a time, holding only the rows that windows still need if each group's are in order."""
        survey = Survey.of(stretch for stretch, _ in self.reader.read(at_once=False))
        if survey.disorder is not None or not survey.n_rows:
            self._check_room(survey)
            yield from self.at_once().iter_slices(_PIECE_ROWS)
            return
        fitter = self._fitter(len(survey.ends) * (self._window.length is None), survey.n_rows)
        held, waiting, done = list[Stretch](), list[Beside](), 0
        for stretch, beside in self.reader.read(at_once=False):
            held.append(survey.numbered(stretch))
            waiting.append(beside)
            cut = survey.cuts.get(stretch.stop, done) if self._window.takes_ties else stretch.stop
            if cut - done > len(held[0].positions) / 3 or cut == survey.n_rows > done:  # Old rows are sorted again.
                held, beside = [Stretch.joined(held)], Beside.joined(waiting)
                out, n_obs, held[0] = self._advance(fitter, held[0], done, cut, survey.ends >= cut)
                waiting, done = [beside.after(cut - done)], cut
                yield from self._table.frame(out, n_obs, beside).iter_slices(_PIECE_ROWS)
                del out, n_obs
        self._warn_of_faults()

    def _blank_faulty(self, stretch: Stretch, line: Timeline, out: Floats) -> Mask | None:
        """Make NaN of the windows that hold a fault, and of their forecasts. Gives the sorted rows that end those."""
        if stretch.weights is not None:  # A row that is not usable may have an infinite predictor.
            out[-1, np.isinf(out[-1])] = np.nan
        if stretch.faulty is None:
            return None
        (first, stop, reach), positions = line.bounds, line.positions[line.order]
        seen, shown = np.append(0, np.cumsum(stretch.faulty[line.order])), (positions >= 0) & (positions < out.shape[1])
        null: Mask = seen[stop] > seen[first]
        forecast = np.append(0, np.maximum.accumulate(reach * null)[:-1]) > np.arange(len(null))
        out[:-1, positions[null & shown]] = out[-1, positions[forecast & shown]] = np.nan
        self._n_null += int(np.count_nonzero(null & shown))
        self._first_fault = self._first_fault or stretch.first_fault
        return null

    def _warn_of_faults(self) -> None:
        if self._n_null:
            warn(f"{count(self._n_null, 'window')} got nulls. The first cause: {self._first_fault}")

    def _advance(
        self, fitter: WindowFitter, stretch: Stretch, done: int, cut: int, lasting: Mask
    ) -> tuple[Floats, Ints, Stretch]:
        """The results from `done` to `cut`, and the rows that the `lasting` groups still need.

        Each group resumes with the window that gives its next forecast. If no row leaves that window, its sums are
        kept as a seed, for which its last row stands.
        """
        line, times = self._timeline(stretch, done)
        starts, resuming, stops = line.resumptions(cut - done, lasting)
        seeding, first = resuming[(resuming >= starts) & (not fitter.slides)], resuming.clip(starts)
        out, n_obs = fitter.fit(line, cut - done, seeding)
        null = self._blank_faulty(stretch, line, out)
        if fitter.slides:
            first = self._window.earliest(line, times, self.reader.clock)[first]
        elif len(seeding):
            stretch = replace(stretch, weights=stretch.all_weights.copy())
            stretch.all_weights[line.order[seeding]] = 0.0
            if null is not None and stretch.faulty is not None:
                stretch.faulty[line.order[seeding]] = null[seeding]
        lengths = stops - first
        needed = np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
        return out, n_obs, stretch.take(np.sort(line.order[needed]))

    def _check_room(self, survey: Survey) -> None:
        if survey.n_rows * (3 * self._design.width + 18) > MAX_HELD_CELLS:
            assert self.reader.clock is not None
            name = quote(self.reader.clock.variable.name)
            raise LimitError(
                f"Row {survey.disorder:,} (counting from 0) is out of order by {name}, and {survey.n_rows:,} rows are "
                f"too many to sort here. Sort the file by {name}, or use `lineal.rolling`, which holds it in memory."
            )

    def _fitter(self, seeded: int, n_rows: int) -> WindowFitter:
        length, min_obs, design = self._window.length, self._window.min_obs, self._design
        least_rows = length if isinstance(length, int) and min_obs is None else 1
        least_usable, seeds = min_obs or max(len(design.coef_names), 1), Seeds.empty(seeded, design.width + 1)
        noise = self.reader.rows.noise(design)
        return WindowFitter(noise, design.intercept, length is not None, least_rows, least_usable, seeds, n_rows)

    def _timeline(self, stretch: Stretch, done: int) -> tuple[Timeline, Any]:
        (starts, order, times), window, clock = stretch.in_order(), self._window, self.reader.clock
        bounds, decays = window.bounds(starts, times, clock), window.decays(len(order), times, clock)
        positions = stretch.positions - done if done else stretch.positions
        return Timeline(stretch.columns, stretch.weights, positions, order, starts, bounds, decays), times


def _open(
    formula: Any, data: Any, options: ReadOptions, order: Any, by: Any, weights: Any, intercept: bool | None
) -> TableRows:
    if shuffles(formula) or shuffles(data):
        raise unpaired("rolling")
    if isinstance(order, list | tuple) and 0 < len(order) <= 3 and all(isinstance(one, str) for one in order):
        raise LinealError("`order` is one column: give its name, or a time for each row. For groups, use `by`.")
    ordering = {} if order is None else {_ORDER: order}
    rows = open_rows(
        _as_table(formula), rereadable(data), options, weights, intercept, order=ordering, tolerant=True, by=by
    )
    assert isinstance(rows, TableRows)
    _refuse_learning(rows.spec)
    return rows


def _as_table(x: Any) -> Any:
    """Arrays as the columns x1, x2, ... of a table. They are no larger than the results."""
    if isinstance(x, str | os.PathLike) or is_table(x) or hasattr(x, "divisions"):
        return x
    if hasattr(x, "to_frame"):
        return x if isinstance(x.name, str) and x.name else x.rename("x1")
    (values,) = as_matrix(x.compute() if is_dask(x) else x).parts
    values = values if isinstance(values, np.ndarray) else values.toarray()
    return {f"x{k}": column for k, column in enumerate(np.atleast_2d(values.T), 1)}


def _refuse_learning(spec: ModelSpec) -> None:
    if spec.learned:
        calls = dict.fromkeys(
            re.findall(
                rf"\b({'|'.join(_FIXED_FORMS)})\(", " ".join(one.name for one in [spec.response, *spec.right_side])
            )
        )
        raise FormulaError(
            f"Here {listing(calls)} would learn constants from all the rows, so each window would see later ones. "
            f"Give the constants yourself, as in {listing(_FIXED_FORMS[call] for call in calls)}."
        )
