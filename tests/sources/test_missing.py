"""Words and codes for a missing value, and a model's memory of them."""

import numpy as np
import pandas as pd
import pytest

import lineal
from support import assert_same_fit, table

CLEAN = table(60)[["y", "x", "g", "w", "firm"]]
CODED = pd.concat([CLEAN, CLEAN[:2].assign(x=-999), CLEAN[:2].assign(y=-999), CLEAN[:2].assign(g="-999")])
JOBS = [lineal.fit, lineal.stepwise, lineal.lasso, lineal.ridge, lineal.descend]


@pytest.mark.parametrize("fit", JOBS)
def test_every_model_remembers_its_codes(fit, source, reloaded):
    model = reloaded(fit("y ~ x + g", source(CODED), na=["-999"]))
    assert model.n_obs == 60
    assert np.isnan(model.predict(source(CODED)))[60:64].tolist() == [True, True, False, False]
    assert dict(model.score(source(CODED[:64]))) == pytest.approx(dict(model.score(CLEAN)))


def test_an_update_and_the_diagnostics_remember_them(source, reloaded):
    data = pd.concat([CODED, CLEAN[:2].assign(w=-999)])
    model = reloaded(lineal.fit("y ~ x + g", source(data), weights="w", na=["-999"]))
    assert_same_fit(model.update(source(data)), lineal.fit("y ~ x + g", pd.concat([CLEAN, CLEAN]), weights="w"))
    expected = lineal.fit("y ~ x + g", CLEAN, weights="w").diagnose(CLEAN)
    assert model.diagnose(source(data)).loo_mse == pytest.approx(expected.loo_mse)


def test_an_update_by_descent_remembers_them(source):
    model = lineal.descend("y ~ x + g", CODED, na="-999")
    np.testing.assert_allclose(model.update(source(CODED)).coef, model.update(CLEAN).coef)


def test_a_frame_of_predictors_remembers_them(reloaded):
    model = reloaded(lineal.fit(CODED[["x"]][:64], CODED.y[:64].to_numpy(), na="-999"))
    assert_same_fit(model, lineal.fit("y ~ x", CLEAN))
    assert np.isnan(model.predict(pd.DataFrame({"x": [-999.0]}))).all()


def test_codes_that_an_update_brings_are_remembered_too():
    for model in (lineal.fit("y ~ x", CLEAN), lineal.fit(CLEAN[["x"]], CLEAN.y)):
        assert np.isnan(model.update(CODED, na="-999").predict({"x": [-999]})).all()


def test_a_code_is_no_cluster(source):
    data = source(pd.concat([CLEAN, CLEAN[:5].assign(firm=-999)]))
    assert_same_fit(lineal.fit("y ~ x", data, cluster="firm", na="-999"), lineal.fit("y ~ x", CLEAN, cluster="firm"))


@pytest.mark.parametrize("term", ["day", "C(day)"])
def test_a_date_can_be_a_code(term, source):
    data = CLEAN.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(CLEAN.firm, "D"))
    coded = source(pd.concat([data, data[:3].assign(day=pd.Timestamp("1900-01-01"))]))
    assert_same_fit(lineal.fit(f"y ~ {term}", coded, na="1900-01-01"), lineal.fit(f"y ~ {term}", data))


@pytest.mark.parametrize("term", ["flag", "C(flag)"])
def test_false_is_not_the_code_zero(term, source):
    assert lineal.fit(f"y ~ {term}", source(CLEAN.assign(flag=CLEAN.x > 3)), na="0").n_obs == 60


@pytest.mark.parametrize("column", ["x", "g", "w", "firm"])
def test_null_in_capitals_is_missing(column, source):
    data = source(pd.concat([CLEAN, CLEAN[:1].assign(**{column: "NULL"})]).astype({column: str}))
    options = {"weights": "w", "cluster": "firm"}
    assert_same_fit(lineal.fit("y ~ x + g", data, **options), lineal.fit("y ~ x + g", CLEAN, **options))


@pytest.mark.parametrize("values", [pd.date_range("2024", periods=60, tz="UTC"), pd.to_timedelta(range(60), "s")])
@pytest.mark.parametrize("gap", [np.nan, pd.NaT, None], ids=repr)
def test_an_empty_column_is_missing_whatever_its_type(values, gap, source):
    model = lineal.fit("y ~ x + t", CLEAN.assign(t=values))
    assert np.isnan(model.predict(source(CLEAN.assign(t=gap)))).all()
