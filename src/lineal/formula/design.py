"""The columns of a model, fixed: their names, their terms, and how new rows give them."""

from __future__ import annotations

import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias, TypeVar

from lineal.errors import LinealError, quote, suggest
from lineal.formula.effects import EFFECTS, FixedEffects
from lineal.formula.expression import Node, apply, column
from lineal.formula.factors import Level
from lineal.formula.learn import Basis
from lineal.formula.spec import ModelSpec, Operand, Piece, Slot, Variable
from lineal.limits import MAX_INTERACTION
from lineal.moments import Statistics

T = TypeVar("T")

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
    """The columns of a model, not counting the intercept. For arrays they are x1, x2, ... and there is no spec."""

    intercept: bool
    width: int
    spec: ModelSpec | None = None
    levels: tuple[tuple[Level, ...], ...] = ()
    """For each operand its levels, the reference first; none for a numeric one."""
    labels: tuple[str, ...] = ()
    """Without a spec, the names that the columns and then the response came with, if any."""
    picked: tuple[int, tuple[int, ...]] | None = None
    """Where only some columns of an array are used: how many it has, and which."""
    lost_levels: Mapping[str, Sequence[Level | None]] = field(default_factory=dict, compare=False)
    """By operand, the levels that are in no usable row. None stands for one whose name a model file withheld."""
    effects: FixedEffects | None = field(default=None, compare=False)
    """Those of the absorbed factors, once they are fitted."""

    @staticmethod
    def of(spec: ModelSpec, levels: tuple[tuple[Level, ...], ...]) -> Design:
        """The design that a spec has with these levels."""
        width = sum(
            math.prod(
                len(basis.nodes) if (basis := spec.operands[f].basis) else len(levels[f]) - reduced
                for f, reduced in piece
            )
            for pieces in spec.pieces
            for piece in pieces
        )
        return Design(spec.intercept, width, spec, levels)

    @cached_property
    def by_name(self) -> ModelSpec:
        """The spec, or for arrays the one that finds the same columns in a table by name."""
        if self.spec:
            return self.spec
        operands = [Operand(n, (n,), Basis((n,), (column(n),))) for n in self.names]
        response = Operand(self.response, own := self.responses, Basis(own, tuple(map(column, own))))
        variables = tuple(Variable(name, "number") for name in (*self.names, *own))
        terms = tuple((k,) for k in range(self.width))
        return ModelSpec(self.formula, self.intercept, variables, response, tuple(operands), terms)

    @cached_property
    def columns(self) -> list[Column]:
        """Every column, in order."""
        pieces = ((term, piece) for term, pieces in enumerate(self.by_name.pieces) for piece in pieces)
        return [Column(name, term, cell) for term, piece in pieces for name, cell in self.expand(piece)]

    @cached_property
    def cells(self) -> tuple[Cell, ...]:
        """What each column stands for. The columns of arrays go by position."""
        return tuple(one.cell for one in self.columns) if self.spec else ()

    @cached_property
    def coding(self) -> tuple[tuple[int, Cell, int], ...]:
        """What sum coding adds to the columns: the column, the cell of a last level, and its sign."""
        if not (self.spec and any(operand.sum_coded for operand in self.spec.operands)):
            return ()
        spec, found, numbers = self.spec, [], itertools.count()
        for piece in itertools.chain.from_iterable(spec.pieces):
            factors = [(f, reduced) for f, reduced in piece if f in spec.factors]
            for (_, (slot, levels)), k in zip(self.expand(piece), numbers, strict=False):
                choices = (
                    [(level, 1), (self.levels[f][-1], -1)][: 1 + (reduced and spec.operands[f].sum_coded)]
                    for (f, reduced), level in zip(factors, levels, strict=True)
                )
                for choice in itertools.islice(itertools.product(*choices), 1, None):
                    found.append((k, (slot, tuple(one for one, _ in choice)), math.prod(sign for _, sign in choice)))
        return tuple(found)

    @cached_property
    def offset(self) -> Node | None:
        """What a prediction gets on top of X b: the formula's offset, and the fixed effects."""
        written = self.spec.offset.nodes[0] if self.spec and self.spec.offset else None
        return written if not self.effects else apply("+", written, EFFECTS) if written else EFFECTS

    @property
    def has_constant(self) -> bool:
        """Whether it has an intercept, or absorbed effects that stand for one."""
        return self.intercept or bool(self.spec and self.spec.absorbed)

    def own(self, statistics: Statistics) -> Statistics:
        """Those of the design's columns, from statistics that have a column for every cell."""
        return statistics.pick(self.cells, self.coding)

    @cached_property
    def names(self) -> list[str]:
        """The name of each column."""
        if self.spec:
            return [one.name for one in self.columns]
        return [self.name(k) for k in range(self.width)]

    def name(self, k: int) -> str:
        """The name of one column. In a design for arrays, the one past the last is the response."""
        if self.spec:
            return self.names[k]
        return self.labels[k] if self.labels else f"x{k + 1}" if k < self.width else "y"

    @property
    def coef_names(self) -> list[str]:
        """The name of each coefficient."""
        return ["Intercept", *self.names] if self.intercept else self.names

    @cached_property
    def terms(self) -> list[TermSpan]:
        """Every term, in order."""
        spec, sizes = self.by_name, [0] * len(self.by_name.terms)
        for one in self.columns:
            sizes[one.term] += 1
        spans = itertools.starmap(range, itertools.pairwise([0, *itertools.accumulate(sizes)]))
        factors = ([spec.operands[f].name for f in term] for term in spec.terms)
        return [TermSpan(":".join(f), frozenset(f), span) for f, span in zip(factors, spans, strict=True)]

    @cached_property
    def _index(self) -> dict[str, int]:
        return {name: k for k, name in enumerate(self.coef_names)}

    def find_coefficient(self, name: str) -> int | None:
        """The place in `coef_names` of a name, however it is spaced, quoted or ordered, and with `^` or `**`."""
        return _look_up(name, self._index)

    def find_terms(self, option: str, names: object, *, coefficients: bool = True) -> list[TermSpan]:
        """The terms that an option names, spelt as freely. A coefficient is a term of one column, the intercept -1."""
        terms = {term.name: term for term in self.terms} if self.spec or not coefficients else {}
        found = []
        for name in names if isinstance(names, Iterable) and not isinstance(names, str) else [names]:
            if not isinstance(name, str):
                raise LinealError(f"`{option}` takes the names of terms, such as `x1`, not {quote(name)}.")
            term = _look_up(name, terms)
            if term is None and coefficients and (k := self.find_coefficient(name)) is not None:
                term = TermSpan(name, frozenset(), range(k - self.intercept, k - self.intercept + 1))
            if term is None:
                known = [*terms, *self.coef_names * coefficients]
                raise LinealError(f"`{option}` names {quote(name)}, which the model lacks. {suggest(name, known)}")
            found.append(term)
        return found

    @property
    def response(self) -> str:
        """The name of the response."""
        return self.spec.response.name if self.spec else " + ".join(self.responses)

    @property
    def responses(self) -> tuple[str, ...]:
        """The name of each, as `fit_many` may have several."""
        if self.spec and (basis := self.spec.response.basis):
            return basis.names if len(basis.names) > 1 else (self.spec.response.name,)
        return self.labels[self.width :] or ("y",)

    @property
    def formula(self) -> str:
        """The formula as typed, or one that describes the arrays."""
        if self.spec:
            return self.spec.formula
        shown = self.names if self.width < 6 else [self.name(0), "...", self.name(self.width - 1)]
        return f"{self.response} ~ " + (" + ".join(shown if self.intercept else ["0", *shown]) or "1")

    def check(self) -> None:
        """Raise ValueError unless the fields fit together. Called on a design that was read from a file."""
        if self.spec is None:
            if self.width < 0 or len(self.labels) not in (0, self.width + 1):
                raise ValueError("the names do not match the columns")
            if self.picked and [0 <= k < self.picked[0] for k in self.picked[1]] != [True] * self.width:
                raise ValueError("the chosen columns are not in the array")
            return
        spec = self.spec
        if spec.response.basis is None or len(spec.response.basis.nodes) != 1:
            raise ValueError("the response is not one numeric column")
        if len(self.levels) != len(spec.operands) or (spec.offset and len(spec.offset.nodes) != 1):
            raise ValueError("the levels or the offset do not match the terms")
        if sum(spec.instrumented) > len(spec.terms) or not all(spec.absorbed):
            raise ValueError("the instruments or the absorbed factors do not match the terms")
        if not spec.variable.keys() >= {*spec.factors.values(), *itertools.chain(*spec.absorbed)}:
            raise ValueError("a factor has no variable")
        for operand, levels in zip([spec.response, *spec.right_side], [(), *self.levels, ()], strict=False):
            nodes = operand.nodes or [column(operand.variables[0])]
            used = {name for node in nodes for name in node.variables()}
            plain = all(node.is_plain() and node.variables() for node in nodes)
            if not (plain and used <= set(operand.variables) <= spec.variable.keys()):
                raise ValueError("a term is not a known transform of known columns")
            if bool(levels) == bool(operand.basis) or len(set(levels)) != len(levels):
                raise ValueError("the levels do not match the terms")
            if operand.computed and not _gives(operand.computed, spec.variable[operand.name].categories, levels):
                raise ValueError("the levels are not those of their expression")
        if any(not 0 < len(term) <= MAX_INTERACTION or min(term) < 0 for term in spec.terms):
            raise ValueError("a term has no valid factors")
        if Design.of(spec, self.levels).width != self.width or len({c.cell for c in self.columns}) != self.width:
            raise ValueError("the terms do not match the columns")

    def expand(self, piece: Piece) -> Iterator[tuple[str, Cell]]:
        """The columns of a piece, its first factor varying fastest."""
        spec = self.by_name
        options: list[list[tuple[str, Node | Level]]] = []
        for f, reduced in piece:
            operand = spec.operands[f]
            if operand.basis:
                options.append(list(zip(operand.basis.names, operand.basis.nodes, strict=True)))
            elif reduced and operand.sum_coded:
                options.append([(f"{operand.name}[S.{level}]", level) for level in self.levels[f][:-1]])
            else:
                prefix = f"{operand.name}[{'T.' * reduced}"
                levels = self.levels[f][reduced:]
                if spec.absorbed and operand.ref is not None and not reduced:  # If one must be aliased, it is the last.
                    levels = (*levels[1:], levels[0])
                options.append([(f"{prefix}{level}]", level) for level in levels])
        categorical = tuple(f for f, _ in piece if spec.operands[f].basis is None)
        for backwards in itertools.product(*reversed(options)):
            names, values = zip(*reversed(backwards), strict=True)
            numeric = [(name, value) for name, value in reversed(backwards) if isinstance(value, Node)]
            slot = spec.slots[Slot.of(numeric, categorical)]
            yield ":".join(names), (slot, tuple(value for value in values if not isinstance(value, Node)))


