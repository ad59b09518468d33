import datetime as dt
import sqlite3
from contextlib import nullcontext
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlglot

import lineal
from databases import ZONE, in_duckdb, in_sqlite, server
from lineal.data import find_design, open_rows
from lineal.output.sql.dialect import DIALECTS, dialects_with
from lineal.output.sql.expression import prediction_sql
from lineal.sources import ReadOptions
from support import table

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
RUNNERS = {"sqlite": in_sqlite, "duckdb": in_duckdb}


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres", "mysql"])
def engine(request):
    name = request.param
    with nullcontext(RUNNERS[name]) if name in ("sqlite", "duckdb") else server(name) as runner:
        RUNNERS[name] = runner
        yield name


def run(engine, expression, data):
    return RUNNERS[engine](expression, pl.from_pandas(data) if isinstance(data, pd.DataFrame) else pl.DataFrame(data))


def assert_agrees(engine, model, data):
    found, expected = run(engine, model.to_sql(engine), data), model.predict(data, unseen="nan")
    assert [value is None for value in found] == np.isnan(expected).tolist()
    assert all(isinstance(value, float | None) for value in found)
    np.testing.assert_allclose(np.array(found, float), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "x + z",
        "0 + g + x",
        "x * g * h",
        "g / x + C(firm)",
        "C(year):C(firm)",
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


@pytest.mark.parametrize("terms", ["t", "t + x + g", "0 + g + t", "g * t", "0 + g + g:t", "t + end", "t * x"])
def test_centring_keeps_epoch_milliseconds_accurate(engine, terms):
    data = table()
    data["t"] = 1_700_000_000_000 + (data.z * 1000).astype(int)
    data["end"] = data.t + (data.w * 1000).astype(int)
    model = lineal.fit(f"y ~ {terms}", data.assign(x=data.x.round()))
    assert_agrees(engine, model, data.assign(x=data.x.round()))


@pytest.mark.parametrize("terms", ["year + I(year**2) + I(year**3)", "poly(year, 4, raw=True) * h + x"])
def test_centring_keeps_powers_of_the_year_accurate(engine, terms):
    model = lineal.fit(f"y ~ {terms}", table())
    assert_agrees(engine, model, table())


def test_log1p_keeps_tiny_values(engine):
    data = table().assign(z=lambda d: d.z * 1e-13)
    assert_agrees(engine, lineal.fit("y ~ log1p(z)", data), data)


def test_integers_do_not_overflow(engine):
    data = {"a": [2**62, 2**61, 3, 2**60, 7], "b": [2**62, 5, 2**61, 2**62, 1], "y": [1.0, 2, 3, 5, 4]}
    assert_agrees(engine, lineal.fit("y ~ a:b + I(a + b)", data), data)


def test_awkward_names_and_levels_stay_text(engine):
    levels = ["it's", 'a"b', "back\\", "\\'", "?", ":x", "$1", "%s", "{x}", "--", "/*", "a\nb", "\0\x1b[0m", "é", "1"]
    levels = [level.replace("\0", "") for level in levels] if engine in ("postgres", "mysql") else levels
    levels[3] += "\u202e"
    name = "a\"b'; --"
    data = {name: levels * 2, "select": np.arange(30.0) ** 2, "y": np.sin(np.arange(30))}
    model = lineal.fit(f"y ~ `{name}` + select", data)
    assert_agrees(engine, model, data)
    assert model.to_sql(engine).isprintable()


def test_a_backtick_in_a_name_is_escaped(engine):
    data = pd.DataFrame({"a`b": [1.0, 2, 4]})
    assert_agrees(engine, lineal.fit(data, [1, 2, 3]), data)


@pytest.mark.parametrize("terms", ["flag", "C(flag)", "C(ratio)", "C(id)", "flag:ratio"])
def test_booleans_and_numeric_levels(engine, terms):
    data = {
        "flag": [True, False, None] * 4,
        "ratio": [0.1, -2.5, 1e-7, 3.0] * 3,
        "id": [2**62 + 1, 2**62, -4] * 4,
        "y": np.sin(np.arange(12)),
    }
    assert_agrees(engine, lineal.fit(f"y ~ {terms}", data), data)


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


def assert_levels(engine, fitted, stored, expected, **options):
    """Each fitted label has its position as its response, and `expected` holds the positions that are meant."""
    labels = pl.Series(fitted)
    model = lineal.fit("y ~ C(v)", {"v": pl.concat([labels] * 2), "y": [*range(len(labels))] * 2}, **options)
    found = run(engine, model.to_sql(engine), {"v": stored})
    np.testing.assert_allclose(np.array(found, float), np.array(expected, float), atol=1e-12)
    return model


CODES = ["01234", "02000", "99999"]


@pytest.mark.parametrize(
    ("fitted", "stored", "expected"),
    [
        (CODES, ["01234", " 02000\t", "99999", "001234", "99999.0", "NA", None], [0, 1, 2, None, 2, None, None]),
        (CODES, [1234, 2000, 99999, 5], [0, 1, 2, None]),
        (CODES, [1234.0, 2000.0, 1234.5], [0, 1, None]),
        (CODES, [Decimal("1234.00"), Decimal("2000.00")], [0, 1]),
        (CODES, ["1234", "2000"], [0, 1]),
        (["3.1", "3.10", "3.9"], ["3.10", "3.1", "3.9", "3.90"], [1, 0, 2, None]),
        ([1, 2, 30], ["01", "2.0", " 30", "2x", "", "0"], [0, 1, 2, None, None, None]),
        ([1.0, 2.0, 2.5], [2, 1, 3], [1, 0, None]),
        ([0.1, 0.2, 1 / 3], pl.Series([0.2, 0.1, 0.3], dtype=pl.Float32), [1, 0, None]),
        ([0.1, 0.1 + 0.2, 0.3], [0.3, 0.1 + 0.2], [2, 1]),
        (["1", "2", "x"], [2, 1, 0], [1, 0, None]),
        (["é", "Łódź", "e"], ["e\u0301", "Łódź\xa0", "e ", "E", "Lodz"], [0, 1, 2, None, None]),
        ([False, True], ["TRUE", "false", "True", "yes"], [1, 0, 1, None]),
        ([False, True], [1, 0, 2], [1, 0, None]),
        (["FALSE", "TRUE"], [True, False, None], [1, 0, None]),
        (pl.Series(["a", "a ", "b"], dtype=pl.Categorical), ["a ", "a", "b"], [1, 0, 2]),
        (["03/25/2024", "03/26/2024"], [dt.date(2024, 3, 26), dt.date(2024, 3, 27)], [1, None]),
        ([dt.date(2024, 3, 1), dt.date(2024, 3, 2)], [dt.datetime(2024, 3, 2), dt.datetime(2024, 3, 2, 1)], [1, None]),
        ([dt.datetime(2024, 3, 1), dt.datetime(2024, 3, 1, 8)], ["2024-03-01T08:00", "2024-03-01", "NA"], [1, 0, None]),
        ([dt.time(8, 30), dt.time(9, 0, 0, 5)], [dt.time(9, 0, 0, 5), dt.time(8, 30), dt.time(9)], [1, 0, None]),
    ],
)
def test_a_label_means_the_level_that_it_does_for_predict(engine, fitted, stored, expected):
    model = assert_levels(engine, fitted, stored, expected)
    np.testing.assert_allclose(model.predict({"v": stored}, unseen="nan"), np.array(expected, float), atol=1e-12)


def test_a_number_that_could_be_two_levels_is_null(engine):
    assert_levels(engine, ["7", "007", "08"], [7, 8], [None, 2])


def test_letter_case_counts_as_it_did_in_the_fit_whatever_the_collation(engine):
    assert_levels(engine, ["AA", "Aa", "aa"], ["aa", "AA", "Aa", "aA"], [2, 0, 1, None], letter_case="keep")
    stored = ["CONDO", "cOndo ", "ŁÓDŹ", "łódź", "STRASSE", "Lodz"]
    assert_levels(engine, ["Condo", "Łódź", "Straße"], stored, [0, 0, 1, 1, 2, None], letter_case="ignore")


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.String])
def test_the_codes_for_a_missing_value_are_remembered(engine, dtype):
    model = lineal.fit("y ~ x", {"x": [0, 1, 2, -999], "y": [1, 3, 5, 0]}, na=["-999", "99.9", "?"])
    stored = pl.Series([-999.0, 99.9, 4]).cast(dtype)
    assert run(engine, model.to_sql(engine), {"x": stored}) == [None, None, 9.0]


