"""`Statistics`: all that one pass keeps of the rows, and all that a solver needs of them."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from lineal.kernels import Floats, Ints
from lineal.moments.block import RowCounts
from lineal.moments.moments import Moments


class PrecisionError(ArithmeticError):
    """The answer needs cross-products in extended precision, and these were summed in float64."""


@dataclass(eq=False, slots=True)
class Statistics:
    """The sufficient statistics of [X, Y]. They are a value: `a + b` is a new one, for both sets of rows.

    Parts merge by their key and columns by their name, so blocks that have met different levels still add up.
    """

    parts: Mapping[int, Moments]
    """The moments of the rows with each key, such as a fold. Without keys there is one part."""
    noise: Floats
    """The relative rounding noise of each column of [1, X, Y]."""
    counts: RowCounts
    n_responses: int = 1
    columns: Sequence[Any] = ()
    """What each column of X stands for. Without these, columns go by position."""
    levels: Collection[Any] = ()
    """The levels that were met, in dropped rows too."""
    _total: Moments | None = field(default=None, init=False, repr=False)

    @staticmethod
    def empty(width: int, n_responses: int) -> Statistics:
        """Those of no rows."""
        return Statistics(
            {0: Moments.empty(width + n_responses)}, np.zeros(1 + width + n_responses), RowCounts(0), n_responses
        )

    @property
    def moments(self) -> Moments:
        """Those of all the rows."""
        if self._total is None:
            self._total = functools.reduce(operator.add, self.parts.values())
        return self._total

    @property
    def width(self) -> int:
        """The number of columns in X."""
        return len(self.noise) - 1 - self.n_responses

    @property
    def weight(self) -> float:
        """The sum of the weights."""
        return self.moments.weight

    def __add__(self, other: Statistics) -> Statistics:
        columns = tuple(dict.fromkeys([*self.columns, *other.columns]))
        a, b = self.pick(columns), other.pick(columns)
        parts = {**a.parts, **b.parts} | {key: a.parts[key] + b.parts[key] for key in a.parts if key in b.parts}
        noise, levels = np.maximum(a.noise, b.noise), {*a.levels, *b.levels}
        return Statistics(parts, noise, a.counts + b.counts, a.n_responses, columns, levels)

    def pick(self, columns: Sequence[Hashable], coding: Sequence[tuple[int, Hashable, int]] = ()) -> Statistics:
        """The predictors with these names, in this order. One that no row had is a column of zeros.

        `coding` adds others to them: it gives a place, a name and a sign.
        """
        if coding and self.columns:
            others = dict(zip(dict.fromkeys(name for _, name, _ in coding), itertools.count(len(columns))))
            additions = [(k, others[name], sign) for k, name, sign in coding]
            parts = {key: part.combined(additions) for key, part in self.pick([*columns, *others]).parts.items()}
            return replace(self.pick(columns), parts=parts, columns=())
        if tuple(columns) == tuple(self.columns) or (self.width and not self.columns):
            return self
        where = {name: k for k, name in enumerate(self.columns)}
        return self.select([where.get(name, -1) for name in columns], columns=columns)

    def select(
        self, predictors: Sequence[int] | Ints, response: int | None = None, columns: Sequence[Hashable] = ()
    ) -> Statistics:
        """The predictors at these places, under the names `columns`, with one of the responses or all."""
        responses = np.arange(self.n_responses) if response is None else np.array([response])
        index = np.concatenate([np.asarray(predictors, np.int64), self.width + responses])
        parts = {key: part.select(index) for key, part in self.parts.items()}
        return Statistics(parts, self.noise[np.append(0, index + 1)], self.counts, len(responses), columns, self.levels)

    def response(self, k: int) -> Statistics:
        """The same rows with one of the responses."""
        return self if self.n_responses == 1 else self.pooled().select(range(self.width), k, self.columns)

    def pooled(self, moments: Moments | None = None) -> Statistics:
        """One part: the sum of them all, or else these moments of the same columns."""
        return replace(self, parts={0: moments or self.moments})

    def splits(self) -> list[Callable[[], tuple[Statistics, Statistics]]]:
        """For each part that has rows, a function that gives all the other rows, and that part.

        The others are added up, not subtracted from the whole, so a column that is constant in them stays so exactly.
        """
        held, empty = [part for part in self.parts.values() if part.n_obs], Moments.empty(len(self.noise) - 1)
        before = itertools.accumulate(held[:-1], initial=empty)
        after = reversed(list(itertools.accumulate(reversed(held[1:]), initial=empty)))
        return [partial(self._split, *parts) for parts in zip(before, after, held, strict=False)]

    def _split(self, before: Moments, after: Moments, part: Moments) -> tuple[Statistics, Statistics]:
        return self.pooled(before + after), self.pooled(part)
