"""Absorbed factors, and the fixed effects that a fit gives their levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.formula.expression import column
from lineal.kernels import Floats, Ints
from lineal.moments.labels import Levels

EFFECTS, STRAYS = column("(effects)"), column("(strays)")
"""The sums of a row's `FixedEffects.values` and `strays`, as if they were columns of the data."""


class AbsorbedFactor(NamedTuple):
    """The levels of one. Those that were dropped as singletons come last."""

    columns: tuple[str, ...]
    levels: Levels
    size: int
    """How many levels the fit has."""

    @property
    def name(self) -> str:
        """As a formula writes it."""
        return "^".join(self.columns)


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """What the levels of the absorbed factors add to a prediction."""

    factors: tuple[AbsorbedFactor, ...]
    values: tuple[Floats, ...]
    """For each factor, the effect of each of its levels."""
    strays: tuple[Floats, ...] = ()
    """Likewise, their part in a combination that vanishes in the fitted rows, and in just those new rows whose
    prediction is identified. There is none if every row's is."""
    n_components: int = 1
    """The most connected components that two of the factors have."""
    direction: Floats | None = None
    """The part of [1, X] in that combination."""
    tolerance: float = 0.0
    """How far from zero it may be."""

    def of_rows(self, levels: Sequence[Ints]) -> dict[str, Floats]:
        """`EFFECTS`, and any `STRAYS`. They mean nothing in a row with a level that the fit lacks."""
        parts = {EFFECTS.name: self.values, STRAYS.name: self.strays}
        return {
            name: np.sum([one.take(codes, mode="clip") for one, codes in zip(own, levels, strict=True)], axis=0)
            for name, own in parts.items()
            if own
        }
