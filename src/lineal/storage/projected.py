"""Absorbed effects and instruments to entries of the schema, and back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lineal.formula import Design
from lineal.formula.effects import AbsorbedFactor, FixedEffects
from lineal.inference import FTest
from lineal.inference.fit import Projection
from lineal.inference.instruments import InstrumentTests, places
from lineal.inference.tests import ChiSquaredTest, chi2_tail, f_tail
from lineal.moments import Labels
from lineal.moments.labels import Levels
from lineal.storage import schema
from lineal.storage.convert import read_array, read_design, write_array, write_design


def write_projection(found: Projection) -> schema.ProjectionEntry:
    """What is known of the columns as they came."""
    ranks = found.n_absorbed, found.n_unnested
    return schema.ProjectionEntry(
        write_array(found.spread), found.tss, found.within_tss, *ranks, found.instrumented, found.refined
    )


def read_projection(entry: schema.ProjectionEntry, design: Design) -> Projection:
    """The same, for this design."""
    if bool(entry.n_absorbed) != bool(design.effects):
        raise ValueError("the effects do not match their rank")
    spread, ranks = read_array(entry.spread, design.width + 1), (entry.n_absorbed, entry.n_unnested)
    return Projection(spread, entry.tss, entry.within_tss, *ranks, entry.instrumented, entry.refined)


def write_effects(effects: FixedEffects | None, with_levels: bool) -> schema.EffectsEntry | None:
    """Any effects. A first stage leaves the levels to the second."""
    if effects is None:
        return None
    levels = tuple(
        tuple(_listed(column) for column in factor.levels.columns) for factor in effects.factors if with_levels
    )
    values, strays = (tuple(map(write_array, arrays)) for arrays in (effects.values, effects.strays))
    direction = None if effects.direction is None else write_array(effects.direction)
    return schema.EffectsEntry(levels, values, strays, effects.n_components, direction, effects.tolerance)


def _listed(column: Labels) -> list[int | str]:
    ids = column.values()
    return list(ids.tolist() if isinstance(ids, np.ndarray) else ids.to_list())


def read_effects(entry: schema.EffectsEntry | None, design: Design, second: Design | None) -> FixedEffects | None:
    """Those of a design, which has the levels of any `second` stage."""
    absorbed = design.spec.absorbed if design.spec else ()
    if entry is None or not absorbed:
        if entry or absorbed:
            raise ValueError("the effects do not match the formula")
        return None
    values = tuple(read_array(one, None) for one in entry.values)
    levels = [one.levels for one in second.effects.factors] if second and second.effects else map(_levels, entry.levels)
    factors = tuple(AbsorbedFactor(*one) for one in zip(absorbed, levels, map(len, values), strict=True))
    if not all(len(one.columns) == len(one.levels.columns) and 0 < one.size <= len(one.levels) for one in factors):
        raise ValueError("the effects do not match their levels")
    strays = tuple(read_array(one, len(own)) for one, own in zip(entry.strays, values, strict=bool(entry.strays)))
    if bool(strays) != bool(entry.direction):
        raise ValueError("the effects do not match the aliased columns")
    direction = read_array(entry.direction, design.width + 1) if entry.direction else None
    return FixedEffects(factors, values, strays, entry.n_components, direction, entry.tolerance)


def _levels(stored: Sequence[list[int | str]]) -> Levels:
    import polars as pl

    whole = (all(type(label) is int for label in labels) for labels in stored)
    ids = (
        np.array(one, np.int64) if plain else pl.Series(list(map(str, one)))
        for one, plain in zip(stored, whole, strict=True)
    )
    columns = list(map(Labels.of, ids))
    if {len(one.codes) for one in columns} != {len(Levels.of(columns)[0])}:
        raise ValueError("the levels are not distinct")
    return Levels(tuple(columns))


def write_instruments(
    design: Design, first: Sequence[schema.ProjectedEntry], tests: InstrumentTests
) -> schema.InstrumentsEntry:
    """The design of all the columns, the first stages, and the tests."""
    statistics = np.array([tests.wu_hausman.statistic, tests.sargan.statistic, tests.cragg_donald])
    dfs = tests.wu_hausman.df, tests.wu_hausman.df_resid, tests.sargan.df
    return schema.InstrumentsEntry(write_design(design), tuple(first), write_array(statistics), dfs)


def read_instruments(
    entry: schema.InstrumentsEntry, second: Design, first: Sequence[Design]
) -> tuple[Design, InstrumentTests]:
    """The design of all the columns, and the tests."""
    design, (df, df_resid, spare) = replace(read_design(entry.design), effects=second.effects), entry.df
    exogenous, endogenous, excluded = map(len, places(design))
    widths = [*[exogenous + excluded] * endogenous, exogenous + endogenous]
    if [one.width for one in (*first, second)] != widths or design.by_name.absorbed != second.by_name.absorbed:
        raise ValueError("the stages do not match")
    hausman, sargan, cragg_donald = read_array(entry.statistics, 3).tolist()
    tests = (
        FTest(hausman, df, df_resid, f_tail(hausman, df, df_resid)),
        ChiSquaredTest(sargan, spare, chi2_tail(sargan, spare)),
    )
    return design, InstrumentTests(*tests, cragg_donald)
