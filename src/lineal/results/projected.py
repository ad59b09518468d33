"""`ProjectedModel`: a fit with absorbed effects, with instruments, or with both."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, Unpack

import numpy as np

from lineal.data import Rows
from lineal.errors import LinealError, count, listing, quote
from lineal.formula import Design, Node
from lineal.inference import Dependencies, FTest, Inference, dependencies, ratio
from lineal.inference.fit import Projection
from lineal.inference.instruments import InstrumentTests, Stage, on_all_columns, places
from lineal.limits import MAX_LEVELS
from lineal.moments import Block, Statistics
from lineal.output.document import Document, number, probability
from lineal.output.tables import to_frame
from lineal.results.base import Named, defined
from lineal.results.least_squares import Model
from lineal.results.prediction import FittedLine
from lineal.sources import ReadOptions, SourceOptions

if TYPE_CHECKING:
    import polars as pl

    from lineal.storage.schema import ModelEntry, ProjectedEntry

_WEAK = 10.0
"""The first-stage F below which instruments count as weak (Staiger and Stock 1997)."""


class Instruments(NamedTuple):
    """What a second stage keeps of the first."""

    design: Design
    """That of the columns of all stages."""
    first: Sequence[ProjectedModel]
    tests: InstrumentTests


@dataclass(eq=False)
class ProjectedLine(FittedLine):
    """Its influence and residual checks are those of the columns that were fitted, which take the same passes again."""

    instruments: Instruments | None = None

    def measured(
        self, data: Any, y: Any, weights: Any, options: ReadOptions, carried: Sequence[str | Node] = ()
    ) -> tuple[FittedLine, Rows]:
        from lineal.data.tabular import TableRows

        fit, line = self.inference, replace(self, design=self.instruments.design) if self.instruments else self
        rows = line.fitted_rows(data, y, weights, options, carried)
        assert fit and fit.projection and isinstance(rows, TableRows)
        if self.design.effects:
            rows.check_rereadable("the checks of a model with absorbed effects")
            sizes = tuple(factor.size for factor in self.design.effects.factors)
            rows = rows.transformed(*_within(rows.transformed(), sizes, fit.projection.refined))
        if self.instruments:
            (exogenous, endogenous, excluded), width = places(line.design), line.design.width
            columns = [*(np.r_[exogenous, excluded, k] for k in endogenous), np.r_[exogenous, endogenous, width]]
            fits = [*(model._fit for model in self.instruments.first), fit]
            stages = [Stage(one.statistics, one.solution, own) for one, own in zip(fits, columns, strict=True)]
            fit = on_all_columns(fit, stages[-1], stages)
        return replace(self, inference=fit), rows


def _within(rows: Rows, sizes: tuple[int, ...], refined: bool) -> list[Callable[[Block], Block]]:
    from lineal.solvers.absorbed.absorption import Absorption
    from lineal.solvers.absorbed.leverage import Leverage

    absorption = Absorption(rows, sizes)
    if refined:
        absorption.refine()
    leverage = Leverage(absorption.system) if absorption.system.size <= MAX_LEVELS else _without_leverage
    return [partial(_keeping_observed, absorption.demeaning), leverage]


def _keeping_observed(demeaning: Callable[[Block], Block], block: Block) -> Block:
    within = demeaning(block)
    return replace(within, offset=block.observed - within.y)


def _without_leverage(block: Block) -> Block:
    return replace(block, leverage=np.full(block.height, np.nan))


class ProjectedModel(Model):
    """What `lineal.fit` returns for a formula with absorbed effects or instruments. It is a kind of `Model`.

    >>> import lineal
    >>> data = {"firm": list("aaabbb"), "x": [1, 2, 3, 3, 4, 5], "y": [1.0, 2.5, 3.0, 6.0, 7.5, 8.0]}
    >>> model = lineal.fit("y ~ x | firm", data)
    >>> model.coef["x"], model.df_resid, model.fixed_effects["firm"]["effect"].round(2).to_list()
    (1.0, 3, [0.17, 3.17])
    """

    kind: ClassVar[str] = "projected"
    _instruments: Instruments | None = None

    def __init__(
        self, fit: Inference, statistics: Statistics, weights: str | None, pooled: Dependencies | None = None
    ) -> None:
        """`pooled` goes with the strays of the design's effects."""
        super().__init__(fit, statistics, weights)
        assert fit.projection is not None
        self._projection: Projection = fit.projection
        self._pooled = pooled

    @cached_property
    def _fitted(self) -> FittedLine:  # type: ignore[override]
        fit = self._fit
        found = self._pooled if fit.design.effects else dependencies(fit.solution, fit.statistics)
        return ProjectedLine(fit.design, fit.solution.line, self._counts, self._weights, found, fit, self._instruments)

    @cached_property
    def fixed_effects(self) -> dict[str, pl.DataFrame]:
        """For each absorbed factor, a table of `level` and `effect`, in the order of the levels."""
        import polars as pl

        from lineal.data.absorbed import level_table

        effects, tables = self._design.effects, {}
        for factor, values in zip(effects.factors, effects.values, strict=True) if effects else ():
            table, order = level_table(factor, self._design.by_name.variable)
            level = pl.concat_str(pl.all(), separator="^") if table.width > 1 else pl.first()
            tables[factor.name] = to_frame(table.select(level=level, effect=values)[order])
        return tables

    @cached_property
    def first_stage(self) -> dict[str, Model]:
        """For each endogenous column, its fit to the instruments and the other terms."""
        return {model._design.response: model for model in (self._instruments.first if self._instruments else ())}

    @property
    def r_squared(self) -> float:
        """1 - RSS/TSS, to which the absorbed effects contribute. With instruments it can be negative."""
        return 1 - ratio(self.rss, self._projection.tss)

    @property
    def within_r_squared(self) -> float:
        """1 - RSS over the sum of squares that the absorbed effects alone leave."""
        return 1 - ratio(self.rss, self._projection.within_tss) if self._design.effects else math.nan

    @cached_property
    def standardized_coef(self) -> Named:
        """Each coefficient times sd(x) / sd(y); NaN for the intercept."""
        spread = self._projection.spread
        return Named(self._design, self._fit.coef * np.append(np.nan, spread[:-1]) * ratio(1.0, spread[-1]))

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of the fit with dummy columns. Two-stage least squares has none."""
        return math.nan if self._instruments else super().log_likelihood

    @cached_property
    def _first_stage_tests(self) -> dict[str, FTest]:
        """That the instruments add nothing to each first stage, under the model's covariance."""
        start = len(places(self._instruments.design)[0]) if self._instruments else 0
        fits = {name: model._fit for name, model in self.first_stage.items()}
        return {name: fit.test_effects(fit.estimated(range(start, fit.design.width))) for name, fit in fits.items()}

    def _findings(self) -> list[str]:
        if self._instruments is None:
            return []
        tests, found = self._instruments.tests, self._first_stage_tests
        weak = [
            f"{number(test.statistic, 3)} for {quote(name)}" for name, test in found.items() if test.statistic < _WEAK
        ]
        measure = f"the first-stage F is {', '.join(weak)}" if weak else ""
        if not weak and len(found) > 1 and tests.cragg_donald < _WEAK / 2:
            measure = f"they hardly tell the endogenous columns apart (Cragg-Donald F {number(tests.cragg_donald, 3)})"
        return [
            f"The instruments are weak: {measure}. The estimates may then be biased toward plain least squares, and "
            "their intervals too narrow. Look for stronger instruments, or leave out the weakest."
        ] * bool(measure)

    def summary(self, *, full: bool = False, level: float = 0.95) -> Document:
        """The fit on one screen, with its absorbed factors and the tests of its instruments."""
        page, facts = super().summary(full=full, level=level), []
        for name, text in page.facts:
            within = f", within {number(self.within_r_squared, 4)}" * bool(name == "R-squared" and self._design.effects)
            facts += [(name, text + within)] * (name != "Likelihood" or not self._instruments)
        if effects := self._design.effects:
            sizes = ", ".join(f"{factor.name} ({count(factor.size, 'level')})" for factor in effects.factors)
            facts.insert(1, ("Absorbed", f"{sizes}; {self._fit.n_absorbed:,} df"))
        if self._instruments is None:
            return replace(page, facts=facts)
        tests = self._instruments.tests
        named: list[tuple[str, str, Any]] = [("First stage", f"{k}: F ", t) for k, t in self._first_stage_tests.items()]
        named += [
            ("Wu-Hausman", "F ", tests.wu_hausman),
            *[("Sargan", "chi-squared ", tests.sargan)] * bool(tests.sargan.df),
        ]
        for name, opening, test in named:
            df = " and ".join(f"{test[key]:,}" for key in ("df", "df_resid") if key in test)
            facts.append((name, f"{opening}{number(test.statistic, 4)} on {df} df, p {probability(test.p_value)}"))
        return replace(page, title=f"Two-stage least squares: {self.formula}", facts=facts)

    def _notes(self, full: bool) -> list[str]:
        notes, effects = [*self._findings(), *super()._notes(full)], self._design.effects
        if effects and effects.n_components > 1:
            notes.append(
                f"The absorbed levels fall into {effects.n_components:,} parts that no row connects. Effects in "
                "different parts cannot be compared, and a row that mixes them has no prediction."
            )
        if self._instruments:
            design, first = self._instruments.design, self._instruments.first
            excluded = {design.name(k) for k in places(design)[2]}
            if unused := [name for name in (first[0].aliased if first else ()) if name in excluded]:
                notes.append(f"Instruments left out, as other columns or effects determine them: {listing(unused)}.")
            tests = "and Sargan tests assume" if self._instruments.tests.sargan.df else "test assumes"
            notes += [f"The Wu-Hausman {tests} classical errors."] * bool(self._fit.robust)
        return notes

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with the number of levels of each absorbed factor and the tests of instruments."""
        found = super().to_dict() | {"kind": "two_stage" if self._instruments else "least_squares"}
        if effects := self._design.effects:
            found["absorbed"] = {factor.name: factor.size for factor in effects.factors}
            found |= {"within_r_squared": defined(self.within_r_squared), "df_absorbed": self._fit.n_absorbed}
            found["n_singletons"] = self._counts.n_singletons
        if self._instruments:
            tests, first = self._instruments.tests, self._first_stage_tests
            found["instruments"] = {
                "first_stage_f": {name: defined(test.statistic) for name, test in first.items()},
                "first_stage_f_p_value": {name: defined(test.p_value) for name, test in first.items()},
                "wu_hausman": defined(tests.wu_hausman.statistic),
                "wu_hausman_p_value": defined(tests.wu_hausman.p_value),
                "sargan": defined(tests.sargan.statistic),
                "sargan_p_value": defined(tests.sargan.p_value),
            }
        return found

    def update(self, data: Any, y: Any = None, *, weights: Any = None, **options: Unpack[SourceOptions]) -> Model:
        """Refused: the model keeps no sums by level, and none of its instruments."""
        raise LinealError(
            f"{quote(self.formula)} cannot be updated exactly: a fit with absorbed effects or instruments does "
            "not keep the sums that this would need. Refit on all the rows."
        )

    def _entry(self) -> ModelEntry:
        return self._stage_entry(with_levels=True)

    def _stage_entry(self, *, with_levels: bool) -> ProjectedEntry:
        from lineal.storage import convert, projected, schema

        found = self._instruments
        stages = [model._stage_entry(with_levels=False) for model in found.first] if found else []
        return schema.ProjectedEntry(
            **self._fields(),
            projection=projected.write_projection(self._projection),
            effects=projected.write_effects(self._design.effects, with_levels),
            dependencies=convert.write_dependencies(self._pooled),
            instruments=found and projected.write_instruments(found.design, stages, found.tests),
        )

    @classmethod
    def _read(cls, entry: Any, second: Design | None = None) -> Self:
        """A first stage has the levels of its `second`."""
        from lineal.storage import convert, projected

        plain = Model._read(entry)
        design = replace(plain._design, effects=projected.read_effects(entry.effects, plain._design, second))
        fit = replace(plain._fit, design=design, projection=projected.read_projection(entry.projection, design))
        model = cls(fit, plain._statistics, plain._weights, convert.read_dependencies(entry.dependencies, design))
        if bool(design.effects and design.effects.strays) != bool(model._pooled):
            raise ValueError("the effects do not match the aliased columns")
        if entry.instruments:
            first = [cls._read(stage, design) for stage in entry.instruments.first]
            joint, tests = projected.read_instruments(entry.instruments, design, [one._design for one in first])
            model._instruments = Instruments(joint, first, tests)
        return model
