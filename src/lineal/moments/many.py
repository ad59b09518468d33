"""`ManyMoments`: the moments of many groups in a few arrays, for responses that have the same rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lineal.kernels import Floats, Ints, Mask
from lineal.kernels.extended import add, two_sum
from lineal.moments.block import Block
from lineal.moments.columns import Columns
from lineal.moments.labels import distinct_integers
from lineal.moments.moments import Moments
from lineal.moments.scatter import FLUSH_ROWS, Packing, add_moved_sums, scatter_exactly, scatter_plainly

_ARRAYS = ("n_obs", "shifts", "hi", "lo", "log_weight", "doubtful")
_PIECE_CELLS = 1 << 18
_DRIFT = 64.0
"""Float64 sums of squares may shrink by this factor when their shift moves, and still be judged as they are."""


@dataclass(eq=False)
class ManyMoments:
    """A row for each group: the weighted products of its shifted [1, X] with [1, X, Y], and of each y with itself.

    Unlike `Moments` they are added to in place, as they may be large, and a block of rows may touch few of them.
    """

    p: int
    """The columns of [1, X]."""
    precise: bool
    """Whether rows are added in extended precision, about a point near their mean; or in float64, about the first."""
    n_obs: Ints
    shifts: Floats
    hi: Floats
    lo: Floats
    log_weight: Floats
    doubtful: Mask
    """The groups whose float64 sums lost digits in a way that solving them cannot show."""

    @staticmethod
    def empty(count: int, p: int, n_responses: int, *, precise: bool) -> ManyMoments:
        """Those of groups with no rows."""
        shape = count, len(Packing.of(p, n_responses).left)
        n_obs, shifts = np.zeros(count, np.int64), np.zeros((count, p - 1 + n_responses))
        return ManyMoments(
            p, precise, n_obs, shifts, np.zeros(shape), np.zeros(shape), np.zeros(count), np.zeros(count, bool)
        )

    @property
    def n_responses(self) -> int:
        """The columns of Y."""
        return int(self.shifts.shape[1]) + 1 - self.p

    @property
    def packing(self) -> Packing:
        """What each sum is."""
        return Packing.of(self.p, self.n_responses)

    def means(self, at: Ints | slice = slice(None)) -> Floats:
        """The weighted means of [X, Y] in these groups."""
        sums = self.hi[at][:, self.packing.starts]
        return np.asarray(self.shifts[at] + sums[:, 1:] / np.where(sums[:, :1] > 0, sums[:, :1], 1.0))

    def moments(self, group: int, response: int) -> Moments:
        """Those of one group's [X, y], about their means."""
        columns = np.append(np.arange(self.p), self.p + response)
        cells, shift = self.packing.place(columns[:, None], columns), self.shifts[group, columns[1:] - 1]
        gram = np.array([self.hi[group][cells], self.lo[group][cells]])
        found = Moments(int(self.n_obs[group]), shift, gram, float(self.log_weight[group]))
        return replace(found, shift=found.mean, gram=found.about(found.mean))

    def take(self, at: Ints | slice) -> ManyMoments:
        """These groups only."""
        return replace(self, **{name: getattr(self, name)[at] for name in _ARRAYS})

    def put(self, at: Ints, other: ManyMoments) -> None:
        """Replace these groups."""
        for name in _ARRAYS:
            getattr(self, name)[at] = getattr(other, name)

    def reorder(self, order: Ints) -> None:
        """Put the groups in this order, an array at a time."""
        for name in _ARRAYS:
            setattr(self, name, getattr(self, name).take(order, axis=0))

    def grow(self, count: int) -> None:
        """Make room for this many groups. The allocator extends large arrays without copying them."""
        for name in _ARRAYS if count > len(self.n_obs) or not self.hi.flags.writeable else ():
            array = np.require(getattr(self, name), None, ["C", "W", "O"])
            array.resize((count, *array.shape[1:]), refcheck=False)
            setattr(self, name, array)

    def select(self, predictors: Sequence[int] | Ints, responses: Sequence[int] | Ints) -> ManyMoments:
        """A copy with these columns. A predictor of -1 is a column of zeros."""
        columns = np.concatenate([[0], np.add(predictors, 1), np.add(responses, self.p)]).astype(np.int64)
        absent, new = np.append(False, columns[1:] == 0), Packing.of(len(predictors) + 1, len(responses))
        cells = self.packing.place(columns[new.left], columns[new.right])
        hi, lo, shifts = self.hi.take(cells, 1), self.lo.take(cells, 1), self.shifts.take(columns[1:] - 1, 1)
        zeros = absent[new.left] | absent[new.right]
        hi[:, zeros] = lo[:, zeros] = shifts[:, absent[1:]] = 0.0
        rest = self.log_weight.copy(), self.doubtful.copy()
        return ManyMoments(len(predictors) + 1, self.precise, self.n_obs.copy(), shifts, hi, lo, *rest)

    def about(self, points: Floats) -> ManyMoments:
        """A copy with other shifts."""
        moved = ManyMoments.empty(len(points), self.p, self.n_responses, precise=self.precise)
        moved.shifts[:] = points
        moved._add_moved(np.arange(len(points)), self)
        return moved

    def combined(self, additions: Sequence[tuple[int, int, int]]) -> ManyMoments:
        """Add to each target predictor its source times a sign, and leave the sources out."""
        sources, points = [source for _, source, _ in additions], self.shifts.copy()
        points[:, sources] = 0.0
        moved, place = self.about(points), self.packing.place
        for target, source, sign in additions:
            others = np.delete(np.arange(points.shape[1] + 1), target + 1)
            square = place(target + 1, target + 1), place(target + 1, source + 1)
            for to, of in square, (place(target + 1, others), place(source + 1, others)), square:
                more = sign * moved.hi[:, of], sign * moved.lo[:, of]
                moved.hi[:, to], moved.lo[:, to] = add((moved.hi[:, to], moved.lo[:, to]), more)
        kept = moved.select(np.delete(np.arange(self.p - 1), sources), np.arange(self.n_responses))
        return kept.about(kept.means())

    def add_sums(self, at: Ints, other: ManyMoments) -> None:
        """Add each group of `other` to the one at this place."""
        if self.precise:
            self._recentre(at, other.hi[:, 0], other.means())
        else:
            fresh = self.n_obs[at] == 0
            self.shifts[at[fresh]] = other.shifts[fresh]
        self._add_moved(at, other)

    @np.errstate(all="ignore")
    def add_rows(self, block: Block, codes: Ints, predictors: Ints | None = None) -> None:
        """Add each row to the group with its code. `predictors` picks the block's, as in `select`."""
        weights = np.empty(0) if block.weights is None else np.require(block.weights, np.float64, ["C", "W"])
        codes, sums = np.require(codes, np.int64, ["C", "W"]), (self.hi, self.lo)
        if len(weights):
            np.add.at(self.log_weight, codes, np.log(weights))
        if not (self.precise or block.sparse) and block.places is None and predictors is None:
            scatter_plainly(self.p, block.dense, weights, codes, self.n_obs, self.shifts, sums)
            return
        for rows, values in extended_pieces(block, predictors):
            if self.precise:
                self.add_exactly(values, weights[rows], codes[rows])
            else:
                columns = Columns([values[0]], values.shape[1])
                scatter_plainly(self.p, columns, weights[rows], codes[rows], self.n_obs, self.shifts, sums)

    def settle(self) -> None:
        """Once float64 rows are added, make `hi` the rounded sums."""
        if not self.precise and len(at := np.flatnonzero(self.n_obs >= FLUSH_ROWS)):
            with np.errstate(all="ignore"):
                self.hi[at], self.lo[at] = two_sum(self.hi[at], self.lo[at])

    def add_exactly(self, values: Floats, weights: Floats, codes: Ints) -> None:
        """Add extended rows of [X, Y]."""
        at, local = distinct_integers(codes)
        example, counts = np.empty(len(at), np.int64), np.bincount(local)
        example[local] = np.arange(len(local))
        means, totals = values[0, example], np.bincount(local, weights) if len(weights) else counts
        shares = (weights if len(weights) else 1.0) / totals[local]
        for mean, column in zip(means.T, values[0].T, strict=True):  # About a row, so a constant's mean is exact.
            mean += np.bincount(local, (column - mean[local]) * shares)
        self._recentre(at, totals, means)
        self.n_obs[at] += counts
        scatter_exactly(*self.packing[:2], values, weights, codes, self.shifts, (self.hi, self.lo))

    def _recentre(self, at: Ints, weights: Floats | Ints, means: Floats) -> None:
        """Before rows with these weights and means are added, move the shifts of some groups to their new means.

        They are those whose weight passes a power of four. So a shift is the mean of at least a quarter of the
        weight, which is within two standard deviations of the mean of it all.
        """
        before = self.hi[at, 0]
        fresh = before == 0
        self.shifts[at[fresh]] = means[fresh]
        if (stale := ~fresh & ((np.frexp(before)[1] - 1) // 2 != (np.frexp(before + weights)[1] - 1) // 2)).any():
            old, share = self.take(at[stale]), weights[stale] / (before + weights)[stale]
            centre = old.means()
            self.put(at[stale], old.about(centre + (means[stale] - centre) * share[:, None]))

    def _add_moved(self, at: Ints, other: ManyMoments) -> None:
        old, *more = (np.require(one, None, ["C", "W"]) for one in (other.shifts, other.hi, other.lo))
        add_moved_sums(self.packing, at, self.shifts, (self.hi, self.lo), old, (more[0], more[1]))
        self.n_obs[at] += other.n_obs
        self.log_weight[at] += other.log_weight
        if not self.precise:
            squares = self.packing.squares
            mine = self.hi.take(at, 0).take(squares, 1) + self.lo.take(at, 0).take(squares, 1)
            shrunk = other.hi.take(squares, 1) + other.lo.take(squares, 1) > _DRIFT * mine
            self.doubtful[at[other.doubtful]] = self.doubtful[at[np.flatnonzero(shrunk) // len(squares)]] = True


def extended_pieces(block: Block, predictors: Ints | None = None) -> Iterator[tuple[slice, Floats]]:
    """The block's [X, Y] as dense extended arrays, a few rows at a time, with what rounding took from powers."""
    n_dense = block.dense.width - block.n_responses
    width = block.width if predictors is None else len(predictors)
    for rows, piece in block.split(max(_PIECE_CELLS // (width + block.n_responses + 1), 64)) if block.height else ():
        values = np.zeros((2, piece.height, block.width + block.n_responses))
        if block.sparse or block.places is not None:
            values[0, :, : block.width], values[0, :, block.width :] = (
                piece.matrix(),
                piece.dense.to_array()[:, n_dense:],
            )
        else:
            piece.dense.copy_into(values[0], 0, np.zeros(values.shape[2]))
        for k, lost in (block.remainders() if block.remainders else {}).items():
            place = k if block.places is None else block.places[k]
            values[1, :, place] = lost[piece.dense.rows] if len(piece.dense.rows) else lost
        if predictors is not None:
            values = values.take(np.append(predictors, block.width + np.arange(block.n_responses)), axis=2)
            values[:, :, np.flatnonzero(predictors < 0)] = 0.0
        yield rows, values
