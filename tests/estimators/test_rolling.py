import datetime as dt
import io
import sys

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import sparse

import lineal
from lineal.data.windows import Window
from lineal.estimators import rolling as module
from lineal.moments import windows as sums
from lineal.solvers import rolling as solver
from lineal.sources import ReadOptions
from support import compiles_windows, exact_fit, in_mode, run_python

pytestmark = [pytest.mark.filterwarnings("ignore::lineal.LinealWarning"), compiles_windows]


def series(n=60, seed=0, groups=1, ties=1):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, n))
    columns = {"y": 1 + 2 * x - z + noise, "x": x, "z": z, "w": rng.uniform(0.5, 2, n)}
    steps = rng.integers(1, 4, n) * (rng.random(n) < 1 / ties)
    return pl.DataFrame({**columns, "t": steps.cumsum(), "g": rng.integers(groups, size=n)})


@in_mode("compiled")
def by_refitting(formula, data, window=None, half_life=None, min_obs=None, order=None, by=None, weights=None):
    """The definition, a row at a time. Spans are written like `9i`."""
    n, names = len(data), lineal.fit(formula, data).coef.keys()
    time, group = data[order].to_numpy() if order else np.arange(n), data[by].to_numpy() if by else np.zeros(n)
    out, models = np.full((n, 2 * len(names) + 3), np.nan), {}
    usable = data.select(pl.all_horizontal(pl.col(pl.Float64).is_not_null())).to_series().to_numpy()
    base = data[weights].fill_null(0).to_numpy() if weights else np.ones(n)
    for r in np.argsort(time, kind="stable"):
        own = np.flatnonzero(group == group[r])
        own = own[np.argsort(time[own], kind="stable")]
        counts = isinstance(window or half_life, int | float)
        rows = own[: own.tolist().index(r) + 1] if counts else own[time[own] <= time[r]]
        if window:
            rows = rows[-window:] if counts else rows[time[rows] > time[r] - float(window[:-1])]
        w = base[rows]
        if half_life:
            age = np.arange(len(rows))[::-1] / half_life if counts else (time[r] - time[rows]) / float(half_life[:-1])
            w = w * 0.5**age
        out[r, -3] = n_obs = (usable[rows] & (w > 0)).sum()
        if n_obs >= (min_obs or len(names)) and (min_obs or not (counts and window) or len(rows) == window):
            models[r] = fit = lineal.fit(formula, data[rows], weights=w)
            out[r, :-1] = [*fit.coef.values(), *fit.std_err.values(), fit.n_obs, fit.r_squared]
        if len(earlier := own[time[own] < time[r]]) and earlier[-1] in models:
            out[r, -1] = models[earlier[-1]].predict(data[int(r)])[0]
    return out


def assert_is_refitting(formula, data, modes=("compiled",), **options):
    expected = by_refitting(formula, data, **options)
    for mode in modes:
        with in_mode(mode):
            found = lineal.rolling(formula, data, **options)
        assert not found.select(pl.any_horizontal(pl.col(pl.Float64).is_nan().any())).item()
        np.testing.assert_allclose(found.to_numpy(), expected, rtol=1e-10, atol=1e-22, err_msg=mode)


def streamed(formula, data, chunk_rows, window=None, half_life=None, min_obs=None, order=None, by=None, weights=None):
    shape = Window.of(window, half_life, min_obs)
    return module.RollingFit(formula, data, ReadOptions(chunk_rows=chunk_rows), shape, order, by, weights).in_turn()


SHAPES = [{"window": 9}, {"window": "21i"}, {}, {"half_life": 4.5}, {"half_life": "9i"}]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_each_window_is_the_fit_to_its_rows_and_forecasts_only_later_periods(shape):
    data = series(50, groups=2, ties=2).sample(fraction=1, shuffle=True, seed=1)
    data = data.with_columns(
        y=data["y"].scatter([5, 30], None), x=data["x"].scatter(9, None), w=data["w"].scatter(2, 0)
    )
    assert_is_refitting("y ~ x + z", data, ("interpreted", "compiled"), order="t", by="g", weights="w", **shape)


