"""What all results share: their base, vectors with names, and the parts of a summary."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lineal.errors import LinealError, count, listing, printable, quote, suggest
from lineal.formula import Design, Node, Variable
from lineal.formula.expression import CONDITIONS, DATE_PARTS
from lineal.kernels import Floats
from lineal.moments import RowCounts
from lineal.output.document import Document, Grid, number

_SCREEN = 30
_FOLDED = 4
_UNITS = {"date": "days since 1970-01-01", "duration": "seconds"}


_FEATURES = {
    "thousands": "thousands separators",
    "brackets": "negative amounts as accountants write them",
    "codes": "its codes as numbers, and not its value labels",
}


class Result(ABC):
    """Anything that a function of lineal returns to be read. It prints as its summary, and shows so in a notebook."""

    @abstractmethod
    def summary(self, *, full: bool = False) -> Document:
        """The result on one screen; with `full`, all of it however long."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The result as plain data, with None for an aliased or undefined number."""

    def _findings(self) -> list[str]:
        """What is wrong with it, as far as that needs no rows."""
        return []

    def __repr__(self) -> str:
        return self.summary().to_text()

    def _repr_html_(self) -> str:
        return self.summary().to_html()


def shown_columns(design: Design, full: bool) -> list[int | str]:
    """The design columns to list, with a line of text in place of each run that is folded away to fit a screen."""
    if full or design.width <= _SCREEN:
        return list(range(design.width))
    shown: list[int | str] = []
    for term in design.terms if design.spec else ():
        long = len(term.columns) > 2 * _FOLDED
        shown += term.columns[:_FOLDED] if long else term.columns
        shown += [f"... {len(term.columns) - _FOLDED:,} more of {term.name}"] * long
    shown = shown or list(range(_SCREEN + 1))
    if len(shown) > _SCREEN:
        listed = sum(isinstance(item, int) for item in shown[:_SCREEN])
        shown[_SCREEN:] = [f"... {design.width - listed:,} not shown in all"]
    return shown


def coefficient_rows(design: Design, cells: Callable[[int], Sequence[str]], full: bool) -> list[list[str]]:
    """A row for each coefficient that is shown. `cells` gets its place in `coef`."""
    rows = [["Intercept", *cells(0)]] if design.intercept else []
    for item in shown_columns(design, full):
        rows.append([item] if isinstance(item, str) else [design.name(item), *cells(item + design.intercept)])
    return rows


def rows_fact(counts: RowCounts, weights: str | None) -> tuple[str, str]:
    """How many rows were used."""
    used = counts.n_used
    text = f"{used:,}" if used == counts.n_rows else f"{used:,} of {counts.n_rows:,}"
    return "Rows", text if weights is None else f"{text}, weighted by {weights}"


def data_notes(design: Design, counts: RowCounts, full: bool) -> list[str]:
    """What happened to the data on its way to the fit."""
    notes = []
    if where := design.spec and design.spec.where:
        notes.append(f"Only rows where {printable(where)} are used, which leaves out {counts.n_excluded:,}.")
    if counts.n_missing:
        causes = [f"{quote(name)} in {rows:,}" for name, rows in Counter(counts.missing).most_common()]
        causes[12:] = [f"and {len(causes) - 12:,} more columns"] * (len(causes) > 12)
        notes.append(f"{count(counts.n_missing, 'row')} dropped for missing values: {', '.join(causes)}.")
    if counts.n_totals:
        notes.append(f"{count(counts.n_totals, 'row')} of totals left out.")
    if counts.n_singletons:
        notes.append(f"{count(counts.n_singletons, 'row')} dropped as singletons, being alone in an absorbed level.")
    if counts.n_zero_weight:
        notes.append(f"{count(counts.n_zero_weight, 'row')} of zero weight left out.")
    for name, lost in design.lost_levels.items():
        named = [level for level in lost if level is not None]
        withheld = [f"{len(lost) - len(named):,} that the model file does not name"] * (len(named) < len(lost))
        shown = " and ".join([listing(named)] * bool(named) + withheld)
        notes.append(f"Levels of {quote(name)} lost, being in no usable row: {shown}.")
    if spec := design.spec:
        factors = [(op.name, levels) for op, levels in zip(spec.operands, design.levels, strict=True) if levels]
        notes += [
            f"{quote(name)} has one level only, {quote(levels[0])}." for name, levels in factors if len(levels) == 1
        ]
        reduced = {spec.operands[f].name for pieces in spec.pieces for piece in pieces for f, drops in piece if drops}
        summed = {op.name for op in spec.operands if op.sum_coded}
        if last := [f"{name} = {levels[-1]}" for name, levels in factors if name in reduced & summed]:
            notes.append(f"Sum-coded effects add up to zero, which gives that of the last level: {listing(last)}.")
        reduced -= summed
        if references := [f"{name} = {levels[0]}" for name, levels in factors if name in reduced and len(levels) > 1]:
            notes.append(f"Reference levels: {listing(references)}.")
        nodes = [node for op in (spec.response, *spec.right_side) for node in op.nodes]
        numeric = {name for node in nodes for name in _measured(node)}
        timed = [v for v in spec.variables if v.kind in _UNITS and v.name in numeric]
        notes += [f"{quote(v.name)} is measured in {_UNITS[v.kind]}." for v in timed]
        read = {part.name for node in nodes for part in node.walk() if part.op == "column"}
        notes += [note for v in spec.variables if (v.name in read or v.kind == "date") and (note := _notation(v))]
    if any(isinstance(item, str) for item in shown_columns(design, full)):
        notes.append("To list every coefficient, use `summary(full=True)` or `--full`.")
    return notes


