"""Turn `center`, `scale`, `poly`, splines and `cut` into arithmetic, with constants learned from the rows in use."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from lineal.errors import DataError, FormulaError, count, quote
from lineal.formula.expression import CONDITIONS, LEARNED, Node, Pieces, apply, product
from lineal.formula.factors import Factor
from lineal.formula.splines import b_splines, intervals, natural_splines
from lineal.limits import MAX_KNOTS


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


class Quantiles(NamedTuple):
    """Those of an expression's values, or of the ones between two limits."""

    node: Node
    shares: tuple[float, ...]
    limits: tuple[float, float] = (-math.inf, math.inf)


class Measurer(Protocol):
    """Passes over the rows in use. Each serves all the expressions at once."""

    def variations(self, nodes: list[Node]) -> list[Variation]: ...

    def quantiles(self, wanted: list[Quantiles]) -> list[list[float]]: ...


class _UnmeasuredError(Exception):
    """These must be measured before a factor can be written out."""


def needs_rows(factor: Factor) -> bool:
    """Whether the factor has constants to learn."""
    try:
        _Learner().basis(factor)
    except _UnmeasuredError:
        return True
    return False


def learn(factors: Sequence[Factor], measurer: Measurer) -> dict[Factor, Basis]:
    """The columns of each factor that is computed. That of `cut` numbers its intervals, and has all their names."""
    learner, done = _Learner(), dict[Factor, Basis]()
    while True:
        wanted: dict[Node | Quantiles, None] = {}
        for factor in factors:
            if factor not in done:
                try:
                    done[factor] = learner.basis(factor)
                except _UnmeasuredError as pending:
                    wanted.update(dict.fromkeys(pending.args))
        if not wanted:
            return done
        if nodes := [one for one in wanted if isinstance(one, Node)]:
            learner.known.update(zip(nodes, measurer.variations(nodes), strict=True))
        if ranks := [one for one in wanted if isinstance(one, Quantiles)]:
            learner.quantiles.update(zip(ranks, measurer.quantiles(ranks), strict=True))


