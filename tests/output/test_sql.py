import datetime as dt
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlglot

import lineal
from lineal.data import find_design, open_rows
from lineal.output.sql.dialect import DIALECTS
from lineal.output.sql.expression import prediction_sql
from lineal.sources import ReadOptions
from support import table

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
engines = pytest.mark.parametrize("engine", ["sqlite", "duckdb"])


def run(engine, expression, data):
    frame = pl.from_pandas(data) if isinstance(data, pd.DataFrame) else pl.DataFrame(data)
    if engine == "duckdb":
        connection = duckdb.connect()
        connection.register("t", frame.to_arrow())
    else:
        connection = sqlite3.connect(":memory:")
        names = ", ".join('"' + name.replace('"', '""') + '"' for name in frame.columns)
        connection.execute(f"CREATE TABLE t ({names})")
        rows = [[str(v) if isinstance(v, dt.date | dt.time) else v for v in row] for row in frame.rows()]
        connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * frame.width)})", rows)
    return [value for (value,) in connection.execute(f"SELECT {expression} FROM t").fetchall()]


def assert_agrees(engine, model, data):
    found, expected = run(engine, model.to_sql(engine), data), model.predict(data, unseen="nan")
    assert [value is None for value in found] == np.isnan(expected).tolist()
    assert all(isinstance(value, float | None) for value in found)
    np.testing.assert_allclose(np.array(found, float), expected, rtol=1e-10, atol=1e-10)


@engines
@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "x + z",
        "0 + g + x",
        "x * g * h",
        "g / x + C(firm)",
        "poly(x, 4) + scale(z):center(x)",
        "poly(x, 3, raw=True) + I(x / z - (z - x) / (2 * z))",
        "log(z) + log10(z + 1) + log1p(x**2) + exp(-z) + sqrt(z) + abs(x - 3)",
        "I(-(-x) * -z) + I(2**-z) + I((-z)**2) + I(z**0.5 - -1) + I(x * (z / x**2))",
        "C(g, ref='c') + log1p(log1p(z))",
        "I(year / (firm + 1)) + I(firm / 7)",
    ],
)
def test_sql_equals_predict_and_is_null_for_missing_inputs_and_unseen_levels(engine, terms):
    new = table(40, seed=1)
    new.loc[0, "x"], new.loc[1, "z"], new.loc[2, "g"], new.loc[3, "g"], new.loc[4, "firm"] = None, None, None, "q", 99
    assert_agrees(engine, lineal.fit(f"y ~ {terms}", table()), new)


@engines
@pytest.mark.parametrize("terms", ["t", "t + x + g", "0 + g + t", "g * t", "0 + g + g:t", "t + end", "t * x"])
def test_centring_keeps_epoch_milliseconds_accurate(engine, terms):
    data = table()
    data["t"] = 1_700_000_000_000 + (data.z * 1000).astype(int)
    data["end"] = data.t + (data.w * 1000).astype(int)
    model = lineal.fit(f"y ~ {terms}", data.assign(x=data.x.round()))
    assert_agrees(engine, model, data.assign(x=data.x.round()))


@engines
@pytest.mark.parametrize("terms", ["year + I(year**2) + I(year**3)", "poly(year, 4, raw=True) * h + x"])
def test_centring_keeps_powers_of_the_year_accurate(engine, terms):
    model = lineal.fit(f"y ~ {terms}", table())
    assert_agrees(engine, model, table())


@engines
def test_log1p_keeps_tiny_values(engine):
    data = table().assign(z=lambda d: d.z * 1e-13)
    assert_agrees(engine, lineal.fit("y ~ log1p(z)", data), data)


@engines
def test_integers_do_not_overflow(engine):
    data = {"a": [2**62, 2**61, 3, 2**60, 7], "b": [2**62, 5, 2**61, 2**62, 1], "y": [1.0, 2, 3, 5, 4]}
    assert_agrees(engine, lineal.fit("y ~ a:b + I(a + b)", data), data)


@engines
def test_awkward_names_and_levels_stay_text(engine):
    levels = ["it's", 'a"b', "back\\", "\\'", "?", ":x", "$1", "%s", "{x}", "--", "/*", "a\nb", "\0\x1b[0m", "é", "1"]
    name = "a\"b'; --"
    data = {name: levels * 2, "select": np.arange(30.0) ** 2, "y": np.sin(np.arange(30))}
    model = lineal.fit(f"y ~ `{name}` + select", data)
    assert_agrees(engine, model, data)
    assert model.to_sql(engine).isprintable()


@engines
def test_a_backtick_in_a_name_is_escaped(engine):
    data = pd.DataFrame({"a`b": [1.0, 2, 4]})
    assert_agrees(engine, lineal.fit(data, [1, 2, 3]), data)