def _measured(node: Node) -> Iterator[str]:
    """The columns whose units matter to an expression."""
    if node.op == "column":
        yield node.name
    elif node.op not in (*CONDITIONS, *DATE_PARTS):
        yield from (name for arg in node.args for name in _measured(arg))


def _notation(variable: Variable) -> str:
    """How a column's text was read, unless it was plain."""
    ways = [_FEATURES[name] for name in variable.features if name in _FEATURES]
    if "thousands" in variable.features and variable.decimal == ",":
        ways.insert(0, "a decimal comma")
    if "short years" in variable.features:
        first = variable.first_year
        ways.append(f"two-digit years, taken as {f'{first} to {first + 99}' if first else '1969 to 2029'}")
    if variable.date_order:
        ways.insert(0, f"the {'day' if variable.date_order == 'dmy' else 'month'} first")
    if variable.unit:
        ways.insert(
            0, "percent signs, and divided by 100" if variable.unit == "%" else f"the sign {quote(variable.unit)}"
        )
    return f"{quote(variable.name)} was read with {'; '.join(ways)}." if ways else ""


_SHOWN = 60


class UnknownNameError(LinealError, KeyError):
    """No coefficient has that name."""

    __str__ = Exception.__str__


class Named(NDArrayOperatorsMixin):
    """One number for each coefficient, intercept first. Index it by name or position, or use it as an array.

    >>> import lineal
    >>> coef = lineal.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}).coef
    >>> coef["x"], coef[0], np.asarray(coef).tolist(), dict(coef)
    (2.0, 1.0, [1.0, 2.0], {'Intercept': 1.0, 'x': 2.0})
    """

    def __init__(self, design: Design, values: Floats) -> None:
        """`values` are for [1, X], whether or not the design has an intercept."""
        self._design, self._values = design, values if design.intercept else values[1:]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if (place := self._design.find_coefficient(key)) is None:
                raise UnknownNameError(f"The model has no coefficient {quote(key)}. {suggest(key, self.keys())}")
            key = place
        found = self._values[key]
        return found.copy() if found.ndim else float(found)

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[float]:
        return iter(self.values())

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._design.find_coefficient(name) is not None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self._values, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(target, Named) for target in options.get("out", ())):
            return NotImplemented
        return getattr(ufunc, method)(*(np.asarray(x) if isinstance(x, Named) else x for x in inputs), **options)

    def keys(self) -> list[str]:
        """The names."""
        return list(self._design.coef_names)

    def values(self) -> list[float]:
        """The numbers."""
        return list(self._values.tolist())

    def items(self) -> list[tuple[str, float]]:
        """Each name with its number."""
        return list(zip(self.keys(), self.values(), strict=True))

    def to_dict(self) -> dict[str, float | None]:
        """Name to number, with None where it is aliased or undefined."""
        return {name: defined(value) for name, value in self.items()}

    def to_pandas(self) -> Any:
        """A pandas series, indexed by name."""
        import pandas

        return pandas.Series(self.values(), pandas.Index(self.keys(), name="term"))

    def __repr__(self) -> str:
        rows = [[name, number(value, 8)] for name, value in self.items()[:_SHOWN]]
        rows += [[f"... {len(self) - _SHOWN:,} more"]] * (len(self) > _SHOWN)
        return Document("", [Grid(["term", "value"], rows)]).to_text()


def defined(value: float) -> float | None:
    """A number as plain data holds it."""
    return float(value) if math.isfinite(value) else None