@pytest.mark.parametrize("shape", [{"window": 30}, {"half_life": 30}], ids=str)
@pytest.mark.parametrize("width", [7, 16])
def test_wide_designs_fill_several_vectors(width, shape):
    data = pl.DataFrame(np.random.default_rng(0).normal(size=(64, width))).with_columns(y=series(64)["y"])
    assert_is_refitting("y ~ .", data.with_columns(column_1=pl.col("column_0") + 1e-4 * pl.col("column_1")), **shape)
    assert_is_refitting("y ~ .", data, min_obs=25, **shape)


def spike(column, value=1e12, at=14):
    return pl.when(pl.int_range(pl.len()) == at).then(value).otherwise(column).alias(column)


ROW = pl.int_range(pl.len())
FOR_A_WHILE = ROW.is_between(12, 30)
HARD = {
    "offsets": [pl.col("x", "z", "y") + 1e9],
    "trends": [pl.col("x") + 1e4 * ROW, pl.col("y") + 2e4 * ROW],
    "a jump": [pl.col("x") + 1e9 * (ROW > 20)],
    "huge x": [spike("x")],
    "huge y": [spike("y")],
    "huge first row": [spike("x", at=0)],
    "collinear": [pl.when(FOR_A_WHILE).then(3 * pl.col("x") + 1).otherwise("z").alias("z")],
    "nearly collinear": [(pl.col("x") + 1e-6 * pl.col("z")).alias("z")],
    "constant x": [pl.when(FOR_A_WHILE).then(0.1).otherwise("x").alias("x")],
    "constant at first": [pl.when(ROW < 20).then(0.1).otherwise("x").alias("x")],
    "exact": [pl.when(ROW < 25).then(0.5 + 3 * pl.col("x") - pl.col("z")).otherwise("y").alias("y")],
    "float32": [pl.col("x").cast(pl.Float32), (pl.col("x") * 3).cast(pl.Float32).alias("z")],
}


@pytest.mark.parametrize("shape", [{"window": 10}, {}, {"half_life": 1.5}], ids=str)
@pytest.mark.parametrize("change", HARD.values(), ids=HARD)
def test_hard_windows_keep_their_digits(change, shape):
    assert_is_refitting("y ~ x + z", series(44).with_columns(change), min_obs=5, **shape)


def test_a_huge_row_leaves_no_trace_and_fades_away():
    data = series(1500)
    spiked = data.with_columns(spike("x"), spike("y", 2e12))
    for shape in {"window": 20}, {"half_life": 4}:
        first = 35 if "window" in shape else 700
        found, clean = (lineal.rolling("y ~ x + z", one, **shape)[first:] for one in (spiked, data))
        assert_frame_equal(found, clean, rel_tol=1e-10, abs_tol=1e-14)


def test_a_long_trending_series_matches_exact_arithmetic():
    data = series(50_000).with_columns(pl.col("x") + 1e9 + ROW, pl.col("y") + 3 * ROW)
    for shape, w in ({"window": 40}, np.ones(40)), ({"half_life": 2}, 0.5 ** (np.arange(300)[::-1] / 2)):
        last, rows = lineal.rolling("y ~ x + z", data, **shape).row(-1), data.tail(len(w))
        np.testing.assert_allclose(last[:3], exact_fit(rows.select("x", "z").to_numpy(), rows["y"], w)[0], rtol=1e-11)


def test_a_column_that_has_faded_to_nothing_is_aliased():
    data = series(1500).with_columns(z=(ROW < 5).cast(float))
    found = lineal.rolling("y ~ x + z", data, half_life=1)
    without = lineal.rolling("y ~ x", data, half_life=1)
    assert found["z"][800] is not None and found["z"][-1] is None
    assert_frame_equal(found.select("x", "forecast")[200:], without.select("x", "forecast")[200:], rel_tol=1e-9)


