"""What a plot keeps of any number of rows. Both summaries merge by `+`, and do not depend on the chunks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lineal.kernels import Floats, Ints, Mask

SAMPLE_ROWS = 4000
_EXTREME_ROWS = 15
_TAIL_RANKS = 200
_DROPPED_BITS = 42


@dataclass(eq=False)
class PlotSample:
    """Named values for a uniform sample of the rows, and for the rows at both ends of every column."""

    n_obs: int
    positions: Ints
    columns: Mapping[str, Floats]

    @staticmethod
    def of(positions: Ints, columns: Mapping[str, Floats], n_obs: int | None = None) -> PlotSample:
        """The sample of some rows, given by their numbers in the input."""
        n_obs = len(positions) if n_obs is None else n_obs
        rows = np.arange(len(positions))
        if len(positions) > SAMPLE_ROWS:
            keys = _shuffled(positions)
            rows = np.unique(np.concatenate([_first(keys, SAMPLE_ROWS), *_tails(keys, list(columns.values()))]))
        return PlotSample(n_obs, positions[rows], {name: values[rows] for name, values in columns.items()})

    def __add__(self, later: PlotSample) -> PlotSample:
        columns = {name: np.concatenate([values, later[name]]) for name, values in self.columns.items()}
        return PlotSample.of(np.concatenate([self.positions, later.positions]), columns, self.n_obs + later.n_obs)

    def __getitem__(self, name: str) -> Floats:
        return self.columns[name]

    @property
    def is_whole(self) -> bool:
        """Whether it holds every row."""
        return len(self.positions) == self.n_obs

    @cached_property
    def uniform(self) -> Mask:
        """The rows that chance chose, which alone may be averaged."""
        chosen = np.full(len(self.positions), self.is_whole)
        chosen[_first(_shuffled(self.positions), SAMPLE_ROWS)] = True
        return chosen


def _tails(keys: Floats, columns: list[Floats]) -> Iterator[Ints]:
    """The ends of each column in all rows, in an eighth of them, and so on, so that no gap opens around the sample."""
    rows, share = np.arange(len(keys)), 1.0
    while len(rows) > SAMPLE_ROWS:
        yield from (rows[_first(ends, _EXTREME_ROWS)] for values in columns for ends in (values, -values))
        share /= 8
        inner = np.flatnonzero(keys < share)
        rows, keys, columns = rows[inner], keys[inner], [values[inner] for values in columns]


def _shuffled(positions: Ints) -> Floats:
    """A fixed pseudo-random key in [0, 1) for each row number, by multiplying and folding as SplitMix64 does."""
    keys = positions.astype(np.uint64) + np.uint64(1)
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        keys *= np.uint64(multiplier)
        keys ^= keys >> np.uint64(31)
    keys *= np.uint64(0x94D049BB133111EB)
    return np.asarray((keys >> np.uint64(11)).view(np.int64) * 2.0**-53, np.float64)


def _first(values: Floats, most: int) -> Ints:
    """The places of the smallest values, the earlier of equal ones first. NaN is never among them."""
    probe = values[:: max(1, int((len(values) / most) ** 0.5))]  # Its `most`-th value bounds that of them all.
    bound = np.partition(probe, most - 1)[most - 1] if len(probe) >= most else np.nan
    bound = np.inf if np.isnan(bound) else bound
    below = np.flatnonzero(values < bound)
    if len(below) < most:
        return np.append(below, np.flatnonzero(values == bound)[: most - len(below)])
    return below[np.argsort(values[below], kind="stable")[:most]]


@dataclass(eq=False)
class Ranks:
    """How often each value occurs once rounded to 11 bits. That gives every order statistic to within 0.05%."""

    values: Floats
    counts: Ints

    @staticmethod
    def of(values: Floats) -> Ranks:
        """The ranks of the finite values."""
        bits = values[np.isfinite(values)].view(np.int64)
        bits += 1 << (_DROPPED_BITS - 1)
        bits &= -1 << _DROPPED_BITS
        return Ranks(*np.unique(bits.view(np.float64), return_counts=True))

    def __add__(self, other: Ranks) -> Ranks:
        values, places = np.unique(np.append(self.values, other.values), return_inverse=True)
        return Ranks(values, np.bincount(places, np.append(self.counts, other.counts)).astype(np.int64))

    @property
    def size(self) -> int:
        """How many values were counted."""
        return int(self.counts.sum())

    def at(self, ranks: Ints) -> Floats:
        """The order statistics, counting from 1."""
        return self.values[np.searchsorted(np.cumsum(self.counts), ranks)]

    def against_normal(self) -> tuple[Floats, Floats]:
        """The points of a Q-Q plot, placed as by R's `ppoints`: each one in the tails, and enough between."""
        from scipy.special import ndtr, ndtri

        n = self.size
        if n <= SAMPLE_ROWS:
            ranks = np.arange(1, n + 1)
        else:
            tail, reach = np.arange(1, _TAIL_RANKS + 1), -ndtri(_TAIL_RANKS / n)
            body = np.round(n * ndtr(np.linspace(-reach, reach, 500))).astype(np.int64)
            ranks = np.unique(np.concatenate([tail, body, n + 1 - tail]))
        offset = 0.375 if n <= 10 else 0.5
        return ndtri((ranks - offset) / (n + 1 - 2 * offset)), self.at(ranks)
