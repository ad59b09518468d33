"""Each of many fits is the `fit` of its own rows."""

import datetime
import json
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lineal
from lineal.data import groups
from lineal.kernels import compiling
from lineal.results import grouped
from support import in_mode

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
COLUMNS = ["coef", "std_err", "t_value", "p_value", "lower", "upper"]


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    """Most tests are of the logic around the kernels. One runs them all compiled."""
    monkeypatch.setattr(compiling, "MODE", "interpreted")


@pytest.fixture(params=["extended", "float64"])
def either_precision(request, monkeypatch):
    monkeypatch.setattr(grouped, "_EXTENDED_WORK", 0 if request.param == "float64" else 10**12)


def panel(n_groups=20, size=15, seed=0):
    rng = np.random.default_rng(seed)
    n = n_groups * size
    g, (x, z, e, u) = rng.permutation(n) % n_groups, rng.normal(size=(4, n))
    columns = {"g": g, "x": x, "z": z, "y": g + 2 * x - z + e, "v": x + u, "w": rng.uniform(0.5, 2, n)}
    return pl.DataFrame(
        columns | {"f": rng.choice(list("abc"), n), "c": rng.integers(4, size=n), "d": np.arange(n) % 5}
    )


def awkward(size=15):
    """Groups 0 to 9 are each hard in their own way."""
    data = panel(size=size)
    g, x, z, y, w = (data[name].to_numpy().copy() for name in "gxzyw")
    first = np.unique(g, return_index=True)[1]
    x[g == 0] += 1e9
    y[g == 0] += 2e9
    x[first[1]], y[first[1]] = 1e9, 2e9
    z[g == 2] = x[g == 2] + 1e-7 * z[g == 2]
    z[g == 3] = 2 * x[g == 3]
    y[g == 4] = 1 + x[g == 4] - 2 * z[g == 4]
    x[g == 5] = 0.1
    y[g == 6] = 0.3
    x[first[7]], w[first[7]] = 1e12, 1e-24
    y[np.flatnonzero(g == 8)[1:]] = np.nan
    y[np.flatnonzero(g == 9)[3:]] = np.nan
    return data.with_columns(x=x, z=z, y=y, w=w)


def check(fits, data, right, only=None, **options):
    """Compare the tables, and each fit as a model, with `fit`."""
    table, stats = fits.table(), fits.stats()
    for key in only or fits:
        *values, response = (*np.atleast_1d(np.array(key, object)), *fits.responses * (len(fits.responses) == 1))
        wanted = [pl.col(name) == value for name, value in zip(fits.by, values, strict=False)]
        with in_mode("compiled"):
            model = lineal.fit(f"{response} ~ {right}", data.filter(True, *wanted), **options)
        own, row = (one.filter(*wanted, response=response) for one in (table, stats))
        chosen, truth = fits[key], model.table()
        for found in own, chosen.table():
            assert found["term"].to_list() == model.coef.keys()
            for name in "coef", "std_err":
                scale = np.abs(np.nan_to_num(np.asarray(model.std_err))).max() * 1e-13
                np.testing.assert_allclose(found[name], truth[name], rtol=1e-10, atol=scale, err_msg=str(key))
            np.testing.assert_allclose(found[COLUMNS], truth[COLUMNS], rtol=1e-7, atol=1e-9, err_msg=str(key))
        marked = own.filter("unidentified")["term"].to_list() if "unidentified" in own else []
        assert marked == model.unidentified
        expected = [model.n_obs, model.r_squared, model.sigma]
        np.testing.assert_allclose(row["n_obs", "r_squared", "sigma"].to_numpy()[0], expected, rtol=1e-10, atol=1e-15)
        ours, theirs = chosen.to_dict(), model.to_dict()
        for name in "n_dropped", "missing", "aliased", "df_test", "cov":
            assert ours[name] == theirs[name]
        assert chosen.aic == pytest.approx(model.aic, rel=1e-9, nan_ok=True)


def same(a, b):
    for ours, theirs in (a.table(), b.table()), (a.stats(), b.stats()):
        assert ours.drop(pl.col(pl.Float64)).equals(theirs.drop(pl.col(pl.Float64)))
        numbers = (one.select(pl.col(pl.Float64)) for one in (ours, theirs))
        np.testing.assert_allclose(*numbers, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("weights", "chunk_rows", "right"), [(None, None, "x + z"), ("w", 37, "x + z"), ("w", 90, "0 + x + z")]
)
def test_hard_groups_equal_their_own_fits(either_precision, weights, chunk_rows, right):
    data = awkward()
    fits = lineal.fit_many(f"y ~ {right}", data, by="g", weights=weights, chunk_rows=chunk_rows)
    check(fits, data, right, range(11), weights=weights)


