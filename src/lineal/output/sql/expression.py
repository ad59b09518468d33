"""A model's prediction as one SQL expression."""

from __future__ import annotations

import numpy as np

from lineal.errors import import_extra
from lineal.formula import Design
from lineal.formula.scale import PREDICTION, Scale
from lineal.kernels import Floats
from lineal.moments import Moments
from lineal.output.sql.polynomial import choose_centres, expand


def prediction_sql(
    design: Design,
    factors: Floats,
    tolerances: Floats | None,
    dialect: str,
    moments: Moments | None = None,
    scale: Scale | None = None,
) -> str:
    """`CASE WHEN the row can be predicted THEN the prediction END`.

    `factors` holds extended rows over [1, X]: the coefficients, then the dependencies, each of which must be within
    its tolerance of zero. With the `moments` of [X, y], columns with large offsets are centred.

    >>> import lineal
    >>> print(lineal.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}).to_sql("duckdb"))
    CASE WHEN ABS(TRY_CAST("x" AS DOUBLE)) <= 1e+308 THEN 1.0e0 + 2.0e0 * TRY_CAST("x" AS DOUBLE) END
    """
    import_extra("sqlglot", "sql")
    from lineal.output.sql.dialect import chain
    from lineal.output.sql.writer import Writer

    centres = {} if moments is None else choose_centres(design, moments)
    writer = Writer(design, centres, dialect)
    conditions = writer.usable()
    slots = list(design.by_name.slots)
    indicators = np.array([False, *(slots[column.cell[0]].node is None for column in design.columns)])
    for k, tolerance in enumerate(() if tolerances is None else tolerances.tolist(), 1):
        noise = indicators & (np.abs(factors[0, k]) < 1e-6 * tolerance)  # Or each dependency would list every level.
        dependency = expand(design, np.where(noise, 0.0, factors[:, k]), centres)
        strays = writer.by_level(design.effects.strays) if design.effects else []
        conditions.append(writer.within(" + ".join([writer.sum(dependency), *strays]), tolerance))
    value = writer.sum(expand(design, factors[:, 0], centres))
    if offset := design.by_name.offset:
        value += f" + {writer.expressions.value(offset.nodes[0])}"
    if design.effects:
        value = " + ".join([value, *writer.by_level(design.effects.values)])
    if scale:
        writer.expressions.given[PREDICTION] = f"({value})"
        value = writer.expressions.value(scale.point)
    return f"CASE WHEN {chain('AND', conditions)} THEN {value} END" if conditions else value