def test_text_is_a_number_only_if_all_of_it_is(engine):
    model = lineal.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]})
    stored = ["", "NA", "1,200", "3 m", " 2", "-1.5e1"]
    assert run(engine, model.to_sql(engine), {"x": stored}) == [None] * 4 + [5.0, -29.0]


def test_text_is_a_date_only_in_iso_form(engine):
    model = lineal.fit("y ~ t", {"t": ["13/02/03", "14/02/03", "15/02/03"], "y": [0, 1, 2]})
    stored = ["2003-02-16", "2003-02-16T12:00:00", "01/02/03", "NA", "2003-02-16 12:00:00+01:00"]
    assert run(engine, model.to_sql(engine), {"t": stored}) == pytest.approx([3, 3.5, None, None, None])


@pytest.mark.parametrize("stored", [["TRUE", "false", None], [True, False, None], [1, 0, None]])
def test_booleans_from_a_file_are_numbers_however_stored(engine, stored, save):
    model = lineal.fit("y ~ f", save("y,f\n1,FALSE\n3,TRUE\n1,FALSE\n"))
    assert run(engine, model.to_sql(engine), {"f": stored}) == pytest.approx([3, 1, None])


@pytest.mark.parametrize("terms", ["t", "C(t)"])
def test_zoned_times_are_moments_whatever_the_zone_of_the_session(engine, terms):
    times = pl.Series([dt.datetime(2024, 11, 3, k, tzinfo=dt.UTC) for k in range(9)] * 2)
    fitted = {"t": times.dt.convert_time_zone("America/New_York"), "y": [*range(9)] * 2}
    expression = lineal.fit(f"y ~ {terms}", fitted).to_sql(engine)
    assert run(engine, expression, {"t": times.dt.convert_time_zone(ZONE)}) == pytest.approx(fitted["y"], abs=1e-9)
    if engine != "mysql" or run(engine, "VERSION() LIKE '%MariaDB%'", {"t": [0]}) == [0]:
        assert run(engine, expression, {"t": times.dt.replace_time_zone(None)}) == [None] * 18


