"""Statistics and blocks to covariances, tests and diagnostics."""

from lineal.inference.covariance import Covariance
from lineal.inference.fit import Dependencies, Inference, dependencies
from lineal.inference.goodness import ratio, residual_factors, total_squares
from lineal.inference.influence import Influence, RowMeasures
from lineal.inference.tests import FTest

__all__ = [
    "Covariance",
    "Dependencies",
    "FTest",
    "Inference",
    "Influence",
    "RowMeasures",
    "dependencies",
    "ratio",
    "residual_factors",
    "total_squares",
]
