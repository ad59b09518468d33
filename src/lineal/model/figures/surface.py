"""A model of one or two variables as a function of them, whatever transforms its formula applies."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineal.data import Block, reopen_rows
from lineal.errors import LinealWarning
from lineal.formula import Design, Level, Operand
from lineal.formula.expression import apply, column, to_polars
from lineal.formula.learn import Basis
from lineal.model.linear import LinearModel
from lineal.moments import Columns, Floats, Sparse
from lineal.render.fit_plots import Axis, Surface
from lineal.render.sample import Sample

_LINE_STEPS, _PLANE_STEPS = 200, 25


@dataclass(frozen=True)
class Variables:
    """The predictor variables of a design: numbers, and at most one factor."""

    design: Design
    numbers: tuple[str, ...]
    factor: int | None = None
    """Which operand is the factor."""

    @staticmethod
    def of(design: Design) -> Variables | None:
        """None unless there are one or two variables, and at most one of them is a factor."""
        if design.recipe is None:
            return Variables(design, tuple(design.names)) if design.width in (1, 2) else None
        operands = design.recipe.operands
        numbers = tuple(dict.fromkeys(name for one in operands if one.basis for name in one.variables))
        factors = [f for f, one in enumerate(operands) if not one.basis]
        if len(factors) > 1 or not 1 <= len(numbers) + len(factors) == len(design.recipe.predictors) <= 2:
            return None
        return Variables(design, numbers, factors[0] if factors else None)

    @property
    def kind(self) -> str:
        """The plot that shows them."""
        return "plane" if len(self.numbers) == 2 else "line"

    @property
    def levels(self) -> tuple[Level, ...]:
        """Those of the factor."""
        return () if self.factor is None else self.design.levels[self.factor]

    def widen(self) -> Design:
        """The design with more columns at its end: each number as it is, then an indicator for each level."""
        if (recipe := self.design.recipe) is None:
            return self.design
        nodes = [replace(apply("+", column(name), 0.0), name="unlike any in a formula") for name in self.numbers]
        operands = [Operand("", (name,), Basis(("",), (node,))) for name, node in zip(self.numbers, nodes, strict=True)]
        levels: list[tuple[Level, ...]] = [()] * len(operands)
        if self.factor is not None:
            operands.append(recipe.operands[self.factor])
            levels.append(self.levels)
        terms = tuple((len(recipe.operands) + k,) for k in range(len(operands)))
        wide = replace(recipe, operands=(*recipe.operands, *operands), terms=recipe.terms + terms)
        return Design.of(wide, (*self.design.levels, *levels))

    def separate(self, block: Block) -> tuple[Block, dict[str, Floats]]:
        """A block of the widened design as one of the design itself, and the variables: `0`, `1` and `level`."""
        if self.design.recipe is None:
            return block, {str(k): values for k, values in enumerate(block.matrix().T)}
        width, size, dense = self.design.width, len(self.numbers), block.dense
        cut = len(dense.parts) - 1 - size
        found = Columns(dense.parts[cut:-1], dense.height, dense.rows).to_array()
        columns = {str(k): values for k, values in enumerate(found.T)}
        narrow = replace(block, dense=Columns([*dense.parts[:cut], dense.parts[-1]], dense.height, dense.rows))
        extra = block.width - width - size
        if self.factor is not None:
            # Without a reference level the indicators count from 0, and with one from 1.
            factors = np.zeros((2, 1, block.width + 1))
            factors[0, 0, block.width + 1 - extra :] = np.arange(len(self.levels) - extra, len(self.levels))
            columns["level"] = block.combine(factors)[0]
        if block.sparse and extra:
            indptr, indices, values, total = block.sparse
            own = indices < total - extra
            narrow.sparse = Sparse(indptr, indices * own, values * own, total - extra) if total > extra else None
        if block.order is not None:
            order = block.order[(block.order < width) | (block.order == block.width)]
            narrow.order = np.minimum(order, width)
        return narrow, columns

    def surface(self, model: LinearModel, sample: Sample, interval: str | None, level: float) -> Surface:
        """The predictions over the range of the data."""
        recipe, steps = self.design.by_name, _PLANE_STEPS if self.kind == "plane" else _LINE_STEPS
        axes = [
            Axis(name, recipe.kinds[name], x := sample[str(k)], _grid(x, steps)) for k, name in enumerate(self.numbers)
        ]
        codes, *grids = np.meshgrid(np.arange(len(self.levels) or 1), *(axis.grid for axis in axes), indexing="ij")
        heights = self._predict(model, codes.ravel(), [grid.ravel() for grid in grids], interval, level)
        factor = None if self.factor is None else recipe.operands[self.factor].variables[0]
        band = f", {100 * level:g}% {interval}" if interval else ""
        return Surface(self.design.response, axes, factor, self.levels, heights.reshape(-1, *codes.shape), band)

    def _predict(self, model: LinearModel, codes: Any, grids: list[Any], interval: str | None, level: float) -> Floats:
        """NaN where a transform is undefined, or the fit cannot estimate."""
        design = self.design
        data: Any = np.column_stack(grids) if design.recipe is None else self._table(codes, grids)
        if recipe := design.recipe:  # Dates are days by now.
            variables = tuple(replace(v, kind="number") if v.name in self.numbers else v for v in recipe.variables)
            design = replace(design, recipe=replace(recipe, variables=variables))
        rows = reopen_rows(design, data, None, {}, has_response=False, unseen_is_missing=True)
        with warnings.catch_warnings(action="ignore", category=LinealWarning):
            return np.asarray(model.predictor(interval, level).collect(rows)).T

    def _table(self, codes: Any, grids: list[Floats]) -> Any:
        import polars as pl

        recipe = self.design.by_name
        columns = [pl.Series(name, grid) for name, grid in zip(self.numbers, grids, strict=True)]
        if self.factor is not None:
            names = pl.Series(recipe.operands[self.factor].variables[0], [str(level) for level in self.levels])
            columns.append(names.cast(pl.Enum(names)).gather(codes))
        table = pl.DataFrame(columns)
        nodes = [slot.node for slot in recipe.slots if slot.node]
        finite = [to_polars(node, lambda name: pl.nth(self.numbers.index(name))).is_finite() for node in nodes]
        return table.select(pl.when(*finite).then(pl.all())) if finite else table


def _grid(values: Floats, steps: int) -> Floats:
    low, high = float(values.min()), float(values.max())
    return np.linspace(low, high if high > low else low + max(abs(low), 1.0) * 1e-9, steps)
