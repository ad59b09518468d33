"""Turn `center`, `scale` and `poly` into plain arithmetic, with constants learned from the rows in use."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.errors import DataError, quote
from lineal.formula.expression import LEARNED, Node, apply, product
from lineal.formula.parse import Factor


class Variation(NamedTuple):
    """An expression's row count, mean and sum of squares about that mean."""

    n_obs: int
    mean: float
    squares: float


@dataclass(frozen=True)
class Basis:
    """The numeric columns of a factor."""

    names: tuple[str, ...]
    nodes: tuple[Node, ...]
    offset: float = 0.0
    """The mean that centring removed, in the new units. Its rounding noise stays behind."""


class _UnmeasuredError(Exception):
    """These expressions must be measured before a factor can be written out."""


def needs_rows(factor: Factor) -> bool:
    """Whether the factor has constants to learn."""
    return (factor.degree > 0 and not factor.raw) or any(node.op in LEARNED for node in factor.node.walk())


def learn(factors: Sequence[Factor], measure: Callable[[list[Node]], list[Variation]]) -> dict[Factor, Basis]:
    """The columns of each numeric factor. Each call of `measure` is a pass that serves all factors at once."""
    learner, done = _Learner(), dict[Factor, Basis]()
    while True:
        wanted: dict[Node, None] = {}
        for factor in factors:
            if factor not in done:
                try:
                    done[factor] = learner.basis(factor)
                except _UnmeasuredError as pending:
                    wanted.update(dict.fromkeys(pending.args))
        if not wanted:
            return done
        learner.known.update(zip(wanted, measure(list(wanted)), strict=True))


class _Learner:
    def __init__(self) -> None:
        self.known: dict[Node, Variation] = {}

    def _measured(self, *nodes: Node) -> list[Variation]:
        if any(node not in self.known for node in nodes):
            raise _UnmeasuredError(*nodes)
        return [self.known[node] for node in nodes]

    def basis(self, factor: Factor) -> Basis:
        node = self._lower(factor.node)
        if factor.raw:
            powers = [node, *(apply("**", node, k) for k in range(2, factor.degree + 1))]
            return Basis(tuple(f"{factor.name}[{k}]" for k in range(factor.degree)), tuple(powers))
        if factor.degree:
            names = tuple(f"{factor.name}[{k + 1}]" for k in range(factor.degree))
            return Basis(names, self._orthogonal(node, factor))
        offset = 0.0
        if factor.node.op in LEARNED:
            centred, unit = node.args if node.op == "/" else (node, Node("number", value=1.0))
            offset = abs(centred.args[1].value / unit.value)
        return Basis((factor.name,), (node,), offset)

    def _lower(self, node: Node) -> Node:
        if not node.args:
            return node
        args = tuple(map(self._lower, node.args))
        if node.op not in LEARNED:
            return args[0] if node.op == "I" else Node(node.op, args)
        (found,) = self._measured(args[0])
        centred = apply("-", args[0], found.mean)
        if node.op == "center":
            return centred
        if found.squares <= 0:
            raise DataError(f"{quote(node)} is undefined, as {quote(node.args[0])} never varies. Remove the term.")
        return apply("/", centred, math.sqrt(found.squares / (found.n_obs - 1)))

    def _orthogonal(self, node: Node, factor: Factor) -> tuple[Node, ...]:
        """R's orthonormal polynomials, by the Stieltjes procedure.

        Each is written as a product over its roots, the eigenvalues of the Jacobi matrix. That is stable, and
        its size grows with the degree where the three-term recurrence would grow exponentially.
        """
        too_few = DataError(
            f"{quote(factor.name)} needs more than {factor.degree} distinct values of {quote(factor.node)}. "
            "Lower the degree."
        )
        (found,) = self._measured(node)
        if found.squares <= 0:
            raise too_few
        z = apply("/", apply("-", node, found.mean), math.sqrt(found.squares / found.n_obs))
        centres, norms, columns = [self._measured(z)[0].mean], [1.0], []
        for _ in range(factor.degree):
            links = np.sqrt(np.divide(norms[1:], norms[:-1]))
            roots = np.linalg.eigvalsh(np.diag(centres) + np.diag(links, -1))
            monic = product([apply("-", z, float(root)) for root in roots])
            square = apply("**", monic, 2)
            norm, moment = (s.mean for s in self._measured(square, apply("*", square, z)))
            if norm <= 1e-20 * norms[-1]:
                raise too_few
            centres.append(moment / norm)
            norms.append(norm)
            columns.append(apply("/", monic, math.sqrt(norm * found.n_obs)))
        return tuple(columns)
