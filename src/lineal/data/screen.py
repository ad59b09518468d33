"""Decide which rows are usable: drop the missing and the weightless, refuse the infinite."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from lineal.data.block import RowCounts
from lineal.errors import DataError, quote
from lineal.moments import Columns, Floats, Ints, Mask, Sparse
from lineal.moments.combine import unfinite_rows

Locate = Callable[[int], str]


def screen(
    dense: Columns,
    name: Callable[[int], str],
    absent: Mapping[str, Mask],
    weights: tuple[str, Floats] | None,
    locate: Locate,
    sparse: Sparse | None = None,
) -> tuple[Ints | None, RowCounts]:
    """The usable rows (None if all are) and the count of the others.

    `name` names the dense columns and then the sparse ones. `absent` marks missing labels by column.
    """
    rows, columns, values = _unfinite_cells(dense, sparse)
    gaps = np.isnan(values)
    lacking = {name(j): rows[gaps & (columns == j)] for j in np.unique(columns[gaps]).tolist()}
    lacking |= {label: np.flatnonzero(mask) for label, mask in absent.items()}
    weightless = np.zeros(dense.height, bool)
    if weights:
        _check_weights(*weights, locate)
        lacking[weights[0]], weightless = np.flatnonzero(np.isnan(weights[1])), weights[1] == 0
    dropped = weightless.copy()
    for where in lacking.values():
        dropped[where] = True
    if len(infinite := np.flatnonzero(~gaps & ~dropped[rows])):
        first = infinite[np.argmin(rows[infinite])]
        raise DataError(
            f"{quote(name(int(columns[first])))} has an infinite value at {locate(int(rows[first]))}. "
            "Remove or replace it."
        )
    missing = {label: found for label, where in lacking.items() if (found := int((~weightless[where]).sum()))}
    n_dropped, n_zero = int(np.count_nonzero(dropped)), int(np.count_nonzero(weightless))
    kept = np.flatnonzero(~dropped) if n_dropped else None
    return kept, RowCounts(dense.height, n_dropped - n_zero, n_zero, missing)


def all_positive(weights: Floats | None) -> bool:
    """Whether no row needs screening for its weight. An infinite one shows in the sums."""
    return weights is None or bool(weights.min(initial=1.0) > 0)


def _unfinite_cells(dense: Columns, sparse: Sparse | None) -> tuple[Ints, Ints, Floats]:
    suspects = unfinite_rows(dense)
    found = [(suspects[:0], suspects[:0], np.empty(0))]
    for at in range(0, len(suspects), step := (1 << 15) // max(dense.width, 1) + 1):
        values = dense.take(suspects[at : at + step]).to_array()
        rows, columns = np.nonzero(~np.isfinite(values))
        found.append((suspects[at + rows], columns, values[rows, columns]))
    if sparse and len(entries := np.flatnonzero(~np.isfinite(sparse.values))):
        rows = np.searchsorted(sparse.indptr, entries, side="right") - 1
        found.append((rows, dense.width + sparse.indices[entries], sparse.values[entries]))
    rows, columns, values = map(np.concatenate, zip(*found, strict=True))
    return rows, columns, values


def _check_weights(name: str, weights: Floats, locate: Locate) -> None:
    if len(wrong := np.flatnonzero((weights < 0) | np.isinf(weights))):
        value = weights[wrong[0]]
        raise DataError(
            f"{quote(name)} has {'a negative' if value < 0 else 'an infinite'} weight, {value:g}, at "
            f"{locate(int(wrong[0]))}. Weights must be finite and not negative; 0 leaves a row out."
        )
