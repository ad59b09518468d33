"""The values that columns are set to in every row: a user's `at`, or all the levels of a factor."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lineal.data.conditions import Conditions
from lineal.errors import DataError, LimitError, LinealError, listing, quote, suggest
from lineal.formula import Design, Node, Operand
from lineal.formula.expression import CONDITIONS, column
from lineal.kernels import Floats, Ints
from lineal.limits import MAX_EFFECT_CELLS
from lineal.sources import ReadOptions, folded_name
from lineal.sources.frames import FrameTable
from lineal.sources.labels import KnownLevels
from lineal.sources.values import to_labels, to_numbers
from lineal.sources.variables import HOLDS, infer


@dataclass
class Setting:
    """One column, and the values that it takes in turn."""

    name: str
    labels: Sequence[Any]
    known: dict[Node, Floats]
    """The expressions that the values decide."""
    presumed: bool = False
    """Whether a number is presumed to hold only 0 and 1, which the rows must bear out."""


@dataclass
class Scenarios:
    """Every combination of some settings, the last varying fastest."""

    settings: Sequence[Setting]
    known: dict[Node, Floats] = field(init=False)

    def __post_init__(self) -> None:
        self.known = {node: values[at] for one, at in self.places() for node, values in one.known.items()}

    @property
    def size(self) -> int:
        """How many there are."""
        return math.prod(len(one.labels) for one in self.settings)

    def places(self) -> list[tuple[Setting, Ints]]:
        """Each setting, with the value that each scenario takes from it."""
        check_cells(self.size)
        grid = np.indices([len(one.labels) for one in self.settings])
        return [(one, at.ravel()) for one, at in zip(self.settings, grid, strict=True)]

    def decides(self, node: Node) -> bool:
        """Whether an expression is the same in every row."""
        return node in self.known or (all(map(self.decides, node.args)) if node.args else node.op in ("number", "text"))


def check_cells(cells: int) -> None:
    """Refuse a table that would not fit in memory."""
    if cells > MAX_EFFECT_CELLS:
        raise LimitError(
            f"These effects need over {MAX_EFFECT_CELLS:,} numbers: one for each column of the model in each row of "
            "the result. Use a `by` with fewer groups, or choose fewer values with `at`."
        )


def level_node(operand: Operand) -> Node:
    """The expression whose values are the `level_keys` of a categorical operand."""
    return operand.computed or Node("level", name=operand.source)


def level_keys(design: Design, f: int) -> Floats:
    """A number for each level: the value that computes it, or its place in the first operand of its column."""
    spec, levels = design.by_name, design.levels[f]
    if not spec.operands[f].computed:
        places = {level: k for k, level in enumerate(design.levels[stored_factors(design, spec.factors[f])[0]])}
        return np.array([places[level] for level in levels], float)
    intervals = spec.variable[spec.factors[f]].categories
    return np.array([intervals.index(level) for level in levels] if intervals else levels, float)


def find_column(design: Design, name: object) -> str | Operand | None:
    """The predictor that a name means, or the term that sorts rows into levels, such as `cut(age, 3)`."""
    if not isinstance(name, str):
        raise LinealError(f"A column is given by its name, such as `x1`, not as {quote(name)}.")
    spec = design.by_name
    if name in spec.predictors:
        return name
    if len(alike := [one for one in spec.predictors if folded_name(one) == folded_name(name.strip("`"))]) == 1:
        return alike[0]
    with suppress(LinealError):
        (term,) = design.find_terms("", name, coefficients=False)
        for operand in spec.operands:
            if operand.name == term.name and _has_steps(operand):
                return operand if operand.nodes else operand.source
    return None


def require_column(design: Design, name: object) -> str | Operand:
    """As `find_column`, for one that the model must use."""
    if (found := find_column(design, name)) is None:
        advice = suggest(str(name), known) if (known := design.by_name.predictors) else "It has none."
        raise LinealError(f"{quote(name)} is not a column that the model predicts from. {advice}")
    if any(found in columns for columns in design.by_name.absorbed):
        raise LinealError(
            f"{quote(name)} is absorbed, so it cannot be set to other values. Its effects are in `fixed_effects`, and "
            f"it can group the rows, with `by`. To compare its levels, fit it as a term: `C({column(str(found))})`."
        )
    return found


def _has_steps(operand: Operand) -> bool:
    return operand.basis is None or operand.nodes[0].op in CONDITIONS


def stored_factors(design: Design, name: str) -> list[int]:
    """The operands that take their levels from this column as it is."""
    spec = design.by_name
    return [f for f, source in spec.factors.items() if source == name and not spec.operands[f].computed]


def only_steps(design: Design, name: str) -> Operand | None:
    """The term with levels, if that is all that the model makes of this column."""
    users = [operand for operand in design.by_name.right_side if name in operand.variables]
    return users[0] if len(users) == 1 and users[0].variables == (name,) and _has_steps(users[0]) else None


def only_intervals(design: Design, name: str) -> Operand | None:
    """The same, if that term is a `cut`. Its levels then stand for the column's."""
    return operand if (operand := only_steps(design, name)) and operand.name.startswith("cut(") else None


def needs_values(name: str, kind: str) -> LinealError:
    """The error for a column that has no levels of its own."""
    return LinealError(f"{quote(name)} has no levels in the model. Say what to set it to, {at_example(name, kind)}.")


