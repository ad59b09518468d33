"""Predictions and slopes averaged over rows, as linear functions of the coefficients. One pass gives any number."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lineal.data import Roles, Rows, reopen_rows
from lineal.data.counterfactual import Encoded, Expansion, has_slope
from lineal.data.grouped import GroupSums, RowPiece, group_key, in_order, sum_pieces
from lineal.data.rows import check_usable
from lineal.data.scenarios import (
    Scenarios,
    at_example,
    at_values,
    check_cells,
    every_level,
    find_column,
    needs_values,
    only_intervals,
    only_steps,
    require_column,
    stored_factors,
)
from lineal.data.tabular import TableRows
from lineal.errors import LinealError, count, quote, warn
from lineal.formula import Design, Operand
from lineal.formula.arithmetic import ConditionParser
from lineal.formula.derivative import derivative
from lineal.formula.effects import STRAYS
from lineal.formula.evaluate import evaluate
from lineal.formula.expression import column
from lineal.formula.scale import PREDICTION, Scale, transform_of
from lineal.kernels import Floats, Ints
from lineal.moments import RowCounts
from lineal.options import check_choice
from lineal.results.prediction import FittedLine
from lineal.sources import ReadOptions
from lineal.sources.interop import is_path, is_table


@dataclass(frozen=True)
class Question:
    """The mean prediction at each value of a column or, with `slope`, the mean derivative in it."""

    column: str
    slope: bool = False
    by: Any = None
    """A column's name, a list of names, or a label for each row."""
    at: Mapping[str, Any] | None = None
    scale: Scale | None = None

    @property
    def groupings(self) -> list[Any]:
        """Each name or vector in `by`."""
        several = isinstance(self.by, list | tuple) and all(isinstance(one, str) for one in self.by)
        if several and len(set(self.by)) == len(self.by):
            return list(self.by)
        return [] if self.by is None else [self.by]


class Averages(NamedTuple):
    """The answer to a question: a row for each group and scenario, with the named column varying fastest."""

    question: Question
    labels: list[tuple[str, list[Any]]]
    """The columns of `by`, those of `at`, and for means the named one."""
    functions: Floats
    """The multiples of the coefficients of [1, X], then a constant. On an original scale, they are the tangent."""
    n_values: int
    """How many values the named column takes in a table of means."""
    counts: RowCounts
    weights: str | None


@dataclass
class AveragedData:
    """The rows to average over, as they were given."""

    data: Any
    y: Any = None
    weights: Any = None
    options: ReadOptions = field(default_factory=ReadOptions)
    unseen: str = "error"

    def open(self, fitted: FittedLine, ids: Mapping[str, Any]) -> Rows:
        """The rows that the fit would use, as far as the data has the columns that decide that."""
        check_choice("unseen", self.unseen, ("error", "nan"))
        if isinstance(self.y, str):
            raise LinealError(f"After the data comes only a response `y`. To group the rows, write by={self.y!r}.")
        spec, named = fitted.design.by_name, self.has_names
        weights = fitted.roles(self.y, self.weights).weights
        others = [name for name in fitted.counts.missing if name[:1] != "(" and name not in spec.variable]
        others = [name for name in others if named and name != fitted.weights]
        optional = {*spec.response.variables, *others, *(ConditionParser(spec.where).names if spec.where else ())}
        optional |= {weights} if self.weights is None and isinstance(weights, str) else set()
        ids, optional = {name: name for name in others} | dict(ids), optional - ids.keys()
        roles = Roles(self.y, named or self.y is not None, weights, ids, as_fitted=True, if_present=optional)
        return reopen_rows(fitted.design, self.data, roles, self.options, unseen_is_missing=self.unseen == "nan")

    @property
    def has_names(self) -> bool:
        """Whether the data is a table, and not an array."""
        return is_table(self.data) or is_path(self.data) or hasattr(self.data, "divisions")


