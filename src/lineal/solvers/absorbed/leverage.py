"""Each row's leverage in the regression on the dummy columns alone."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from lineal.kernels import Floats, Ints, Kernel
from lineal.moments import Block
from lineal.moments.pairs import Codes
from lineal.solvers.absorbed.system import LevelSystem


class Leverage:
    """w / W + w (d - m)' L^- (d - m), for a row's other dummies d, and their mean m in its first factor's level."""

    def __init__(self, system: LevelSystem) -> None:
        self._stacking, self._pairs, self._weights = system.stacking, system.pairs, system.weights
        self._inverse, self._centres = system.inverse if system.size else np.empty((0, 0)), np.zeros(system.first)
        entries = int(system.pairs.indptr[system.first])
        _centre.over(entries * 8, None, 1 + entries / 2)(*self._pairs, self._weights, self._inverse, self._centres)

    def __call__(self, block: Block) -> Block:
        codes, out = self._stacking.codes(block), np.empty(block.height)
        kernel = _measure.over(codes.size * 4, None, 1 + codes.size / 2)
        kernel(*self._pairs, self._weights, self._inverse, self._centres, codes, out)
        return replace(block, leverage=out if block.weights is None else out * block.weights)


@Kernel
def _centre(indptr: Ints, indices: Codes, values: Any, weights: Floats, inverse: Floats, centres: Floats) -> None:
    for level in range(len(centres)):
        for a in range(indptr[level], indptr[level + 1]):
            total = 0.0
            for b in range(indptr[level], indptr[level + 1]):
                total += inverse[indices[a], indices[b]] * values[b]
            centres[level] += total * values[a] / weights[level] ** 2


@Kernel
def _measure(
    indptr: Ints,
    indices: Codes,
    values: Any,
    weights: Floats,
    inverse: Floats,
    centres: Floats,
    codes: Codes,
    out: Floats,
) -> None:
    for r in range(len(out)):
        level = np.int64(codes[0, r])
        out[r] = 1.0 / weights[level] + centres[level]
        for f in range(1, len(codes)):
            row = inverse[codes[f, r] - len(centres)]
            for g in range(1, len(codes)):
                out[r] += row[codes[g, r] - len(centres)]
            for e in range(indptr[level], indptr[level + 1]):
                out[r] -= 2 * row[indices[e]] * values[e] / weights[level]
