import datetime as dt
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import lineal
from support import assert_same_fit, case_frame, table

FORMULA = "y ~ x * g + log(z) + C(firm)"


def with_gaps(seed):
    data = table(seed=seed)
    data.loc[[3, 50], "x"], data.loc[[3, 7], "g"], data.loc[9, "w"] = np.nan, None, 0
    return data


@pytest.mark.parametrize(("seed", "chunk_rows"), [(0, None), (1, 13), (2, 64)])
def test_every_table_gives_the_same_answer(tmp_path_factory, seed, chunk_rows):
    data, folder = with_gaps(seed), tmp_path_factory.mktemp("tables")
    frame = pl.from_pandas(data)
    frame.write_csv(folder / "a.csv")
    frame.write_parquet(folder / "a.parquet")
    sources = [frame, frame.lazy(), pa.table(data), frame.to_dict(as_series=False), frame.to_dicts()]
    sources += [
        data.convert_dtypes(),
        data.astype({"g": "category"}),
        data.astype({"g": object}),
        data.to_records(),
    ]
    sources += [
        data.convert_dtypes(dtype_backend="pyarrow"),
        frame.cast({"g": pl.Categorical}),
        folder / "a.csv",
        str(folder / "a.parquet"),
    ]
    wanted = lineal.fit(FORMULA, data, weights="w")
    assert wanted.to_dict()["missing"] == {"x": 2, "g": 2}
    for source in sources:
        model = lineal.fit(FORMULA, source, weights="w", chunk_rows=chunk_rows)
        assert_same_fit(model, wanted, rtol=1e-14)
        assert model._counts == wanted._counts


@pytest.mark.parametrize("chunk_rows", [None, 7])
def test_every_array_gives_the_same_answer(chunk_rows):
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 5, (60, 3)).astype(float), rng.normal(size=60)
    wanted = lineal.fit("y ~ .", {"x1": x[:, 0], "x2": x[:, 1], "x3": x[:, 2], "y": y})
    names = ["x1", "x2", "x3"]
    frames = [pd.DataFrame(x, columns=names), pl.DataFrame(x, names), pl.DataFrame(x.astype(int), names)]
    for form in [
        x,
        np.asfortranarray(x),
        x.astype("u1"),
        x.astype("f2"),
        x.tolist(),
        sparse.csr_array(x),
        sparse.coo_matrix(x),
        *frames,
    ]:
        model = lineal.fit(form, y, chunk_rows=chunk_rows)
        assert_same_fit(model, wanted, rtol=1e-14)
        np.testing.assert_allclose(model.predict(form), wanted.predict(frames[0]), rtol=1e-14)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.ma.masked_invalid])
def test_array_rows_with_a_missing_value_are_dropped_and_counted(form):
    rng = np.random.default_rng(0)
    x, y, w = rng.normal(size=(60, 2)), rng.normal(size=60), np.ones(60)
    x[5, 1], y[6], w[7], w[8] = np.nan, np.nan, np.nan, 0
    model, kept = lineal.fit(form(x), y, weights=w, chunk_rows=6), np.r_[:5, 9:60]
    assert_same_fit(model, lineal.fit(x[kept], y[kept]))
    assert model.to_dict()["missing"] == {"x2": 1, "y": 1, "(weights)": 1}


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("gaps", [False, True])
def test_a_fit_adds_little_to_the_memory_of_its_arrays(order, dtype, gaps):
    rng = np.random.default_rng(0)
    x, y = np.asarray(rng.normal(size=(2_000_000, 20)), dtype, order=order), rng.normal(size=2_000_000)
    x[::1000, 3] = np.nan if gaps else 0
    lineal.fit(x[:50_000], y[:50_000])
    tracemalloc.start()
    lineal.fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * x.nbytes


def test_small_integers_do_not_overflow():
    x = np.arange(1, 41, dtype="i1")
    data = {"x": x, "y": 1 + 2.0 * x + 0.5 * x.astype(float) ** 2}
    for formula in ("y ~ x + I(x**2)", "y ~ poly(x, 2, raw=True)"):
        np.testing.assert_allclose(lineal.fit(formula, data).coef, [1, 2, 0.5], rtol=1e-14)


def test_weights_are_aligned_by_index():
    data = case_frame("weighted-hc3")
    shuffled, wanted = data.w.sort_values(), [3.48292, 2.46886, -0.95003]
    np.testing.assert_allclose(lineal.fit("y ~ x + z", data, weights=shuffled).coef, wanted, atol=1e-5)
    np.testing.assert_allclose(lineal.fit(data[["x", "z"]], data.y[::-1], weights=shuffled).coef, wanted, atol=1e-5)
    with pytest.raises(lineal.DataError, match="index"):
        lineal.fit(data[["x", "z"]].to_numpy(), data.y.to_numpy(), weights=shuffled)
    with pytest.raises(lineal.DataError, match="index"):
        lineal.fit("y ~ x + z", data, weights=shuffled.set_axis(range(100, 130)))