@pytest.mark.xdist_group("groups")
@pytest.mark.parametrize("size", [15, 600])
def test_compiled_kernels_agree(either_precision, monkeypatch, size):
    monkeypatch.setattr(compiling, "MODE", "compiled")
    data = awkward(size).sort(pl.col("g") * (pl.col("c") > 1), maintain_order=True)
    fits = lineal.fit_many("y ~ x + z", data, by="g", weights="w", chunk_rows=size * 8)
    check(fits, data, "x + z", range(11), weights="w")
    check(lineal.fit_many("y ~ x + z", data, by="g", cov="HAC"), data, "x + z", [0, 12], cov="HAC")
    wide = data.with_columns(**{f"y{k}": pl.when(pl.col("c") != k).then(pl.col("v") ** k) for k in range(1, 11)})
    fits = lineal.fit_many(" + ".join(wide.columns[-10:]) + " ~ w + d + c", wide, weights="w")
    check(fits, wide, "w + d + c", ["y1", "y4", "y10"], weights="w")


@settings(max_examples=8)
@given(st.integers(0, 99), st.sampled_from([0, 1e3, 1e9]), st.integers(20, 200), st.booleans())
def test_any_order_chunks_and_offsets_give_each_groups_fit(seed, offset, chunk_rows, ordered):
    data = panel(18, 8, seed).with_columns(pl.col("x", "y") + offset * pl.col("g"))
    data = data.sort("g") if ordered else data
    fits = lineal.fit_many("y ~ x + z", data.lazy(), by="g", chunk_rows=chunk_rows)
    check(fits, data, "x + z", [0, 1 + seed % 17])


@pytest.mark.parametrize(
    "errors",
    [
        *({"cov": f"HC{k}"} for k in range(4)),
        {"cov": "HAC"},
        {"cov": "HAC", "lags": 0},
        {"cluster": "c"},
        {"cluster": ["c", "d"]},
    ],
    ids=str,
)
def test_robust_errors_are_those_of_each_group(errors):
    data = awkward()
    fits = lineal.fit_many("y + v ~ x + z", data, by="g", weights="w", chunk_rows=110, **errors)
    check(fits, data, "x + z", [*((g, "y") for g in (0, 2, 3, 4, 5, 11)), (8, "v")], weights="w", **errors)
    model = lineal.fit("v ~ x + z", data.filter(g=12), weights="w", **errors)
    assert str(fits[12, "v"]) == str(model)


@pytest.mark.parametrize(
    "errors", [{"cov": "HC3"}, {"cov": "HAC"}, {"cluster": "g"}, {"cluster": ["g", "d"], "weights": "w"}], ids=str
)
def test_robust_errors_of_several_responses_without_groups(errors):
    data = panel().with_columns(v=pl.when(pl.col("c") > 0).then("v"))
    check(lineal.fit_many("y + v ~ x + f", data, chunk_rows=100, **errors), data, "x + f", **errors)


def test_robust_errors_that_a_group_cannot_have_are_null_with_the_reason():
    data = panel(3).with_columns(c=pl.col("c") * (pl.col("g") > 0), z=pl.int_range(pl.len()).over("g") == 0)
    clustered = lineal.fit_many("y ~ x", data, by="g", cluster="c")
    assert clustered.std_err["x"].is_null().to_list() == [True, False, False]
    assert clustered.coef["x"].null_count() == 0 and "one cluster" in clustered.stats()["note"][0]
    assert lineal.fit_many("y ~ x", data, by="g", cluster="g").std_err["x"].null_count() == 3
    assert "lags" in lineal.fit_many("y ~ x", data, by="g", cov="HAC", lags=15).stats()["note"][0]
    lonely = lineal.fit_many("y ~ x + z", data, by="g", cov="HC3")
    check(lonely, data, "x + z", cov="HC3")
    assert "leverage of 1" in lonely.stats()["note"][0]


def test_small_robust_errors_survive_beside_huge_ones():
    data = panel(2, 40).with_columns(y=pl.col("y") * pl.when(f="b").then(1e9).otherwise(1))
    fits = lineal.fit_many("y ~ f", data, by="g", cov="HC1")
    expected = np.asarray(lineal.fit("y ~ f", data.filter(g=1), cov="HC1").std_err)
    np.testing.assert_allclose(fits.std_err.row(1)[2:], expected, rtol=1e-10)
    np.testing.assert_allclose(fits[1].std_err, expected, rtol=1e-10)


