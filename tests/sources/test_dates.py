"""Dates mean the same from every source, and times with a zone are never mixed with times without."""

from datetime import UTC, datetime, timedelta

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import lineal
from support import assert_same_fit

NAIVE = pd.DataFrame({"t": pd.date_range("2024-03-01", periods=6, freq="h"), "y": [0, 1.1, 1.9, 3, 4.1, 5]})
ZONED = NAIVE.assign(t=NAIVE.t.dt.tz_localize("America/New_York"))
FITTED = np.polyval(np.polyfit(range(6), NAIVE.y, 1), range(6))


@pytest.mark.parametrize("formula", ["y ~ t", "y ~ C(t)"])
@pytest.mark.parametrize(("old", "new"), [(ZONED, NAIVE), (NAIVE, ZONED)], ids=["zoned", "naive"])
def test_a_model_remembers_whether_its_times_had_a_zone(formula, old, new, source, reloaded):
    model = reloaded(lineal.fit(formula, source(pd.concat([old, old]))))
    for method in (model.predict, model.score, model.update, model.diagnose):
        with pytest.raises(lineal.DataError, match="time zone"):
            method(source(new))


@pytest.mark.parametrize("fit", [lineal.stepwise, lineal.lasso, lineal.ridge, lineal.descend, lineal.fit])
def test_so_does_every_kind_of_model(fit, reloaded):
    for model in (fit("y ~ t", ZONED), fit(ZONED[["t"]], ZONED.y)):
        with pytest.raises(lineal.DataError, match="time zone"):
            reloaded(model).predict({"t": [datetime(2024, 3, 1)]})


def test_a_moment_is_the_same_in_any_zone(source):
    elsewhere = source(ZONED.assign(t=ZONED.t.dt.tz_convert("Asia/Kolkata")))
    assert lineal.fit("y ~ t", source(ZONED)).predict(elsewhere) == pytest.approx(FITTED, abs=1e-8)


@pytest.mark.parametrize("formula", ["y ~ t", "y ~ C(t)"])
@pytest.mark.parametrize("parts", [(ZONED, NAIVE), (NAIVE, ZONED)], ids=["zoned", "naive"])
def test_a_zone_that_comes_or_goes_in_later_rows_is_refused(formula, parts, tiny_blocks, tmp_path):
    parts = [parts[0]] * 3 + [parts[1]]
    pd.concat(parts).to_csv(tmp_path / "a.csv")
    for k, part in enumerate(parts):
        part.to_parquet(tmp_path / f"{k}.parquet")
    frame = dd.from_delayed(list(map(dask.delayed, parts)), meta=parts[0][:0], verify_meta=False)
    for data in (tmp_path / "a.csv", tmp_path / "*.parquet", frame, pd.concat(parts), pd.concat(parts).astype(str)):
        with pytest.raises(lineal.DataError, match=r"zone|UTC offset"):
            lineal.fit(formula, data)


def test_dates_and_times_with_a_zone_do_not_mix_in_a_list():
    with pytest.raises(lineal.DataError, match=r"zone|UTC offset"):
        lineal.fit("y ~ t", {"y": [1, 2], "t": [datetime(2024, 1, 1).date(), datetime(2024, 1, 2, tzinfo=UTC)]})


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y-%m", "%Y%m%dT%H%M%S", "%Y-%m-%d %H:%M"])
def test_dates_in_text_are_one_slope(spelling, source):
    days = pd.date_range("1960-01", periods=30, freq="MS")
    data = pd.DataFrame({"t": days.strftime(spelling), "y": 2.0 * (days - pd.Timestamp(0)).days + 5})
    assert lineal.fit("y ~ t", source(data)).coef.to_dict() == pytest.approx({"Intercept": 5, "t": 2})


def test_a_time_without_seconds_predicts_from_text_in_memory():
    assert lineal.fit("y ~ t", NAIVE).predict({"t": ["2024-03-01 03:00"]}) == pytest.approx(FITTED[3:4], abs=1e-8)


def test_the_order_of_day_and_month_is_remembered(source, reloaded):
    data = pd.DataFrame({"t": ["01/02/2024", "02/02/2024", "04/02/2024"], "y": [1, 2, 4]})
    model = reloaded(lineal.fit("y ~ t", source(data), date_order="dmy"))
    assert model.predict(source(data.assign(t="01/03/2024"))) == pytest.approx([30] * 3)


@pytest.mark.parametrize("key", ["t", "flag", "code"])
def test_partition_keys_mean_what_their_column_did(key, tmp_path):
    data = NAIVE.assign(flag=[True, False, True] * 2, code=["01", "02", "07"] * 2)
    data.to_parquet(tmp_path / "pandas", partition_cols=[key])
    pl.from_pandas(data).write_parquet(tmp_path / "polars", partition_by=key)
    for folder in ("pandas", "polars"):
        model = lineal.fit(f"y ~ {key}", tmp_path / folder)
        assert model.coef.keys()[1:] == (["code[T.02]", "code[T.07]"] if key == "code" else [key])
        assert_same_fit(model, lineal.fit(f"y ~ {key}", data))


def test_durations_of_python_and_of_pandas_mix():
    data = {"y": [0, 120, 240], "t": [timedelta(0), pd.Timedelta("1min"), timedelta(minutes=2)]}
    assert lineal.fit("y ~ t", data).coef["t"] == pytest.approx(2)