def average(fitted: FittedLine, questions: Sequence[Question], source: AveragedData) -> list[Averages]:
    """Answer all the questions in one pass."""
    design, ids, groupings = fitted.design, {}, []
    for question in questions:
        require_column(design, question.column)
        targets: list[str | Operand] = []
        for one in question.groupings:
            found = (find_column(design, one) or one) if isinstance(one, str) else "(by)"
            found = (isinstance(found, str) and only_intervals(design, found)) or found
            in_array = not source.has_names and found in design.by_name.predictors
            if isinstance(found, str) and not (in_array or stored_factors(design, found)):
                ids[found] = found if isinstance(one, str) else one
            targets.append(found)
        groupings.append(targets)
    rows = source.open(fitted, ids)
    plans = [_Plan(fitted, question, by, rows) for question, by in zip(questions, groupings, strict=True)]
    result = sum_pieces(rows, design, lambda piece: [plan.sums(piece) for plan in plans], sum(p.cells for p in plans))
    check_usable(result and result[1])
    assert result is not None
    sums, counts = result
    if counts.n_undefined:
        warn(f"The average leaves out {count(counts.n_undefined, 'row')}, where a transform is undefined.")
    answers = zip(plans, questions, sums, strict=True)
    return [plan.conclude(question, own, counts, rows.weights) for plan, question, own in answers]


def _scenarios(design: Design, question: Question, rows: Rows) -> Scenarios:
    if not isinstance(given := {} if question.at is None else question.at, Mapping):
        raise LinealError('`at` gives values by column, as in at={"area": [80, 120]}.')
    read = rows.reader.options if isinstance(rows, TableRows) else ReadOptions()
    options = ReadOptions(letter_case=read.letter_case, date_order=read.date_order, first_year=read.first_year)
    own, at = require_column(design, question.column), {require_column(design, name): x for name, x in given.items()}
    settings = [at_values(design, target, at[target], options) for target in sorted(at, key=lambda one: one == own)]
    if own not in at and not question.slope:
        settings.append(every_level(design, own, options, boolean=_is_boolean(rows, own)))
    return Scenarios(settings)


def _is_boolean(rows: Rows, name: str | Operand) -> bool:
    if not (isinstance(rows, TableRows) and isinstance(name, str)):
        return False
    found = rows.reader.numeric.get(name) or rows.spec.variable[name]
    return rows.table.storage(name).dtype == pl.Boolean or "boolean" in found.features


def _smooth_column(design: Design, name: str) -> str:
    target = require_column(design, name)
    if isinstance(target, str) and has_slope(design, target):
        return target
    advice = "Compare its levels with `contrasts`"
    if isinstance(target, str) and not (stored_factors(design, target) or only_steps(design, target)):
        advice = f"Compare values of it with `contrasts`, {at_example(name, design.by_name.variable[target].kind)}"
    raise LinealError(f"{quote(name)} enters the model only by steps, so it has no slope. {advice}.")


class _Plan:
    """What one question needs of the rows. It holds no data, so it can travel to a worker."""

    def __init__(self, fitted: FittedLine, question: Question, by: Sequence[str | Operand], rows: Rows) -> None:
        design = fitted.design
        slope = _smooth_column(design, question.column) if question.slope else None
        self._scenarios = scenarios = _scenarios(design, question, rows)
        self._names = [one if isinstance(one, str) else "by" for one in question.groupings]
        self._by = [group_key(one, rows, design) for one in by]
        self._expansion, self._width = Expansion(design, scenarios, slope), design.width + 2
        self._curved = question.scale and _Curved(fitted, question.scale, scenarios, self._expansion, bool(slope))
        connects = fitted.inference and fitted.inference.solution.kept[1:].all() and (question.scale or not slope)
        self._most_stray = (
            fitted.dependencies.tolerances[0] if design.effects and connects and fitted.dependencies else 0
        )
        self.cells = self._expansion.n_remainders + (design.width if design.spec is None else 0)
        self.cells += self._curved.base.n_remainders if self._curved else 0

    def sums(self, piece: RowPiece) -> GroupSums:
        """For each group its weight, and then what `conclude` needs."""
        for setting in self._scenarios.settings:
            if setting.presumed and not np.isin(piece.known[column(setting.name)], (0, 1)).all():
                raise needs_values(setting.name, "number")
        if self._most_stray and np.abs(piece.known[STRAYS]).max() > self._most_stray:
            raise LinealError(
                "Some rows mix absorbed levels that no fitted rows connect. Leave out those that `predict` gives NaN."
            )
        groups, codes = piece.groups([key for key, _ in self._by])
        check_cells(len(groups) * self._scenarios.size * self._width)
        if self._curved:
            sums = self._curved.sums(piece, codes, len(groups))
        else:
            sums = self._expansion.sums(self._expansion.encode(piece.known), piece.weights, codes, len(groups))
        return GroupSums(groups, np.column_stack([np.bincount(codes, piece.weights), sums]))

    def conclude(self, question: Question, found: GroupSums, counts: RowCounts, weights: str | None) -> Averages:
        """The averages from the sums of all the rows."""
        order, size = in_order(found.groups, [levels for _, levels in self._by]), self._scenarios.size
        check_cells(len(order) * size * self._width)
        means = found.sums[order, 1:] / found.sums[order, :1]
        functions = self._curved.tangents(means) if self._curved else self._expansion.columns(means[:, None])
        labels = [
            (name, [found.groups[k][j] for k in order for _ in range(size)]) for j, name in enumerate(self._names)
        ]
        labels += [(one.name, [one.labels[k] for k in at] * len(order)) for one, at in self._scenarios.places()]
        n_values = 1 if question.slope else len(self._scenarios.settings[-1].labels)
        return Averages(question, labels, functions.reshape(-1, self._width), n_values, counts, weights)