def test_a_constant_response_has_no_slope_and_no_r_squared():
    found = lineal.rolling("y ~ x", series().with_columns(y=0.3), window=5)
    assert found.row(-1) == (0.3, 0, 0, 0, 5, None, 0.3)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 0 + x + z",
        "y ~ 1",
        "y ~ x + offset(z)",
        "log(w) ~ x:z + I(x > 0)",
        "y ~ poly(far, 3, raw=True)",
        "y ~ ns(x, knots=[0], Boundary.knots=[-1, 1]) + pmax(z, 0)",
        "y ~ .",
    ],
)
def test_formulas_mean_what_they_do_in_a_fit(formula):
    data = series(30).with_columns(far=2000 + pl.col("x"), y=pl.when(ROW != 20).then("y"))
    if formula != "y ~ 1":
        data = data.with_columns(pl.when(ROW != 25).then(pl.col("x", "z", "far")))
    if formula == "y ~ .":
        data = data.with_columns(pl.col("x", "z").name.map(lambda name: name + "2") ** 2, pl.col("x", "w") ** 3)
    assert_is_refitting(formula, data.drop("t", "g"), window=12)


def test_factors_have_the_same_columns_in_every_window_and_a_new_level_has_no_forecast():
    data = series(40).with_columns(
        f=pl.Series([*"ab" * 10, *"cab" * 6, "d", "a"]), y=pl.when(~ROW.is_in([30, 38])).then("y")
    )
    found = lineal.rolling("y ~ f + x", data, window=10)
    coded = data.with_columns(b=(pl.col("f") == "b").cast(float), c=(pl.col("f") == "c").cast(float))
    expected = by_refitting("y ~ b + c + x", coded, window=10)
    expected[38, -1] = np.nan
    np.testing.assert_allclose(found.to_numpy(), expected, rtol=1e-10)
    assert found["forecast"][20] is None and found["f[T.c]"][19] is None and found["forecast"][30] is not None


@pytest.mark.parametrize(
    "term", ["center(x)", "I(scale(x)**2)", "poly(x, 2)", "bs(x, df=4)", "ns(x, df=2)", "cut(x, 3)"]
)
def test_a_transform_that_would_see_later_rows_is_refused_and_its_fixed_form_works(term):
    data = series().with_columns(pl.col("x") + 5)
    with pytest.raises(lineal.FormulaError, match="would see later ones") as caught:
        lineal.rolling(f"y ~ {term}", data, window=30)
    formula = "y ~ " + str(caught.value).split("`")[-2]
    changed = data.with_columns(x=pl.when(ROW < 50).then("x").otherwise(4.0))
    assert_frame_equal(*(lineal.rolling(formula, one, window=30)[:50] for one in (data, changed)))


def test_rows_without_a_group_or_a_time_or_outside_where_are_in_no_window():
    data = series(groups=2)
    data = data.with_columns(t=data["t"].scatter(20, None), g=data["g"].scatter(31, None))
    found = lineal.rolling("y ~ x", data, window=5, order="t", by="g", where="w < 1.8")
    inside = data.select((pl.col("w") < 1.8) & pl.col("t").is_not_null() & pl.col("g").is_not_null()).to_series()
    assert_frame_equal(found.filter(inside), lineal.rolling("y ~ x", data.filter(inside), window=5, by="g"))
    assert set(found.filter(~inside).rows()) == {(None,) * 7}


def test_a_line_of_totals_and_unreadable_rows_outside_where_are_in_no_window(save):
    lines = [f"r{k},{k},{k * k % 7 + 1},{k % 5 + 2},{'ab'[k % 2]}" for k in range(12)]
    path = save("\n".join(["name,t,y,x,f", *lines, "skip,soon,1,1,odd", "Total,,38,46,"]))
    found = lineal.rolling("y ~ x + f", path, window=6, order="t", where="name != 'skip'")
    assert found["n_obs"].to_list() == [1, 2, 3, 4, 5, *[6] * 7, None, None] and found.width == 9


def test_a_window_without_the_reference_level_measures_from_its_last_level():
    data = series(20).with_columns(f=pl.Series(["a", "a", *"bc" * 9]))
    found = lineal.rolling("y ~ f", data, window=10).row(-1)
    assert found[:3] == pytest.approx([*lineal.fit("y ~ C(f, ref='c')", data[10:]).coef.values(), None])


