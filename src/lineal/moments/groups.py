"""Sums of columns within groups of rows."""

from __future__ import annotations

import numpy as np

from lineal.moments.columns import NO_ENTRIES, TILE, Columns, Sparse, aligned, load
from lineal.moments.extended import Floats, Ints
from lineal.moments.jit import Kernel


@Kernel
def _sum_groups(
    layout: Ints,
    rows: Ints,
    shift: Floats,
    indptr: Ints,
    indices: Ints,
    values: Floats,
    scale: Floats,
    codes: Ints,
    out: Floats,
) -> None:
    width = len(layout)
    tile = aligned(1, width)[0]
    for start in range(0, len(codes), TILE):
        count = min(TILE, len(codes) - start)
        for j in range(width):
            load(layout, j, rows, start, count, shift[j], tile[j])
        for r in range(count):
            group, factor = np.uint64(codes[start + r]), scale[start + r]
            out[group, 0] += factor
            for j in range(width):
                out[group, j + 1] += factor * tile[j, r]
            if len(indptr):
                for a in range(indptr[start + r], indptr[start + r + 1]):
                    out[group, width + 1 + indices[a]] += factor * values[a]


def sum_groups(dense: Columns, sparse: Sparse | None, shift: Floats, scale: Floats, codes: Ints, groups: int) -> Floats:
    """For each group, the sum of `scale * [1, columns - shift]` over its rows."""
    indptr, indices, values, width = sparse or NO_ENTRIES
    out = np.zeros((groups, 1 + dense.width + width))
    kernel = _sum_groups.sized((dense.height * (dense.width + 2) + len(values)) * 5e-7)
    kernel(dense.layout(), dense.rows, shift, indptr, indices, values, scale, codes, out)
    out[:, 1 + dense.width :] -= out[:, :1] * shift[dense.width :]
    return out