class _Curved:
    """The average of g(x'b), or of its derivative in a column, with its gradient in b for the delta method.

    Scenarios are worked out one by one, except that for an exponential g, those that only shift x'b share their sums.
    """

    def __init__(self, fitted: FittedLine, scale: Scale, scenarios: Scenarios, own: Expansion, slope: bool) -> None:
        self._line, design = np.append(fitted.line[0], 1.0), fitted.design
        self.base = Expansion(design, scenarios) if slope else own
        self._slope = own if slope else None
        first = derivative(scale.point, PREDICTION.name)
        self._curve = [scale.point, first, first and derivative(first, PREDICTION.name)]
        table = np.hstack([one.coefficients(self._line) for one in (self.base, self._slope) if one])
        shifts = not slope and transform_of(design.by_name.response.nodes[0]) == "logarithm"
        _, chosen, self._which = np.unique(table[:, int(shifts) :], axis=0, return_index=True, return_inverse=True)
        self._coefficients = table[chosen]
        self._shifts = table[:, 0] - table[chosen, 0][self._which]
        self._rate = float(self._at(2, {PREDICTION: 0.0}) / self._at(1, {PREDICTION: 0.0})) if shifts else 1.0

    def _at(self, order: int, known: dict[Any, Any]) -> Any:
        """g or a derivative. Where a root is cut off at zero, the second may be 0 times infinity."""
        values = evaluate(node, known) if (node := self._curve[order]) else 0.0
        return np.nan_to_num(values) if order == 2 else values

    def sums(self, piece: RowPiece, groups: Ints, n_groups: int) -> Floats:
        """By group, for each distinct scenario: the value, and its gradient in the coefficients of the remainders."""
        base, slope, weights, parts = self.base, self._slope, piece.weights, list[Any]()
        rows = base.encode(piece.known)
        slope_rows: Encoded = slope.encode(piece.known) if slope else []
        for coefficients in self._coefficients:
            known = {PREDICTION: base.predict(rows, coefficients)}
            rise = weights * self._at(1, known)
            if slope:
                inner = slope.predict(slope_rows, coefficients[base.width :])
                parts.append(np.bincount(groups, rise * inner)[:, None])
                parts.append(base.sums(rows, weights * self._at(2, known) * inner, groups, n_groups))
                parts.append(slope.sums(slope_rows, rise, groups, n_groups))
            else:
                parts.append(np.bincount(groups, weights * self._at(0, known))[:, None])
                parts.append(base.sums(rows, rise, groups, n_groups))
        return np.hstack(parts)

    def tangents(self, means: Floats) -> Floats:
        """By group and scenario, the linear function of the coefficients that has the same value and gradient."""
        means = means.reshape(len(means), len(self._coefficients), -1)[:, self._which]
        growth = np.expm1(self._rate * self._shifts)
        values = means[..., 0] + means[..., 1] * growth / self._rate
        functions: Floats = self.base.columns(means[..., 1:]) * (1 + growth[:, None])
        if self._slope:
            functions += self._slope.columns(means[..., 1 + self.base.width :])
        functions[..., -1] = values - functions[..., :-1] @ self._line[:-1]
        return functions
