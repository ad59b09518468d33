"""A fit for each group or each response. lineal's time includes standard errors, which the peers do not give."""

import subprocess
import sys

import numpy as np
import polars as pl

import lineal
from benchmarks.bench_arrays import onedal
from benchmarks.bench_command import FOLDER
from benchmarks.harness import Race, job
from benchmarks.panels import assets

POLARS_DS = """
import sys, polars as pl, polars_ds as pds
fit = pds.lin_reg("x1", "x2", "x3", target="y", add_bias=True).alias("coef")
print(pl.scan_parquet(sys.argv[1]).group_by("asset").agg(fit).sort("asset").collect()["coef"][0][0])
"""


def returns(n_assets, days, ordered=False, text=False):
    """Daily returns on three factors. Unless `ordered`, each asset's rows are scattered."""
    data = assets(n_assets, days).drop("day")
    data = data.with_columns(asset=pl.format("A{}", "asset")) if text else data
    return data.sort("asset") if ordered else data


@job("groups: 2,000 of 1,500 rows", n_assets=2_000, days=1_500, k=3)
@job("groups: 2,000 of 1,500 rows, sorted", n_assets=2_000, days=1_500, k=3, ordered=True)
@job("groups: 2,000 of 1,500 rows, text ids", n_assets=2_000, days=1_500, k=3, text=True)
@job("groups: 2,000 of 1,500 rows, one predictor", n_assets=2_000, days=1_500, k=1)
@job("groups: 100,000 of 30 rows", 10, n_assets=100_000, days=30, k=3)
@job("groups: 100,000 of 30 rows, with p-values and intervals", 10, n_assets=100_000, days=30, k=3, table=True)
@job("groups: 100,000 of 30 rows, sorted", 10, n_assets=100_000, days=30, k=3, ordered=True)
@job("groups: 100,000 of 30 rows, text ids", 10, n_assets=100_000, days=30, k=3, text=True)
@job("groups: 100,000 of 30 rows, one predictor", n_assets=100_000, days=30, k=1)
def groups(k, table=False, **shape):
    data, names = returns(**shape), [f"x{j + 1}" for j in range(k)]

    def ours():
        fits = lineal.fit_many("y ~ " + " + ".join(names), data, by="asset")
        _ = fits.table() if table else fits.std_err
        return fits.coef["x1"]

    def polars_ds():
        import polars_ds as pds

        fit = pds.lin_reg(*names, target="y", add_bias=True).alias("coef")
        return data.group_by("asset").agg(fit).sort("asset")["coef"].list.first()

    def duck():
        import duckdb

        query = "SELECT regr_slope(y, x1) AS slope, regr_intercept(y, x1) FROM data GROUP BY asset ORDER BY asset"
        return duckdb.connect().register("data", data).sql(query).pl()["slope"]

    return Race(ours, {"polars-ds (polars_ds)": polars_ds} | ({"DuckDB (duckdb)": duck} if k == 1 else {}))


@job("groups: the command on Parquet, 100,000 of 30 rows")
def command():
    FOLDER.mkdir(exist_ok=True)
    returns(100_000, 30).write_parquet(path := FOLDER / "returns.parquet")

    def output(*arguments):
        return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True).stdout

    def ours():
        table = output("-m", "lineal", "fit", path, "y ~ x1 + x2 + x3", "--by", "asset", "--format", "csv")
        return float(table.split("\n", 3)[2].split(",")[3])

    return Race(ours, {"polars-ds (polars_ds)": lambda: float(output("-c", POLARS_DS, path))})


@job("responses: 500 on 100k x 20", interface="arrays")
@job("responses: 500 on 100k x 20, formula", interface="formula")
@job("responses: 500 on 100k x 20, estimator", interface="estimator")
def responses(interface):
    from lineal.sklearn import LinearRegression

    rng = np.random.default_rng(0)
    x = rng.standard_normal((100_000, 20))
    y = x @ rng.standard_normal((20, 500)) + rng.standard_normal((100_000, 500))
    arguments = x, y
    if interface == "formula":
        data = pl.DataFrame(y, [f"y{k}" for k in range(500)])
        arguments = " + ".join(data.columns) + " ~ .", data.hstack(pl.DataFrame(x, [f"x{k + 1}" for k in range(20)]))

    def ours():
        if interface == "estimator":
            model = LinearRegression().fit(x, y)
            return (model.coef_[:, 0], model.std_err_)[0]
        return lineal.fit_many(*arguments).table().filter(term="x1")["coef"]

    return Race(ours, {"oneDAL (sklearnex)": lambda: onedal().fit(x, y).coef_[:, 0]})
