"""`Rows`: any source as numeric blocks, and which of its rows are usable: not missing, weightless or infinite."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from lineal.data.faults import Fault
from lineal.errors import DataError, count, quote
from lineal.formula import Design, ModelSpec, Node, Variable
from lineal.kernels import Floats, Ints, Mask
from lineal.moments import Block, BlockSource, Columns, NotFiniteError, RowCounts, Sparse
from lineal.moments.combine import unfinite_rows
from lineal.moments.marginals import NOISE, NOISE32
from lineal.moments.moments import TOO_LARGE

S = TypeVar("S")
T = TypeVar("T")

WEIGHTS = "(weights)"
"""What weights are called when they came as a vector and not as a named column."""
EXCLUDED, WEIGHTLESS = "(excluded)", "(weightless)"
"""Among the causes for dropping a row, `where` or its being a total, and a weight of zero."""


@dataclass(frozen=True)
class Roles:
    """What a pass reads beside the predictors. Each is a column's name, or its values."""

    response: Any = None
    """The values of the responses, unless a table holds them."""
    has_response: bool = True
    weights: Any = None
    ids: Mapping[str, Any] = field(default_factory=dict)
    """The columns that put rows into clusters or groups, each under what messages call it if it is a vector."""
    carried: Sequence[str | Node] = ()
    """Variables of the model, or expressions in them, that blocks are to carry as they are."""
    as_fitted: bool = False
    """Whether only rows that meet the fit's own `where` are wanted."""
    if_present: Collection[str] = ()
    """Columns that a table may lack. The response, weights, ids or fitted `where` that need one are then left out."""
    order: Mapping[str, Any] | None = None
    """For a job that reads a table's rows in order itself, any column that gives that order."""
    fitted_ids: Mapping[str, Variable] = field(default_factory=dict)
    """What a fit knows of any `ids`, such as the order of their dates."""
    tolerant: bool = False
    """Whether blocks are to report their faults, which otherwise raise: see `data.faults`."""

    @property
    def extras(self) -> dict[str, Any]:
        """The weights, the ids and the order, where there are any."""
        given = {WEIGHTS: self.weights, **self.ids, **(self.order or {})}
        return {name: one for name, one in given.items() if one is not None}


class Rows(BlockSource):
    """A source, opened for a model."""

    design: Design | None
    """None until a first pass has found the levels."""
    spec: ModelSpec | None = None
    weights: str | None = None
    """The name of the weights, if there are any."""
    ids: tuple[str, ...] = ()
    n_responses: int = 1
    height: int | None = None
    """The number of input rows, for data in memory."""
    n_entries: int | None = None
    """The number of stored values, for a sparse matrix."""
    float32: frozenset[int] = frozenset()
    """The slots, or an array's columns, that carry the rounding noise of float32."""

    @property
    def least_width(self) -> int:
        """The number of columns, or before the levels are known, what the formula has without them."""
        return self.design.width if self.design else len(self.spec.slots) if self.spec else 0

    def coded(self, design: Design, unseen_is_missing: bool = False) -> Rows:
        """The same rows in the columns of a design whose levels are settled."""
        return self

    def with_own_indices(self) -> Rows:
        """The same rows, for work that takes a sparse matrix's indices at any size, and so needs no copy of them."""
        return self

    def noise(self, design: Design) -> Floats:
        """The relative rounding noise of each column of [1, X, y], as it is stored."""
        return np.where([False, *(one.cell[0] in self.float32 for one in design.columns), False], NOISE32, NOISE)

    def in_chunks_of(self, most: int | None) -> Rows:
        """The same rows, of which a table gives this many at a time unless the user chose a number."""
        return self

    def whole(self, complete: bool) -> Block | None:
        """All the usable rows as one block, if that needs no copy. If they are `complete`, none is screened."""
        return None

    def check_rereadable(self, job: str) -> None:
        """Raise a `DataError` now if `job`, which takes more than one pass, cannot be done."""

    def is_rereadable(self) -> bool:
        """Whether the source can give a second pass."""
        try:
            self.check_rereadable("")
        except DataError:
            return False
        return True

    def has_few_rows(self) -> bool:
        """Whether the rows are known to be fewer than the columns. A file is read only as far as it takes to tell."""
        if self.height is not None:
            return self.height < self.least_width
        heights = (block.counts.n_rows for block in self.blocks()) if self.is_rereadable() else [self.least_width]
        return all(height < self.least_width for height in itertools.accumulate(heights))

    def count_rows_first(self) -> None:
        """Call before a pass that relies on `Block.start`, which a cluster knows only after counting."""


