"""Estimators with scikit-learn's parameters, meanings and fitted attributes, over lineal's solvers."""

from lineal.errors import import_extra

import_extra("sklearn", "sklearn")
