"""The original scale of a response that the formula logs or roots."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from lineal.errors import LinealError, quote
from lineal.formula.evaluate import constant_value, evaluate
from lineal.formula.expression import Node, apply, column
from lineal.kernels import Floats

SCALES = ("median", "mean")
PREDICTION = column("")
"""Stands for a prediction on the formula's scale, under a name that no column of a model can have."""

_LOGARITHMS = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}
_ROOTS = range(2, 7)


@dataclass(frozen=True)
class Scale:
    """The way back from a prediction, as expressions in `PREDICTION`."""

    name: str
    """What was transformed, such as `price`."""
    inverse: Node
    """Undoes the transform, which takes medians to medians, and the ends of intervals to theirs."""
    point: Node
    """Gives the median or the mean, whichever was asked for."""

    def ends(self, values: Floats) -> Floats:
        """Values with the transform undone."""
        return np.asarray(evaluate(self.inverse, {PREDICTION: values}))

    def points(self, values: Floats) -> Floats:
        """Predictions on the original scale."""
        return np.asarray(evaluate(self.point, {PREDICTION: values}))


def transform_of(response: Node) -> str | None:
    """`logarithm` or `root`, if the response is one, but for constants that are added or multiplied."""
    curve = _undo_linear(response, PREDICTION)[0]
    return "logarithm" if curve.op in _LOGARITHMS else "root" if _root(curve) else None


def original_scale(response: Node, variance: float) -> Scale:
    """That of the mean under normal errors of this variance; at a variance of zero, that of the median.

    >>> scale = original_scale(apply("log", column("price")), 0.5)
    >>> scale.name, scale.ends(np.zeros(1)).tolist(), np.log(scale.points(np.zeros(1))).round(9).tolist()
    ('price', [1.0], [0.25])
    """
    curve, value, stretch = _undo_linear(response, PREDICTION)
    variance, inner = variance / stretch**2, curve.args[0] if curve.args else curve
    if curve.op in _LOGARITHMS:
        rate = _LOGARITHMS[curve.op]
        value = value if rate == 1 else apply("*", rate, value)
        ends, point = apply("exp", value), apply("exp", apply("+", value, rate**2 * variance / 2))
        inner = apply("+", inner, 1) if curve.op == "log1p" else inner
    elif n := _root(curve):
        value = apply("pmax", value, 0)  # A root is never negative.
        ends = point = apply("**", value, n)
        for k in range(2, n + 1, 2):  # The moments of a normal distribution.
            moment = math.comb(n, k) * math.prod(range(1, k, 2)) * variance ** (k // 2)
            point = apply("+", point, apply("*", moment, apply("**", value, n - k)) if k < n else moment)
    elif curve.op == "column":
        ends = point = value
    else:
        raise LinealError(f"`scale` undoes a logarithm or a root, and {quote(response)} is neither. Leave it out.")
    original, ends, _ = _undo_linear(inner, ends)
    name = original.name if original.op == "column" else str(original)
    return Scale(name, ends, _undo_linear(inner, point)[1] if variance else ends)


def _root(node: Node) -> int | None:
    power = 0.5 if node.op == "sqrt" else constant_value(node.args[1]) if node.op == "**" else None
    return next((n for n in _ROOTS if power == 1 / n), None)


def _undo_linear(node: Node, value: Node) -> tuple[Node, Node, float]:
    """What is inside any constants, its value where the whole has `value`, and how much the constants stretch it."""
    stretch = 1.0
    while node.op in ("+", "-", "*", "/", "neg"):
        left, right = (-1.0, None) if node.op == "neg" else map(constant_value, node.args)
        constant = right if left is None else left
        if constant is None or (node.op == "/" and right is None) or (node.op in "*/" and not constant):
            break
        if node.op in ("+", "-"):
            value = (
                apply("-", constant, value)
                if node.op == "-" and right is None
                else apply("+-"[node.op == "+"], value, constant)
            )
        else:
            value = apply("*" if node.op == "/" else "/", value, constant)
            stretch *= 1 / constant if node.op == "/" else constant
        node = node.args[0 if left is None else -1]
    return node, value, stretch
