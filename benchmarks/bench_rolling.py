"""Rolling fits with their standard errors, against Polars plug-ins that give coefficients only."""

import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

import lineal
from benchmarks import panels
from benchmarks.harness import Race, job

FORMULA, PREDICTORS = "y ~ x1 + x2 + x3", ("x1", "x2", "x3")


def last_slopes(fits):
    return fits["x1"].tail(100).to_numpy()


def by_polars_ds(frame, window, grouped):
    import polars_ds

    if window:
        fits = polars_ds.rolling_lin_reg(*PREDICTORS, target="y", window_size=window, add_bias=True)
    else:
        fits = polars_ds.recursive_lin_reg(*PREDICTORS, target="y", start_with=10, add_bias=True)
    found = frame.select(fits.over("asset") if grouped else fits).to_series()
    return found.tail(100).struct.field("coeffs").list.first().to_numpy()


def by_polars_ols(frame, window, grouped):
    import polars_ols  # noqa: F401

    options = {"mode": "coefficients", "add_intercept": True}
    fits = pl.col("y").least_squares.rolling_ols(*map(pl.col, PREDICTORS), window_size=window, **options)
    return last_slopes(frame.select(fits.over("asset") if grouped else fits).to_series().struct.unnest())


@job("rolling: one series of 3M rows, expanding", assets=1, days=3_000_000, window=None)
@job("rolling: one series of 3M rows, windows of 100,000", assets=1, days=3_000_000, window=100_000)
@job("rolling: one series of 3M rows, windows of 250", assets=1, days=3_000_000, window=250)
@job("rolling: 2,000 assets, windows of 250, shuffled", assets=2_000, days=1_500, window=250, shuffled=True)
@job("rolling: 2,000 assets, windows of 250", 5, assets=2_000, days=1_500, window=250)
def of_frame(assets, days, window, shuffled=False):
    frame, keys = panels.assets(assets, days), {"order": "day", "by": "asset" if assets > 1 else None}
    frame = frame.sample(fraction=1, shuffle=True, seed=0) if shuffled else frame
    last = pl.col("day") == days - 1

    def ours():
        fits = lineal.rolling(FORMULA, frame, window=window, **keys)
        return last_slopes(fits[frame.with_row_index().filter(last).sort("asset")["index"]] if shuffled else fits)

    def peer(run):
        return lambda: run(frame.sort("day", "asset") if shuffled else frame, window, assets > 1)

    peers = {"polars-ds (polars_ds)": peer(by_polars_ds)}
    return Race(ours, peers | ({"polars-ols (polars_ols)": peer(by_polars_ols)} if window else {}))


_SCRIPT = """
import sys, polars as pl, polars_ds
fits = polars_ds.rolling_lin_reg("x1", "x2", "x3", target="y", window_size=250, add_bias=True).over("asset")
found = pl.read_parquet(sys.argv[1]).select(fits.alias("fits")).unnest("fits")
found.with_columns(x1=pl.col("coeffs").list.first()).write_parquet(sys.argv[2])
"""


@job("rolling: the command, Parquet to Parquet", 1)
def of_file():
    folder = tempfile.TemporaryDirectory()
    panels.assets(2_000, 1_500).write_parquet(path := Path(folder.name, "returns.parquet"))

    def run(*arguments):
        subprocess.run([sys.executable, *arguments, out := Path(folder.name, "out.parquet")], check=True)
        return last_slopes(pl.scan_parquet(out).tail(100).collect())

    keys = ("--window", "250", "--order", "day", "--by", "asset", "-o")
    return Race(
        lambda: run("-m", "lineal", "rolling", path, FORMULA, *keys),
        {"polars-ds (polars_ds)": lambda: run("-c", _SCRIPT, path)},
    )
