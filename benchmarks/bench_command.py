"""Whole processes: the command beside a script that does the same job. Large files are kept in the temporary folder."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.data import arrays, formula, numbers
from benchmarks.harness import Race, job

FOLDER = Path(tempfile.gettempdir()) / "lineal-benchmarks"

STATSMODELS = """
import sys, pandas, statsmodels.formula.api as smf
fit = smf.ols(sys.argv[2], pandas.read_csv(sys.argv[1])).fit()
fit.summary().as_text()
print(fit.params["x0"], fit.bse["x0"])
"""
POLARS_DS = """
import sys, polars as pl, polars_ds as pds
data = (pl.scan_csv if sys.argv[1].endswith("csv") else pl.scan_parquet)(sys.argv[1])
report = pds.lin_reg_report(*sys.argv[2][4:].split(" + "), target="y", add_bias=True).alias("report")
print(*data.select(report).collect().unnest("report").select("beta", "std_err").row(0))
"""
READ = """
import sys, polars as pl
for _ in (pl.scan_csv if sys.argv[1].endswith("csv") else pl.scan_parquet)(sys.argv[1]).collect_batches(): pass
"""
PANDAS_PREDICT = """
import json, sys, pandas
data, coef = pandas.read_csv(sys.argv[1]), json.loads(sys.argv[2])["coef"]
data["prediction"] = coef.pop("Intercept") + data[list(coef)] @ list(coef.values())
data.to_csv(sys.argv[3], index=False)
"""
LASSO = """
import sys, pandas
from sklearn.linear_model import LassoCV
data = pandas.read_csv(sys.argv[1])
fit = LassoCV(cv=10).fit(data.drop(columns="y"), data["y"])
print(fit.intercept_, *fit.coef_)
"""
ARRAYS = """
import numpy as np
rng = np.random.default_rng(0)
x = rng.random((2_000_000, 20))
y = x[:, 0] + rng.random(len(x))
"""
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def data_file(n, p, suffix):
    path = FOLDER / f"{n}x{p}.{suffix}"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        x, y = arrays(n, p)
        table = pl.DataFrame(x, numbers(p)).with_columns(y=y)
        if suffix == "csv":
            table.write_csv(path, float_precision=6)
        else:
            table.select(pl.all().round(6)).write_parquet(path)
    return str(path)


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, env=os.environ | environment).stdout


def script(code, *arguments):
    return lambda: [float(word) for word in python("-c", code, *arguments).split()]


def command(path, text, **environment):
    found = json.loads(python("-m", "lineal", "fit", path, text, "--format", "json", **environment))
    return found["coef"]["x0"], found["std_err"]["x0"]


def peak_memory(*arguments):
    """Measured from a small parent, since a child starts with the peak of the process that made it."""
    return f"peak {int(python('-c', MEASURE, sys.executable, *arguments)) / 1e6:.0f} MB"


@job("command: 100-row CSV, first run after installing", 3, n=100, p=2, fresh=True)
@job("command: 30,000-row CSV", n=30_000, p=6)
@job("command: 100-row CSV", 3, n=100, p=2)
def small(n, p, fresh=False):
    path, text = data_file(n, p, "csv"), formula(p)

    def first():
        with tempfile.TemporaryDirectory() as cache:
            return command(path, text, NUMBA_CACHE_DIR=cache)

    return Race(first if fresh else lambda: command(path, text), {"statsmodels": script(STATSMODELS, path, text)})


@job("command: 600k x 41 CSV", n=600_000, p=40, suffix="csv")
@job("command: 5M x 11 Parquet", n=5_000_000, p=10, suffix="parquet")
@job("command: 5M x 11 CSV, 520 MB", n=5_000_000, p=10, suffix="csv")
def large(n, p, suffix):
    path, text = data_file(n, p, suffix), formula(p)
    return Race(
        lambda: command(path, text),
        {"polars-ds (polars_ds)": script(POLARS_DS, path, text)},
        note=lambda: peak_memory("-m", "lineal", "fit", path, text),
    )


@job("command: 5M x 11 Parquet, against only reading it", 0.75, suffix="parquet")
@job("command: 5M x 11 CSV, against only reading it", 0.75, suffix="csv")
def floor(suffix):
    path = data_file(5_000_000, 10, suffix)
    return Race(lambda: command(path, formula(10)), {"Polars": script(READ, path)}, agree=lambda *_: True)


@job("command: predict 1M rows of CSV")
def predict():
    path, model, text = data_file(1_000_000, 10, "csv"), str(FOLDER / "model.json"), formula(10)
    python("-m", "lineal", "fit", path, text, "--save", model)
    coef = python("-m", "lineal", "summary", model, "--format", "json")

    def run(*arguments):
        python(*arguments, output := str(FOLDER / "predicted.csv"))
        return pl.scan_csv(output).head(100).collect()["prediction"]

    return Race(
        lambda: run("-m", "lineal", "predict", model, path, "-o"),
        {"pandas script": lambda: run("-c", PANDAS_PREDICT, path, coef)},
    )


@job("command: lasso with 10-fold CV, 30,000-row CSV")
def lasso():
    path = data_file(30_000, 6, "csv")
    return Race(
        lambda: list(json.loads(python("-m", "lineal", "lasso", path, "y ~ .", "--format", "json"))["coef"].values()),
        {"scikit-learn": script(LASSO, path)},
        rtol=1e-2,
    )


@job("new process: 2M x 20, first run after installing", fresh=True)
@job("new process: 2M x 20", fresh=False)
def new_process(fresh):
    """Importing and fitting, in a script that also makes the data."""

    def run(fit):
        with tempfile.TemporaryDirectory() as cache:
            return float(python("-c", ARRAYS + fit, **{"NUMBA_CACHE_DIR": cache} if fresh else {}))

    theirs = "from sklearn.linear_model import LinearRegression; print(LinearRegression().fit(x, y).coef_[0])"
    return Race(lambda: run("import lineal; print(lineal.fit(x, y).coef[1])"), {"scikit-learn": lambda: run(theirs)})