@pytest.mark.parametrize("right", ["x * f", "C(f, Sum) * x", "0 + f + log(w) + offset(z)", "1"])
@pytest.mark.parametrize("alone", [False, True])
def test_factors_and_transforms(either_precision, monkeypatch, right, alone):
    if alone:
        monkeypatch.setattr(groups, "_ALONE_CELLS", 0)
        monkeypatch.setattr(groups, "_ALONE_WIDTH", 0)
    data = panel(3, 40).sort("f", descending=True)
    check(lineal.fit_many(f"y + v ~ {right}", data, by="g", chunk_rows=50), data, right, [(0, "y"), (2, "v")])


@pytest.mark.parametrize("n_groups", [2, 20])
def test_groups_at_the_edge_of_collinearity_are_refined(tmp_path, n_groups):
    data = panel(n_groups).with_columns(z=pl.col("x") + 1e-12 * pl.col("z"), y=pl.col("x") * 3 + 1e-9 * pl.col("y"))
    lineal.fit_many("y + v ~ x + z", data, by="g", chunk_rows=20).save(tmp_path / "m.json")
    fits, expected = lineal.load(tmp_path / "m.json"), lineal.fit("y ~ x + z", data.filter(g=1)).coef
    for found in fits.coef.row(2)[2:], fits[1, "y"].coef:
        np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_powers_keep_their_digits(either_precision):
    data = panel().with_columns(x=pl.col("x") + 2000)
    right = "x + I(x**2) + I(x**3)"
    check(lineal.fit_many(f"y ~ {right}", data, by="g", chunk_rows=100), data, right, [0, 7])


def test_a_group_without_the_reference_level_is_marked_and_predicts_only_what_it_can():
    data = panel(size=30).filter((pl.col("g") != 1) | (pl.col("f") != "a"))
    fits = lineal.fit_many("y ~ x + f", data, by="g")
    own, model = fits.table().filter(g=1), lineal.fit("y ~ x + f", data.filter(g=1))
    assert own["unidentified"].to_list() == [True, False, True, False] and own["coef"][3] is None
    assert own["coef"][1] == pytest.approx(model.coef["x"], rel=1e-10)
    assert fits.stats()["note"][1] == "Aliased: `f[T.c]`."
    new = pl.DataFrame({"g": 1, "x": 0.5, "f": list("abc")})
    with pytest.warns(lineal.LinealWarning, match="1 row cannot be estimated"):
        np.testing.assert_allclose(fits.predict(new), [np.nan, *model.predict(new[1:])], rtol=1e-10)


def test_groups_with_no_usable_row_get_nulls_and_a_reason():
    data = {"g": [*"aaabbcd", None], "x": [1, 2, 4, None, None, 1, 1, 1], "y": [1, 2, 3] + [1] * 5}
    data |= {"w": [1, 1, 1, 1, 1, 0, 1, 1], "keep": [1] * 6 + [0, 1]}
    fits = lineal.fit_many("y ~ x", data, by="g", weights="w", where="keep")
    assert fits.stats().select("g", "n_obs", "note").rows() == [
        ("a", 3, None),
        ("b", 0, "No usable row: `x` is missing."),
        ("c", 0, "No usable row: the weights are zero."),
    ]
    assert fits.table().filter(g="b")[COLUMNS].null_count().row(0) == (2,) * 6
    assert fits.to_dict()["missing"] == {"g": 1, "x": 2}
    with pytest.raises(lineal.DataError, match="`x` is missing in 2"):
        fits["b"]
    with pytest.warns(lineal.LinealWarning, match="no usable row"):
        assert np.isnan(fits.predict({"g": ["b", None], "x": [1, 1]})).all()


def test_several_columns_give_groups_in_their_own_types():
    day = pl.date(2024, 1, 1 + pl.col("c") % 2)
    data = panel(2, 60).with_columns(day=day, term=pl.col("g") == 1, half=pl.col("d") % 2 / 2, one=pl.lit("é"))
    fits = lineal.fit_many(
        "y ~ .", data["y", "x", "day", "term", "half", "one"], by=["day", "term", "half", "one"], chunk_rows=30
    )
    assert fits.coef.columns == ["day", "term", "half", "one", "response", "Intercept", "x"]
    assert fits.table().columns[:6] == ["day", "term_", "half", "one", "response", "term"]
    assert next(iter(fits)) == (datetime.date(2024, 1, 1), False, 0.0, "é") and len(fits) == 8
    for key in fits:
        rows = data.filter(**dict(zip(fits.by, key, strict=True)))
        np.testing.assert_allclose(fits[key].coef, lineal.fit("y ~ x", rows).coef, rtol=1e-10)
    assert json.loads(json.dumps(fits.to_dict()))["stats"][0]["day"] == "2024-01-01"
    assert (1, 2) not in fits