def check_usable(counts: RowCounts | None) -> None:
    """Refuse data that has no rows, or of which every row was dropped, saying why."""
    if counts is None or not counts.n_rows:
        raise DataError("The data has no rows.")
    if not counts.n_used:
        causes = [f"{quote(name)} is missing in {rows:,}" for name, rows in Counter(counts.missing).most_common(5)]
        causes += [f"the weight is zero in {counts.n_zero_weight:,}"] * bool(counts.n_zero_weight)
        causes += [f"`where` leaves out {counts.n_excluded:,}"] * bool(counts.n_excluded)
        causes += [f"{counts.n_unseen:,} have a level that the fit did not"] * bool(counts.n_unseen)
        causes += [f"{counts.n_singletons:,} have a level that is a singleton"] * bool(counts.n_singletons)
        causes += [f"{counts.n_held_out:,} fall on the other side of the split"] * bool(counts.n_held_out)
        causes += [f"a value or a transform is not finite in {counts.n_undefined:,}"] * bool(counts.n_undefined)
        raise DataError(f"None of the {count(counts.n_rows, 'row')} is usable: {', '.join(causes)}.")


def on_blocks(prepare: Callable[[S, bool], Block], work: Callable[[Block], T], unscreened: bool) -> Callable[[S], T]:
    """`work` as a function of raw chunks. `prepare` makes a block, and is told whether it may skip screening."""

    def run(chunk: S) -> T:
        nonlocal unscreened
        if unscreened:
            try:
                return work(prepare(chunk, True))
            except NotFiniteError:
                unscreened = False  # More gaps are likely, so later chunks are screened first.
        try:
            return work(prepare(chunk, False))
        except NotFiniteError:
            raise DataError(TOO_LARGE) from None

    return run


def screen(
    dense: Columns,
    name: Callable[[int], str],
    absent: Mapping[str, Mask],
    weights: tuple[str, Floats] | None,
    locate: Callable[[int], str],
    sparse: Sparse | None = None,
    excluded: Mask | None = None,
    optional: Collection[str] = (),
    faults: list[Fault] | None = None,
) -> tuple[Ints | None, RowCounts, dict[str, Ints]]:
    """The usable rows (None if all are), the count of the others, and the `causes` of a `Block`.

    `name` names the dense columns and then the sparse ones. `absent` marks missing labels by column. A row may
    lack an `optional` column. An infinite value is an error, unless there are `faults` to add it to.
    """
    rows, columns, values = _unfinite_cells(dense, sparse)
    gaps = np.isnan(values)
    lacking = _by_column(rows[gaps], columns[gaps], name)
    lacking |= {label: np.flatnonzero(mask) for label, mask in absent.items()}
    left_out = np.zeros(dense.height, bool) if excluded is None else excluded
    n_excluded = int(np.count_nonzero(left_out))
    if weights:
        _check_weights(weights[0], weights[1] if excluded is None else np.where(excluded, 0.0, weights[1]), locate)
        lacking[weights[0]], left_out = np.flatnonzero(np.isnan(weights[1])), left_out | (weights[1] == 0)
    dropped = left_out.copy()
    for label, where in lacking.items():
        dropped[where] |= label not in optional
    n_unusable = int(np.count_nonzero(dropped))
    if len(infinite := np.flatnonzero(~gaps & ~dropped[rows])):
        if faults is None:
            first = infinite[np.argmin(rows[infinite])]
            raise DataError(_infinite(name(int(columns[first])), locate, int(rows[first])))
        for label, where in _by_column(rows[infinite], columns[infinite], name).items():
            faults.append(Fault(where, partial(_infinite, label, locate), label if label in optional else None))
            dropped[where] |= label not in optional
    causes = {label: found for label, where in lacking.items() if len(found := where[~left_out[where]])}
    missing = {label: len(where) for label, where in causes.items()}
    n_dropped, n_left = int(np.count_nonzero(dropped)), int(np.count_nonzero(left_out))
    kept = np.flatnonzero(~dropped) if n_dropped else None
    if n_left:
        causes[EXCLUDED] = np.flatnonzero(False if excluded is None else excluded)
        causes[WEIGHTLESS] = np.flatnonzero(left_out if excluded is None else left_out & ~excluded)
    counts = RowCounts(dense.height, n_unusable - n_left, n_left - n_excluded, missing, n_dropped - n_unusable)
    counts.n_excluded = n_excluded
    return kept, counts, causes


def _by_column(rows: Ints, columns: Ints, name: Callable[[int], str]) -> dict[str, Ints]:
    order = np.argsort(columns, kind="stable")
    found, starts = np.unique(columns[order], return_index=True)
    return dict(zip(map(name, found.tolist()), np.split(rows[order], starts[1:]), strict=False))


def _infinite(name: str, locate: Callable[[int], str], row: int) -> str:
    return f"{quote(name)} has an infinite value at {locate(row)}. Remove or replace it."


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


def _check_weights(name: str, weights: Floats, locate: Callable[[int], str]) -> None:
    if len(wrong := np.flatnonzero((weights < 0) | np.isinf(weights))):
        value = weights[wrong[0]]
        raise DataError(
            f"{quote(name)} has {'a negative' if value < 0 else 'an infinite'} weight, {value:g}, at "
            f"{locate(int(wrong[0]))}. Weights must be finite and not negative; 0 leaves a row out."
        )
