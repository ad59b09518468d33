"""Sums of scores by cluster, which merge across blocks by label. Those of sparse columns stay sparse."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lineal.inference.whitening import Whitening
from lineal.kernels import Floats, Ints, Mask, add_pairs
from lineal.moments import Block, BlockSource, Columns, Labels, RowCounts, Sparse
from lineal.moments.combine import sum_groups
from lineal.moments.labels import Ids, distinct_integers
from lineal.moments.panel import PanelSums, Stacking

_MANY_CLUSTERS, _MOST_COLUMNS = 20_000, 30


@dataclass
class ClusterSums:
    """Sums of scale * [1, X - shift] in each cell: a cluster, or with two clusterings a pair of them.

    Parts are pooled only once the later ones outgrow the first, which keeps time and memory linear.
    """

    n_obs: int
    shift: Floats
    parts: list[list[Block]]
    """Each is a block with a row for each cell, and in extended precision a second with what rounding left over."""

    @staticmethod
    def of(block: Block, whitening: Whitening, scale: Floats) -> ClusterSums:
        """Those of one block."""
        (dense, sparse), shift = block.predictor_places(), np.zeros(block.width)
        extended = whitening.is_delicate(block)
        shift[dense - 1] = 0.0 if extended else whitening.centre[dense - 1]
        sums = _collapse(block, np.append(shift[dense - 1], 0.0), scale, slice(-1), extended)
        places = np.concatenate([[0], dense, sparse])
        return ClusterSums(block.height, shift, [[replace(one, places=places) for one in sums]])

    def __add__(self, other: ClusterSums) -> ClusterSums:
        parts = self.parts + other.parts
        if sum(part[0].height for part in parts[1:]) > 4 * parts[0][0].height:
            parts = [_pool(parts, range(len(parts[0][0].ids)))]
        return ClusterSums(self.n_obs + other.n_obs, self.shift, parts)

    def cross(self, ways: Sequence[int], whitening: Whitening) -> tuple[int, Floats]:
        """How many cells these clusterings make, and the sum of the outer products of their whitened sums."""
        sums, total = _pool(self.parts, ways), np.zeros((whitening.rank, whitening.rank))
        for white in self._whitened(sums, whitening):
            total += white.T @ white
        return sums[0].height, total

    def whitened(self, whitening: Whitening) -> tuple[Ids, Floats]:
        """The labels of the first clustering, and the whitened sums of each."""
        sums = _pool(self.parts, [0])
        return sums[0].ids[0].values(), np.vstack(list(self._whitened(sums, whitening)))

    def _whitened(self, sums: list[Block], whitening: Whitening) -> Iterator[Floats]:
        whitening = whitening.of_sums(self.shift, len(sums) == 2)
        for pieces in zip(*map(whitening.pieces, sums), strict=True):
            yield np.sum([piece for _, piece in pieces], axis=0)


def sum_by_cluster(rows: BlockSource, whitening: Whitening, scale: Callable[[Block], Floats]) -> ClusterSums:
    """One pass. Many clusters that all blocks number alike share one table, as each block would nearly fill its own."""
    labels = rows.id_labels[0] if len(rows.id_labels) == 1 else ()
    if len(labels) < _MANY_CLUSTERS or whitening.delicate or len(whitening.centre) > _MOST_COLUMNS:
        sums = rows.map_merge(lambda block: ClusterSums.of(block, whitening, scale(block)), unscreened=True)
        assert sums is not None
        return sums
    stacking = Stacking((len(labels),))

    def work(block: Block) -> tuple[PanelSums, Mask]:
        present, codes = np.zeros(len(labels), bool), block.ids[0].codes
        present[codes] = True
        return PanelSums(stacking, replace(block, weights=scale(block), absorbed=[codes])), present

    found = rows.map_merge(work, add_pairs, unscreened=True)
    assert found is not None
    table, used = found[0].settled(), np.flatnonzero(found[1])
    columns = Columns([table.sums[:, : len(table.shift)]], len(labels))
    cells = Block(columns, None, 0, None, 0, RowCounts(len(labels)), ids=[Labels(labels, np.arange(len(labels)))])
    return ClusterSums(table.n_obs, table.shift[:-1], [[cells if len(used) == len(labels) else cells.take(used)]])


def _distinct(ways: Sequence[Labels]) -> tuple[list[Labels], Ints]:
    """The cells that occur, and each row's index among them."""
    size = len(ways[-1].labels)
    joint, codes = distinct_integers(ways[0].codes * size + ways[1].codes if len(ways) == 2 else ways[0].codes)
    split = np.divmod(joint, max(size, 1)) if len(ways) == 2 else [joint]
    return [Labels(way.labels, cell) for way, cell in zip(ways, split, strict=True)], codes


def _collapse(block: Block, shift: Floats, scale: Floats, wanted: slice, extended: bool) -> list[Block]:
    """By cell, the sums of scale times the `wanted` ones of [1, dense columns - shift], and times the sparse ones."""
    cells, codes = _distinct(block.ids)
    height = len(cells[0].codes)
    dense = sum_groups(block.dense, shift, scale, codes, height, extended=extended)[:, :, wanted]
    sums = [
        Block(Columns([one], height), None, 0, None, 0, RowCounts(height), None, block.places, cells) for one in dense
    ]
    if sparse := block.sparse:
        rows, width = sparse.row_of_entries(), sparse.width
        pairs, entries = distinct_integers(codes[rows] * width + sparse.indices)
        column = Columns([sparse.values], len(rows))
        values = sum_groups(column, np.zeros(1), scale[rows], entries, len(pairs), extended=extended)[:, :, 1]
        indptr = np.searchsorted(pairs, np.arange(height + 1) * width)
        for one, part in zip(sums, values, strict=True):
            one.sparse = Sparse(indptr, pairs % width, part.copy(), width)
    return sums


def _pool(parts: list[list[Block]], ways: Sequence[int]) -> list[Block]:
    blocks, first = [block for part in parts for block in part], parts[0][0]
    if len(parts) == 1 and len(ways) == len(first.ids):
        return blocks
    dense = np.vstack([block.dense.parts[0] for block in blocks])
    joined = replace(
        first,
        dense=Columns([dense], len(dense)),
        sparse=first.sparse and Sparse.stacked([block.sparse for block in blocks if block.sparse]),
        ids=[Labels.joined([block.ids[way] for block in blocks]) for way in ways],
    )
    return _collapse(joined, np.zeros(dense.shape[1]), np.ones(len(dense)), slice(1, None), len(parts[0]) == 2)
