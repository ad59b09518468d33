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
from lineal.version import __version__ as __version__

if TYPE_CHECKING:
    from lineal.estimators.descent import descend
    from lineal.estimators.least_squares import fit
    from lineal.estimators.load import load
    from lineal.estimators.many import fit_many
    from lineal.estimators.penalized import elastic_net, lasso, path, ridge
    from lineal.estimators.rolling import rolling
    from lineal.estimators.stepwise import stepwise
    from lineal.estimators.validation import cross_validate
    from lineal.results.comparison import compare
    from lineal.results.descent import DescentModel
    from lineal.results.descent_plots import plot_loss, plot_paths
    from lineal.results.least_squares import Model
    from lineal.results.linear import LinearModel
    from lineal.results.many import Fits
    from lineal.results.penalized import PenalizedModel
    from lineal.results.rolling import plot_rolling
    from lineal.solvers.descent.settings import InverseTime

__all__ = [
    "DataError",
    "DescentModel",
    "DivergenceError",
    "Fits",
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
    "cross_validate",
    "descend",
    "elastic_net",
    "fit",
    "fit_many",
    "lasso",
    "load",
    "path",
    "plot_loss",
    "plot_paths",
    "plot_rolling",
    "ridge",
    "rolling",
    "stepwise",
]

_ON_FIRST_USE = {
    "fit": "estimators.least_squares",
    "fit_many": "estimators.many",
    "Fits": "results.many",
    "load": "estimators.load",
    "LinearModel": "results.linear",
    "Model": "results.least_squares",
    "compare": "results.comparison",
    "cross_validate": "estimators.validation",
    "descend": "estimators.descent",
    "DescentModel": "results.descent",
    "InverseTime": "solvers.descent.settings",
    "PenalizedModel": "results.penalized",
    "rolling": "estimators.rolling",
    "plot_rolling": "results.rolling",
    "stepwise": "estimators.stepwise",
    **dict.fromkeys(["plot_loss", "plot_paths"], "results.descent_plots"),
    **dict.fromkeys(["elastic_net", "lasso", "path", "ridge"], "estimators.penalized"),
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
