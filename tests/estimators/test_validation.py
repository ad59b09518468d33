"""Cross-validation against refitting on each training set."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lineal
from lineal.data.tabular import TableRows
from support import exact_inverse, rational, table

DATA = table().assign(fold=np.arange(120) % 4, price=lambda d: np.exp(d.y / 10))
DATA.loc[[0, 4], "g"], DATA.loc[[1, 2, 7], "x"] = "A rare one", np.nan
DATA.loc[(DATA.g == "c") & (DATA.fold != 3), "h"] = "u"


def refitted(formula, data, fold, weights=None, scale=None):
    """The RMSE, R-squared and count of unseen rows, from a fit to each training set."""
    predicted = np.full(len(data), np.nan)
    for k in set(fold):
        model = lineal.fit(formula, data[fold != k], weights=weights)
        predicted[fold == k] = model.predict(data[fold == k], unseen="nan", scale=scale)
    seen, y = np.isfinite(predicted), data["price" if scale else "y"]
    w = data[weights][seen] if weights else None
    mse = np.average((y - predicted)[seen] ** 2, weights=w)
    spread = np.average((y[seen] - np.average(y[seen], weights=w)) ** 2, weights=w)
    return np.sqrt(mse), 1 - mse / spread, int((~seen & data.x.notna()).sum())


def figures(found):
    return found.rmse, found.r_squared, found.n_unseen


@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "terms", ["x + z", "x + g", "x + g * h", "x * C(g, Sum)", "poly(x, 3) + scale(z)", "x + z + I(x + z) + g"]
)
def test_errors_are_those_of_refitting_and_unseen_rows_are_counted(terms, weights):
    found = lineal.cross_validate(f"y ~ {terms}", DATA, folds="fold", weights=weights, chunk_rows=50)
    assert figures(found) == pytest.approx(refitted(f"y ~ {terms}", DATA, DATA.fold, weights), rel=1e-11)
    assert ("left out of the error" in str(found)) == ("g" in terms)
    assert found.folds["fold"].to_list() == [0, 1, 2, 3]
    assert found.folds["n_obs"].sum() + found.n_unseen == 117


@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
@pytest.mark.parametrize(
    ("response", "scale", "folds"),
    [
        ("log(price)", "mean", "fold"),
        ("sqrt(price)", "median", "fold"),
        ("log(price)", "median", "loo"),
        ("y", None, "loo"),
    ],
)
def test_the_original_scale_and_leave_one_out_are_those_of_refitting(response, scale, folds):
    data, formula = DATA[3:43], f"{response} ~ x + g"
    found = lineal.cross_validate(formula, data, folds=folds, weights="w", scale=scale)
    fold = np.arange(40) if folds == "loo" else data.fold
    assert figures(found) == pytest.approx(refitted(formula, data, fold, "w", scale), rel=1e-11)
    assert (found.response, found.n_unseen) == ("price" if scale else "y", 1)


def test_splines_keep_the_knots_of_all_the_rows():
    fixed = f"y ~ x + ns(z, knots=c({DATA.dropna().z.median()}), Boundary.knots=c({DATA.z.min()}, {DATA.z.max()}))"
    found = lineal.cross_validate("y ~ x + ns(z, df=2)", DATA, folds="fold")
    assert figures(found) == pytest.approx(refitted(fixed, DATA, DATA.fold), rel=1e-10)


def test_where_and_offsets_act_as_in_a_fit():
    found = lineal.cross_validate("y ~ x + offset(z)", DATA, folds=DATA.fold, where="z > 2")
    part = DATA[DATA.z > 2]
    assert found.rmse == pytest.approx(refitted("y ~ x + offset(z)", part, part.fold)[0], rel=1e-12)


@pytest.mark.parametrize("options", [{}, {"groups": "firm"}, {"holdout": 0.3}, {"folds": "year"}, {"folds": "loo"}])
def test_every_source_deals_the_same_folds(options, tmp_path):
    DATA.to_csv(tmp_path / "d.csv", index=False)
    expected = figures(lineal.cross_validate("y ~ x + g * h", DATA, **options))
    for source in (tmp_path / "d.csv", pl.from_pandas(DATA), dd.from_pandas(DATA, npartitions=3)):
        found = lineal.cross_validate("y ~ x + g * h", source, chunk_rows=31, **options)
        assert figures(found) == pytest.approx(expected, rel=1e-11)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(2, 6), st.integers(1, 9), st.sampled_from("CF"), st.booleans(), st.booleans())
def test_large_arrays_give_the_errors_of_the_normal_equations(count, width, order, weighted, awkward):
    rng = np.random.default_rng(count * width)
    x, fold = (
        np.asarray(rng.normal(size=(400_000 // width, width)), order=order),
        rng.integers(0, count, 400_000 // width),
    )
    y, w = x.sum(axis=1) + rng.normal(size=len(x)), rng.uniform(0.5, 2, len(x)) if weighted else np.ones(len(x))
    if awkward:  # A gap, and a fold of one row.
        y[5], fold[9] = np.nan, count
    design, squares, usable = np.c_[np.ones(len(x)), x], 0.0, np.isfinite(y)
    for k in set(fold.tolist()):
        train = (fold != k) & usable
        weighed = design[train].T * w[train]
        line = np.linalg.solve(weighed @ design[train], weighed @ y[train])
        squares += (w * (y - design @ line) ** 2)[(fold == k) & usable].sum()
    found = lineal.cross_validate(x, y, folds=fold, weights=w if weighted else None)
    assert found.mse == pytest.approx(squares / w[usable].sum(), rel=1e-11)


def test_huge_offsets_and_a_close_fit_lose_no_digits():
    rng = np.random.default_rng(1)
    x, fold = 1e9 + rng.normal(size=(30, 2)), np.arange(30) % 3
    y = x @ [2.0, -1.0] + 1e-4 * rng.normal(size=30)
    design, exact, squares = rational(np.c_[np.ones(30), x]), rational(y), 0
    for k in range(3):
        train = design[fold != k]
        line = exact_inverse(train.T @ train) @ train.T @ exact[fold != k]
        squares += ((exact - design @ line)[fold == k] ** 2).sum()
    assert lineal.cross_validate(x, y, folds=fold).mse == pytest.approx(float(squares / 30), rel=1e-13)


@pytest.mark.parametrize(
    ("formula", "options", "passes"),
    [
        ("y ~ x + h", {}, 1),
        ("y ~ x + z + I(x / 3 + z)", {"folds": "fold"}, 1),
        ("log(price) ~ x", {"holdout": 0.2}, 1),
        ("log(price) ~ x", {"scale": "mean"}, 2),
        ("y ~ g", {"folds": "fold"}, 2),
    ],
)
def test_a_second_pass_is_taken_only_where_rows_are_needed(formula, options, passes, monkeypatch):
    calls, map_merge = [], TableRows.map_merge
    monkeypatch.setattr(TableRows, "map_merge", lambda *a, **k: calls.append(1) or map_merge(*a, **k))
    lineal.cross_validate(formula, DATA, **options)
    assert len(calls) == passes


def test_folds_are_balanced_and_seeded():
    first, again, other = (lineal.cross_validate("y ~ z", DATA, seed=seed) for seed in (0, 0, 1))
    assert first.folds["n_obs"].to_list() == [12] * 10
    assert first.to_dict() == again.to_dict() != other.to_dict()
    assert lineal.cross_validate("y ~ z", DATA, holdout=0.25).n_obs == 30


def test_groups_stay_whole():
    found = lineal.cross_validate("y ~ C(firm)", DATA, groups="firm", folds=3)
    assert (found.n_obs, found.n_unseen, found.to_dict()["rmse"]) == (0, 120, None)


def test_labels_of_any_kind_name_the_folds():
    days = pd.to_datetime("2024-01-01") + pd.to_timedelta(DATA.fold, "D")
    assert lineal.cross_validate("y ~ z", DATA, folds="h").folds["fold"].to_list() == ["u", "v"]
    assert lineal.cross_validate("y ~ z", DATA, folds=days).to_dict()["folds"][0]["fold"] == "2024-01-01"
    assert lineal.cross_validate("y ~ z", DATA, folds=["1", "2", "a"] * 40).folds.height == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "whole number from 2"),
        ({"folds": "flod"}, "Did you mean `fold`"),
        ({"folds": [1] * 120}, "all in one fold"),
        ({"folds": "fold", "groups": "firm"}, "is a number"),
        ({"holdout": 20}, "share of the rows"),
        ({"holdout": 0.2, "folds": 5}, "splits the rows once"),
        ({"scale": "men"}, "mean"),
        ({"sed": 1}, "seed"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.cross_validate("y ~ z", DATA, **options)
