"""Estimators with scikit-learn's parameters, meanings and fitted attributes, over lineal's solvers."""

from lineal.errors import import_extra

import_extra("sklearn", "sklearn")

from lineal.sklearn.descent import GradientDescentRegressor  # noqa: E402
from lineal.sklearn.lasso import ElasticNet, ElasticNetCV, Lasso, LassoCV  # noqa: E402
from lineal.sklearn.least_squares import LinearRegression  # noqa: E402
from lineal.sklearn.ridge import Ridge, RidgeCV  # noqa: E402

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GradientDescentRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
]
