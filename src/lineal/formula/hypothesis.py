"""Linear hypotheses about coefficients, written as text."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable

import numpy as np

from lineal.errors import FormulaError, quote, suggest
from lineal.formula.arithmetic import ExpressionParser
from lineal.formula.design import Design
from lineal.formula.expression import Node
from lineal.kernels import Floats

_OPERATORS: dict[str, Callable[..., Floats]] = {"+": operator.add, "-": operator.sub, "neg": operator.neg}
_OPERATORS |= {"*": operator.mul, "/": operator.truediv}


def parse_hypothesis(text: str, design: Design) -> tuple[Floats, Floats]:
    """The L and c of `L coef = c`, from equations separated by commas. One without `=` equals zero.

    >>> parse_hypothesis("a = 2 * g[T.b] + 1", Design(False, 2, labels=("a", "g[T.b]", "y")))
    (array([[ 1., -2.]]), array([1.]))
    """
    reader = _reader(text, design)
    rows: list[Floats] = []
    with np.errstate(all="ignore"):
        while not rows or reader.accept(","):
            sides = [_linear(reader.arithmetic(), design)]
            while reader.accept("=", "=="):
                sides.append(_linear(reader.arithmetic(), design))
            rows += [left - right for left, right in itertools.pairwise(sides)] or sides
    if reader.peek().kind != "end":
        raise reader.unexpected("`=`, a comma or an operator")
    system = np.array(rows)
    if not np.isfinite(system).all() or not system[:, :-1].any(axis=1).all():
        raise FormulaError(f"Each equation in {quote(text)} must constrain a coefficient, with finite numbers.")
    return system[:, :-1], 0.0 - system[:, -1]


def parse_combinations(text: str, design: Design) -> list[tuple[str, Floats]]:
    """Each expression between commas, as written, with its multiple of each coefficient and then its constant."""
    reader, found = _reader(text, design), list[tuple[str, Floats]]()
    with np.errstate(all="ignore"):
        while not found or reader.accept(","):
            start, form = reader.peek(), _linear(reader.arithmetic(), design)
            written = text[start.at - (text[start.at - 1 : start.at] == "`") : reader.peek().at].strip()
            if not (np.isfinite(form).all() and form[:-1].any()):
                raise FormulaError(f"{quote(written)} must use a coefficient, with finite numbers.")
            found.append((written, form))
    if reader.sees("=", "=="):
        raise reader.error("An equation has no estimate. Subtract one side from the other, or use `test`.")
    if reader.peek().kind != "end":
        raise reader.unexpected("a comma or an operator")
    return found


def _reader(text: str, design: Design) -> ExpressionParser:
    return ExpressionParser(text, lambda name: not name.isdigit() and design.find_coefficient(name) is not None)


def _linear(node: Node, design: Design) -> Floats:
    """The multiple of each coefficient in an expression, then its constant."""
    form: Floats = np.zeros(design.width + design.intercept + 1)
    if node.op == "number":
        form[-1] = node.value
        return form
    if node.op == "column":
        if (place := design.find_coefficient(node.name)) is None:
            advice = suggest(node.name, design.coef_names)
            raise FormulaError(f"The model has no coefficient {quote(node.name)}. {advice}")
        form[place] = 1.0
        return form
    args = [_linear(arg, design) for arg in node.args]
    constant = [not arg[:-1].any() for arg in args]
    if node.op in ("+", "-", "neg"):
        form = _OPERATORS[node.op](*args)
    elif node.op in ("*", "/") and constant[1]:
        form = _OPERATORS[node.op](args[0], args[1][-1])
    elif node.op == "*" and constant[0]:
        form = args[0][-1] * args[1]
    else:
        raise FormulaError(f"{quote(node)} is not linear in the coefficients. Use sums and constant multiples.")
    return np.asarray(form)