def test_several_columns_make_one_group_and_a_dot_leaves_the_keys_out():
    data = series(200, groups=2).with_columns(h=pl.Series(["u", "v", "v", "u"] * 50)).drop("w")
    one = lineal.rolling("y ~ x + z", data, window=6, by=data["g"].cast(str) + data["h"])
    assert_frame_equal(lineal.rolling("y ~ .", data, window=6, by=["g", "h"], order="t"), one)
    assert_frame_equal(lineal.rolling("y ~ .", data.with_columns(i=1, j=2), window=6, by=[*"ghij"], order="t"), one)


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize("span", ["90d", "2w", "1mo", "6mo", "1y", "36h", "1d12h", "1d", "900m"])
def test_spans_follow_the_calendar_of_their_zone(span, zone):
    data = series(3000, ties=1.2).with_columns(
        t=pl.datetime(2023, 1, 1, time_zone=zone) + pl.duration(hours=2 * pl.col("t"))
    )
    times, totals = data["t"], np.append(0, data["y"].cum_sum())
    first, stop = (times.search_sorted(edge, "right").to_numpy() for edge in (times.dt.offset_by("-" + span), times))
    found = lineal.rolling("y ~ 1", data, window=span, order="t")
    assert found["n_obs"].to_list() == (stop - first).tolist()
    np.testing.assert_allclose(found["Intercept"], (totals[stop] - totals[first]) / (stop - first), atol=1e-11)
    assert_frame_equal(pl.concat(streamed("y ~ 1", data, 97, span, order="t")), found)


def test_times_mean_the_same_however_they_are_stored():
    data = series()
    expected, days = lineal.rolling("y ~ x", data, window="14i", order="t"), pl.duration(days="t")
    moments = pl.datetime(2024, 2, 1) + days
    stored = [moments.dt.date(), moments.dt.cast_time_unit("ns"), moments.dt.cast_time_unit("ms"), days]
    stored += [moments.dt.to_string(form) for form in ("%F", "%d/%m/%Y", "%FT%T+05:30", "%d %b %Y %H:%M")]
    for time, span in zip(
        stored,
        ["2w", "14D", dt.timedelta(14), "336h", np.timedelta64(14, "D"), pd.Timedelta("14D"), "14 days", "2W"],
        strict=True,
    ):
        assert_frame_equal(lineal.rolling("y ~ x", data.with_columns(t=time), window=span, order="t"), expected)
    short = data.with_columns(t=(pl.date(1950, 2, 1) + days).dt.to_string("%d/%m/%y"))
    assert_frame_equal(lineal.rolling("y ~ x", short, window="2w", order="t", first_year=1930), expected)
    close = pl.col("t") + 1_700_000_000 * 10**9
    for time, span in (
        (close, "14i"),
        (close.cast(str), "14i"),
        (close.cast(pl.Datetime("ns")), "14ns"),
        (close.cast(pl.Datetime("ns")).dt.to_string("%FT%T%.9f+01:00"), "14ns"),
        (pl.col("t").cast(pl.Time).dt.to_string("%T%.9f"), "14ns"),
        (pl.col("t") / 4, "3.5i"),
    ):
        assert_frame_equal(lineal.rolling("y ~ x", data.with_columns(t=time), window=span, order="t"), expected)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize(("start", "steps", "span"), [(0, 10, "0.3i"), (-3, 10, "0.3i"), (1990, 12, "0.25i")])
def test_rounding_does_not_bring_a_row_into_a_span_of_floats(dtype, start, steps, span):
    data = series().with_columns(t=pl.Series(start + np.arange(60) / steps).cast(dtype))
    assert lineal.rolling("y ~ 1", data, window=span, order="t")["n_obs"].to_list() == [1, 2, *[3] * 58]


