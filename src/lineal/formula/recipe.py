"""A formula bound to a table: what to compute from each row, before any levels are known."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from lineal.errors import LimitError
from lineal.formula.coding import Piece, code_terms
from lineal.formula.expression import Node, product
from lineal.formula.learn import Basis
from lineal.formula.parse import Level
from lineal.limits import MAX_TERMS


@dataclass(frozen=True)
class Variable:
    """A column of the data, and what it held in the fit."""

    name: str
    kind: Literal["number", "text", "date", "duration"]


@dataclass(frozen=True)
class Operand:
    """A factor with its constants learned: numeric columns, or else a categorical variable."""

    name: str
    variables: tuple[str, ...]
    basis: Basis | None = None
    ref: Level | None = None
    order: tuple[Level, ...] | None = None
    """The levels as a categorical type declared them."""
    declared: bool = False
    """Whether the user said that it is categorical, by `C()` or by its type."""


class Slot(NamedTuple):
    """One number for each row: a product of numeric columns, placed by the levels of categorical operands.

    Without operands it is a dense column; without a node it is an indicator.
    """

    node: Node | None
    operands: tuple[int, ...]
    names: tuple[str, ...]
    """Those of the numeric columns, which tell `x` from `I(x)`."""

    @staticmethod
    def of(numeric: Sequence[tuple[str, Node]], operands: tuple[int, ...]) -> Slot:
        """The slot of these named columns and categorical operands."""
        node = product([node for _, node in numeric]) if numeric else None
        return Slot(node, operands, tuple(name for name, _ in numeric))


@dataclass(frozen=True)
class Recipe:
    """The response, operands and terms of a model."""

    formula: str
    intercept: bool
    variables: tuple[Variable, ...]
    response: Operand
    operands: tuple[Operand, ...]
    terms: tuple[tuple[int, ...], ...]
    learned: bool = False
    """Whether any constant came from the rows."""

    @cached_property
    def pieces(self) -> list[list[Piece]]:
        """For each term, the products of operands that give its columns."""
        return code_terms(self.terms, [operand.basis is None for operand in self.operands], self.intercept)

    @cached_property
    def slots(self) -> dict[Slot, int]:
        """The distinct slots, numbered, the dense ones first."""
        found = dict.fromkeys(slot for pieces in self.pieces for piece in pieces for slot in self._slots(piece))
        return {slot: k for k, slot in enumerate(sorted(found, key=lambda slot: bool(slot.operands)))}

    @cached_property
    def predictors(self) -> list[str]:
        """The variables that a prediction reads."""
        return list(dict.fromkeys(name for operand in self.operands for name in operand.variables))

    @cached_property
    def kinds(self) -> dict[str, str]:
        """The kind of each variable."""
        return {variable.name: variable.kind for variable in self.variables}

    def _slots(self, piece: Piece) -> Iterator[Slot]:
        """In the order of the design's columns, the first factor varying fastest."""
        bases = [self.operands[f].basis for f, _ in piece]
        numeric = [list(zip(basis.names, basis.nodes, strict=True)) for basis in bases if basis]
        if math.prod(map(len, numeric)) > MAX_TERMS:
            raise LimitError(f"A product of `poly` terms has more than {MAX_TERMS:,} columns. Lower the degrees.")
        categorical = tuple(f for (f, _), basis in zip(piece, bases, strict=True) if basis is None)
        for backwards in itertools.product(*reversed(numeric)):
            yield Slot.of(backwards[::-1], categorical)