@pytest.mark.parametrize(
    "terms", ["exp(x)", "I(x**z)", "sqrt(x) + log1p(x)", "log10(x)", "I(x**-1)", "I(x**0.5)", "I(2**x)", "I(exp(x)**2)"]
)
def test_extreme_values_raise_no_error(engine, terms):
    new = {
        "x": [-800.0, -745, -2, -2, -1, 0, 0, 1e-200, 2, 1100, np.nan],
        "z": [1.0, 1, 2, 0.5, 3, -1, 0, 2, 2, 200, 1.0],
    }
    assert_agrees(engine, lineal.fit(f"y ~ {terms}", table().assign(x=lambda d: d.w)), new)


def test_deep_nesting_is_refused_before_it_fills_the_memory():
    model = lineal.fit(f"y ~ {'log1p(' * 15}z{')' * 15}", table())
    with pytest.raises(lineal.LinealError, match="too deeply"):
        model.to_sql()


def test_dialects_that_cannot_run_here_get_their_own_literals():
    days = [dt.date(2024, 3, 1 + k % 2) for k in range(6)]
    model = lineal.fit("y ~ x + g + C(d)", {"x": range(6), "g": ["Łódź", "a", "b"] * 2, "d": days, "y": range(6)})
    assert "N'Łódź'" in model.to_sql("tsql")
    assert "e+308" not in model.to_sql("oracle")
    assert "'2024-03-01'" not in model.to_sql("trino")


def test_duckdb_intervals_are_seconds():
    data = {"wait": [dt.timedelta(k, 7 * k) for k in range(5)], "y": [1.0, 3, 2, 5, 4]}
    assert_agrees("duckdb", lineal.fit("y ~ wait", data), data)


