"""The residuals of any model, one for each input row."""

from __future__ import annotations

from typing import Any

import numpy as np

from lineal.data import Roles, reopen_rows
from lineal.formula.arithmetic import ConditionParser
from lineal.kernels import Floats
from lineal.moments import Block
from lineal.options import check_choice
from lineal.results.prediction import FittedLine, Predictor
from lineal.sources import ReadOptions
from lineal.sources.interop import row_index, shuffles, unpaired


class _Residuals(Predictor):
    def predict(self, block: Block) -> tuple[Floats, Any]:
        """y - x'b, subtracted before rounding, wherever there is a prediction."""
        predictions, missed = super().predict(block)
        factors = np.concatenate([-self.factors[:, :1], [[[1.0]], [[0.0]]]], axis=2)
        return np.where(np.isnan(predictions), np.nan, block.spread(block.combine(factors))), missed


def residuals(fitted: FittedLine, data: Any, y: Any, unseen: str, options: ReadOptions) -> Any:
    """A pandas series if the data has an index, and otherwise an array."""
    check_choice("unseen", unseen, ("error", "nan"))
    if shuffles(data):
        raise unpaired("residuals")
    spec, points = fitted.design.spec, fitted.predictor()
    optional = set(ConditionParser(spec.where).names) - {*spec.response.variables} if spec and spec.where else ()
    roles = Roles(y, as_fitted=True, if_present=optional)
    rows = reopen_rows(fitted.design, data, roles, options, unseen_is_missing=unseen == "nan")
    values = _Residuals(fitted.design, points.factors, points.tolerances).collect(rows)
    if (index := row_index(data, y)) is None or len(index) != len(values):
        return values
    import pandas

    return pandas.Series(values, index, name="residual")
