"""Arithmetic and logic on columns as a tree, which is printed, computed and written as SQL, but never run as Python."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

FUNCTIONS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "asinh")
DATE_PARTS = ("year", "month", "weekday", "hour")
LEARNED = ("center", "scale")
COMPARISONS = (">", ">=", "<", "<=", "==", "!=")
CONDITIONS = (*COMPARISONS, "in", "&", "|", "!", "is.na")
MATCHES = ("==", "!=", "in", "is.na")

_TEXTUAL = {"label", "text"}
_ARITY = {
    **dict.fromkeys(["column", "label", "number", "text"], 0),
    **dict.fromkeys([*FUNCTIONS, *DATE_PARTS, "neg", "!", "is.na", "piecewise"], 1),
    **dict.fromkeys([*COMPARISONS, "+", "-", "*", "/", "**", "&", "|", "pmin", "pmax"], 2),
}
_BINDING = {"|": 1, "&": 2, "!": 3, **dict.fromkeys([*COMPARISONS, "in"], 4)}
_BINDING |= {"+": 5, "-": 5, "*": 6, "/": 6, "neg": 7, "**": 8}

Pieces: TypeAlias = tuple[tuple[float, ...], ...]
"""Where each piece starts, then its coefficients in rising powers of the distance from there.

The first piece serves every value before the second."""


@dataclass(frozen=True)
class Node:
    """A leaf, or an operator or function of `args`.

    The leaves are a `number`, `text`, and a column of the data: a `column` as numbers, or a `label` as text. `name`
    holds the text, the column's name, or for a part of a date its time zone. `piecewise` is a polynomial in `pieces`.
    """

    op: str
    args: tuple[Node, ...] = ()
    name: str = ""
    value: int | float = 0
    pieces: Pieces = ()

    def walk(self) -> Iterator[Node]:
        """This node and all below it."""
        yield self
        for arg in self.args:
            yield from arg.walk()

    def variables(self) -> list[str]:
        """The columns that it reads, each once."""
        return list(dict.fromkeys(node.name for node in self.walk() if node.op in ("column", "label")))

    def inputs(self) -> Iterator[Node]:
        """The columns and the conditions that it computes with. Where one of those is missing, so is it."""
        if self.op == "column" or self.op in CONDITIONS:
            yield self
        else:
            for arg in self.args:
                yield from arg.inputs()

    def is_plain(self) -> bool:
        """Whether it can be computed as it stands."""
        return self.op not in _TEXTUAL and all(
            (len(node.args) > 1 if node.op == "in" else len(node.args) == _ARITY.get(node.op))
            and all(map(math.isfinite, [node.value, *itertools.chain(*node.pieces)]))
            and (node.op != "piecewise" or min(set(map(len, node.pieces))) == max(map(len, node.pieces)) > 1)
            and all(a[0] <= b[0] for a, b in itertools.pairwise(node.pieces[1:]))
            and node._matches_text()
            for node in self.walk()
        )

    def _matches_text(self) -> bool:
        """Whether any text among its operands is only matched with a column of labels."""
        kinds = {arg.op for arg in self.args}
        return not kinds & _TEXTUAL or (self.op in MATCHES and "label" in kinds and kinds <= _TEXTUAL)

    def __str__(self) -> str:
        """Arithmetic as Python's `ast.unparse` would print it, which is how formulaic names coefficients."""
        if self.op in ("column", "label"):
            return self.name if self.name.replace(".", "_").isidentifier() else f"`{self.name}`"
        if self.op == "number":
            return self.name or repr(self.value)
        if self.op == "text":
            return f'"{self.name}"' if "'" in self.name else f"'{self.name}'"
        if self.op not in _BINDING:
            return f"{self.op}({', '.join(map(str, self.args))})"
        binding, first = _BINDING[self.op], self.args[0]
        if self.op in ("neg", "!"):
            return self.op.replace("neg", "-") + first._within(binding)
        if self.op == "in":
            return f"{first._within(binding + 1)} in c({', '.join(map(str, self.args[1:]))})"
        left, right = binding + (self.op == "**" or self.op in COMPARISONS), binding + (self.op != "**")
        return f"{first._within(left)} {self.op} {self.args[1]._within(right)}"

    def _within(self, binding: int) -> str:
        return f"({self})" if _BINDING.get(self.op, 9) < binding else str(self)


def column(name: str) -> Node:
    """A column of the data."""
    return Node("column", name=name)


def apply(op: str, *args: Node | float) -> Node:
    """An operator or function of nodes and numbers."""
    return Node(op, tuple(arg if isinstance(arg, Node) else Node("number", value=arg) for arg in args))


def product(nodes: list[Node]) -> Node:
    """The product of one or more nodes."""
    return nodes[0] if len(nodes) == 1 else apply("*", product(nodes[:-1]), nodes[-1])
