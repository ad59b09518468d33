"""The graph in which levels are joined by the rows that they share: its connected components, and their rank."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, jitable
from lineal.moments.pairs import Codes, Pairs
from lineal.moments.panel import Stacking


class Components(NamedTuple):
    """Those of two factors."""

    size: int
    of: dict[int, Ints]
    """For each of the two, the component of every level."""


class Graph:
    """The components of each pair of factors."""

    def __init__(self, stacking: Stacking, pairs: Pairs | None) -> None:
        self._sizes, self._found = stacking.sizes, dict[frozenset[int], Components]()
        for a, b in itertools.combinations(stacking.order, 2) if pairs else ():
            assert pairs is not None
            indptr = pairs.indptr[stacking.spans[a].start : stacking.spans[a].stop + 1]
            upper, lower = np.zeros(self._sizes[a], np.int64), np.arange(self._sizes[b])
            first, entries = stacking.spans[b].start - max(self._sizes), int(indptr[-1] - indptr[0])
            size = _connect.over(entries * 4, None, entries / 15)(indptr, pairs.indices, first, upper, lower)
            self._found[frozenset([a, b])] = Components(int(size), {a: upper, b: lower})

    def between(self, a: int, b: int) -> Components:
        """Those of two factors."""
        return self._found[frozenset([a, b])]

    def most_split(self, f: int, among: Sequence[int]) -> int:
        """The factor with which this one has the most components."""
        return max(among, key=lambda other: self.between(f, other).size)

    def rank(self, factors: Sequence[int]) -> int:
        """That of their dummies: exact for two, and each further one loses its most components with any before."""
        orders = factors, sorted(factors, key=lambda f: -self._sizes[f])  # Either can only overstate it.
        lost = (
            sum(self.between(f, self.most_split(f, one[:k])).size for k, f in enumerate(one) if k) for one in orders
        )
        return sum(self._sizes[f] for f in factors) - max(lost)

    def normalise(self, effects: list[Floats], orders: Sequence[Ints]) -> None:
        """Move effects between factors until each but the first has a zero in each component, at its first level.

        `orders` sorts the levels of those factors.
        """
        for f, order in reversed(list(enumerate(orders, 1))):
            components = self.between(f, other := self.most_split(f, range(f))).of
            references = effects[f][order[np.unique(components[f][order], return_index=True)[1]]]
            effects[f] -= references[components[f]]
            effects[other] += references[components[other]]


@jitable
def _root(parents: Ints, level: Any) -> Any:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level


@Kernel
def _connect(indptr: Ints, indices: Codes, first: int, upper: Ints, lower: Ints) -> int:
    """Union-find over the columns from `first` on, which `lower` numbers. Each row then takes a column's component."""
    count = len(lower)
    for row in range(len(upper)):
        if count == 1:
            break
        root = -1
        for e in range(indptr[row], indptr[row + 1]):
            column = int(indices[e]) - first
            if 0 <= column < len(lower):
                other = _root(lower, column)
                if root >= 0 and other != root:
                    lower[max(root, other)], count = min(root, other), count - 1
                root = other if root < 0 else min(root, other)
        upper[row] = root
    count = 0
    for column in range(len(lower)):  # A parent comes before its children.
        is_root = lower[column] == column
        lower[column] = count if is_root else lower[lower[column]]
        count += is_root
    for row in range(len(upper)):
        upper[row] = lower[upper[row]]
    return count
