"""The rows of a design with some columns set to other values, without building them anew for each scenario.

Each column of [1, X, offset] is a product. The factors that a scenario decides are taken out of it, and what is left
is summed over the rows once. Only an expression such as `log(x + z)`, with x set, is left to compute for each value.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lineal.data.scenarios import Scenarios, check_cells, level_keys, level_node
from lineal.errors import DataError, listing, quote
from lineal.formula import Design, Level, Node
from lineal.formula.derivative import derivative
from lineal.formula.effects import STRAYS
from lineal.formula.evaluate import evaluate
from lineal.formula.expression import apply, product
from lineal.kernels import Floats, Ints


class Remainder(NamedTuple):
    """What the rows decide of a product: a number, placed by the levels of some operands."""

    node: Node | None
    operands: tuple[int, ...]
    level_nodes: tuple[Node, ...]


class _Product(NamedTuple):
    """The columns of one slot."""

    node: Node | None
    operands: tuple[int, ...]
    cells: list[tuple[int, tuple[Level, ...], int]]
    """A place in [1, X, offset], the levels of the operands, and a sign."""


def _products(design: Design) -> list[_Product]:
    spec = design.by_name
    slots = [_Product(slot.node, slot.operands, []) for slot in spec.slots]
    for k, (slot, levels), sign in [*((k, one.cell, 1) for k, one in enumerate(design.columns)), *design.coding]:
        slots[slot].cells.append((k + 1, levels, sign))
    slots += [_Product(design.offset, (), [(design.width + 1, (), 1)])] if design.offset else []
    if (effects := design.effects) and effects.direction is not None and effects.direction.any():
        # An aliased column has no coefficient, so its place can carry what `Inference.identifies` needs of the effects.
        place = int(np.flatnonzero(effects.direction)[-1])
        slots.append(_Product(apply("/", STRAYS, float(effects.direction[place])), (), [(place, (), 1)]))
    return [_Product(None, (), [(0, (), 1)]), *(slot for slot in slots if slot.cells)]


def has_slope(design: Design, name: str) -> bool:
    """Whether a column enters the model other than by steps."""
    return any(derivative(node, name) for one in design.by_name.right_side if one.basis for node in one.nodes)


def _factors(node: Node | None) -> list[Node]:
    return [] if node is None else [one for arg in node.args for one in _factors(arg)] if node.op == "*" else [node]


def _substituted(node: Node, constants: dict[Node, float]) -> Node:
    if node in constants:
        return Node("number", value=constants[node])
    return replace(node, args=tuple(_substituted(arg, constants) for arg in node.args))


Encoded = list[tuple[Any, Any]]
"""For each remainder, every row's place among its sums, and value. Either may be one number for all."""