def test_every_source_gives_the_same_fits(tmp_path):
    import dask.dataframe as dd

    data = awkward().with_columns(g=pl.format("id{}", "g"), w=pl.col("w").clip(0.1)).fill_nan(None)
    data.write_csv(tmp_path / "a.csv")
    data.write_parquet(tmp_path / "a.parquet")
    options = {"by": ["g", "d"], "weights": "w", "chunk_rows": 70}
    expected = lineal.fit_many("y + v ~ c + f", data, **options)
    for source in tmp_path / "a.csv", tmp_path / "a.parquet", dd.from_pandas(data.to_pandas(), 4):
        same(lineal.fit_many("y + v ~ c + f", source, **options), expected)


@pytest.mark.parametrize("by", [None, "d"])
def test_a_missing_response_drops_its_row_for_that_response_only(either_precision, by):
    rng, data = np.random.default_rng(1), panel(4, 25)
    y = rng.normal(size=(100, 8)) + data["x"].to_numpy()[:, None] + 1e9 * (np.arange(8) == 5)
    y[:, 7] = 3 * data["x"] - data["z"]
    y[rng.random(100) < 0.1, 1:3], y[80:, 3], y[0, 4] = np.nan, np.nan, np.nan
    data = data.hstack(pl.DataFrame(y, [f"y{k}" for k in range(8)])).with_columns(z=data["z"].clone().scatter(85, None))
    formula = " + ".join(data.columns[-8:]) + " + log(w) ~ x + z"
    fits = lineal.fit_many(formula, data, by=by, chunk_rows=40)
    check(fits, data, "x + z", by and [(0, name) for name in fits.responses])
    assert len(fits._fits.batches) <= 5


def test_an_outlier_in_a_row_that_a_response_lacks_does_not_touch_it(either_precision):
    data = panel(2, 50)
    data = data.with_columns(data["x"].clone().scatter(0, 1e13), data["v"].clone().scatter(0, None))
    check(lineal.fit_many("y + log(w) + I(v**2) ~ x", data), data, "x")


