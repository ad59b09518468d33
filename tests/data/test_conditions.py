"""Conditions in a formula, and `where`."""

import sqlite3

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lineal
from support import assert_same_fit, table

DATA = table(300).assign(
    day=pd.date_range("2020-01-01", periods=300),
    code=["007", "07", "7"] * 100,
    flag=[True, False] * 150,
    small=np.float32([0.1, 0.2, 0.3] * 100),
)
CONDITIONS = {
    "x > 3 & g == 'a' | h != \"u\"": lambda d: (d.x > 3) & (d.g == "a") | (d.h != "u"),
    "!x > 3": lambda d: d.x <= 3,
    "x > 2 and not g == 'a'": lambda d: (d.x > 2) & (d.g != "a"),
    "g in ('a', 'c') && firm %in% c(1, 2, 3, 4)": lambda d: d.g.isin(["a", "c"]) & d.firm.isin([1, 2, 3, 4]),
    "year not in [2001, 2002]": lambda d: ~d.year.isin([2001, 2002]),
    "log(z) <= x / 3": lambda d: np.log(d.z) <= d.x / 3,
    "day >= '2020-03-01' & month(day) != 5": lambda d: (d.day >= "2020-03-01") & (d.day.dt.month != 5),
    "code == '07'": lambda d: d.code == "07",
    "flag == TRUE": lambda d: d.flag,
    "small <= 0.1": lambda d: d.code == "007",
    "firm != '3'": lambda d: d.firm != 3,
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conditions")
    DATA.to_csv(folder / "d.csv", index=False)
    DATA.to_parquet(folder / "d.parquet")
    lazy, split = pl.from_pandas(DATA).lazy(), dd.from_pandas(DATA, npartitions=3)
    return [DATA, DATA.astype({"g": "category"}), lazy, split, folder / "d.csv", folder / "d.parquet"]


@pytest.mark.parametrize("text", CONDITIONS)
def test_a_condition_filters_and_indicates_alike_from_every_source(text, sources):
    met = CONDITIONS[text](DATA)
    filtered, indicated = lineal.fit("y ~ x + C(year)", DATA[met]), lineal.fit("y ~ x + k", DATA.assign(k=met))
    for data in sources:
        model = lineal.fit("y ~ x + C(year)", data, where=text)
        assert_same_fit(model, filtered)
        assert f"leaves out {(~met).sum()}." in model.to_dict()["notes"][0]
        assert "lost" not in str(model)
        model = lineal.fit(f"y ~ x + I({text})", data)
        np.testing.assert_allclose(model.coef, indicated.coef, rtol=1e-11)
        np.testing.assert_allclose(model.predict(DATA), indicated.predict(DATA.assign(k=met)), rtol=1e-11)
        assert model.coef.keys() == lineal.fit(f"y ~ x + {model.coef.keys()[2]}", DATA).coef.keys()


@given(st.lists(st.sampled_from([0.0, 1.0, None]), min_size=24, max_size=24), st.sampled_from("&|"))
def test_logic_has_three_values(cells, op):
    a, b = [0, 1, 1, 0, *cells[:12]], [0, 1, 1, 0, *cells[12:]]
    data = {"a": a, "b": b, "y": np.arange(16.0) ** 2}
    left, right = (pl.Series(one, dtype=pl.Float64, strict=False) > 0 for one in (a, b))
    truth = ~left & right if op == "&" else ~left | right
    model, other = lineal.fit(f"y ~ I(!a > 0 {op} b > 0)", data), lineal.fit("y ~ k", {**data, "k": truth})
    np.testing.assert_allclose(model.predict(data), other.predict({"k": truth}))
    assert model.n_obs == truth.count()
    assert lineal.fit("y ~ 1", data, where=f"a > 0 | (!a > 0 {op} b > 0)").n_obs == (left | truth).sum()
    assert lineal.fit("y ~ 1", data, where="!is.na(a)").n_obs == left.count()


def test_rows_that_are_left_out_are_not_read(save):
    path = save("y,x,w,g,use\n1,1,1,a,1\n3,2,1,a,1\n7,3,1,b,1\n9,4,1,b,1\ninf,n.a.,-1,A,0\n,0,1,c,0\n")
    model = lineal.fit("y ~ log(x) + g", path, weights="w", where="use")
    assert (model.n_obs, model.to_dict()["n_dropped"], len(model.coef)) == (4, 0, 3)


def test_a_model_remembers_where_for_its_rows_but_never_for_a_prediction(tmp_path):
    lineal.fit("y ~ x + h", DATA[:200], where="g != 'a'").save(tmp_path / "m.json")
    model, used = lineal.load(tmp_path / "m.json"), DATA[DATA.g != "a"]
    assert_same_fit(model.update(DATA[200:]), lineal.fit("y ~ x + h", used))
    assert_same_fit(
        model.update(DATA[200:], where="x > 3"), lineal.fit("y ~ x + h", used[(used.index < 200) | (used.x > 3)])
    )
    assert np.isfinite(model.predict(DATA[["x", "h"]])).all()
    assert model.score(DATA).n_obs == 300
    assert model.score(DATA, where="g == 'a'").n_obs == 300 - len(used)
    assert (np.isnan(model.predict(DATA, where="x > 3")) == (DATA.x <= 3)).all()
    assert model.diagnose(DATA[:200]).rows["leverage"].is_finite().fill_null(False).to_list() == list(
        DATA.g[:200] != "a"
    )


@pytest.mark.parametrize("estimator", [lineal.stepwise, lineal.lasso, lineal.ridge, lineal.descend])
def test_every_estimator_takes_where(estimator):
    options = {"alpha": 0.1} if estimator in (lineal.lasso, lineal.ridge) else {}
    model, other = (
        estimator("y ~ x + g", DATA, where="z < 4", **options),
        estimator("y ~ x + g", DATA[DATA.z < 4], **options),
    )
    np.testing.assert_allclose(model.coef, other.coef, rtol=1e-8)


def test_a_frame_as_x_takes_where_and_an_array_does_not():
    assert lineal.fit(DATA[["x", "z"]], DATA.y, where="z < 4").n_obs == (DATA.z < 4).sum()
    with pytest.raises(lineal.LinealError, match="`where` has no effect on an array"):
        lineal.fit(DATA[["x", "z"]].to_numpy(), DATA.y, where="x1 < 4")


def test_new_labels_match_the_text_of_a_condition_as_they_would_a_level():
    data = {"y": [1.0, 1, 5, 5], "zip": ["01234", "01234", "99501", "99501"]}
    assert lineal.fit("y ~ I(zip == '01234')", data).predict({"zip": [1234, 99501, 5]}).tolist() == [1, 5, 5]
    mixed = {"y": [1, 2, 3], "type": ["Condo", "CONDO", "House"]}
    assert lineal.fit("y ~ 1", mixed, where="type == 'condo'", letter_case="ignore").n_obs == 2


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("g = 'a'", "`==`"),
        ("1 < x < 3", "`&`"),
        ("x + 1", "must be a condition"),
        ("g > 'a'", "List its values"),
        ("g == a", "no column `a`"),
        ("code == 7", "between quotes"),
        ("day >= 2020-03-01", "'2024-03-01'"),
        ("day >= '01/03/2020'", "'2024-03-01'"),
        ("scale(x) > 1", "cannot stand in a condition"),
        ("g == 'q'", "`where` leaves out 300"),
        (DATA.x > 3, "condition as text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "mask",
)
def test_a_faulty_condition_says_what_to_do(where, words):
    with pytest.raises(lineal.LinealError, match=words):
        lineal.fit("y ~ x", DATA, where=where)


def test_text_in_a_condition_matches_only_as_written_wherever_it_first_appears(save, tiny_blocks):
    codes = ["3.1"] * 60 + ["3.10"] * 10 + ["A7"] * 3
    data = pd.DataFrame({"y": [10.0 * (code == "3.10") for code in codes], "code": codes})
    for source in (data, dd.from_pandas(data, npartitions=4), save(data.to_csv(index=False))):
        assert lineal.fit("y ~ 1", source, where="code == '3.10'").n_obs == 10
        model = lineal.fit("y ~ I(code == '3.10')", source)
        assert model.predict({"code": ["3.1"]})[0] == pytest.approx(0)
        query = f"SELECT {model.to_sql('sqlite')} FROM (SELECT '3.1' AS code UNION ALL SELECT '3.10')"
        assert [value for (value,) in sqlite3.connect(":memory:").execute(query)] == pytest.approx([0, 10])


def test_a_label_in_another_letter_case_stops_a_condition_until_its_meaning_is_given():
    data = {"y": [1, 2, 3], "pool": ["Yes", "yes", "no"]}
    with pytest.raises(lineal.DataError, match="asks for `yes`, and `pool` holds `Yes`"):
        lineal.fit("y ~ 1", data, where="pool == 'yes'")
    assert [lineal.fit("y ~ 1", data, where="pool == 'yes'", letter_case=c).n_obs for c in ("ignore", "keep")] == [2, 1]
