"""From the levels that a pass met to the design: their spelling, their order, and the limits on their number."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace
from typing import Any

from lineal.errors import DataError, LimitError, listing, printable, quote
from lineal.formula import Cell, Design, Level, ModelSpec
from lineal.formula.expression import column
from lineal.moments import Statistics
from lineal.options import as_written
from lineal.sources.labels import KnownLevels, as_level, value_of

_MANY_NUMBERS = 10


def design_of(spec: ModelSpec, statistics: Statistics, earlier: Design | None = None) -> tuple[Design, Statistics]:
    """The design that the usable rows give, and the statistics with their columns named by its levels.

    During a pass, levels go by what all their spellings share. `earlier` is the design of rows that were added to.
    """
    if not spec.factors:
        return Design.of(spec, ((),) * len(spec.operands)), statistics
    spellings: dict[tuple[int, Level], Level] = {}
    for f, key, spelling in sorted(statistics.levels, key=lambda item: _preference(item[2])):
        spellings.setdefault((f, key), spelling)
    slots = list(spec.slots)
    cells: list[Cell] = [
        (number, tuple(spellings.get(pair, pair[1]) for pair in zip(slots[number].operands, keys, strict=True)))
        for number, keys in statistics.columns
    ]
    found = levels_of(spec, cells)
    levels = tuple(_ordered(spec, f, found[f]) if f in spec.factors else () for f in range(len(spec.operands)))
    lost: dict[str, list[Level | None]] = {}
    variables = dict(spec.variable)
    for f, name in spec.factors.items():
        before = earlier.lost_levels.get(spec.operands[f].name, ()) if earlier else ()
        seen = sorted((level for (other, _), level in spellings.items() if other == f), key=str)
        named = dict.fromkeys([*(spec.variable[name].categories or ()), *before, *seen])
        if unused := [level for level in named if level is not None and level not in found[f]]:
            lost[spec.operands[f].name] = list(unused)
        if (declared := variables[name].categories) and (dropped := set(seen) - found[f].keys()):
            variables[name] = replace(variables[name], categories=tuple(one for one in declared if one not in dropped))
    if lost:  # A model keeps nothing of a row that it dropped.
        spec = replace(spec, variables=tuple(variables.values()))
    return replace(Design.of(spec, levels), lost_levels=lost), replace(statistics, columns=tuple(cells), levels=())


def _preference(level: Level) -> tuple[bool, bool, int, str]:
    """Of the spellings of one level, `Condo` comes before `condo` and `CONDO`, whatever the order of the rows."""
    text = str(level)
    return text.isupper(), text.islower(), len(text), text


def levels_of(spec: ModelSpec, cells: Iterable[Any]) -> list[dict[Level, None]]:
    """The levels that each operand has in these cells."""
    slots, found = list(spec.slots), [dict[Level, None]() for _ in spec.operands]
    for number, levels in cells:
        for f, level in zip(slots[number].operands, levels, strict=True):
            found[f][level] = None
    return found


def _ordered(spec: ModelSpec, f: int, found: Collection[Level]) -> tuple[Level, ...]:
    """Numbers by value, text by code point, declared levels as declared; and the reference first."""
    operand, variable = spec.operands[f], spec.variable[spec.factors[f]]
    if variable.categories is None:
        if operand.name == variable.name:
            _refuse_stray_text(operand.name, found)
        if spec.letter_case is None:
            _refuse_mixed_case(variable.name, found)
    rank = {level: k for k, level in enumerate(variable.categories or ())}
    values = {level: value_of(level) if variable.kind == "number" else level for level in found}
    numbers = {level: value for level, value in values.items() if isinstance(value, int | float)}
    levels = sorted(
        found, key=lambda one: (rank.get(one, len(rank)), one not in numbers, numbers.get(one, 0), str(one))
    )
    if any(isinstance(value, float) for value in numbers.values()):
        levels = [float(level) if type(level) is int and abs(level) < 2**53 else level for level in levels]
    for wanted in reversed(operand.held or [operand.ref] * (operand.ref is not None)):
        known = KnownLevels(levels, variable, spec.letter_case == "ignore", adding=False)
        ref = known.match(wanted, as_level(wanted, variable.kind), replace(variable, spelling="plain"))
        if ref is None:
            raise DataError(
                f"The reference level {quote(wanted)} is in no usable row of {quote(variable.name)}. "
                f"Choose from {listing(levels)}."
            )
        levels.insert(0, levels.pop(levels.index(ref)))
    return tuple(levels)


def _refuse_stray_text(name: str, levels: Collection[Level]) -> None:
    """Catch a numeric column that began with so much text that it was taken for a categorical."""
    words = sorted(str(level) for level in levels if not isinstance(value_of(level), int | float))
    if words and len(levels) - len(words) > max(len(words), _MANY_NUMBERS):
        raise DataError(
            f"{quote(name)} is mostly numbers, but also holds {listing(words)}. "
            f"Correct those values, or write {quote(f'C({name})')} if the column is categorical."
        )


def _refuse_mixed_case(name: str, levels: Collection[Level]) -> None:
    uses = Counter(level.casefold() for level in levels if isinstance(level, str))
    if (shared := min((text for text, times in uses.items() if times > 1), default=None)) is not None:
        alike = sorted(str(level) for level in levels if str(level).casefold() == shared)
        raise DataError(
            f"{quote(name)} has the levels {listing(alike)}, which differ only in letter case. If they mean the same, "
            f"set {as_written('letter_case', 'ignore')}; if not, {as_written('letter_case', 'keep')}."
        )


def check_levels(spec: ModelSpec, cells: Collection[Hashable], most_levels: int, most_columns: int) -> None:
    """Refuse a factor with too many levels, or levels that would give the formula too many columns."""
    if len(cells) <= min(most_levels, most_columns) and all(len(term) == 1 for term in spec.terms):
        return
    found = levels_of(spec, cells)
    for f, (operand, levels) in enumerate(zip(spec.operands, found, strict=True)):
        if len(levels) > most_levels:
            raise LimitError(
                f"{quote(operand.name)} has at least {len(levels):,} levels; the limit here is {most_levels:,}. "
                "If it is an id, leave it out of the formula; otherwise group its rare levels."
                + _absorbing(spec, [term for term in spec.terms if f in term])
            )
    if all(found[f] for f in spec.factors):
        width = max(Design.of(spec, tuple(map(tuple, found))).width, len(cells) - len(spec.slots))
        if width > most_columns:
            largest = max(spec.terms, key=lambda term: math.prod(len(found[f]) or 1 for f in term))
            raise LimitError(
                f"The formula expands to at least {width:,} columns, the most from "
                f"{quote(':'.join(spec.operands[f].name for f in largest))}; the limit here is {most_columns:,}. "
                "Group rare levels, or use fewer interactions." + _absorbing(spec, [largest])
            )


def _absorbing(spec: ModelSpec, terms: list[tuple[int, ...]]) -> str:
    """Advice that shows the formula with these terms absorbed, if they can be."""
    (endogenous, instruments), stored = spec.instrumented, {f for f in spec.factors if not spec.operands[f].computed}
    end = len(spec.terms) - endogenous - instruments
    if not all(term in spec.terms[:end] and stored >= set(term) for term in terms):
        return ""
    largest = [term for term in terms if not any(set(term) < set(other) for other in terms)]
    absorbed = [*spec.absorbed, *([spec.factors[f] for f in term] for term in largest)]
    kept = [term for term in spec.terms[:end] if not any(set(term) <= set(other) for other in largest)]
    text = f"{spec.response.as_typed} ~ {' + '.join(spec.as_typed(kept) + spec.offsets_as_typed) or '1'} | "
    text += " + ".join("^".join(str(column(name)) for name in names) for names in absorbed)
    if endogenous:
        parts = spec.terms[end : end + endogenous], spec.terms[end + endogenous :]
        text += " | " + " ~ ".join(" + ".join(spec.as_typed(part)) for part in parts)
    return f" To control for it at any size, absorb it in `fit`:\n  {printable(text)}"
