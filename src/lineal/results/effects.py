"""Means, slopes and contrasts as tables, and as the command prints them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from lineal.data.scenarios import one_type
from lineal.errors import LimitError, LinealError, count, quote
from lineal.inference import Inference
from lineal.inference.effects import Estimates, differences, effect_columns, estimates
from lineal.kernels import Floats
from lineal.limits import MAX_EFFECT_CELLS
from lineal.output.document import Document, Grid, number, probability
from lineal.output.tables import to_frame
from lineal.results.averages import Averages
from lineal.results.base import Result, rows_fact

_NUMBERS = 6
_SCREEN = 60


def effect_table(labels: Sequence[tuple[str, Sequence[Any]]], numbers: dict[str, Floats]) -> pl.DataFrame:
    """The labels and then the numbers. A name that is in use gets a trailing underscore."""
    columns: dict[str, list[Any]] = {}
    for name, values in labels:
        while name in columns or name in numbers:
            name += "_"
        columns[name] = one_type(values)
    return to_frame(columns | numbers)


def averages_table(fit: Inference, found: Averages, level: float) -> pl.DataFrame:
    """The means or the slopes."""
    term = [("term", [found.question.column] * len(found.functions))] * found.question.slope
    return effect_table([*term, *found.labels], effect_columns(fit, estimates(fit, found.functions), level))


def contrasts_table(fit: Inference, found: Averages, level: float) -> pl.DataFrame:
    """The differences between means, in a family for each group and each value of the other columns of `at`."""
    *others, (name, values) = found.labels
    size, pairs = found.n_values, found.n_values * (found.n_values - 1) // 2
    if size < 2:
        raise LinealError(f"A contrast needs two values of {quote(name)}, and there is only {quote(values[0])}.")
    families = found.functions.reshape(-1, size, found.functions.shape[1])
    if len(families) * pairs > MAX_EFFECT_CELLS // 10:
        raise LimitError(f"{quote(name)} gives {len(families) * pairs:,} pairs. Choose some of its levels with `at`.")
    parts = zip(*(differences(fit, family) for family in families), strict=True)
    names = [f"{b} - {a}" for a, b in itertools.combinations(map(_operand, values[:size]), 2)]
    labels = [(other, [one for one in column[::size] for _ in names]) for other, column in others]
    numbers = effect_columns(fit, Estimates(*map(np.concatenate, parts)), level, size)
    return effect_table([*labels, ("contrast", names * len(families))], numbers)


def _shown(label: Any) -> str:
    return f"{label:.15g}" if isinstance(label, float) else str(label)


def _operand(label: Any) -> str:
    """A level beside a minus sign."""
    text = _shown(label)
    return f"({text})" if text.startswith("-") or " - " in text else text


@dataclass(eq=False, repr=False)
class Effects(Result):
    """A table of means, slopes or contrasts, with what a reader needs to know of it."""

    kind: str
    fit: Inference
    averages: Averages
    level: float
    scale: str | None

    def table(self) -> pl.DataFrame:
        """The labels, then `estimate`, `std_err`, `t_value`, `p_value`, `lower` and `upper`."""
        return (contrasts_table if self.kind == "contrasts" else averages_table)(self.fit, self.averages, self.level)

    def to_dict(self) -> dict[str, Any]:
        """The table's rows as plain data, under the name of their kind."""
        table = self.table().with_columns(pl.selectors.temporal().cast(pl.String))
        return {
            "formula": self.fit.design.formula,
            "column": self.averages.question.column,
            "scale": self.scale,
            "level": self.level,
            "n_obs": self.averages.counts.n_used,
            self.kind: table.fill_nan(None).to_dicts(),
        }

    def summary(self, *, full: bool = False) -> Document:
        """The table, and what it averages."""
        table, question, covariance = self.table(), self.averages.question, self.fit.covariance
        ends = [f"{50 * (1 + side * self.level):g}%" for side in (-1, 1)]
        header = [*table.columns[:-_NUMBERS], "estimate", "std err", "t", "p", *ends]
        rows = list(map(_cells, (table if full else table.head(_SCREEN)).iter_rows()))
        response = f"the {self.scale} of {question.scale.name}" if question.scale else self.fit.design.response
        facts = [
            ("Model", self.fit.design.formula),
            rows_fact(self.averages.counts, self.averages.weights),
            ("Std errors", f"{covariance.description}; t on {covariance.df:,} df"),
        ]
        notes = []
        if self.kind == "contrasts" and (size := self.averages.n_values) > 2:
            notes.append(f"The p-values and intervals have Tukey's adjustment for comparing {size:,} means.")
        if len(rows) < table.height:
            notes.append(f"To list the other {count(table.height - len(rows), 'row')}, use `--full`.")
        title = f"{self.kind.capitalize()} of {response}, for {question.column}"
        return Document(title, [Grid(header, rows)], facts, notes)


def _cells(row: Sequence[Any]) -> list[str]:
    *labels, estimate, std_err, t_value, p_value, lower, upper = row
    tested = [number(estimate), number(std_err, 4), number(t_value, 3), probability(p_value)]
    return [*map(_shown, labels), *tested, number(lower), number(upper)]
