"""New rows to the predictions of their own groups' fits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.data.groups import Grouping, Responses
from lineal.errors import DataError, count, quote, warn
from lineal.formula import Design
from lineal.inference.many import ManyInference
from lineal.kernels import Floats, Ints
from lineal.moments import Block
from lineal.moments.labels import Levels
from lineal.moments.many import extended_pieces
from lineal.moments.scatter import apply_factors
from lineal.options import as_written
from lineal.results.prediction import Missed


class GroupLines(NamedTuple):
    """What predicts the responses that share their rows."""

    lines: Floats
    place: Ints
    """Each group's place among those with an aliased column; -1 for the others, and -2 for those with no fit."""
    null_vectors: Floats
    tolerances: Floats
    """As in `Dependencies`, for each group with an aliased column."""

    @staticmethod
    def of(fits: ManyInference) -> GroupLines:
        """From the fits."""
        place, (spread, size) = np.where(fits.moments.n_obs > 0, -1, -2), fits.spreads(fits.aliasing)
        place[fits.aliasing] = np.arange(len(fits.aliasing))
        slack = 1e-7 * spread + 100 * fits.noise[1:-1] * size
        tolerances = (np.abs(fits.null_vectors[0, :, :, 1:]) @ slack[:, :, None])[:, :, 0]
        return GroupLines(fits.lines, place, fits.null_vectors, tolerances)

    def predict(self, block: Block, codes: Ints) -> tuple[Floats, int]:
        """A row for each response, and how many of the block's rows cannot be estimated."""
        out, place = _combine(block, codes, self.lines), self.place[codes]
        rows = np.flatnonzero(place >= 0)
        departures = _combine(block.take(rows), place[rows], self.null_vectors) if len(rows) else np.zeros((0, 0))
        outside = rows[(np.abs(departures) > self.tolerances[place[rows]].T).any(axis=0)] if len(rows) else rows
        out[:, outside] = out[:, place == -2] = np.nan
        return out, len(outside)


def _combine(block: Block, codes: Ints, factors: Floats) -> Floats:
    if factors.shape[1] == 1 and block.height:
        return block.combine(factors[:, 0])
    out = np.empty((factors.shape[2], block.height))
    for rows, values in extended_pieces(block):
        out[:, rows] = apply_factors(values, codes[rows], factors)
    return out


@dataclass(slots=True)
class Unfitted(Missed):
    """Also counts the rows whose group has no fit."""

    unfitted: int = 0

    def __add__(self, other: Missed) -> Unfitted:
        both, more = Missed.__add__(self, other), other.unfitted if isinstance(other, Unfitted) else 0
        return Unfitted(both.not_estimable, both.undefined, 0, self.unfitted + more)

    def warn(self, design: Design) -> None:
        Missed(self.not_estimable).warn(design)
        if self.undefined:
            warn(f"{count(self.undefined, 'row')} got NaN, as a value is infinite or a transform is undefined there.")
        if self.unfitted:
            warn(f"{count(self.unfitted, 'row')} got NaN, being in a group with no usable row or a value not finite.")


@dataclass
class ManyPredictor:
    """Predicts blocks of rows."""

    by: Sequence[str]
    groups: Levels
    grouping: Grouping
    batches: Mapping[Responses, GroupLines]
    unseen_is_missing: bool

    def predict(self, block: Block) -> tuple[Floats, Missed]:
        """A row of predictions for each response, and the rows that got none although they are complete."""
        codes = self.grouping.find(self.groups, block)
        if codes.min(initial=0) < 0:
            if not self.unseen_is_missing:
                raise self._unseen(block, int(codes.argmin()))
            block, codes = block.take(np.flatnonzero(codes >= 0)), codes[codes >= 0]
        out = np.empty((sum(map(len, self.batches)), block.height))
        missed = Unfitted(0, block.counts.n_undefined)
        for which, lines in self.batches.items():
            out[list(which)], doubtful = lines.predict(block, codes)
            missed.not_estimable = max(missed.not_estimable, doubtful)
            missed.unfitted = max(missed.unfitted, int(np.count_nonzero(lines.place[codes] == -2)))
        return block.spread(out if block.offset is None else out + block.offset), missed

    def _unseen(self, block: Block, row: int) -> DataError:
        ids = (block.ids[k] for k in self.grouping.places)
        pairs = (
            f"{quote(name)} is {quote(one.labels[int(one.codes[row])])}" for name, one in zip(self.by, ids, strict=True)
        )
        return DataError(
            f"There is no fit for the group where {' and '.join(pairs)}. "
            f"To predict NaN for such rows, set {as_written('unseen', 'nan')}."
        )
