"""`Block`: consecutive usable rows as numbers, which is all that solvers and statistics see of a source."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lineal.errors import DataError, quote
from lineal.kernels import Floats, Ints, map_in_order
from lineal.kernels.threads import merge_all, rows_per_chunk
from lineal.moments.columns import Columns, Sparse
from lineal.moments.combine import combine
from lineal.moments.labels import Labels
from lineal.moments.marginals import Marginals
from lineal.moments.moments import Moments, Precision, Remainders

T = TypeVar("T")


@dataclass(slots=True)
class RowCounts:
    """What happened to the input's rows."""

    n_rows: int
    n_missing: int = 0
    n_zero_weight: int = 0
    missing: dict[str, int] = field(default_factory=dict)
    """Rows dropped, by the column that is missing in them. A row can count under several."""

    n_undefined: int = 0
    """Rows to predict in which a transform is outside its domain."""
    n_totals: int = 0
    """Rows of a file that sum other rows."""
    n_excluded: int = 0
    """Rows that do not meet the condition `where`."""
    n_unseen: int = 0
    """New rows with a level that the fit did not have."""
    n_held_out: int = 0
    """Usable rows that were set aside to judge the fit."""
    n_singletons: int = 0
    """Rows that are alone in a level of an absorbed factor, or become so once others are dropped."""
    currencies: dict[str, tuple[str, str]] = field(default_factory=dict, compare=False)
    """For a column whose first rows had no currency sign, a later sign and where it is. Other rows must agree."""

    @property
    def n_used(self) -> int:
        """The rows that remain."""
        left_out = self.n_zero_weight + self.n_totals + self.n_excluded + self.n_held_out + self.n_singletons
        return self.n_rows - self.n_missing - self.n_undefined - self.n_unseen - left_out

    def __add__(self, other: RowCounts) -> RowCounts:
        for name in self.currencies.keys() & other.currencies.keys():
            (one, here), (another, there) = self.currencies[name], other.currencies[name]
            if one != another:
                raise DataError(
                    f"Column {quote(name)} is in {quote(one)} at {here}, and in another currency, {quote(another)}, "
                    f"at {there}. Convert them all to one."
                )
        return RowCounts(
            self.n_rows + other.n_rows,
            self.n_missing + other.n_missing,
            self.n_zero_weight + other.n_zero_weight,
            dict(Counter(self.missing) + Counter(other.missing)),
            self.n_undefined + other.n_undefined,
            self.n_totals + other.n_totals,
            self.n_excluded + other.n_excluded,
            self.n_unseen + other.n_unseen,
            self.n_held_out + other.n_held_out,
            self.n_singletons + other.n_singletons,
            other.currencies | self.currencies,
        )


