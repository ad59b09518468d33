"""A linear combination of design columns as a polynomial, centred so that float64 can evaluate it.

A fit to a cubic in the year has terms of many millions that cancel. In powers of (year - 2010) nothing does. The
coefficients are moved to that form in rational arithmetic, and rounded once.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from lineal.formula import Design, Level, Node
from lineal.formula.evaluate import powers
from lineal.kernels import Floats
from lineal.moments import Moments

Monomial: TypeAlias = tuple[tuple[Node, int], ...]
"""A product of powers of centred expressions."""
Lookup: TypeAlias = dict[tuple[Level, ...], Fraction]
"""A coefficient for each combination of levels. Absent ones are zero."""
Polynomial: TypeAlias = dict[tuple[Monomial, tuple[int, ...]], Lookup]
"""The coefficients of each monomial, by the categorical operands that they depend on."""

_TOLERABLE = 3.0
"""The decimal digits that cancellation may cost before an expression is centred."""


def choose_centres(design: Design, moments: Moments) -> dict[Node, float]:
    """A round number near the mean, for each column whose offset dwarfs its spread."""
    slots, cross = list(design.by_name.slots), moments.cross
    degrees: Counter[Node] = Counter()
    for slot in slots:
        degrees |= powers(slot.node)
    columns = defaultdict(list)
    for k, column in enumerate(design.columns):
        columns[column.cell[0]].append(k)
    centres = {}
    for number, parts in sorted(columns.items()):  # The parts of a slot, one for each level, add up to its node.
        if (node := slots[number].node) and not node.pieces and (degree := degrees.pop(node, 0)):
            mean = float(moments.mean[parts].sum())
            spread = math.sqrt(max(cross[np.ix_(parts, parts)].sum(), 0.0) / moments.weight) or 1e-9 * abs(mean)
            if mean and degree * math.log10(abs(mean) / spread) > _TOLERABLE:
                centres[node] = round(mean, -math.floor(math.log10(spread)))
    return centres


def expand(design: Design, factors: Floats, centres: Mapping[Node, float]) -> Polynomial:
    """`factors @ [1, X]`, for an extended vector of factors, in powers of each expression less its centre."""
    slots = list(design.by_name.slots)
    found: Polynomial = defaultdict(lambda: defaultdict(Fraction))
    values = {k - 1: Fraction(factors[0, k]) + Fraction(factors[1, k]) for k in np.flatnonzero(factors[0]).tolist()}
    if constant := values.pop(-1, None):
        found[(), ()][()] += constant
    cells = [(design.columns[k].cell, value) for k, value in values.items()]
    cells += [(cell, sign * values[k]) for k, cell, sign in design.coding if k in values]
    for (number, levels), value in cells:
        for monomial, multiple in _binomials(powers(slots[number].node), centres):
            found[monomial, slots[number].operands][levels] += value * multiple
    for (monomial, operands), lookup in list(found.items()):
        complete = operands and len(lookup) == math.prod(len(design.levels[f]) for f in operands)
        if complete and (shared := found.pop((monomial, ()), None)):  # The two may cancel.
            for levels in lookup:
                lookup[levels] += shared[()]
    return found


def _binomials(product: Counter[Node], centres: Mapping[Node, float]) -> Iterator[tuple[Monomial, Fraction]]:
    """The terms of a product of powers of (u + c)."""
    ordered = sorted(product.items(), key=lambda item: str(item[0]))
    for chosen in itertools.product(*(range(n + 1) if node in centres else [n] for node, n in ordered)):
        pairs = list(zip(ordered, chosen, strict=True))
        multiples = (math.comb(n, k) * Fraction(centres.get(node, 0)) ** (n - k) for (node, n), k in pairs)
        yield tuple((node, k) for (node, _), k in pairs if k), math.prod(multiples, start=Fraction(1))