@engines
@pytest.mark.parametrize("terms", ["flag", "C(flag)", "C(ratio)", "C(id)", "flag:ratio"])
def test_booleans_and_numeric_levels(engine, terms):
    data = {
        "flag": [True, False, None] * 4,
        "ratio": [0.1, -2.5, 1e-7, 3.0] * 3,
        "id": [2**62 + 1, 2**62, -4] * 4,
        "y": np.sin(np.arange(12)),
    }
    assert_agrees(engine, lineal.fit(f"y ~ {terms}", data), data)


@engines
@pytest.mark.parametrize("terms", ["day", "stamp", "clock", "C(day)", "poly(stamp, 2)"])
def test_dates_and_times(engine, terms):
    steps = [*range(11), None]
    data = {
        "day": [k and dt.date(1969, 12, 25) + dt.timedelta(9 * k) for k in steps[1:]] + [None],
        "stamp": [
            dt.datetime(2024, 3, 1) + dt.timedelta(seconds=9000 * k, microseconds=999_900 * k) for k in range(12)
        ],
        "clock": [None if k is None else dt.time(2 * k, k, 59, 99_999 * k) for k in steps],
        "y": np.sin(np.arange(12)),
    }
    assert_agrees(engine, lineal.fit(f"y ~ {terms}", data), data)


def test_duckdb_intervals_are_seconds():
    data = {"wait": [dt.timedelta(k, 7 * k) for k in range(5)], "y": [1.0, 3, 2, 5, 4]}
    assert_agrees("duckdb", lineal.fit("y ~ wait", data), data)


@engines
def test_rows_that_cannot_be_estimated_are_null(engine):
    data = table().assign(twice=lambda d: 2 * d.x)
    model = lineal.fit("y ~ g * h + x + twice", data[(data.g != "c") | (data.h != "v")])
    data.loc[:5, "twice"], data.loc[6, "twice"] = 1.0, None
    assert 7 < np.isnan(model.predict(data)).sum() < 60
    assert_agrees(engine, model, data)


@engines
def test_a_missing_input_is_null_under_a_zero_coefficient(engine):
    model = lineal.fit("y ~ x + z", {"x": [0, 1, 0, 1], "z": [0, 0, 1, 1], "y": [1, 3, 1, 3]})
    assert model.coef["z"] == 0
    assert run(engine, model.to_sql(engine), {"x": [1.0, 1, 1], "z": [None, np.nan, 5]}) == [None, None, 3.0]


@engines
def test_a_transform_outside_its_domain_is_null(engine):
    model = lineal.fit("y ~ log(z) + I(1 / x)", table())
    assert run(engine, model.to_sql(engine), {"z": [-1.0, 0, 1], "x": [1.0, 1, 0]}) == [None] * 3


@engines
def test_thousands_of_terms_and_hundreds_of_levels(engine):
    rng = np.random.default_rng(0)
    data = pl.DataFrame(rng.normal(size=(3, 50)), [f"v{k}" for k in range(50)]).with_columns(g=pl.Series(["a"] * 3))
    fitted = pl.concat([data] * 100).with_columns(g=pl.Series(["a", *(f"L{k}" for k in range(299))]), y=1.0)
    terms = " + ".join(f"I(v{i} * sqrt(abs(v{j})))" for i in range(50) for j in range(45))
    design = find_design(open_rows(f"y ~ g + {terms}", fitted, ReadOptions()))
    factors = np.stack([rng.normal(size=(1, design.width + 1)), np.zeros((1, design.width + 1))])
    x = data.drop("g").to_numpy()
    products = (x[:, :, None] * np.sqrt(np.abs(x[:, None, :45]))).reshape(3, -1)
    expected = factors[0, 0, 0] + factors[0, 0, 299] + products @ factors[0, 0, 300:]
    np.testing.assert_allclose(run(engine, prediction_sql(design, factors, None, engine), data), expected, rtol=1e-10)


def test_sqlite_refuses_an_absent_column_and_reads_stray_text_as_missing():
    expression = lineal.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}).to_sql("sqlite")
    assert run("sqlite", expression, {"x": ["", "NA", "2"]}) == [None, None, 5.0]
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        run("sqlite", expression, {"other": [1]})


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_reads_back_what_it_wrote(dialect):
    expression = lineal.fit("y ~ log(z) * g + I(x**2 / z)", table()).to_sql(dialect)
    parsed = sqlglot.parse_one(f"SELECT {expression}", read=dialect)
    assert {column.name for column in parsed.find_all(sqlglot.exp.Column)} == {"x", "z", "g"}


def test_an_unknown_dialect_suggests_the_nearest():
    with pytest.raises(lineal.LinealError, match="Did you mean `postgres`"):
        lineal.fit([0, 1, 2], [1, 3, 5]).to_sql("postgresql")