@settings(max_examples=60)
@given(
    st.integers(0, 99),
    st.sampled_from(SHAPES),
    st.integers(1, 6),
    st.sampled_from([1, 3]),
    st.integers(3, 40),
    st.data(),
)
def test_a_stream_gives_the_same_table_in_any_pieces(seed, shape, groups, ties, chunk_rows, draw):
    data = series(120, seed, groups, ties).with_columns(
        y=pl.when(pl.col("w") > 0.7).then("y"), g=pl.when(pl.col("z") < 2).then("g")
    )
    data = data.sort(draw.draw(st.sampled_from([["t"], ["g", "t"], ["x"]])), maintain_order=True)
    keys = draw.draw(st.sampled_from([{"by": "g"}, {"by": "g", "min_obs": 4, "weights": "w"}, {}]))
    keys |= {"order": "t"} if "i" in str([*shape.values()]) or draw.draw(st.booleans()) else {}
    found = pl.concat(streamed("y ~ x + offset(z)", data, chunk_rows, **shape, **keys))
    assert_frame_equal(found, lineal.rolling("y ~ x + offset(z)", data, **shape, **keys), rel_tol=1e-9, abs_tol=1e-12)


@pytest.mark.parametrize("by_time", [True, False])
@pytest.mark.parametrize("shape", SHAPES[:4], ids=str)
def test_a_stream_in_order_holds_only_what_its_windows_need(monkeypatch, shape, by_time):
    data, held = series(6000, groups=20 if by_time else 300, ties=2), []
    timeline = module.RollingFit._timeline
    monkeypatch.setattr(module.RollingFit, "_timeline", lambda *a: held.append(len(a[1].positions)) or timeline(*a))
    pieces = streamed("y ~ x", data if by_time else data.sort("g", "t"), 250, order="t", by="g", **shape)
    assert sum(map(len, pieces)) == 6000 and max(held) < 600


def test_a_large_stream_out_of_order_is_refused_before_any_result(monkeypatch):
    monkeypatch.setattr(module, "MAX_HELD_CELLS", 100)
    data = series().with_columns(spike("t", 0, at=41))
    with pytest.raises(lineal.LimitError, match=r"Row 41 .* out of order by `t`, and 60 rows"):
        next(streamed("y ~ x", data, 7, 5, order="t"))
    assert len(pl.concat(streamed("y ~ x", data.sort("t"), 7, 5, order="t"))) == 60


@pytest.mark.parametrize("shape", [{"window": 70}, *SHAPES[1:]], ids=str)
def test_threads_batches_and_long_windows_change_nothing(monkeypatch, shape):
    data = series(2000, groups=3, ties=3)
    whole = lineal.rolling("y ~ x + z", data, order="t", by="g", **shape)
    for owner, name in (solver, "_TASK_CELLS"), (solver, "_BATCH_CELLS"), (sums, "_SUFFIX_CELLS"):
        monkeypatch.setattr(owner, name, 1)
    found = lineal.rolling("y ~ x + z", data, order="t", by="g", chunk_rows=170, **shape)
    assert_frame_equal(found, whole, rel_tol=1e-10, abs_tol=1e-13)


def test_every_source_gives_the_same_table(tmp_path, monkeypatch):
    data = series(groups=2).with_columns(x1="x", x2="z").reverse()
    keys = {"window": 7, "order": "t", "by": "g", "weights": "w"}
    expected, frame = lineal.rolling("y ~ x1 + x2", data, **keys), data.to_pandas()
    data.write_csv(tmp_path / "a.csv"), data.write_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data.write_csv().encode())))
    sources = [
        frame,
        data.lazy(),
        data.to_arrow(),
        data.iter_slices(25),
        tmp_path / "a.csv",
        tmp_path / "a.parquet",
        "-",
    ]
    for source in [*sources, dask.dataframe.from_pandas(frame, npartitions=3)]:
        assert_frame_equal(lineal.rolling("y ~ x1 + x2", source, **keys), expected)
    assert_frame_equal(
        lineal.rolling(frame[["g", "x1", "x2", "t"]], frame["y"], **keys | {"weights": frame["w"]}), expected
    )
    x, vectors = data.select("x1", "x2"), {key: data[name].to_numpy() for key, name in [*keys.items()][1:]}
    for given_x in (
        x,
        x.to_pandas(),
        x.to_numpy(),
        sparse.csr_array(x.to_numpy()),
        dask.array.from_array(x.to_numpy(), 25),
    ):
        assert_frame_equal(lineal.rolling(given_x, data["y"].to_numpy(), window=7, **vectors), expected)