class _Learner:
    def __init__(self) -> None:
        self.known: dict[Node, Variation] = {}
        self.quantiles: dict[Quantiles, list[float]] = {}

    def _measured(self, *nodes: Node) -> list[Variation]:
        if any(node not in self.known for node in nodes):
            raise _UnmeasuredError(*nodes)
        return [self.known[node] for node in nodes]

    def _ranked(self, wanted: Quantiles) -> list[float]:
        if wanted not in self.quantiles:
            raise _UnmeasuredError(wanted)
        return self.quantiles[wanted]

    def basis(self, factor: Factor) -> Basis:
        node, nodes, raw = self._lower(factor.node), list[Node](), factor.options.get("raw", False)
        if factor.call == "cut":
            return self._intervals(node, factor)
        if raw:
            nodes = [node, *(apply("**", node, k) for k in range(2, factor.options["degree"] + 1))]
        elif factor.call == "poly":
            nodes = self._orthogonal(node, factor)
        elif factor.call in ("bs", "ns"):
            nodes = [Node("piecewise", (node,), pieces=pieces) for pieces in self._splines(node, factor)]
        if nodes:
            return Basis(tuple(f"{factor.name}[{k + (not raw)}]" for k in range(len(nodes))), tuple(nodes))
        offset = 0.0
        if factor.node.op in LEARNED:
            centred, unit = node.args if node.op == "/" else (node, Node("number", value=1.0))
            offset = abs(centred.args[1].value / unit.value)
        return Basis((factor.name,), (node,), offset)

    def _splines(self, node: Node, factor: Factor) -> list[Pieces]:
        options, name = factor.options, quote(factor.name)
        degree, intercept = options.get("degree", 3), options.get("intercept", False)
        least = (degree if factor.call == "bs" else 1) + intercept
        if (inner := options.get("df", least) - least) < 0:
            raise FormulaError(f"{name} has {least} columns even without knots. Raise `df` to at least that.")
        knots, ends = options.get("knots", []), sorted(options.get("Boundary.knots", ()))
        if ends and (len(ends) != 2 or not math.isfinite(sum(ends))):
            raise FormulaError(f"The boundary knots of {name} must be two finite numbers.")
        if inner or not ends:
            shares = tuple(np.linspace(0, 1, inner + 2).tolist())
            low, *middle, high = self._ranked(Quantiles(node, shares, *[(ends[0], ends[1])] if ends else []))
            ends = ends or [low, high]
            knots = knots or _off_the_ends(middle, ends)
        if ends[0] == ends[1] or (inner and not all(ends[0] < knot < ends[1] for knot in knots)):
            raise DataError(f"{name} needs more distinct values of {quote(factor.node)}. Lower `df`, or give `knots`.")
        if not all(ends[0] < knot < ends[1] for knot in knots):
            raise DataError(f"The knots of {name} must lie between its ends, {ends[0]:g} and {ends[1]:g}. Move them.")
        if any(abs(math.log10(b - a)) * degree > 280 for a, b in itertools.pairwise(sorted({*knots, *ends}))):
            raise DataError(f"The knots of {name} are too far apart or too close for float64. Rescale the column.")
        if factor.call == "bs":
            return b_splines(knots, ends, degree, intercept)
        return natural_splines(knots, ends, intercept)

    def _intervals(self, node: Node, factor: Factor) -> Basis:
        options, name, breaks = factor.options, quote(factor.name), sorted(factor.options["breaks"])
        if len(breaks) == 1 and breaks[0] in range(2, MAX_KNOTS):
            low, high = self._ranked(Quantiles(node, (0.0, 1.0)))
            if low == high:
                raise DataError(f"{name} is undefined, as {quote(factor.node)} never varies. Remove the term.")
            margin = (high - low) / 1000
            breaks = [low - margin, *np.linspace(low, high, int(breaks[0]) + 1)[1:-1].tolist(), high + margin]
        if len(set(breaks)) < max(len(breaks), 2):
            raise FormulaError(f"{name} needs a number of intervals from 2 up, or two or more distinct breaks.")
        pieces, names = intervals(breaks, options.get("right", True), options.get("include.lowest", False))
        if not len(set(labels := options.get("labels", names))) == len(labels) == len(names):
            raise FormulaError(f"{name} has {count(len(names), 'interval')}. Give a distinct label for each.")
        return Basis(tuple(labels), (Node("piecewise", (node,), pieces=pieces),))

    def _lower(self, node: Node) -> Node:
        if not node.args:
            if node.op == "text" or not math.isfinite(node.value):
                raise FormulaError(f"{quote(node)} is not a finite number. Text can only be compared, as with `==`.")
            return replace(node, name="") if node.op == "number" else node
        if node.op in CONDITIONS:
            return node
        args = tuple(map(self._lower, node.args))
        if node.op in ("pmin", "pmax"):
            return functools.reduce(functools.partial(apply, node.op), args)
        if node.op == "log" and len(args) == 2:
            return apply("/", apply("log", args[0]), apply("log", args[1]))
        if node.op not in LEARNED:
            return args[0] if node.op == "I" else replace(node, args=args)
        (found,) = self._measured(args[0])
        centred = apply("-", args[0], found.mean)
        if node.op == "center":
            return centred
        if found.squares <= 0:
            raise DataError(f"{quote(node)} is undefined, as {quote(node.args[0])} never varies. Remove the term.")
        return apply("/", centred, math.sqrt(found.squares / (found.n_obs - 1)))

    def _orthogonal(self, node: Node, factor: Factor) -> list[Node]:
        """R's orthonormal polynomials, by the Stieltjes procedure.

        Each is written as a product over its roots, the eigenvalues of the Jacobi matrix. That is stable, and
        its size grows with the degree where the three-term recurrence would grow exponentially.
        """
        degree = factor.options["degree"]
        too_few = DataError(
            f"{quote(factor.name)} needs more than {degree} distinct values of {quote(factor.node)}. Lower the degree."
        )
        (found,) = self._measured(node)
        if found.squares <= 0:
            raise too_few
        z = apply("/", apply("-", node, found.mean), math.sqrt(found.squares / found.n_obs))
        centres, norms, columns = [self._measured(z)[0].mean], [1.0], []
        for _ in range(degree):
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
        return columns


def lower(node: Node) -> Node:
    """An expression that learns nothing from the rows, as plain arithmetic."""
    try:
        return _Learner()._lower(node)
    except _UnmeasuredError:
        raise FormulaError(f"{quote(node)} cannot stand in a condition. Compare the column with a number.") from None


def _off_the_ends(knots: list[float], ends: Sequence[float]) -> list[float]:
    """Quantiles that ties put at an end move in by an eighth of the way to the next, as they do in R."""
    for end in ends:
        if others := [knot for knot in knots if knot != end]:
            moved = end + (min(others, key=lambda knot: abs(knot - end)) - end) / 8
            knots = [moved if knot == end else knot for knot in knots]
    return knots
