"""Expressions computed on arrays. NaN is a missing value, and a condition is 1, 0 or NaN."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from lineal.formula.expression import DATE_PARTS, Node, Pieces
from lineal.kernels import Floats
from lineal.kernels.extended import product
from lineal.limits import MAX_DEGREE

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "neg": np.negative,
    "pmin": np.minimum,
    "pmax": np.maximum,
}
_COMPARE = {
    ">": np.greater,
    ">=": np.greater_equal,
    "<": np.less,
    "<=": np.less_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


def evaluate(node: Node, known: dict[Node, Any]) -> Any:
    """The values of an expression, given those of its leaves. `known` gains every part that is computed.

    >>> from lineal.formula.arithmetic import ConditionParser
    >>> either = ConditionParser("a > 1 | b > 1").condition(["a", "b"])
    >>> evaluate(either, {Node("column", name="a"): np.full(3, np.nan), Node("column", name="b"): np.array([2, 0, 0.])})
    array([ 1., nan, nan])
    """
    if node.op == "number":
        return float(node.value)
    if (found := known.get(node)) is None:
        args = [evaluate(arg, known) for arg in node.args]
        with np.errstate(all="ignore"):
            found = known[node] = _apply(node, args)
    return found


def constant_value(node: Node) -> float | None:
    """The number that an expression always is, if it is a finite one."""
    is_fixed = not any(part.op in ("column", "label", "text") for part in node.walk())
    return value if is_fixed and math.isfinite(value := float(evaluate(node, {}))) else None


def _apply(node: Node, args: list[Any]) -> Any:
    op = node.op
    if op in _COMPARE:  # A float32 column is compared as such, so that its 0.1 equals 0.1.
        return np.where(np.isnan(args[0]) | np.isnan(args[1]), np.nan, _COMPARE[op](*args))
    if op == "in":
        return np.where(
            np.isnan(args[0]), np.nan, functools.reduce(np.logical_or, (args[0] == one for one in args[1:]))
        )
    first, *rest = (np.asarray(arg, np.float64) for arg in args)
    if op in ("&", "|"):
        a, b = np.abs(np.sign(first)), np.abs(np.sign(rest[0]))
        settles = float(op == "|")
        return np.where((a == settles) | (b == settles), settles, a * b)
    if op == "!":
        return 1.0 - np.abs(np.sign(first))
    if op == "is.na":
        return np.isnan(first).astype(np.float64)
    if op == "**":
        return _power(first, node.args[1], rest[0])
    if op == "piecewise":
        return _piecewise(_as_printed(args[0], node.pieces), node.pieces)
    if op in DATE_PARTS:
        return _date_part(first, op, node.name)
    return (_ARITHMETIC.get(op) or getattr(np, op))(first, *rest)


def _power(base: Floats, exponent: Node, values: Floats) -> Any:
    if exponent.op == "number" and exponent.value in range(1, 10):  # Products are several times faster than `pow`.
        return functools.reduce(np.multiply, [base] * int(exponent.value))
    return np.power(base, values)


def _as_printed(x: Any, pieces: Pieces) -> Floats:
    """As float64. A float32 that prints as a break, such as 0.2, is that break."""
    wide = np.asarray(x, np.float64)
    for start, *_ in pieces if getattr(x, "dtype", None) == np.float32 else ():
        wide[x == np.float32(start)] = float(str(np.float32(start)))
    return wide


def _piecewise(x: Floats, pieces: Pieces) -> Floats:
    starts, *coefficients = np.array(pieces).T.copy()
    piece = np.zeros(x.shape, np.intp)
    for start in starts[1:]:
        piece += x >= start
    distance, total = x - starts.take(piece), np.zeros(x.shape)
    for row in reversed(coefficients):
        total *= distance
        total += row.take(piece)
    return total


def _date_part(days: Floats, part: str, zone: str) -> Floats:
    import polars as pl

    times = (pl.Series(np.atleast_1d(days), nan_to_null=True) * 86400e6).round().cast(pl.Int64, strict=False)
    times = times.cast(pl.Datetime("us"))
    if zone:
        times = times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    values: Floats = getattr(times.dt, part)().cast(pl.Float64).to_numpy()
    return values


def powers(node: Node | None) -> Counter[Node]:
    """A product as its factors, each with its whole power."""
    if node is None:
        return Counter()
    if node.op == "*":
        return powers(node.args[0]) + powers(node.args[1])
    if node.op == "**" and node.args[1].op == "number" and node.args[1].value in range(1, MAX_DEGREE + 1):
        return Counter({node.args[0]: int(node.args[1].value)})
    return Counter({node: 1})


def rounding_error(node: Node, known: dict[Node, Any]) -> Floats:
    """What rounding took from the values of a product of powers."""
    rounded = evaluate(node, known)
    exact = product([np.broadcast_to(evaluate(base, known), rounded.shape) for base in powers(node).elements()])
    with np.errstate(invalid="ignore"):
        error: Floats = (exact[0] - rounded) + exact[1]
    return error
