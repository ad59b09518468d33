"""Sums of scores by cluster, which merge across blocks by label."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.inference.whitening import Whitening
from lineal.kernels import Floats, Ints
from lineal.moments import Block, Columns, Labels
from lineal.moments.block import distinct_integers
from lineal.moments.combine import sum_groups


class _CellSums(NamedTuple):
    """A row of sums for each cell: a cluster, or with two clusterings a pair of them."""

    cells: Sequence[Labels]
    sums: Floats


@dataclass
class ClusterSums:
    """Parts are pooled only once the later ones outgrow the first, which keeps time and memory linear."""

    n_obs: int
    parts: list[_CellSums]

    @staticmethod
    def of(block: Block, whitening: Whitening, scale: Floats) -> ClusterSums:
        """The sums of scale * q in one block."""
        cells, codes = _distinct(block.ids)
        return ClusterSums(
            block.height, [_CellSums(cells, whitening.group_sums(block, scale, codes, len(cells[0].codes)))]
        )

    def __add__(self, other: ClusterSums) -> ClusterSums:
        parts = self.parts + other.parts
        later = sum(len(part.sums) for part in parts[1:])
        return ClusterSums(self.n_obs + other.n_obs, [_pool(parts)] if later > 4 * len(parts[0].sums) else parts)

    def by(self, way: int | None) -> Floats:
        """A row for each cluster of one clustering, or for each cell."""
        if len(self.parts) > 1:
            self.parts = [_pool(self.parts)]
        cells, sums = self.parts[0]
        return sums if way is None or len(cells) == 1 else _collapse([cells[way]], sums).sums


def _distinct(ways: Sequence[Labels]) -> tuple[list[Labels], Ints]:
    """The cells that occur, and each row's index among them."""
    size = len(ways[-1].labels)
    joint, codes = distinct_integers(ways[0].codes * size + ways[1].codes if len(ways) == 2 else ways[0].codes)
    split = np.divmod(joint, max(size, 1)) if len(ways) == 2 else [joint]
    return [Labels(way.labels, cell) for way, cell in zip(ways, split, strict=True)], codes


def _collapse(ways: Sequence[Labels], sums: Floats) -> _CellSums:
    cells, codes = _distinct(ways)
    columns, shift = Columns([sums], len(sums)), np.zeros(sums.shape[1])
    return _CellSums(cells, sum_groups(columns, None, shift, np.ones(len(sums)), codes, len(cells[0].codes))[:, 1:])


def _pool(parts: list[_CellSums]) -> _CellSums:
    ways = [Labels.joined(pieces) for pieces in zip(*(part.cells for part in parts), strict=True)]
    return _collapse(ways, np.vstack([part.sums for part in parts]))
