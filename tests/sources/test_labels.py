"""Labels are text as written: distinct ones stay apart, and spellings of one are joined."""

import unicodedata

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm

import lineal
from lineal.sources import frames
from support import assert_same_fit

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "é") for form in ("NFC", "NFD"))


def means(labels, values=None):
    """Two rows for each label, around the label's position or its value."""
    y = np.repeat(range(len(labels)) if values is None else values, 2) + np.tile([-0.25, 0.25], len(labels))
    return pd.DataFrame({"y": y, "v": [label for label in labels for _ in "ab"]})


def levels(model):
    return {name.partition("[")[2][:-1]: round(value, 9) for name, value in model.coef.to_dict().items()}


@pytest.mark.parametrize("labels", [["3.1", "3.10", "3.9"], ["007", "07", "7"]])
def test_labels_of_equal_value_are_distinct_levels(labels, source):
    model = lineal.fit("y ~ 0 + C(v)", source(means(labels)))
    assert levels(model) == dict(zip(labels, range(3), strict=True))
    assert model.predict(source(means(labels[::-1]))) == pytest.approx([2, 2, 1, 1, 0, 0])


@pytest.mark.parametrize("fit", [lineal.lasso, lineal.ridge, lineal.descend])
def test_penalties_and_descent_keep_such_labels_apart(fit, source):
    data, letters = (pd.concat([means(labels)] * 5) for labels in (["03.1", "3.1", "3.10", "7"], "abcd"))
    expected = fit("y ~ v", letters).predict(letters)
    assert fit("y ~ C(v)", source(data)).predict(source(data)) == pytest.approx(expected)


