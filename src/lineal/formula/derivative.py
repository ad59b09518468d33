"""Exact derivatives of expressions."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from lineal.formula.expression import CONDITIONS, DATE_PARTS, Node, apply

_ONE = Node("number", value=1)
_OUTER: dict[str, Callable[[Node], Node]] = {
    "neg": lambda u: apply("neg", 1),
    "log": lambda u: apply("/", 1, u),
    "log2": lambda u: apply("/", 1 / math.log(2), u),
    "log10": lambda u: apply("/", 1 / math.log(10), u),
    "log1p": lambda u: apply("/", 1, apply("+", 1, u)),
    "exp": lambda u: apply("exp", u),
    "sqrt": lambda u: apply("/", 0.5, apply("sqrt", u)),
    "abs": lambda u: apply("-", apply(">", u, 0), apply("<", u, 0)),
    "sin": lambda u: apply("cos", u),
    "cos": lambda u: apply("neg", apply("sin", u)),
    "asinh": lambda u: apply("/", 1, apply("sqrt", apply("+", 1, apply("**", u, 2)))),
}


def derivative(node: Node, name: str) -> Node | None:
    """That with respect to a column, or None where it is zero. Steps are flat, and a corner has its sides' mean slope.

    >>> from lineal.formula.expression import column
    >>> print(derivative(apply("*", apply("log", column("x")), column("z")), "x"))
    z * (1 / x)
    """
    if node.op in CONDITIONS or node.op in DATE_PARTS or name not in node.variables():
        return None
    if node.op == "column":
        return _ONE
    total = None
    for k, arg in enumerate(node.args):
        if inner := derivative(arg, name):
            part = _partial(node, k) if inner == _ONE else apply("*", _partial(node, k), inner)
            total = apply("+", total, part) if total else part
    return total


def _partial(node: Node, k: int) -> Node:
    """The derivative of an operator or function in its argument number `k`."""
    op, own, other = node.op, node.args[k], node.args[k - 1]
    if op in _OUTER:
        return _OUTER[op](own)
    if op == "piecewise":
        slopes = ((start, *(n * c for n, c in enumerate(rest[1:], 1)), 0.0) for start, *rest in node.pieces)
        return replace(node, pieces=tuple(slopes))
    if op in ("pmin", "pmax"):
        wins = apply("<" if op == "pmin" else ">", own, other)
        return apply("+", wins, apply("*", 0.5, apply("==", own, other)))
    if op == "**" and k:
        return apply("*", node, apply("log", other))
    if op == "**":
        lower = other.value - 1 if other.op == "number" else apply("-", other, 1)
        return apply("*", other, apply("**", own, lower))
    if op == "/":
        return apply("neg", apply("/", node, own)) if k else apply("/", 1, other)
    return other if op == "*" else apply("neg", 1) if op == "-" and k else _ONE