def test_many_responses_need_no_products_with_each_other():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60, 2)), rng.normal(size=(60, 1500))
    tracemalloc.start()
    fits = lineal.fit_many(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1500**2 * 4
    expected = np.linalg.lstsq(np.column_stack([np.ones(60), x]), y)[0].T
    np.testing.assert_allclose(fits.coef[:, 1:], expected, rtol=1e-9, atol=1e-13)


def test_arrays_frames_and_dask_arrays_as_x_and_y():
    import dask.array as da
    from scipy import sparse

    data = panel(3).with_columns(v=pl.when(pl.col("c") > 0).then("v"))
    x, y, g = data["x", "z"].to_numpy(), data["y", "v"].to_numpy(), data["g"].to_numpy()
    expected = lineal.fit_many("y + v ~ x + z", data, by="g")
    for first in x, sparse.csr_array(x), da.from_array(x, 20), data["x", "z"]:
        fits = lineal.fit_many(first, y, by=g)
        np.testing.assert_allclose(fits.table()[COLUMNS], expected.table()[COLUMNS], rtol=1e-9)
    fits = lineal.fit_many(x[:20], y[:20], by=g[:20]).update(x[20:], y[20:], by=g[20:])
    np.testing.assert_allclose(fits.predict(x, by=g), expected.predict(data), rtol=1e-9)
    assert fits.stats().columns[:2] == ["group", "response"] and fits[1, "y2"].formula == "y2 ~ x1 + x2"
    frame = data.to_pandas()
    named = lineal.fit_many(frame[["g", "x", "z"]][:20], frame[["y", "v"]][:20], by="g")
    same(named.update(frame[["g", "x", "z"]][20:], frame[["y", "v"]][20:]), expected)
    with pytest.raises(lineal.DataError, match="Give `by` for these rows"):
        fits.predict(x)
    with pytest.raises(lineal.DataError, match=r"Give `Y.toarray"):
        lineal.fit_many(x, sparse.csr_array(y))


def test_later_responses_and_groups_match_by_name_in_any_order():
    data = panel(2, 40).with_columns(d=pl.col("d") % 2)
    old, new, expected = data[:50], data[50:], lineal.fit_many("y + v ~ x", data, by=["g", "d"])
    fits = lineal.fit_many(old["x", "g", "d"], old["y", "v"], by=["g", "d"])
    same(fits.update(new["x", "g", "d"], new["v", "y"], by=["d", "g"]), expected)
    assert fits.predict(new, by=new["d", "g"]).equals(fits.predict(new))
    with pytest.raises(lineal.DataError, match="lacks `y`"):
        fits.update(new, new["v", "z"])


def test_each_row_is_predicted_by_its_own_group(either_precision):
    data = awkward()
    fits = lineal.fit_many("y ~ x + z + offset(w)", data, by="g")
    new = pl.concat([data, data.with_columns(z=pl.col("z") + 1)]).filter(pl.col("g") < 12)
    found = fits.predict(new)
    for g in range(12):
        expected = lineal.fit("y ~ x + z + offset(w)", data.filter(g=g)).predict(new.filter(g=g))
        np.testing.assert_allclose(found[new["g"] == g], expected, rtol=1e-10, atol=1e-11)
    unseen = pd.DataFrame({"g": [11, 99], "x": 0.0, "z": 0.0, "w": 1.0})
    with pytest.raises(lineal.DataError, match="no fit for the group where `g` is `99`"):
        fits.predict(unseen)
    assert np.isnan(fits.predict(unseen, unseen="nan")).tolist() == [False, True]


def test_labels_match_as_written_or_else_by_value(save):
    fits = lineal.fit_many("y ~ 1", save("g,y\n007,1\n007,3\n3.10,5\n3.1,7\n"), by="g")
    assert list(fits) == ["3.1", "3.10", "007"] and fits["3.10"].coef[0] == 5
    assert fits.predict({"g": [7]}).tolist() == [2]
    assert fits.update({"g": [7], "y": [8]}).coef["Intercept"].to_list() == [7, 5, 4]


def test_an_update_with_new_groups_levels_and_gaps_equals_a_refit(either_precision, tmp_path):
    data = panel(size=30).with_columns(
        g=pl.format("id{}", "g"), v=pl.when((pl.col("f") != "a") | (pl.col("c") > 0)).then("v")
    )
    old = (pl.col("f") != "a") & (pl.col("g") > "id12")
    before = lineal.fit_many("y + v ~ x + f", data.filter(old), by="g", weights="w")
    table = before.table()
    before.save(tmp_path / "m.json")
    for fits in before, lineal.load(tmp_path / "m.json"):
        same(
            fits.update(data.filter(~old), chunk_rows=100), lineal.fit_many("y + v ~ x + f", data, by="g", weights="w")
        )
    assert before.table().equals(table) and before["id13", "y"].n_obs == len(data.filter(old, g="id13"))


@pytest.mark.parametrize("errors", [{}, {"cov": "HC3"}, {"cluster": "c"}], ids=str)
def test_a_saved_set_gives_the_same_numbers(tmp_path, errors):
    data, path = awkward(), tmp_path / "m.json"
    fits = lineal.fit_many("y + v ~ x + z", data, by="g", **errors)
    fits.save(path)
    loaded = lineal.load(path)
    assert loaded.to_dict() == fits.to_dict() and loaded.predict(data).equals(fits.predict(data))
    loaded[3, "v"].save(path)
    assert lineal.load(path).to_dict() == fits[3, "v"].to_dict()


def test_a_file_whose_parts_do_not_fit_is_refused(tmp_path):
    from lineal.storage.file import checksum

    lineal.fit_many("y + v ~ x", panel(), by="g").save(path := tmp_path / "m.json")
    whole = path.read_text()
    for damage in (
        lambda model: model["by"][0]["labels"].pop(),
        lambda model: model["batches"][0]["responses"].pop(),
        lambda model: model["batches"][0].update(hi=model["batches"][0]["shifts"]),
        lambda model: model["batches"][0]["estimates"].reverse(),
        lambda model: model["responses"]["columns"][1].__setitem__(1, ["column", "other"]),
    ):
        content = json.loads(whole)
        del content["sha256"]
        damage(content["model"])
        path.write_text(json.dumps(content | {"sha256": checksum(content)}))
        with pytest.raises(lineal.ModelFileError, match="damaged"):
            lineal.load(path)


def test_errors_say_what_to_do():
    data = panel()
    fits = lineal.fit_many("y + v ~ x", data, by="g")
    for call, message in [
        (lambda: lineal.fit("y + v ~ x", data), "use `fit_many`"),
        (lambda: lineal.fit_many("y ~ x | c", data, by="g"), "are for a single `fit`"),
        (lambda: lineal.fit_many("y + x ~ x", data), "`x` is the response"),
        (lambda: lineal.fit_many("y ~ x", data, by="gg"), "no column `gg`"),
        (lambda: lineal.fit_many("y ~ x", data, by=["g", "g"]), "`g` twice"),
        (lambda: lineal.fit_many("y + z ~ v", data.with_columns(v=1 / pl.col("c"))), "`v` has an infinite"),
        (lambda: lineal.fit_many("w + y ~ log(v)", data), r"`log\(v\)` is not a finite"),
        (lambda: lineal.fit_many("y ~ I(x * 1e200)", data, by="g"), "Rescale"),
        (lambda: lineal.fit_many("y ~ I(x * 1e-200)", data, by="g"), "Rescale"),
        (lambda: lineal.fit_many("y ~ x", data[:0], by="g"), "no rows"),
        (lambda: lineal.fit_many("y ~ x", data, by="g", cov="HC1").update(data), "cannot be updated"),
        (lambda: lineal.fit_many(np.eye(3), np.ones((2, 3))), "`Y` has 2 rows, but `X` has 3"),
        (lambda: fits[0], r"`fits\[0, 'y'\]`"),
        (lambda: fits[99, "y"], "no group where `g` is `99`"),
        (lambda: fits[0, "x"], "no response `x`"),
        (lambda: fits.plot(), "Set `response`"),
    ]:
        with warnings.catch_warnings(action="error"), pytest.raises(lineal.LinealError, match=message):
            call()


def test_the_plot_names_few_fits_and_counts_many():
    from matplotlib.figure import Figure

    fits = lineal.fit_many("y + v ~ x + z", panel(4), by="g")
    ax = fits.plot("x", response="v", ax=Figure().subplots())
    assert [int(tick.get_text()) for tick in ax.get_yticklabels()] == fits.coef.filter(response="v").sort("x")[
        "g"
    ].to_list()
    ax = lineal.fit_many("y ~ x", panel(50, 8), by="g").plot(ax=Figure().subplots())
    assert sum(bar.get_height() for bar in ax.patches) == 50


def test_a_small_job_does_not_load_numba():
    code = (
        "import sys, numpy as np, lineal; r = np.random.default_rng(0); x = r.normal(size=(5000, 3)); "
        "g = np.arange(5000) % 200; f = lineal.fit_many(x, r.normal(size=(5000, 2)), by=g); f.table(); "
        "f.predict(x, by=g); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_later_rows_find_the_groups_of_dates_that_they_leave_ambiguous(tmp_path):
    lineal.fit_many("y ~ 1", {"day": ["13/01/2020", "02/01/2020"], "y": [1, 2]}, by="day").save(tmp_path / "m.json")
    fits, more = lineal.load(tmp_path / "m.json"), {"day": ["02/01/2020"], "y": [4]}
    assert fits.update(more).coef["Intercept"].to_list() == [3, 1]
    assert fits.predict(more).tolist() == [2] == [fits["02/01/2020"].coef[0]]
    as_text = lineal.fit_many("y ~ 1", more, by="day").update({"day": ["13/01/2020", "02/01/2020"], "y": [1, 2]})
    assert as_text.coef["Intercept"].to_list() == [3, 1]


@pytest.mark.parametrize(
    "values",
    [
        np.array([0.1, 0.2], np.float32),
        np.array(["2020-01-01", "2020-01-02T08"], "datetime64[ns]"),
        pd.period_range("2020", periods=2, freq="M"),
        pd.to_timedelta([1, 2], "D"),
    ],
    ids=lambda values: str(values.dtype),
)
def test_a_value_of_the_column_is_a_key(values):
    fits = lineal.fit_many("y ~ 1", pd.DataFrame({"g": values, "y": [1, 2]}), by="g")
    assert [fits[key].coef[0] for key in (*values, *fits)] == [1, 2, 1, 2]


def test_a_response_learns_its_constants_from_its_own_rows():
    data = panel(2).with_columns(y=pl.when(pl.col("c") > 0).then("y"), v=pl.when(pl.col("d") > 0).then("v"))
    check(lineal.fit_many("scale(y) + center(v) + scale(w) ~ x", data, chunk_rows=3), data, "x")