@dataclass(slots=True)
class Block:
    """Rows of predictors X and responses Y, with the columns that are carried beside them.

    Predictors are stored as dense or sparse columns. Every method takes and gives them in the order of X.
    """

    dense: Columns
    """The dense predictors and then, as one part, any responses."""
    sparse: Sparse | None
    n_responses: int
    weights: Floats | None
    start: int
    """How many input rows come before this block."""
    counts: RowCounts
    kept: Ints | None = None
    """Which of the block's input rows these are, if not all."""
    places: Ints | None = None
    """The place in X of each dense predictor and then each sparse one, unless they stand in that order."""
    ids: Sequence[Labels] = ()
    """The columns that put rows into clusters or groups."""
    carried: Sequence[NDArray[Any]] = ()
    """Other columns that a pass asked for: numbers as they are, and levels by their place in the design."""
    columns: Sequence[Any] = ()
    """While levels are being discovered, what each column of X stands for."""
    levels: Collection[Hashable] = ()
    """While levels are being discovered, those that were met, in dropped rows too."""
    offset: Floats | None = None
    """What predictions get on top of X b. It has been taken off the response."""
    remainders: Remainders | None = None
    absorbed: Sequence[Ints] = ()
    """Each row's level in each absorbed factor."""
    effects: Floats | None = None
    """The part of `offset` that fixed effects make up."""
    strays: Floats | None = None
    """What fixed effects add to a combination of [1, X] that vanishes in every row that the fit can estimate."""
    leverage: Floats | None = None
    """What each row owes to absorbed effects, where a pass asked for it."""
    causes: Mapping[str, Ints] = field(default_factory=dict)
    """The input rows that lack each column, and those that are left out for other reasons: see `data.rows`."""
    input_ids: Sequence[Labels] = ()
    """The ids of all the input rows, usable or not."""

    @property
    def height(self) -> int:
        """The number of usable rows."""
        return self.dense.height

    @property
    def width(self) -> int:
        """The number of columns in X."""
        return self.dense.width - self.n_responses + (self.sparse.width if self.sparse else 0)

    @property
    def responses(self) -> Floats:
        """A copy of Y."""
        return Columns(self.dense.parts[-1:], self.height, self.dense.rows).to_array()

    @property
    def y(self) -> Floats:
        """The first response."""
        return self.responses[:, 0]

    @property
    def observed(self) -> Floats:
        """The first response with any offset put back."""
        return self.y if self.offset is None else self.y + self.offset

    @property
    def positions(self) -> Ints:
        """Each row's number in the whole input."""
        return self.start + (np.arange(self.height) if self.kept is None else self.kept)

    def predictor_places(self) -> tuple[Ints, Ints]:
        """The places in [1, X] of the dense predictors, and of the sparse ones."""
        places, dense = 1 + (np.arange(self.width) if self.places is None else self.places), self._n_dense
        return places[:dense], places[dense:]

    def take(self, rows: Ints) -> Block:
        """These rows only. Dense values are not copied."""
        return replace(
            self,
            dense=self.dense.take(rows),
            sparse=self.sparse and self.sparse.take(rows),
            weights=None if self.weights is None else self.weights[rows],
            kept=rows if self.kept is None else self.kept[rows],
            offset=None if self.offset is None else self.offset[rows],
            ids=[labels.take(rows) for labels in self.ids],
            carried=[values[rows] for values in self.carried],
            absorbed=[codes[rows] for codes in self.absorbed],
            effects=None if self.effects is None else self.effects[rows],
            strays=None if self.strays is None else self.strays[rows],
            leverage=None if self.leverage is None else self.leverage[rows],
        )

    def split(self, most: int) -> Iterator[tuple[slice, Block]]:
        """Consecutive pieces of at most this many rows, each with its place in the block."""
        if self.height <= most:
            yield slice(None), self
            return
        for start in range(0, self.height, most):
            rows = slice(start, min(start + most, self.height))
            piece = replace(self, sparse=None).take(np.arange(rows.start, rows.stop))
            piece.sparse = self.sparse and self.sparse.between(rows.start, rows.stop)
            if not (len(self.dense.rows) or self.remainders):  # Plain slices load faster than gathered rows.
                piece.dense = Columns([part[rows] for part in self.dense.parts], piece.height)
            yield rows, piece

    def with_responses(self, responses: Floats) -> Block:
        """The same X, and as Y the rows of this array."""
        parts = [*self.dense.parts[:-1], (self.spread(responses) if len(self.dense.rows) else responses).T]
        return replace(self, dense=Columns(parts, self.height, self.dense.rows), n_responses=len(responses))

    def moments(self, precision: Precision = "extended", weights: Floats | None = None) -> Moments:
        """The moments of [X, Y], under the block's weights or the ones given."""
        given = self.weights if weights is None else weights
        moments = Moments.of(self.dense, self.sparse, given, precision, self.remainders)
        if weights is None and self.weights is not None:
            moments.log_weight = float(np.log(self.weights).sum())
        return moments if self._is_in_order else moments.select(np.argsort(self._order()))

    def marginals(self) -> Marginals:
        """The means and variances of [X, Y]."""
        found = Marginals.of_columns(self.dense, self.sparse, self.weights)
        if self._is_in_order:
            return found
        back = np.argsort(self._order(), kind="stable")  # Which is quick on long runs.
        return replace(found, mean=found.mean[back], variance=found.variance[back])

    def combine(self, factors: Floats) -> Floats:
        """`factors @ [1, X].T`, or `factors @ [1, X, Y].T`, for extended factors with a row for each output."""
        if self.n_responses and factors.shape[2] == self.width + 1:
            factors = np.concatenate([factors, np.zeros((*factors.shape[:2], self.n_responses))], axis=2)
        if not self._is_in_order:
            factors = factors[:, :, np.concatenate([[0], self._order() + 1])]
        dense = self.dense
        if self.remainders and (lost := self.remainders()):
            factors = np.insert(factors, [1 + dense.width] * len(lost), factors[:, :, [k + 1 for k in lost]], axis=2)
            dense = dense.beside(list(lost.values()))
        return combine(dense, self.sparse, factors)

    def products(self, centre: Floats, matrix: Floats, most: int) -> Iterator[tuple[slice, Floats]]:
        """`[1, X - centre] @ matrix` in float64, for each piece of at most this many rows."""
        (centre, matrix), dense = self._as_stored(centre, matrix), self.dense.width
        constant = matrix[0] - centre[dense:] @ matrix[dense + 1 :]
        for rows, piece in self.split(most):
            product = (matrix[1 : dense + 1].T @ piece.dense.transposed(centre)).T
            product += constant
            if piece.sparse:
                product += piece.sparse.times(matrix[dense + 1 :])
            yield rows, product

    def matrix(self) -> Floats:
        """A dense copy of X."""
        stored = self.dense.to_array()[:, : self._n_dense]
        if self.sparse:
            indicators = np.zeros((self.height, self.sparse.width))
            np.add.at(indicators, (self.sparse.row_of_entries(), self.sparse.indices), self.sparse.values)
            stored = np.hstack([stored, indicators])
        return stored if self.places is None else stored[:, np.argsort(self.places)]

    def predictors(self) -> Any:
        """X, to be read only: a CSR array if any column is sparse, and the caller's own array if that is all of it."""
        if not self.sparse:
            whole = len(self.dense.parts) == 2 and self.dense.parts[0].ndim == 2 and not len(self.dense.rows)
            return self.dense.parts[0] if whole and self.places is None else self.matrix()
        from scipy import sparse

        x = self.sparse.to_scipy()
        if self._n_dense:
            x = sparse.hstack([sparse.csr_array(self.dense.to_array()[:, : self._n_dense]), x], format="csr")
        if not (x.has_canonical_format and x.data.all()):
            x = x.copy()
            x.sum_duplicates()
            x.eliminate_zeros()
        return x if self.places is None else x[:, np.argsort(self.places)]

    def spread(self, values: Floats) -> Floats:
        """Values for the usable rows, along the last axis, laid out over all input rows with NaN between."""
        if self.kept is None:
            return values
        out = np.full((*values.shape[:-1], self.counts.n_rows), np.nan)
        out[..., self.kept] = values
        return out

    @property
    def _n_dense(self) -> int:
        return self.dense.width - self.n_responses

    @property
    def _is_in_order(self) -> bool:
        return self.places is None and not (self.sparse and self.n_responses)

    def _order(self) -> Ints:
        """The place in [X, Y] of each stored column."""
        dense, sparse = self.predictor_places()
        return np.concatenate([dense - 1, self.width + np.arange(self.n_responses), sparse - 1])

    def _as_stored(self, centre: Floats, matrix: Floats) -> tuple[Floats, Floats]:
        if self.places is None and not self.n_responses:
            return centre, matrix
        order, zeros = self._order(), np.zeros((self.n_responses, matrix.shape[1]))
        return np.append(centre, [0.0] * self.n_responses)[order], np.vstack([matrix, zeros])[np.append(0, order + 1)]