def _gives(node: Node, intervals: Sequence[Level] | None, levels: Sequence[Level]) -> bool:
    """Whether these can be the levels of an expression: numbers, or the intervals that `cut` numbers."""
    if not (intervals or node.pieces):
        return not any(isinstance(level, str) for level in levels)
    numbers = {(k,) for k in range(-1, len(intervals or ()))}
    return set(levels) <= set(intervals or ()) and set() < {piece[1:] for piece in node.pieces} <= numbers


@functools.lru_cache(1 << 14)
def _spelling(name: str) -> tuple[str, ...]:
    """What stays the same however a name is written. Text between square brackets is a level, and stays as it is."""
    pieces = re.split(r"(\[.*?\](?=\s*:|\s*$))", unicodedata.normalize("NFC", name))
    pieces[::2] = [
        re.sub(r"[\s`]|\bnp\.", "", _canonical(piece)).replace("^", "**").replace(":", "\0") for piece in pieces[::2]
    ]
    pieces[1::2] = [re.sub(r"^(\[(?:T\.)?-?[0-9]+)\.0+\]", r"\1]", piece) for piece in pieces[1::2]]
    return tuple(sorted("".join(pieces).split("\0")))


def _canonical(text: str) -> str:
    """Other packages' spellings as names have them."""
    text = re.sub(r"\bQ\('([^']*)'\)", r"\1", text.replace('"', "'"))
    text = re.sub(r"\b(?:as\.)?factor\(", "C(", text).replace("contr.sum", "Sum")
    return re.sub(r"Treatment\((?:reference\s*=)?([^()]*)\)", r"ref=\1", text)


def _look_up(name: str, known: Mapping[str, T]) -> T | None:
    """The value under this name, or else under the only one that is spelt like it."""
    if name in known:
        return known[name]
    spelling = _spelling(name)
    alike = [value for other, value in known.items() if _spelling(other) == spelling]
    return alike[0] if len(alike) == 1 else None