def test_rows_that_cannot_be_estimated_are_null(engine):
    data = table().assign(twice=lambda d: 2 * d.x)
    model = lineal.fit("y ~ g * h + x + twice", data[(data.g != "c") | (data.h != "v")])
    data.loc[:5, "twice"], data.loc[6, "twice"] = 1.0, None
    assert 7 < np.isnan(model.predict(data)).sum() < 60
    assert_agrees(engine, model, data)


def test_a_missing_input_is_null_under_a_zero_coefficient(engine):
    model = lineal.fit("y ~ x + z", {"x": [0, 1, 0, 1], "z": [0, 0, 1, 1], "y": [1, 3, 1, 3]})
    assert model.coef["z"] == 0
    assert run(engine, model.to_sql(engine), {"x": [1.0, 1, 1], "z": [None, np.nan, 5]}) == [None, None, 3.0]


def test_a_transform_outside_its_domain_is_null(engine):
    model = lineal.fit("y ~ log(z) + I(1 / x)", table())
    assert run(engine, model.to_sql(engine), {"z": [-1.0, 0, 1], "x": [1.0, 1, 0]}) == [None] * 3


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
    expression = lineal.fit("y ~ log(z) * g + I(x**2 / z) + exp(x) + sqrt(z)", table()).to_sql(dialect)
    parsed = sqlglot.parse_one(f"SELECT {expression}", read=dialect)
    assert {column.name for column in parsed.find_all(sqlglot.exp.Column)} == {"x", "z", "g"}


def test_an_unknown_dialect_suggests_the_nearest():
    with pytest.raises(lineal.LinealError, match="Did you mean `postgres`"):
        lineal.fit([0, 1, 2], [1, 3, 5]).to_sql("postgresql")


def gapped(frame):
    """Each predictor is missing in some rows, alone and with each other."""
    rng = np.random.default_rng(2)
    return frame.assign(**{name: frame[name].mask(rng.random(len(frame)) < 0.15) for name in ("x", "z", "g", "firm")})


@pytest.mark.parametrize(
    "terms",
    [
        "bs(x, 6) + ns(log(z), 4) + bs(w, degree=1, knots=1)",
        "0 + ns(x, 3, intercept=TRUE):g + ns(x, 2):bs(z, 4) + ns(year, 1)",
        "cut(x, c(0, 2, 3, Inf)) * z + cut(firm, c(0, 4, 8, 11), right=FALSE, include.lowest=TRUE) + cut(log(z), 3)",
        "x + offset(log(z)) + offset(firm)",
        "C(g, Sum) * C(h, Sum) * x + C(cut(z, 3), Sum):ns(w, 2)",
        "I(x > 3 | z <= 2) + I(!(firm in c(1, 2, -3)) & g != 'a')",
        "I(is.na(x)) + I(is.na(g) | g in ('b', 'q')) + I(is.na(log(z - 2)))",
        "I((x > z) * w) + I(firm & w > 1) + I(g == h | h == 'u')",
        "I(z / (firm - 3) > 0.5) + I(log(firm) < 1) + pmax(log(firm), 0.5)",
        "I(x**0.5 > 1.7) + pmin(x**0.5, 1.7)",
        "pmax(x - 3, 0) + pmin(x, z, 3.5) + log2(z) + log(z, 3) + asinh(x - 3) + asinh(x / 1e4) + sin(x) + cos(pi * z)",
        "C(firm > 4) * C(year / 2) + C(log10(firm + 1)) + C(pmin(firm, 3), Sum)",
    ],
)
def test_curves_conditions_offsets_and_codings_equal_predict(engine, terms):
    new = gapped(table(80, seed=1).assign(x=lambda d: 3 * d.x - 6, z=lambda d: 1.4 * d.z - 1.5))
    new.loc[:3, "x"] = [0, 2, 3, 5e-324 if engine == "duckdb" else 1e-9]
    model = lineal.fit(f"y ~ {terms}", gapped(table(400).assign(x=lambda d: d.x.abs())))
    assert np.isfinite(model.predict(new, unseen="nan")).sum() > 10
    assert_agrees(engine, model, new)


