"""A formula bound to a table: what to compute from each row, before any levels are known."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from lineal.errors import LimitError
from lineal.formula.expression import Node, column, product
from lineal.formula.factors import Level
from lineal.formula.learn import Basis
from lineal.limits import MAX_TERMS

Piece: TypeAlias = tuple[tuple[int, int], ...]
"""Factors that multiply, each with how many reference levels it drops."""


Kind: TypeAlias = Literal["number", "text", "date", "duration"]
"""What a column holds. Booleans are numbers, `date` covers date-times, `duration` covers times of day."""


@dataclass(frozen=True)
class Variable:
    """A column of the data: what it holds, and how its source wrote that."""

    name: str
    kind: Kind
    categories: tuple[Level, ...] | None = None
    """For a categorical type, the levels whose order it declares, if any."""
    zoned: bool | None = None
    """Whether its times have a zone; None where that is unknown."""
    date_order: str | None = None
    """`dmy` or `mdy`, for dates that start with two numbers."""
    decimal: str | None = None
    """The decimal mark, for numbers that were text."""
    unit: str = ""
    """The currency or percent sign that those numbers had."""
    features: tuple[str, ...] = ()
    """What else the text showed: `boolean`, `thousands`, `brackets`, `short years`."""
    spelling: Literal["typed", "plain", "padded"] = "typed"
    """Whether the values came in a type of their own, as text, or as text with numbers such as 007 and 3.10."""
    first_year: int | None = None
    """The earliest year that two digits stand for, if that was given or shown. Otherwise they are 1969 to 2029."""
    value_labels: tuple[tuple[Level, Level], ...] = ()
    """Codes, as Stata, SPSS and SAS store them, each with the level that it stands for."""
    non_answers: tuple[tuple[float, str], ...] = field(default=(), compare=False)
    """Codes with labels such as `Refused`, which are no amounts. A model file does not keep them."""

    def is_plain(self, decimal: str | None) -> bool:
        """Whether a parser of bare numbers with this decimal mark would read it right."""
        return self.kind == "number" and not (self.unit or self.features) and self.decimal in (None, decimal)


@dataclass(frozen=True)
class Operand:
    """A factor with its constants learned: numeric columns, or else a categorical variable."""

    name: str
    variables: tuple[str, ...]
    basis: Basis | None = None
    ref: Level | None = None
    sum_coded: bool = False
    """Whether each column of a level is less that of the last level, in place of having a reference."""
    computed: Node | None = None
    """For levels that no column holds as they are, their expression. A `Variable` of this name describes them."""
    held: tuple[Level, ...] = ()
    """Reference levels that have no column in any term."""

    @property
    def source(self) -> str:
        """The variable that has its levels."""
        return self.name if self.computed else self.variables[0]

    @property
    def as_typed(self) -> str:
        """Its name, with backticks where it is a bare column that needs them."""
        return str(column(self.name)) if self.variables == (self.name,) else self.name

    @property
    def nodes(self) -> tuple[Node, ...]:
        """Its expressions."""
        return self.basis.nodes if self.basis else (self.computed,) if self.computed else ()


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
class ModelSpec:
    """The response, operands and terms of a model."""

    formula: str
    intercept: bool
    variables: tuple[Variable, ...]
    response: Operand
    operands: tuple[Operand, ...]
    terms: tuple[tuple[int, ...], ...]
    learned: bool = False
    """Whether any constant came from the rows."""
    na: tuple[str, ...] = ()
    """The user's codes for a missing value."""
    letter_case: str | None = None
    """`ignore` or `keep`, if the user said what a difference in case between levels means."""
    offset: Operand | None = None
    """What is added to every prediction, with no coefficient."""
    where: str | None = None
    """The condition that the fitted rows met."""
    absorbed: tuple[tuple[str, ...], ...] = ()
    """Each absorbed factor, as the variables whose combinations are its levels."""
    instrumented: tuple[int, int] = (0, 0)
    """While a model is being fitted, how many of the last terms are endogenous, and then how many are instruments."""

    @cached_property
    def pieces(self) -> list[list[Piece]]:
        """For each term, the products of operands that give its columns."""
        categorical, constant = [one.basis is None for one in self.operands], self.intercept or bool(self.absorbed)
        end = len(self.terms) - self.instrumented[1]
        coded = code_terms(self.terms[:end], categorical, constant)
        if self.instrumented[1]:  # As in the first stage, which lacks the endogenous terms.
            start = end - self.instrumented[0]
            coded += code_terms(self.terms[:start] + self.terms[end:], categorical, constant)[start:]
        if held := {f: len(operand.held) for f, operand in enumerate(self.operands) if operand.held}:
            coded = [[tuple((f, held.get(f, drops)) for f, drops in one) for one in pieces] for pieces in coded]
        return coded

    @cached_property
    def slots(self) -> dict[Slot, int]:
        """The distinct slots, numbered, the dense ones first."""
        found = dict.fromkeys(slot for pieces in self.pieces for piece in pieces for slot in self._slots(piece))
        return {slot: k for k, slot in enumerate(sorted(found, key=lambda slot: bool(slot.operands)))}

    @cached_property
    def predictors(self) -> list[str]:
        """The variables that a prediction reads."""
        return list(dict.fromkeys(itertools.chain(*(one.variables for one in self.right_side), *self.absorbed)))

    @property
    def right_side(self) -> tuple[Operand, ...]:
        """The operands, and the offset."""
        return (*self.operands, self.offset) if self.offset else self.operands

    @cached_property
    def variable(self) -> dict[str, Variable]:
        """Each variable by its name."""
        return {variable.name: variable for variable in self.variables}

    @cached_property
    def factors(self) -> dict[int, str]:
        """The variable of each categorical operand."""
        return {f: operand.source for f, operand in enumerate(self.operands) if operand.basis is None}

    def as_typed(self, terms: Iterable[Sequence[int]]) -> list[str]:
        """Some terms as a formula would have them."""
        return [":".join(self.operands[f].as_typed for f in term) for term in terms]

    @property
    def offsets_as_typed(self) -> list[str]:
        """Likewise any offset."""
        return [self.offset.name] if self.offset else []

    def _slots(self, piece: Piece) -> Iterator[Slot]:
        """In the order of the design's columns, the first factor varying fastest."""
        bases = [self.operands[f].basis for f, _ in piece]
        numeric = [list(zip(basis.names, basis.nodes, strict=True)) for basis in bases if basis]
        if math.prod(map(len, numeric)) > MAX_TERMS:
            raise LimitError(f"A product of curves has more than {MAX_TERMS:,} columns. Lower their degrees.")
        categorical = tuple(f for (f, _), basis in zip(piece, bases, strict=True) if basis is None)
        for backwards in itertools.product(*reversed(numeric)):
            yield Slot.of(backwards[::-1], categorical)