def at_example(name: str, kind: str) -> str:
    """How `at` is written in Python and on the command line."""
    values = {"date": ["2024-01-15", "2024-07-15"], "duration": ["08:30", "17:00"], "text": ["a", "b"]}.get(
        kind, [10, 20]
    )
    return f'as in at={ {name: values}!r} (command: --at "{name}={values[0]},{values[1]}")'


def every_level(design: Design, target: str | Operand, options: ReadOptions, *, boolean: bool) -> Setting:
    """The setting of a column for which no values were given."""
    spec = design.by_name
    if isinstance(target, Operand):
        if target.basis:
            return Setting(target.name, [False, True], {target.nodes[0]: np.array([0.0, 1.0])})
        f = spec.operands.index(target)
        return Setting(target.name, design.levels[f], {level_node(target): level_keys(design, f)})
    if factors := stored_factors(design, target):
        levels = design.levels[factors[0]]
        known = _parsed(design, target, one_type(levels), options) | _at_levels(design, factors, levels)
        return Setting(target, levels, known)
    if operand := only_steps(design, target):
        found = every_level(design, operand, options, boolean=boolean)
        found.name = target if only_intervals(design, target) else found.name
        return found
    if (kind := spec.variable[target].kind) != "number":
        raise needs_values(target, kind)
    return Setting(target, [False, True] if boolean else [0, 1], {column(target): np.array([0.0, 1.0])}, True)


def at_values(design: Design, target: str | Operand, given: Any, options: ReadOptions) -> Setting:
    """The setting of a column to one value or several, which are read as the data's would be."""
    if isinstance(given, Setting):
        return given
    if isinstance(target, Operand):
        raise LinealError(f"`at` sets columns, and {quote(target.name)} is a term. Set {listing(target.variables)}.")
    several = isinstance(given, Iterable) and not isinstance(given, str) and getattr(given, "ndim", 1) > 0
    values = (given if hasattr(given, "dtype") else list(given)) if several else [given]
    if isinstance(given, Mapping) or not len(values):
        raise LinealError(f"`at` needs a value, or a list of values, for {quote(target)}.")
    table, fitted = FrameTable({target: values}), design.by_name.variable[target]
    labels, known = table.column(target).to_list(), {}
    if factors := stored_factors(design, target):
        levels = KnownLevels(design.levels[factors[0]], fitted, options.letter_case == "ignore", adding=False)
        variable = infer(table, target, options, "labels", fitted)
        found, codes = to_labels(table.column(target), variable, options, levels)[0]
        labels = [found[code] if code >= 0 else None for code in codes]
        known = _at_levels(design, factors, labels)
    known |= _parsed(design, target, values, options)
    if not factors and column(target) in known and fitted.kind == "number" and isinstance(labels[0], str):
        labels = known[column(target)].tolist()
    if None in labels or not all(np.isfinite(one).all() for one in known.values()):
        raise DataError(f"`at` has a missing or infinite value for {quote(target)}. Remove it.")
    return Setting(target, labels, known)


def one_type(labels: Sequence[Any]) -> list[Any]:
    """Labels as one column can hold them: text if any is, and floats if any is."""
    kinds = set(map(type, labels))
    return list(labels if len(kinds) < 2 else map(float if kinds == {int, float} else str, labels))


def _at_levels(design: Design, factors: Sequence[int], labels: Sequence[Any]) -> dict[Node, Floats]:
    """Operands of one column share a node, which has the places that the first one gives its levels."""
    operand, levels = design.by_name.operands[factors[0]], design.levels[factors[0]]
    places = {level: k for k, level in enumerate(levels)}
    if unseen := [label for label in labels if label not in places]:
        raise DataError(
            f"`at` sets {quote(operand.source)} to {quote(unseen[0])}, which the fit did not have. "
            f"Choose from {listing(levels)}."
        )
    return {level_node(operand): np.array([places[label] for label in labels], float)}


def _parsed(design: Design, name: str, values: Any, options: ReadOptions) -> dict[Node, Floats]:
    """The column as numbers, and the conditions on it as text, where the model has a use for those."""
    spec, known = design.by_name, {}
    parts = {part for one in spec.right_side if name in one.variables for node in one.nodes for part in node.walk()}
    if not parts:
        return {}
    table, fitted = FrameTable({name: values}), spec.variable[name]
    (chunk,) = table.chunks({name: False}, table.height)
    if column(name) in parts:
        variable = infer(table, name, options, "values", fitted)
        try:
            known[column(name)] = to_numbers(chunk, variable, options)
        except DataError:  # Its advice is for a column of data.
            raise DataError(
                f"`at` sets {quote(name)} to {listing(values)}, but it holds {HOLDS[fitted.kind]}. "
                f"Write them {at_example(name, fitted.kind)}."
            ) from None
    if tests := [part for part in parts if Node("label", name=name) in part.args]:
        if paired := [test for test in tests if test.variables() != [name]]:
            raise LinealError(
                f"{quote(name)} cannot be set, as {quote(paired[0])} compares its text with another column. "
                "Store that comparison as a column of its own, and refit."
            )
        variables = {name: infer(table, name, options, "labels", fitted)}
        found = Conditions(tests, variables, options, spec.variable.get).compute(chunk)
        known |= {test: found[test] for test in tests}
    return {node: np.asarray(one, float) for node, one in known.items()}