class BlockSource(ABC):
    """Blocks that can be passed over. `work` runs in threads or on a cluster, so it must not change shared state.

    With `unscreened=True`, `work` may first get a block in which NaN and infinity were not looked for. It must then
    raise `NotFiniteError`, as `Block.moments` and `Block.combine` do, and gets the screened block. That saves a pass.
    """

    @property
    def id_labels(self) -> Sequence[Any]:
        """The labels of each column of ids, if every block lists the same."""
        return ()

    @abstractmethod
    def map(self, work: Callable[[Block], T], *, unscreened: bool = False) -> Iterator[T]:
        """One pass that yields the result of each block, in order."""

    def map_merge(
        self, work: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, unscreened: bool = False
    ) -> T | None:
        """One pass that merges the results in order. None if there are no blocks."""
        return merge_all(self.map(work, unscreened=unscreened), merge)

    def blocks(self) -> Iterator[Block]:
        """One pass that yields the screened blocks."""
        return self.map(lambda block: block)


class HeldRows(BlockSource):
    """All the usable rows as one block, which passes take in pieces."""

    def __init__(self, block: Block) -> None:
        self.block = block

    @cached_property
    def _pieces(self) -> list[Block]:
        block = self.block
        cells = block.dense.width + (len(block.sparse.values) // block.height if block.sparse else 0)
        return [piece for _, piece in block.split(rows_per_chunk(block.height, cells))]

    def map(self, work: Callable[[Block], T], *, unscreened: bool = False) -> Iterator[T]:
        return map_in_order(work, self._pieces)
