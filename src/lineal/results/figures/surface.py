"""A model of one or two variables as a function of them, whatever transforms its formula applies."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal.data import Roles
from lineal.formula import Design, Level
from lineal.kernels import Floats
from lineal.moments import Labels, RowCounts
from lineal.output.plots.fit_plots import Axis, Surface
from lineal.output.plots.sample import PlotSample
from lineal.results.prediction import FittedLine, Predictor

_LINE_STEPS, _PLANE_STEPS = 200, 25


@dataclass(frozen=True)
class Predictors:
    """The predictor variables of a design: numbers, and at most one factor."""

    design: Design
    numbers: tuple[str, ...]
    factor: int | None = None
    """Which operand is the factor."""

    @staticmethod
    def of(design: Design) -> Predictors | None:
        """None unless there are one or two variables, and at most one of them is a factor."""
        if design.spec is None:
            return Predictors(design, tuple(design.names)) if design.width in (1, 2) else None
        operands = design.spec.operands
        numbers = tuple(dict.fromkeys(name for one in operands if one.basis for name in one.variables))
        factors = [f for f, one in enumerate(operands) if not one.basis]
        if len(factors) > 1 or not 1 <= len(numbers) + len(factors) == len(design.spec.predictors) <= 2:
            return None
        return Predictors(design, numbers, factors[0] if factors else None)

    @property
    def kind(self) -> str:
        """The plot that shows them."""
        return "plane" if len(self.numbers) == 2 else "line"

    @property
    def levels(self) -> tuple[Level, ...]:
        """Those of the factor."""
        return () if self.factor is None else self.design.levels[self.factor]

    @property
    def carried(self) -> dict[str, str]:
        """The variables that a pass must carry, by what a sample calls them: `0`, `1` and `level`."""
        names = {str(k): name for k, name in enumerate(self.numbers)}
        return names if self.factor is None else names | {"level": self.design.by_name.factors[self.factor]}

    def surface(self, model: FittedLine, sample: PlotSample, interval: str | None, level: float) -> Surface:
        """The predictions over the range of the data."""
        spec, steps = self.design.by_name, _PLANE_STEPS if self.kind == "plane" else _LINE_STEPS
        axes = [
            Axis(name, spec.variable[name].kind, x := sample[str(k)], _grid(x, steps))
            for k, name in enumerate(self.numbers)
        ]
        codes, *grids = np.meshgrid(np.arange(len(self.levels) or 1), *(axis.grid for axis in axes), indexing="ij")
        heights = self._predict(model.predictor(interval, level), codes.ravel(), [grid.ravel() for grid in grids])
        factor = None if self.factor is None else spec.operands[self.factor].variables[0]
        band = f", {100 * level:g}% {interval}" if interval else ""
        return Surface(self.design.response, axes, factor, self.levels, heights.reshape(-1, *codes.shape), band)

    def _predict(self, predictor: Predictor, codes: Any, grids: list[Any]) -> Floats:
        """NaN where a transform is undefined, or the fit cannot estimate."""
        from lineal.data.encoder import Encoder
        from lineal.data.reader import Values

        spec = self.design.by_name
        labels = {name: Labels(self.levels, codes) for name in spec.factors.values()}
        values = Values(str, dict(zip(self.numbers, grids, strict=True)), labels, RowCounts(len(codes)), screened=True)
        return predictor.predict(Encoder(spec, self.design, Roles(has_response=False)).block(values))[0]


def _grid(values: Floats, steps: int) -> Floats:
    low, high = float(values.min()), float(values.max())
    return np.linspace(low, high if high > low else low + max(abs(low), 1.0) * 1e-9, steps)