def test_a_declared_level_without_rows_is_left_out_and_reported():
    data = case_frame("control-plain").astype({"g": "category"}).query("g != 'a'")
    model = lineal.fit("y ~ x + g", data)
    assert model.coef.to_dict() == pytest.approx({"Intercept": 3.1084, "x": 2.0012, "g[T.c]": -0.0336}, abs=1e-4)
    assert "Levels of `g` lost, being in no usable row: `a`" in model.summary()


def test_declared_levels_keep_their_order():
    data, order = table(), ["c", "a", "b"]
    declared = data.assign(g=pd.Categorical(data.g, order, ordered=True))
    for source in (declared, pa.table(declared), pl.from_pandas(data).cast({"g": pl.Enum(order)})):
        assert lineal.fit("y ~ g", source).coef.keys() == ["Intercept", "g[T.a]", "g[T.b]"]
    numbered = data.assign(g=pd.Categorical(data.firm % 2, [1, 0]))
    assert lineal.fit("y ~ g", numbered).coef.keys() == ["Intercept", "g[T.0]"]


def test_decimals_after_many_whole_numbers_are_kept(tmp_path):
    rows = [f"{i % 5},{2 * (i % 5)}" for i in range(30_000)] + ["0.4,0.8"] * 10_000
    (tmp_path / "a.csv").write_text("\n".join(["x,y", *rows]))
    np.testing.assert_allclose(lineal.fit("y ~ x", tmp_path / "a.csv").coef, [0, 2], atol=1e-15)


def test_numbers_held_as_text_are_numbers_and_codes_are_levels():
    y = [1.0, 2, 4, 3, 7]
    assert lineal.fit("y ~ x", {"y": y, "x": ["1.5", " 2", "NA", "4", "5"]}).n_obs == 4
    assert lineal.fit("y ~ x", {"y": y, "x": ["01", "02", "01", "02", "01"]}).coef.keys()[1] == "x[T.02]"
    with pytest.raises(lineal.DataError, match=r"`<0\.5` at row 2"):
        lineal.fit("y ~ x", pd.DataFrame({"y": y, "x": [1.5, 2, "<0.5", 4, 5]}))


def test_dates_count_days_whatever_their_type():
    days = [dt.date(2024, 1, 1) + dt.timedelta(k) for k in (0, 1, 5, 9)]
    y, stamps = [0.0, 2, 10, 18], pd.to_datetime(days)
    for column in (days, stamps, np.array(days, "M8[D]"), stamps.as_unit("ns")):
        model = lineal.fit("y ~ day", {"day": column, "y": y})
        assert model.coef["day"] == pytest.approx(2)
        assert model.predict({"day": ["2024-01-02", "2024-01-02 12:00:00"]}) == pytest.approx([2, 3])
    assert "`day` is measured in days since 1970-01-01" in model.summary()
    with pytest.raises(lineal.DataError, match="dates in the fit"):
        model.predict({"day": [3.0]})


def test_a_frame_of_predictors_may_hold_text():
    data = table()
    assert_same_fit(lineal.fit(data[["x", "g"]], data.y), lineal.fit("y ~ x + g", data))


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (([1, 2, np.inf], [1, 2, 3]), {}, "`x1` has an infinite value at row 2"),
        (([1, 2, 3], [1, 2]), {}, "2 values"),
        (([1, 2, 3], np.ones((3, 2))), {}, "one column"),
        (([[1, 2], [3]], [1, 2]), {}, "rectangular"),
        (([1j, 2], [1, 2]), {}, "real numbers"),
        (([], []), {}, "no rows"),
        (([1, 2], [1, 2]), {"weights": [1, -1]}, "negative"),
        (([1, 2], [1, 2]), {"weights": [1, np.inf]}, "infinite"),
        (([1, 2], [1, 2]), {"weights": [0, 0]}, "weight is zero"),
        (([1, 2], [1, 2]), {"wieghts": [1, 1]}, "no option"),
        (([1, 2], [1, 2]), {"separator": ";"}, "only to files"),
        (([1, 2], [1, 2]), {"chunk_rows": 0}, "chunk_rows"),
        (("y ~ x", {"y": [1, 2], "x": [None, None]}), {}, "`x` is missing in 2"),
        (("y ~ x", {"y": [1, 2], "x": [1, 2, 3]}), {}, "2 values"),
        (("y ~ x", {"y": [1, 2], "x": [1, 2]}), {"intercept": False}, "0 \\+ x"),
        (("y ~ x", np.ones((3, 2))), {}, "named columns"),
        (("y ~ x", pd.DataFrame(np.eye(3), columns=["y", "x", "x"])), {}, "2 columns"),
        (({"y": [1]}, "y ~ 1"), {}, "formula comes first"),
        (("y ~ id", {"y": np.ones(20_000), "id": [f"n{k}" for k in range(20_000)]}), {}, "`id` has at least"),
        ((np.ones((2, 20_000)), [1, 2]), {}, "ridge"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, options, words):
    with pytest.raises(lineal.LinealError, match=words):
        lineal.fit(*arguments, **options)
