"""Multiple linear regression: least squares with full inference, gradient descent, ridge and lasso.

>>> import lineal
>>> lineal.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}).coef.to_dict()
{'Intercept': 1.0, 'x': 2.0}
"""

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
from lineal.model.fit import fit
from lineal.model.least_squares import Model
from lineal.model.linear import LinearModel
from lineal.model.load import load

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "DivergenceError",
    "FormulaError",
    "LimitError",
    "LinealError",
    "LinealWarning",
    "LinearModel",
    "MissingExtraError",
    "Model",
    "ModelFileError",
    "fit",
    "load",
]
