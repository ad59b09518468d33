"""Formulas on data frames, with classical and robust errors. Answers are the first slope and its error."""

import numpy as np
import polars as pl

import lineal
from benchmarks.data import formula, frame
from benchmarks.harness import Race, job


def ours(text, data, **options):
    model = lineal.fit(text, data, **options)
    return model.coef["x0"], model.std_err["x0"]


def fixest(text, data, vcov="iid", **options):
    def run():
        import pyfixest

        fit = pyfixest.feols(text, data, vcov=vcov, **options)
        return fit.coef()["x0"], fit.se()["x0"]

    return run


def statsmodels(text, data, **options):
    import statsmodels.formula.api as smf

    def run():
        fit = smf.ols(text, data).fit(**options)
        return fit.params["x0"], fit.bse["x0"]

    return run


def glum(text, data):
    def run():
        from glum import GeneralizedLinearRegressor

        fit = GeneralizedLinearRegressor(family="normal", alpha=0, formula=text, drop_first=True).fit(data)
        return fit.coef_[list(fit.feature_names_).index("x0")]

    return run


@job("formula: 200k rows, 3 numbers, a factor of 1,500 levels", n=200_000, p=3, levels=(1500,))
@job(
    "formula: 2M rows, 4 numbers, a factor of 12 levels, Polars",
    n=2_000_000,
    p=4,
    levels=(12,),
    kind="polars",
)
@job(
    "formula: 500k rows, 10 numbers, factors of 50 and 200 levels, categorical",
    4,
    n=500_000,
    p=10,
    levels=(50, 200),
    kind="category",
)
@job("formula: 500k rows, 10 numbers, factors of 50 and 200 levels", 4, n=500_000, p=10, levels=(50, 200))
def factors(n, p, levels, kind="text"):
    names = [f"g{k}" for k in range(len(levels))]
    data, text = frame(n, p, levels), formula(p, *names)
    data = data.astype(dict.fromkeys(names, "category")) if kind == "category" else data
    source = pl.from_pandas(data) if kind == "polars" else data
    absorbed = fixest(f"{formula(p)} | {' + '.join(names)}", data)
    return Race(lambda: ours(text, source), {"glum (glum)": glum(text, data), "pyfixest (pyfixest)": absorbed})


@job("formula: 300k rows, interactions, a log, weights and missing values")
def mixed():
    data, text = frame(300_000, 4, (8, 3)), "y ~ x0 + x1 * g0 + x2:x3 + g0 * g1 + log(w)"
    data.loc[::50, "x1"] = np.nan
    return Race(lambda: ours(text, data, weights="w"), {"pyfixest (pyfixest)": fixest(text, data, weights="w")})


@job("formula: 150 rows, 2 numbers and a factor")
def small():
    data, text = frame(150, 2, (3,)), formula(2, "g0")
    return Race(
        lambda: ours(text, data),
        {"statsmodels": statsmodels(text, data), "pyfixest (pyfixest)": fixest(text, data)},
    )


@job("robust: Newey-West, 200k x 8", n=200_000, p=8, options={"cov": "HAC", "lags": 10})
@job("robust: HC3, 800k x 25", n=800_000, p=25, options={"cov": "HC3"})
@job("robust: 50,000 clusters, 400k x 6", n=400_000, p=6, options={"cluster": "firm"}, clusters=50_000)
@job("robust: 200 clusters, 500k x 10", 10, n=500_000, p=10, options={"cluster": "firm"})
@job("robust: HC1, 500k x 10", 5, n=500_000, p=10, options={"cov": "HC1"})
def robust(n, p, options, clusters=200):
    data, text = frame(n, p).assign(firm=np.random.default_rng(5).integers(0, clusters, n)), formula(p)
    cov = options.get("cov", "cluster")
    keywords = {"HAC": {"maxlags": options.get("lags")}, "cluster": {"groups": data.firm}}.get(cov)
    peers = {"statsmodels": statsmodels(text, data, cov_type=cov, cov_kwds=keywords)}
    if cov != "HAC":
        peers["pyfixest (pyfixest)"] = fixest(text, data, {"CRV1": "firm"} if cov == "cluster" else cov)
    return Race(lambda: ours(text, data, **options), peers, rtol=1e-4)