def test_a_condition_reads_codes_words_and_float32_as_predict_does(engine):
    data = table().assign(x=lambda d: d.x.round(1), code=lambda d: "0" + d.firm.astype(str))
    terms = "I(x <= 3.1 | is.na(x)) + I(g == 'A' | is.na(g)) + I(code in ('01', '02')) + I(z > 3 | h == 'u')"
    model = lineal.fit(f"y ~ {terms}", data, na=["-999", "?"], letter_case="ignore")
    new = {
        "x": pl.Series([3.1, 3.2, -999, np.nan, None, 3.0, 4], dtype=pl.Float32),
        "g": ["a", " A", "?", "NA", "", "na", None],
        "code": ["01", "02", "03", "011", "01", "-999", "02"],
        "z": [np.nan, -999, 4, None, 1, 1, -999],
        "h": ["u", "u", None, "U", "v", "v", "v"],
    }
    assert_agrees(engine, model, new)


def moments(zone=None):
    steps = np.random.default_rng(0).integers(-(10**8), 17 * 10**8, 150) * 10**6
    times = pl.Series([*steps, -1, 0, 1_704_067_199_999_999, None]).cast(pl.Datetime("us"))
    if zone:  # MySQL's type starts after 1970.
        times = times.filter(times.dt.year() > 1970).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return pl.DataFrame({"t": times, "day": times.dt.date(), "clock": times.dt.time(), "y": np.sin(range(len(times)))})


PARTS = "year(t) + C(month(t)) + weekday(t) + hour(t) + I(t >= '2001-03-01 12:00')"


@pytest.mark.parametrize("terms", [PARTS, "C(weekday(day)) + hour(clock) + I(clock < '08:30' | year(day) == 1999)"])
def test_parts_of_dates_and_conditions_on_them(engine, terms):
    assert_agrees(engine, lineal.fit(f"y ~ {terms}", moments()), moments())


@pytest.mark.parametrize("zone", ["UTC", "America/St_Johns"])
def test_parts_of_dates_are_local_to_the_zone_of_the_fit_or_refused(engine, zone):
    model = lineal.fit(f"y ~ {PARTS}", moments(zone))
    if zone != "UTC" and engine in ("sqlite", "mysql"):
        with pytest.raises(lineal.LinealError, match="local to `America/St_Johns`"):
            model.to_sql(engine)
    else:
        assert_agrees(engine, model, moments(zone).with_columns(pl.col("t").dt.convert_time_zone("Asia/Tokyo")))


@pytest.mark.parametrize("terms", ["t", "I(is.na(t))"])
def test_a_date_that_means_missing_is_compared_by_value(engine, terms):
    data = {"t": [dt.datetime(year, 1, 1) for year in (1900, 2001, 2002, 2004)], "y": [9.0, 1, 2, 3]}
    assert_agrees(engine, lineal.fit(f"y ~ {terms}", data, na="1900-01-01"), data)


@pytest.mark.parametrize("response", ["log(z)", "I(log10(z + 1) / 2)", "sqrt(z)"])
def test_predictions_on_the_original_scale(engine, response):
    model, new = lineal.fit(f"{response} ~ x + g + offset(w / 9)", table()), gapped(table(20, seed=1))
    for scale in ("mean", "median"):
        found = np.array(run(engine, model.to_sql(engine, scale=scale), new), float)
        np.testing.assert_allclose(found, model.predict(new, scale=scale), rtol=1e-10)


def test_a_spline_is_one_polynomial_for_each_interval():
    assert lineal.fit("y ~ ns(x, 10)", table()).to_sql().count("WHEN") == 1 + 12


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_reads_back_curves_conditions_and_dates(dialect):
    data = table(154).assign(t=moments("Europe/Paris" if dialect in ("spark", "bigquery") else None)["t"].to_pandas())
    terms = "ns(x, 2) + cut(z, 2) + asinh(z) + sin(x) + log2(z) + pmin(x, z) + I(g == 'a' | !is.na(x) & z in c(1, 2))"
    expression = lineal.fit(f"y ~ {terms}{f' + {PARTS}' * (dialect in dialects_with('date'))}", data).to_sql(dialect)
    assert sqlglot.parse_one(f"SELECT {expression}", read=dialect)
