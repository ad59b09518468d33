"""The parts that the summaries of all models share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from lineal.data import RowCounts
from lineal.errors import count, listing, quote
from lineal.formula import Design, Level

_SCREEN = 30
_FOLDED = 4
_UNITS = {"date": "days since 1970-01-01", "duration": "seconds"}


def shown_columns(design: Design, full: bool) -> list[int | str]:
    """The design columns to list, with a line of text in place of each run that is folded away to fit a screen."""
    if full or design.width <= _SCREEN:
        return list(range(design.width))
    shown: list[int | str] = []
    for term in design.terms if design.recipe else ():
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


def data_notes(design: Design, counts: RowCounts, lost: Mapping[str, Sequence[Level]], full: bool) -> list[str]:
    """What happened to the data on its way to the fit."""
    notes = []
    if counts.n_missing:
        causes = [f"{quote(name)} in {rows:,}" for name, rows in Counter(counts.missing).most_common()]
        causes[12:] = [f"and {len(causes) - 12:,} more columns"] * (len(causes) > 12)
        notes.append(f"{count(counts.n_missing, 'row')} dropped for missing values: {', '.join(causes)}.")
    if counts.n_zero_weight:
        notes.append(f"{count(counts.n_zero_weight, 'row')} of zero weight left out.")
    notes += [
        f"Levels of {quote(name)} lost, being in no usable row: {listing(levels)}." for name, levels in lost.items()
    ]
    if recipe := design.recipe:
        factors = [(op.name, levels) for op, levels in zip(recipe.operands, design.levels, strict=True) if levels]
        notes += [
            f"{quote(name)} has one level only, {quote(levels[0])}." for name, levels in factors if len(levels) == 1
        ]
        reduced = {
            recipe.operands[f].name for pieces in recipe.pieces for piece in pieces for f, drops in piece if drops
        }
        if references := [f"{name} = {levels[0]}" for name, levels in factors if name in reduced and len(levels) > 1]:
            notes.append(f"Reference levels: {listing(references)}.")
        numeric = {name for op in (recipe.response, *recipe.operands) if op.basis for name in op.variables}
        timed = [v for v in recipe.variables if v.kind in _UNITS and v.name in numeric]
        notes += [f"{quote(v.name)} is measured in {_UNITS[v.kind]}." for v in timed]
    if any(isinstance(item, str) for item in shown_columns(design, full)):
        notes.append("To list every coefficient, use `summary(full=True)` or `--full`.")
    return notes
