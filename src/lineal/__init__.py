"""Multiple linear regression: least squares with full inference, gradient descent, ridge and lasso.

>>> import lineal
>>> lineal.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}).coef.to_dict()
{'Intercept': 1.0, 'x': 2.0}
"""

import importlib
from typing import TYPE_CHECKING

from lineal.errors import (
    DataError,
    DivergenceError,
    FormulaError,
    LimitError,
    LinealError,
    LinealWarning,
    MissingExtraError,
    ModelFileError,
)

if TYPE_CHECKING:
    from lineal.model.comparison import compare
    from lineal.model.descent.fit import descend
    from lineal.model.descent.plots import plot_loss, plot_paths
    from lineal.model.descent.result import DescentModel
    from lineal.model.least_squares.fit import fit
    from lineal.model.least_squares.result import Model
    from lineal.model.least_squares.stepwise import stepwise
    from lineal.model.linear import LinearModel
    from lineal.model.load import load
    from lineal.model.penalized.fit import elastic_net, lasso, path, ridge
    from lineal.model.penalized.result import PenalizedModel
    from lineal.solvers.descent.rates import InverseTime

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "DescentModel",
    "DivergenceError",
    "FormulaError",
    "InverseTime",
    "LimitError",
    "LinealError",
    "LinealWarning",
    "LinearModel",
    "MissingExtraError",
    "Model",
    "ModelFileError",
    "PenalizedModel",
    "compare",
    "descend",
    "elastic_net",
    "fit",
    "lasso",
    "load",
    "path",
    "plot_loss",
    "plot_paths",
    "ridge",
    "stepwise",
]

_ON_FIRST_USE = {
    "fit": "model.least_squares.fit",
    "load": "model.load",
    "LinearModel": "model.linear",
    "Model": "model.least_squares.result",
    "compare": "model.comparison",
    "descend": "model.descent.fit",
    "DescentModel": "model.descent.result",
    "InverseTime": "solvers.descent.rates",
    "PenalizedModel": "model.penalized.result",
    "stepwise": "model.least_squares.stepwise",
    **dict.fromkeys(["plot_loss", "plot_paths"], "model.descent.plots"),
    **dict.fromkeys(["elastic_net", "lasso", "path", "ridge"], "model.penalized.fit"),
}
"""Imported when first asked for, so that a program loads only what it uses."""

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'lineal' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"lineal.{_ON_FIRST_USE[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
