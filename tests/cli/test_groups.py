import io
import json

import numpy as np
import polars as pl
import pytest

import lineal
from lineal.cli.app import _run
from support import run_lineal

DATA = pl.DataFrame({"g": list("abc") * 5, "x": np.arange(15.0), "y": np.arange(15.0) ** 2, "v": np.sin(np.arange(15))})


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    DATA.write_csv("d.csv")
    return lambda *arguments: _run(list(arguments)) or capfd.readouterr().out


def test_a_pipe_is_fitted_by_group():
    result = run_lineal("fit", "-", "y ~ x", "--by", "g", "--cov", "HC1", "--format", "csv", input=DATA.write_csv())
    found, expected = pl.read_csv(io.StringIO(result.stdout)), lineal.fit_many("y ~ x", DATA, by="g", cov="HC1").table()
    assert found.columns == expected.columns
    np.testing.assert_allclose(found[:, 3:], expected[:, 3:], rtol=1e-10)


def test_a_saved_set_is_shown_predicts_and_is_updated(run):
    shown = run("fit", "d.csv", "y + v ~ x", "--by", "g", "--save", "m.json")
    assert run("summary", "m.json") == shown and "6: 3 groups by g, 2 responses" in shown
    predicted = pl.read_csv(io.StringIO(run("predict", "m.json", "d.csv")))
    np.testing.assert_allclose(predicted["prediction_y", "prediction_v"], lineal.load("m.json").predict(DATA))
    updated = json.loads(run("update", "m.json", "d.csv", "--format", "json"))
    assert [row["n_obs"] for row in updated["stats"]] == [10] * 6


def test_only_a_plus_outside_brackets_makes_several_responses(run):
    assert json.loads(run("fit", "d.csv", "y + v ~ x", "--format", "json"))["responses"] == ["y", "v"]
    assert json.loads(run("fit", "d.csv", "I(y + v) ~ x + g", "--format", "json"))["kind"] == "least_squares"


@pytest.mark.parametrize(
    "command",
    [
        "score m.json d.csv",
        "sql m.json",
        "diagnose m.json d.csv",
        "compare m.json m.json",
        "slopes m.json d.csv x",
        "predict m.json d.csv --interval prediction",
        "fit d.csv y~x --by g --folds 3",
    ],
)
def test_what_needs_one_fit_says_how_to_get_it(run, command):
    run("fit", "d.csv", "y ~ x", "--by", "g", "--save", "m.json")
    with pytest.raises(lineal.LinealError, match="--where"):
        run(*command.split())