def code_terms(terms: Sequence[Sequence[int]], categorical: Sequence[bool], intercept: bool) -> list[list[Piece]]:
    """The pieces that give each term's columns, for terms written as indices of factors, as in formulaic and patsy.

    A term with categoricals spans one subspace for each subset of them. Subspaces that earlier terms cover are left
    out, and the rest are joined where `a` reduced, times something, plus that something is `a` in full times it.

    >>> code_terms([[0], [0, 1]], [True, True], intercept=True)  # a + a:b
    [[((0, True),)], [((0, False), (1, True))]]
    """
    covered: set[frozenset[tuple[int, int]]] = {frozenset()} if intercept else set()
    coded = []
    for term in terms:
        options = [[(f, True), None] if categorical[f] else [(f, False)] for f in term]
        subspaces = (tuple(filter(None, choice)) for choice in itertools.product(*options))
        fresh = [piece for piece in subspaces if frozenset(piece) not in covered]
        covered.update(map(frozenset, fresh))
        coded.append(_join(fresh))
    return coded


def _join(pieces: Sequence[Piece]) -> list[Piece]:
    joined: list[Piece] = []
    for piece in sorted(pieces, key=len):
        for smaller in joined:
            extra = set(piece) - set(smaller)
            if len(piece) == len(smaller) + 1 and len(extra) == 1 and next(iter(extra))[1]:
                full = tuple((f, reduced and (f, reduced) not in extra) for f, reduced in piece)
                joined = _join([*(other for other in joined if other != smaller), full])
                break
        else:
            joined.append(piece)
    return joined
