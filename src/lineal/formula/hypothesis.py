"""Linear hypotheses about coefficients, written as text."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from lineal.errors import FormulaError, quote, suggest
from lineal.formula.expression import OPERATORS, Node
from lineal.formula.tokens import Reader
from lineal.moments import Floats


def parse_hypothesis(text: str, names: Sequence[str]) -> tuple[Floats, Floats]:
    """The L and c of `L coef = c`, from equations separated by commas. One without `=` equals zero.

    >>> parse_hypothesis("a = 2 * g[T.b] + 1", ["a", "g[T.b]"])
    (array([[ 1., -2.]]), array([1.]))
    """
    reader, index = Reader(text, names), {name: k for k, name in enumerate(names)}
    rows: list[Floats] = []
    with np.errstate(all="ignore"):
        while not rows or reader.accept(","):
            sides = [_linear(reader.arithmetic(), index)]
            while reader.accept("="):
                reader.accept("=")
                sides.append(_linear(reader.arithmetic(), index))
            rows += [left - right for left, right in itertools.pairwise(sides)] or sides
    if reader.peek().kind != "end":
        raise reader.unexpected("`=`, a comma or an operator")
    system = np.array(rows)
    if not np.isfinite(system).all() or not system[:, :-1].any(axis=1).all():
        raise FormulaError(f"Each equation in {quote(text)} must constrain a coefficient, with finite numbers.")
    return system[:, :-1], 0.0 - system[:, -1]


def _linear(node: Node, index: dict[str, int]) -> Floats:
    """The multiple of each coefficient in an expression, then its constant."""
    form: Floats = np.zeros(len(index) + 1)
    if node.op == "number":
        form[-1] = node.value
        return form
    if node.op == "column":
        if node.name not in index:
            raise FormulaError(f"The model has no coefficient {quote(node.name)}. {suggest(node.name, index)}")
        form[index[node.name]] = 1.0
        return form
    args = [_linear(arg, index) for arg in node.args]
    constant = [not arg[:-1].any() for arg in args]
    if node.op in ("+", "-", "neg"):
        form = OPERATORS[node.op](*args)
    elif node.op in ("*", "/") and constant[1]:
        form = OPERATORS[node.op](args[0], args[1][-1])
    elif node.op == "*" and constant[0]:
        form = args[0][-1] * args[1]
    else:
        raise FormulaError(f"{quote(node)} is not linear in the coefficients. Use sums and constant multiples.")
    return np.asarray(form)
