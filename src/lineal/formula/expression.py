"""Arithmetic on columns as a tree: printed as text, compiled to Polars, and never evaluated as Python."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

FUNCTIONS = ("log", "log10", "log1p", "exp", "sqrt", "abs")
LEARNED = ("center", "scale")
OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "neg": operator.neg,
}
_ARITY = dict.fromkeys(OPERATORS, 2) | dict.fromkeys([*FUNCTIONS, "neg"], 1) | {"column": 0, "number": 0}
_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "neg": 3, "**": 4}


@dataclass(frozen=True)
class Node:
    """A `column` (with `name`), a `number` (with `value`), or an operator or function of `args`."""

    op: str
    args: tuple[Node, ...] = ()
    name: str = ""
    value: int | float = 0

    def walk(self) -> Iterator[Node]:
        """This node and all below it."""
        yield self
        for arg in self.args:
            yield from arg.walk()

    def variables(self) -> list[str]:
        """The columns that it reads, each once."""
        return list(dict.fromkeys(node.name for node in self.walk() if node.op == "column"))

    def is_plain(self) -> bool:
        """Whether it holds only arithmetic that can be computed as it stands."""
        return all(len(node.args) == _ARITY.get(node.op) and math.isfinite(node.value) for node in self.walk())

    def __str__(self) -> str:
        """As Python's `ast.unparse` would print it, which is how formulaic names coefficients."""
        if self.op == "column":
            return self.name if self.name.replace(".", "_").isidentifier() else f"`{self.name}`"
        if self.op == "number":
            return repr(self.value)
        if self.op not in _BINDING:
            return f"{self.op}({self.args[0]})"
        binding, power = _BINDING[self.op], self.op == "**"
        if self.op == "neg":
            return "-" + self.args[0]._within(binding)
        return f"{self.args[0]._within(binding + power)} {self.op} {self.args[1]._within(binding + (not power))}"

    def _within(self, binding: int) -> str:
        return f"({self})" if _BINDING.get(self.op, 5) < binding else str(self)


def column(name: str) -> Node:
    """A column of the data."""
    return Node("column", name=name)


def apply(op: str, *args: Node | float) -> Node:
    """An operator or function of nodes and numbers."""
    return Node(op, tuple(arg if isinstance(arg, Node) else Node("number", value=arg) for arg in args))


def product(nodes: list[Node]) -> Node:
    """The product of one or more nodes."""
    return nodes[0] if len(nodes) == 1 else apply("*", product(nodes[:-1]), nodes[-1])


def to_polars(node: Node, columns: Callable[[str], pl.Expr]) -> pl.Expr:
    """The expression in Polars, given each column as Float64."""
    import polars as pl

    if node.op == "column":
        return columns(node.name)
    if node.op == "number":
        return pl.lit(float(node.value), pl.Float64)
    args = [to_polars(arg, columns) for arg in node.args]
    result: pl.Expr = OPERATORS[node.op](*args) if node.op in OPERATORS else getattr(args[0], node.op)()
    return result