def test_pandas_gets_its_index_back():
    frame = series().to_pandas().sample(frac=1, random_state=0)
    found = lineal.rolling("y ~ x", frame, window=5, order="t").to_pandas()
    pd.testing.assert_frame_equal(
        found.sort_index(), lineal.rolling("y ~ x", series(), window=5).to_pandas(), check_index_type=False
    )
    from_series = lineal.rolling(frame["x"], frame["y"].sort_index(), window=5, order=frame["t"].sort_index())
    pd.testing.assert_frame_equal(from_series.to_pandas(), found)
    timed = frame.set_index(pd.to_datetime(frame["t"], unit="D"))
    assert lineal.rolling("y ~ x", timed, window="9d", order=timed.index).to_pandas().index.equals(timed.index)


def test_a_coefficient_gives_way_to_a_column_of_the_results():
    data = series().with_columns(forecast="z", x_std_err="w")
    with pytest.warns(lineal.LinealWarning, match="`forecast_coef`, `x_std_err_coef`"):
        found = lineal.rolling("y ~ x + forecast + x_std_err", data, window=9)
    assert found.rows() == lineal.rolling("y ~ x + z + w", data, window=9).rows()
    assert found.columns[4:] == [f"{name}_std_err" for name in ("Intercept", "x", "forecast", "x_std_err")] + [
        "n_obs",
        "r_squared",
        "forecast",
    ]


def test_windows_that_cannot_be_fitted_are_null_and_stop_nothing():
    data = series()
    assert lineal.rolling("y ~ x", data, window=10**30)["x"].null_count() == 60
    assert lineal.rolling("y ~ x", data.with_columns(y=pl.lit(None, float)), window=5)["n_obs"].to_list() == [0] * 60
    assert lineal.rolling("y ~ x", data, where="x > 99")["n_obs"].null_count() == 60
    overflowed = lineal.rolling("y ~ x", data.with_columns(spike("x", 1e200)), window=5)
    assert overflowed["Intercept"].is_null().arg_true().to_list() == [0, 1, 2, 3, *range(14, 19)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "whole number from 1"),
        ({"window": 2.5}, "whole number from 1"),
        ({"window": True}, "a number of rows, or a span"),
        ({"window": "6M", "order": "t"}, "Minutes are `m`"),
        ({"window": "1.5mo", "order": "t"}, "whole months"),
        ({"window": dt.timedelta(-1), "order": "t"}, "a number of rows, or a span"),
        ({"window": "90d"}, "needs `order`"),
        ({"window": "90d", "order": "t"}, "holds no dates.*20240131.*`90i`"),
        ({"half_life": "9i", "order": "day"}, "holds dates"),
        ({"half_life": 0}, "above 0"),
        ({"window": 5, "half_life": 2}, "not both"),
        ({"window": 5, "min_obs": 6}, "from 1 to 5"),
        ({"order": "word"}, "`order` must hold numbers, dates or times.*`a` at row 0"),
        ({"order": "tt"}, "no column `tt`"),
        ({"order": ["t", "x"]}, "`order` is one column"),
        ({"order": [np.inf] * 60}, "infinite value at row 0"),
        ({"min_periods": 3}, "no option `min_periods`"),
        ({"formula": "y ~ I(x * 1e-170)"}, "squares do not fit"),
        ({"formula": "y ~ x | g"}, "Absorbed effects"),
        ({"data": series().clear()}, "no rows"),
    ],
    ids=str,
)
def test_bad_options_say_what_to_do(options, message):
    data = series().with_columns(word=pl.lit("a"), day=pl.col("t").cast(pl.Date))
    with pytest.raises(lineal.LinealError, match=message):
        lineal.rolling(**{"formula": "y ~ x", "data": data, **options})


def test_a_small_job_does_not_load_numba():
    code = """if True:
        import sys, lineal, numpy as np
        x, y = np.random.default_rng(0).normal(size=(2, 500))
        lineal.rolling(x, y, window=60, by=np.arange(500) % 2), lineal.rolling(x, y, half_life=20)
        print("numba" in sys.modules)"""
    assert run_python(code).strip() == "False"
