"""The estimators against those of scikit-learn: the same call, with only the import changed."""

import numpy as np

from benchmarks.data import arrays
from benchmarks.harness import Race, job

ALPHAS = np.geomspace(1e-2, 1e5, 50)


@job("estimator: ElasticNetCV, 20k x 50", kind="ElasticNetCV", n=20_000, p=50)
@job("estimator: LassoCV, 50 x 5", kind="LassoCV", n=50, p=5)
@job("estimator: LassoCV, 200k x 100", 50, kind="LassoCV", n=200_000, p=100, cv=10)
@job("estimator: Lasso, 50 x 5", kind="Lasso", n=50, p=5, alpha=0.05)
@job("estimator: RidgeCV, 50 x 5", kind="RidgeCV", n=50, p=5)
@job("estimator: RidgeCV, 200k x 100", 10, kind="RidgeCV", n=200_000, p=100, alphas=ALPHAS)
@job("estimator: Ridge, 50 x 5", kind="Ridge", n=50, p=5)
@job("estimator: Ridge, 500k x 100", kind="Ridge", n=500_000, p=100)
@job("estimator: LinearRegression, 100 x 2", kind="LinearRegression", n=100, p=2)
@job("estimator: LinearRegression, 5M x 5", kind="LinearRegression", n=5_000_000, p=5)
def fit(kind, n, p, **options):
    import lineal.sklearn
    from sklearn import linear_model

    x, y = arrays(n, p)

    def runner(module):
        return lambda: getattr(module, kind)(**options).fit(x, y).coef_

    return Race(runner(lineal.sklearn), {"scikit-learn": runner(linear_model)}, rtol=1e-3)
