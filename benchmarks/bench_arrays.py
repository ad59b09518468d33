"""Least squares on arrays. lineal's time includes its standard errors; only statsmodels' does too."""

import importlib

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_info

import lineal
from benchmarks.data import arrays, numbers
from benchmarks.harness import Race, best_time, job, show
from lineal.kernels.threads import CORES, map_in_order


def ours(x, y, **options):
    model = lineal.fit(x, y, **options)
    return np.asarray(model.coef), np.asarray(model.std_err)


def estimator(make, x, y, **options):
    def run():
        model = make().fit(x, y, **options)
        return np.append(model.intercept_, model.coef_)

    return run


def onedal():
    from sklearnex.linear_model import LinearRegression

    return LinearRegression()


def peers(x, y, weights=None):
    import statsmodels.api as sm
    from sklearn.linear_model import Ridge

    def statsmodels():
        fit = (sm.OLS(y, sm.add_constant(x)) if weights is None else sm.WLS(y, sm.add_constant(x), weights)).fit()
        return fit.params, fit.bse

    found = {"Ridge": estimator(lambda: Ridge(1e-12, solver="cholesky"), x, y, sample_weight=weights)}
    if weights is None and not sparse.issparse(x):
        found["oneDAL (sklearnex)"] = estimator(onedal, x, y)
    if not sparse.issparse(x) and x.size < 1e6:
        found["statsmodels"] = statsmodels
    return found


def limit(x):
    """What no fit can beat: reading the array on every core, or where it is wide, the product X'X."""
    if x.shape[1] < 100:
        pieces = np.array_split(x.ravel("K"), CORES)
        return f"reading alone {show(best_time(lambda: list(map_in_order(np.max, pieces)))[0])}"
    kinds = {one.get("architecture") or one["internal_api"] for one in threadpool_info() if one["user_api"] == "blas"}
    return f"X'X alone {show(best_time(lambda: x.T @ x)[0])}, by BLAS for {', '.join(sorted(kinds))}"


@job("arrays: 300k x 250", n=300_000, p=250)
@job("arrays: 20M x 1", n=20_000_000, p=1)
@job("arrays: 3,000 x 60", n=3000, p=60)
@job("arrays: 80k x 33", n=80_000, p=33)
@job("arrays: 700 x 7", n=700, p=7)
@job("arrays: 1.5M x 30, float32", n=1_500_000, p=30, dtype="f4")
@job("arrays: 1.5M x 30, Fortran order", n=1_500_000, p=30, order="F")
@job("arrays: 100 x 2", n=100, p=2)
@job("arrays: 10k x 10", n=10_000, p=10)
@job("arrays: 50k x 1,000", 1.3, n=50_000, p=1000)
@job("arrays: 500k x 100", 3, n=500_000, p=100)
@job("arrays: 2M x 20", 3.5, n=2_000_000, p=20)
@job("arrays: 5M x 5", 3, n=5_000_000, p=5)
def plain(n, p, dtype="f8", order="C"):
    x, y = (np.asarray(part, dtype, order) for part in arrays(n, p))
    return Race(
        lambda: ours(x, y),
        peers(x, y),
        rtol=1e-6 if dtype == "f8" else 1e-3,
        note=lambda: limit(x) if x.size > 1e7 else "",
    )


@job("arrays: 2M x 20, ill-conditioned", 4)
def ill_conditioned():
    from sklearn.linear_model import LinearRegression

    x, y = arrays(2_000_000, 20)
    x[:, 1] = x[:, 0] + 1e-4 * x[:, 1]
    return Race(lambda: ours(x, y), {"scikit-learn": estimator(LinearRegression, x, y)})


@job("arrays: 200k x 90, a collinear column", 1.5, n=200_000, p=90)
@job("arrays: 1M x 15, a collinear column", 1.5, n=1_000_000, p=15)
def collinear(n, p):
    x, y = arrays(n, p)
    x[:, -1] = x[:, 0] - x[:, 1]
    predictions = {name: (lambda run=run: (b := run())[0] + x[:99] @ b[1:]) for name, run in peers(x, y).items()}
    return Race(lambda: lineal.fit(x, y).predict(x[:99]), predictions, rtol=1e-4)


@job("arrays: 1M x 15, weights")
def weighted():
    (x, y), weights = arrays(1_000_000, 15), np.random.default_rng(1).uniform(0.5, 2, 1_000_000)
    return Race(lambda: ours(x, y, weights=weights), peers(x, y, weights))


@job("arrays: 1M x 15, 1% of rows missing")
def missing():
    x, y = arrays(1_000_000, 15)
    x[::100, 3] = np.nan

    def drop_then_fit():
        kept = ~np.isnan(x).any(axis=1)
        return estimator(onedal, x[kept], y[kept])()

    return Race(lambda: ours(x, y), {"oneDAL (sklearnex)": drop_then_fit})


@job("arrays: sparse 500k x 400, 1% filled")
def thin():
    from sklearn.linear_model import LinearRegression

    x = sparse.random_array((500_000, 400), density=0.01, rng=0, format="csr")
    y = x @ np.random.default_rng(0).standard_normal(400) + arrays(500_000, 1)[1]
    return Race(lambda: ours(x, y), {"scikit-learn": estimator(LinearRegression, x, y)}, rtol=1e-4)


@job("arrays: 1M x 12, pandas frame", kind="pandas")
@job("arrays: 1M x 12, Polars frame", kind="polars")
def frames(kind):
    x, y = arrays(1_000_000, 12)
    x = importlib.import_module(kind).DataFrame(dict(zip(numbers(12), x.T.copy(), strict=True)))
    return Race(lambda: ours(x, y), {"oneDAL (sklearnex)": estimator(onedal, x, y)})


@job("stepwise: 100k x 20")
def stepwise():
    """Backward elimination by AIC, with scikit-learn's quickest solver refitting each candidate from the rows."""
    from sklearn.linear_model import Ridge

    x, y = arrays(100_000, 16)
    x = np.hstack([x, arrays(100_000, 4, seed=1)[0]])

    def aic(kept):
        residuals = y - Ridge(1e-12).fit(x[:, kept], y).predict(x[:, kept])
        return len(y) * np.log(residuals @ residuals) + 2 * len(kept)

    def refitting(kept):
        best = min([kept, *(kept[:k] + kept[k + 1 :] for k in range(len(kept)))], key=aic)
        return len(kept) if best == kept else refitting(best)

    return Race(lambda: len(lineal.stepwise(x, y).coef) - 1, {"refitting": lambda: refitting(list(range(20)))})
