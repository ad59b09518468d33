import io

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import lineal
from support import run_lineal

X, NOISE = np.random.default_rng(0).normal(size=(2, 90))
DATA = pl.DataFrame({"y": 2 * X + NOISE, "x": X, "asset": ["007", "7", "a"] * 30, "forecast": np.arange(90)})
DATA = DATA.with_columns(day=pl.date(2024, 1, 1) + pl.duration(days=pl.col("forecast") // 3), f=pl.col("x") > 0)
KEYS = ("--order", "day", "--by", "asset", "--chunk-rows", 20)


def test_a_file_streams_to_parquet_with_the_columns_that_are_kept(save, tmp_path):
    keep = ("--keep", "asset", "--keep", "x", "--keep", "forecast")
    out = tmp_path / "out.parquet"
    result = run_lineal("rolling", save(DATA.write_csv()), "y ~ x", "--window", "2w", *KEYS, *keep, "-o", out)
    assert (result.returncode, result.stderr) == (0, "")
    expected = lineal.rolling("y ~ x", DATA, window="2w", order="day", by="asset")
    assert_frame_equal(
        pl.read_parquet(out), DATA.select("asset", x_input="x", forecast_input="forecast").hstack(expected)
    )


def test_a_pipe_out_of_order_with_a_factor_gives_the_same_table_as_a_frame():
    data = DATA.reverse().with_columns(pl.col("f").replace_strict({True: "up", False: "down"}))
    result = run_lineal("rolling", "-", "y ~ x + f", "--half-life", 7.5, "--min-obs", 5, *KEYS, input=data.write_csv())
    expected = lineal.rolling("y ~ x + f", data, half_life=7.5, min_obs=5, order="day", by="asset")
    assert_frame_equal(pl.read_csv(io.StringIO(result.stdout)), expected)


def test_the_input_is_never_overwritten(save):
    path = save(DATA.write_csv())
    result = run_lineal("rolling", path, "y ~ x", "-o", path)
    assert result.returncode == 2 and "is an input" in result.stderr
