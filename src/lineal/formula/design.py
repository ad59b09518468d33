"""The columns of a model, fixed: their names, their terms, and how new rows give them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from lineal.formula.coding import Piece
from lineal.formula.expression import Node, column
from lineal.formula.learn import Basis
from lineal.formula.parse import Level
from lineal.formula.recipe import Operand, Recipe, Slot, Variable
from lineal.limits import MAX_INTERACTION

Cell: TypeAlias = tuple[int, tuple[Level, ...]]
"""What identifies a column whatever the other levels are: a slot's number, and a level of each of its operands."""


class Column(NamedTuple):
    """A column of the design matrix."""

    name: str
    term: int
    cell: Cell


class TermSpan(NamedTuple):
    """A term, the factors that it multiplies, and its columns, counted without the intercept."""

    name: str
    factors: frozenset[str]
    columns: range


@dataclass(frozen=True)
class Design:
    """The columns of a model, not counting the intercept. For arrays they are x1, x2, ... and there is no recipe."""

    intercept: bool
    width: int
    recipe: Recipe | None = None
    levels: tuple[tuple[Level, ...], ...] = ()
    """For each operand its levels, the reference first; none for a numeric one."""
    labels: tuple[str, ...] = ()
    """Without a recipe, the names that the columns and then the response came with, if any."""
    picked: tuple[int, tuple[int, ...]] | None = None
    """Where only some columns of an array are used: how many it has, and which."""

    @staticmethod
    def of(recipe: Recipe, levels: tuple[tuple[Level, ...], ...]) -> Design:
        """The design that a recipe has with these levels."""
        width = sum(
            math.prod(
                len(basis.nodes) if (basis := recipe.operands[f].basis) else len(levels[f]) - reduced
                for f, reduced in piece
            )
            for pieces in recipe.pieces
            for piece in pieces
        )
        return Design(recipe.intercept, width, recipe, levels)

    @cached_property
    def by_name(self) -> Recipe:
        """The recipe, or for arrays the one that finds the same columns in a table by name."""
        if self.recipe:
            return self.recipe
        names = [*self.names, self.response]
        *operands, response = (Operand(n, (n,), Basis((n,), (column(n),))) for n in names)
        variables = tuple(Variable(name, "number") for name in names)
        terms = tuple((k,) for k in range(self.width))
        return Recipe(self.formula, self.intercept, variables, response, tuple(operands), terms)

    @cached_property
    def columns(self) -> list[Column]:
        """Every column, in order."""
        pieces = ((term, piece) for term, pieces in enumerate(self.by_name.pieces) for piece in pieces)
        return [Column(name, term, cell) for term, piece in pieces for name, cell in self.expand(piece)]

    @cached_property
    def names(self) -> list[str]:
        """The name of each column."""
        if self.recipe:
            return [one.name for one in self.columns]
        return [self.name(k) for k in range(self.width)]

    def name(self, k: int) -> str:
        """The name of one column. In a design for arrays, the one past the last is the response."""
        if self.recipe:
            return self.names[k]
        return self.labels[k] if self.labels else f"x{k + 1}" if k < self.width else "y"

    @property
    def coef_names(self) -> list[str]:
        """The name of each coefficient."""
        return ["Intercept", *self.names] if self.intercept else self.names

    @cached_property
    def terms(self) -> list[TermSpan]:
        """Every term, in order."""
        recipe, sizes = self.by_name, [0] * len(self.by_name.terms)
        for one in self.columns:
            sizes[one.term] += 1
        spans = itertools.starmap(range, itertools.pairwise([0, *itertools.accumulate(sizes)]))
        factors = ([recipe.operands[f].name for f in term] for term in recipe.terms)
        return [TermSpan(":".join(f), frozenset(f), span) for f, span in zip(factors, spans, strict=True)]

    @property
    def response(self) -> str:
        """The name of the response."""
        return self.recipe.response.name if self.recipe else self.name(self.width)

    @property
    def formula(self) -> str:
        """The formula as typed, or one that describes the arrays."""
        if self.recipe:
            return self.recipe.formula
        shown = self.names if self.width < 6 else [self.name(0), "...", self.name(self.width - 1)]
        return f"{self.response} ~ " + (" + ".join(shown if self.intercept else ["0", *shown]) or "1")

    def check(self) -> None:
        """Raise ValueError unless the fields fit together. Called on a design that was read from a file."""
        if self.recipe is None:
            if self.width < 0 or len(self.labels) not in (0, self.width + 1):
                raise ValueError("the names do not match the columns")
            if self.picked and [0 <= k < self.picked[0] for k in self.picked[1]] != [True] * self.width:
                raise ValueError("the chosen columns are not in the array")
            return
        recipe = self.recipe
        if recipe.response.basis is None or len(recipe.response.basis.nodes) != 1:
            raise ValueError("the response is not one numeric column")
        for operand, levels in zip([recipe.response, *recipe.operands], [(), *self.levels], strict=True):
            nodes = operand.basis.nodes if operand.basis else [column(operand.variables[0])]
            used = {name for node in nodes for name in node.variables()}
            if not (all(map(Node.is_plain, nodes)) and set() < used <= set(operand.variables) <= recipe.kinds.keys()):
                raise ValueError("a term is not a known transform of known columns")
            if bool(levels) == bool(operand.basis) or len(set(levels)) != len(levels):
                raise ValueError("the levels do not match the terms")
        if any(not 0 < len(term) <= MAX_INTERACTION or min(term) < 0 for term in recipe.terms):
            raise ValueError("a term has no valid factors")
        if Design.of(recipe, self.levels).width != self.width or len({c.cell for c in self.columns}) != self.width:
            raise ValueError("the terms do not match the columns")

    def expand(self, piece: Piece) -> Iterator[tuple[str, Cell]]:
        """The columns of a piece, its first factor varying fastest."""
        recipe = self.by_name
        options: list[list[tuple[str, Node | Level]]] = []
        for f, reduced in piece:
            operand = recipe.operands[f]
            if operand.basis:
                options.append(list(zip(operand.basis.names, operand.basis.nodes, strict=True)))
            else:
                prefix = f"{operand.name}[{'T.' * reduced}"
                options.append([(f"{prefix}{level}]", level) for level in self.levels[f][reduced:]])
        categorical = tuple(f for f, _ in piece if recipe.operands[f].basis is None)
        for backwards in itertools.product(*reversed(options)):
            names, values = zip(*reversed(backwards), strict=True)
            numeric = [(name, value) for name, value in reversed(backwards) if isinstance(value, Node)]
            slot = recipe.slots[Slot.of(numeric, categorical)]
            yield ":".join(names), (slot, tuple(value for value in values if not isinstance(value, Node)))