class Expansion:
    """[1, X, offset] in each scenario, or its derivative in one column, as a linear map of the rows' remainders."""

    def __init__(self, design: Design, scenarios: Scenarios, slope: str | None = None) -> None:
        self._design, self._scenarios, self._slope = design, scenarios, slope
        self._keys = {f: level_keys(design, f) for f in design.by_name.factors}
        self._spans: dict[Remainder, range] = {}
        self.width = 0
        """How many sums the remainders have. Without `slope`, the first is that of the constant."""
        entries = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((scenarios.size, 0)))]
        products = _products(design)
        check_cells(scenarios.size * sum(len(one.cells) for one in products))
        for one in products:
            node = one.node and derivative(one.node, slope) if slope else one.node
            entries += self._entries(one._replace(node=node)) if node or not slope else ()
        self._sources, self._targets, self._values = (np.concatenate(x, axis=-1) for x in zip(*entries, strict=True))

    def _entries(self, slot: _Product) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Which sums add to which columns, and for each scenario how many times."""
        design, scenarios, known = self._design, self._scenarios, dict(self._scenarios.known)
        targets, levels, signs = zip(*slot.cells, strict=True)
        values, places = np.outer(np.ones(scenarios.size), signs), np.zeros(len(signs), np.int64)
        factors, free = [], {}
        for node in _factors(slot.node):
            if scenarios.decides(node):
                values *= np.reshape(self._finite(node, known, "at a value of `at`. Choose another"), (-1, 1))
            else:
                factors.append(node)
        for j, f in enumerate(slot.operands):
            node, place = level_node(design.by_name.operands[f]), {x: k for k, x in enumerate(design.levels[f])}
            own = np.array([place[one[j]] for one in levels])
            if scenarios.decides(node):
                values *= self._places(f, evaluate(node, known))[:, None] == own
            else:
                free[f], places = node, places * len(place) + own
        for chosen, constants in self._variants([*factors, *free.values()], known):
            rest = [_substituted(node, constants) for node in factors]
            nodes = tuple(_substituted(node, constants) for node in free.values())
            start = self._span(Remainder(product(rest) if rest else None, tuple(free), nodes)).start
            yield start + places, np.array(targets), values * chosen[:, None]

    def _variants(self, nodes: Sequence[Node], known: dict[Node, Any]) -> Iterator[tuple[Any, dict[Node, float]]]:
        """The scenarios that are alike within these expressions, and the values that they give their parts."""
        holes = list(dict.fromkeys(hole for node in nodes for hole in self._holes(node)))
        table = np.column_stack([np.zeros(self._scenarios.size), *(evaluate(hole, known) for hole in holes)])
        distinct, which = np.unique(table, axis=0, return_inverse=True) if holes else (table[:1], table[:, 0])
        check_cells(len(distinct) * len(table))
        for k, row in enumerate(distinct):
            yield which == k, dict(zip(holes, row[1:].tolist(), strict=True))

    def _holes(self, node: Node) -> list[Node]:
        if self._scenarios.decides(node):
            return [node] * bool(node.variables())
        return [hole for arg in node.args for hole in self._holes(arg)]

    def _span(self, remainder: Remainder) -> range:
        if remainder not in self._spans:
            size = math.prod(len(self._keys[f]) for f in remainder.operands)
            self._spans[remainder], self.width = range(self.width, self.width + size), self.width + size
        return self._spans[remainder]

    def _finite(self, node: Node, known: dict[Node, Any], where: str) -> Any:
        if not np.isfinite(values := evaluate(node, known)).all():
            what = f"The slope of {quote(self._slope)}" if self._slope else "The prediction"
            raise DataError(f"{what} needs {quote(node)}, which is not a finite number {where}.")
        return values

    def _places(self, f: int, values: NDArray[Any]) -> Ints:
        """Those of an operand's levels, from their keys."""
        keys, order = self._keys[f], np.argsort(self._keys[f])
        if values.dtype.kind == "i":
            return np.take(order, values)
        places: Ints = order[np.searchsorted(keys[order], values).clip(max=len(keys) - 1)]
        if (keys[places] != values).any():
            raise DataError(
                f"A value of `at` gives {quote(self._design.by_name.operands[f].name)} no level that the fit had. "
                f"Choose values within {listing(self._design.levels[f])}."
            )
        return places

    @property
    def n_remainders(self) -> int:
        """How many numbers it computes from each row."""
        return len(self._spans)

    def encode(self, known: dict[Node, Any]) -> Encoded:
        """The remainders of some rows, given their variables."""
        encoded, advice = [], "in some rows. Leave them out with `where`"
        for node, operands, level_nodes in self._spans:
            places: Any = 0
            for f, one in zip(operands, level_nodes, strict=True):
                places = places * len(self._keys[f]) + self._places(f, evaluate(one, known))
            encoded.append((places, self._finite(node, known, advice) if node else 1.0))
        return encoded

    def sums(self, rows: Encoded, weights: Floats, groups: Ints, n_groups: int) -> Floats:
        """The weighted sums of the remainders, with a row for each group."""
        out = np.empty((n_groups, self.width))
        for span, (places, values) in zip(self._spans.values(), rows, strict=True):
            if n_groups == len(span) == 1:
                out[0, span.start] = (weights * values).sum()
            else:
                sums = np.bincount(groups * len(span) + places, weights * values, n_groups * len(span))
                out[:, span.start : span.stop] = sums.reshape(n_groups, -1)
        return out

    def coefficients(self, line: Floats) -> Floats:
        """For each scenario those of the remainders, from those of [1, X, offset]."""
        return _scattered(self._values * line[self._targets], self._sources, self.width)

    def predict(self, rows: Encoded, coefficients: Floats) -> Any:
        """Each row's value under the `coefficients` of one scenario."""
        parts = zip(self._spans.values(), rows, strict=True)
        return sum(coefficients[span.start :][places] * values for span, (places, values) in parts)

    def columns(self, sums: Floats) -> Floats:
        """The sums of [1, X, offset] by group and scenario, from those of the remainders by group and scenario."""
        return _scattered(sums[..., self._sources] * self._values, self._targets, self._design.width + 2)


def _scattered(values: Floats, places: Ints, width: int) -> Floats:
    """The values summed into their places along the last axis."""
    height = math.prod(values.shape[:-1])
    cells = np.arange(height)[:, None] * width + places
    return np.bincount(cells.ravel(), values.ravel(), height * width).astype(float).reshape(*values.shape[:-1], width)