@pytest.fixture(scope="module")
def clustered():
    rng, ids = np.random.default_rng(0), [f"{a}.{b}" for a in range(1, 6) for b in range(1, 13)]
    data = pd.DataFrame({"id": np.repeat(ids, 3), "x": rng.normal(size=180), "y": rng.normal(size=180)})
    groups = {"groups": np.arange(180) // 3}
    return data, sm.OLS(data.y, sm.add_constant(data.x)).fit(cov_type="cluster", cov_kwds=groups).bse.to_numpy()


def test_ids_of_equal_value_are_distinct_clusters(clustered, source):
    data, expected = clustered
    model = lineal.fit("y ~ x", source(data), cluster="id")
    np.testing.assert_allclose(model.std_err, expected, rtol=1e-12)


@pytest.mark.parametrize("form", [list, np.array, pl.Series, pd.Categorical])
def test_so_are_ids_in_a_vector(clustered, form):
    data, expected = clustered
    np.testing.assert_allclose(lineal.fit(data.x.to_numpy(), data.y, cluster=form(data.id)).std_err, expected)


def test_an_id_is_one_cluster_in_every_chunk_of_a_dask_array():
    x, y = np.random.default_rng(0).normal(size=(2, 12))
    ids = np.array(["1", "2", "3"] * 2 + ["1", "2", "3.5"] * 2)
    expected = lineal.fit(x, y, cluster=np.unique(ids, return_inverse=True)[1])
    assert_same_fit(lineal.fit(da.from_array(x, chunks=6), y, cluster=ids), expected)


@pytest.mark.parametrize("codes", [[1.0, 2.0], [1, 2], ["1.0", "2.0"]], ids=repr)
def test_text_codes_are_updated_by_the_same_numbers(codes, source):
    model = lineal.fit("y ~ 0 + v", means(["1", "2"]))
    assert levels(model.update(source(means(codes, [2, 3])))) == {"1": 1, "2": 2}
    assert model.score(source(means(codes))).mae == pytest.approx(0.25)


def test_unicode_forms_of_a_text_are_one_level(source):
    data = means([COMPOSED, DECOMPOSED, "z"])
    for table in (source(data), data.astype({"v": "category"})):
        model = lineal.fit("y ~ 0 + v", table)
        assert levels(model) == {COMPOSED: 0.5, "z": 2}
        assert model.predict(source(data)) == pytest.approx([0.5] * 4 + [2] * 2)
        assert levels(model.update(source(means([DECOMPOSED], [2])))) == {COMPOSED: 1, "z": 2}


@pytest.mark.parametrize("fit", [lineal.fit, lineal.stepwise, lineal.lasso, lineal.ridge, lineal.descend])
def test_levels_that_differ_only_in_case_are_refused(fit, source):
    with pytest.raises(lineal.DataError, match=r"`CONDO`, `Condo`.*`condo`.*letter_case"):
        fit("y ~ v", source(means(["Condo", "House", "Flat", "CONDO", "condo"])))


def test_the_letter_case_option_settles_them_and_is_remembered(source, reloaded):
    data = source(means(["CONDO", "Condo", "condo", "House"]))
    assert len(lineal.fit("y ~ 0 + v", data, letter_case="keep").coef) == 4
    model = reloaded(lineal.fit("y ~ 0 + v", data, letter_case="ignore"))
    assert levels(model) == {"Condo": 1, "House": 3}
    assert model.predict({"v": ["hOUSE"]}) == pytest.approx([3])
    more = means(["HOUSE", "Flat", "flat"], [5, 6, 8])
    for table in (source(more), more.astype({"v": "category"})):
        assert levels(model.update(table)) == {"Condo": 1, "Flat": 7, "House": 4}


def test_an_update_cannot_bring_a_level_in_another_case(source):
    with pytest.raises(lineal.DataError, match="letter_case"):
        lineal.fit("y ~ v", means(["Condo", "House"])).update(source(means(["condo"])))


def test_declared_categories_and_ids_may_differ_in_case(source):
    data = means(["AA", "Aa", "aa"])
    model = lineal.fit("y ~ 0 + v", data.astype({"v": "category"}), letter_case="ignore")
    assert list(levels(model.update(source(means(["aa", "BB", "bb"]))))) == ["AA", "Aa", "aa", "BB", "bb"]
    expected = lineal.fit("y ~ 1", data, cluster=[0, 0, 1, 1, 2, 2])
    assert_same_fit(lineal.fit("y ~ 1", source(data), cluster="v", letter_case="ignore"), expected)


def test_a_number_matches_a_padded_level_only_where_that_is_unambiguous(source):
    model = lineal.fit("y ~ C(v)", source(means(["7", *"1234568" * 5, "01234", "007"])))
    assert model.predict({"v": [1234]}) == pytest.approx([36])
    with pytest.raises(lineal.DataError, match="could be any of the levels"):
        model.predict({"v": [7]})
    with pytest.raises(lineal.DataError, match="could be any of the levels"):
        lineal.fit("y ~ v", means(["3.1", "3.10"]).astype({"v": "category"})).predict({"v": [3.1]})


def test_rows_that_spell_a_number_both_ways_add_a_level(source):
    model, more = lineal.fit("y ~ 0 + C(v)", means(["007", "1"])), means(["7"] * 20 + ["007"], [5] * 20 + [0])
    for table in (source(more), more.astype({"v": "category"})):
        assert levels(model.update(table)) == {"007": 0, "1": 1, "7": 5}


@pytest.mark.parametrize(
    ("early", "late", "width"), [("NA", "007", 4), ("007", "NA", 4), ("1", "NA", 2), ("007", "2.5", 2)]
)
def test_digits_in_memory_are_judged_by_the_whole_column(early, late, width, monkeypatch):
    data = pl.DataFrame({"v": [early, *"123" * 20, late], "y": np.arange(62.0)})
    assert len(lineal.fit("y ~ v", data).coef) == width
    monkeypatch.setattr(frames, "_SAMPLE", 2)
    monkeypatch.setattr(frames, "_BATCH_ROWS", 20)
    for table in (data, data.lazy(), dd.from_pandas(data.to_pandas(), npartitions=3)):
        assert len(lineal.fit("y ~ v", table).coef) == width


def test_new_levels_of_text_are_not_rewritten_as_times(source):
    old, new = means(["none", "all day", "closed", "late", "8:30"]), means(["9:15", "10:00"])
    model = lineal.fit("y ~ 0 + v", source(old)).update(source(new))
    assert_same_fit(model, lineal.fit("y ~ 0 + v", pd.concat([old, new])))
