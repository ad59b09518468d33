"""Absorbed factors, and the fixed effects that a fit gives their levels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from lineal.kernels import Floats
from lineal.moments.labels import Levels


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
