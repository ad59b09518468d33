"""Fits against certified values, R, and exact answers."""

import json
import warnings

import numpy as np
import polars as pl
import pytest

import lineal
from support import SHARED, cases, needs_shared, read_case

NIST = ["norris", "pontius", "noint1", "noint2", "filip", "longley", *(f"wampler{k}" for k in range(1, 6))]


def fit_case(folder, **options):
    case = read_case(folder)
    arguments = {name: case[name] for name in ("weights", "cov", "cluster") if name in case}
    with warnings.catch_warnings(category=lineal.LinealWarning, action="ignore"):
        return lineal.fit(case["formula"], folder / "data.csv", **arguments, **options)


@pytest.mark.parametrize("chunk_rows", [None, 1, 7, 100])
@pytest.mark.parametrize("folder", cases("cases") + cases("reference") + cases("absorbed"))
def test_case_matches_its_answer_at_any_chunk_size(folder, chunk_rows):
    expect = read_case(folder)["expect"]
    if "error_mentions" in expect:
        with pytest.raises(lineal.LinealError) as error:
            fit_case(folder, chunk_rows=chunk_rows)
        assert all(word in str(error.value) for word in expect["error_mentions"])
        return
    found, rtol = fit_case(folder, chunk_rows=chunk_rows).to_dict(), expect.pop("rtol")
    for key, wanted in expect.items():
        pairs = [(found[key][n], wanted[n]) for n in wanted] if isinstance(wanted, dict) else [(found[key], wanted)]
        for value, truth in pairs:
            assert value is None if truth is None else value == pytest.approx(truth, rel=rtol, abs=0), key


@pytest.mark.parametrize("folder", cases("reference"))
def test_diagnostics_anova_and_intervals_match_r(folder):
    extras, model, data = read_case(folder).get("extras", {}), fit_case(folder), folder / "data.csv"
    checks = model.diagnose(data)
    assert checks.rows["leverage"].sum() == pytest.approx(model.rank)
    if not extras:
        return

    def close(wanted):
        return pytest.approx(wanted, rel=1e-8, abs=0)

    for ours, theirs in [("leverage", "hatvalues"), ("studentized", "rstudent"), ("cooks_distance",) * 2]:
        assert checks.rows[ours][extras["rows"]].to_list() == close(extras[theirs])
    assert checks.durbin_watson == close(extras["dwtest"]["statistic"])
    if "bptest" in extras:
        assert dict(checks.breusch_pagan) == close(extras["bptest"])
    if "vif" in extras:
        assert checks.vif == close(extras["vif"])
    tables = {"gvif": checks.gvif, "anova_type1": model.anova(type=1), "anova_type2": model.anova(type=2)}
    for name, found in tables.items():
        for term, wanted in extras.get(name, {}).items():
            row = found.row(by_predicate=pl.col("term") == term, named=True)
            assert {key: row[key] for key in wanted} == close(wanted), (name, term)
    wanted = extras["predict"]
    for kind in ("confidence", "prediction"):
        with warnings.catch_warnings(category=lineal.LinealWarning, action="ignore"):
            found = model.predict(data, interval=kind)[wanted["rows"]]
        assert found["prediction"].to_list() == close(wanted["fit"])
        assert found["lower"].to_list() == close(wanted[f"{kind}_lower"])
        assert found["upper"].to_list() == close(wanted[f"{kind}_upper"])


def digits(values, certified):
    certified = np.array(certified, float)
    errors = np.abs(np.asarray(values) - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(errors.max(), 1e-15))


def certified(name):
    return json.loads((SHARED / "nist" / "certified.json").read_text())[name]


@needs_shared
@pytest.mark.parametrize("name", NIST)
def test_nist_is_within_a_digit_of_attainable(name, either_mode):
    truth = certified(name)
    model = lineal.fit(truth["formula"], SHARED / "nist" / f"{name}.csv")
    assert digits(model.coef, truth["coef"]) >= truth["attainable"]["coef"] - 1
    assert digits(model.std_err, truth["std_err"]) >= truth["attainable"]["std_err"] - 1


@needs_shared
@pytest.mark.parametrize("name", NIST)
def test_nist_keeps_its_accuracy_over_millions_of_rows(name):
    truth, data = certified(name), pl.read_csv(SHARED / "nist" / f"{name}.csv", infer_schema_length=None)
    copies, k = 2_000_000 // len(data), len(truth["coef"])
    model = lineal.fit(truth["formula"], data[np.tile(np.arange(len(data)), copies)])
    errors = np.asarray(model.std_err) * np.sqrt((len(data) * copies - k) / (len(data) - k))
    assert digits(model.coef, truth["coef"]) >= truth["attainable"]["coef"] - 1
    assert digits(errors, truth["std_err"]) >= truth["attainable"]["std_err"] - 1


def test_textbook_examples():
    np.random.seed(2)
    x1 = 2 * np.random.rand(100, 1)
    y = 5 + 4 * x1 + np.random.randn(100, 1)
    model = lineal.fit(x1, y)
    np.testing.assert_allclose(model.coef, [4.741061167009135, 4.397612999200804], rtol=1e-13)
    assert abs((y[:, 0] - model.predict(x1)).mean()) < 1e-14
    np.random.seed(3)
    x2 = 3 * np.random.rand(100, 1)
    y = 5 + 4 * x1 + 3 * x2 + np.random.randn(100, 1)
    wanted = [5.095714537503977, 4.094358582213242, 2.847892827330809]
    np.testing.assert_allclose(lineal.fit(np.hstack([x1, x2]), y).coef, wanted, rtol=1e-13)
