"""Held-out errors, scores, subsets and the original scale, from the command."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import lineal
from lineal.cli.app import _run
from support import run_lineal, table

DATA = table().assign(price=lambda d: np.exp(d.y / 10))
FORMULA = "log(price) ~ x + g"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("d.csv", index=False)
    DATA.assign(g=["new"] * 3 + list(DATA.g[3:])).to_csv("test.csv", index=False)
    lineal.fit(FORMULA, DATA).save("m.json")
    return lambda *arguments: _run(list(arguments)) or capsys.readouterr()


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("--folds 5 --seed 3", {"folds": 5, "seed": 3}),
        ("--holdout 0.2 --scale mean", {"holdout": 0.2, "scale": "mean"}),
        ("--folds year --cov HC1", {"folds": "year"}),
        ("--groups firm", {"groups": "firm"}),
    ],
)
def test_the_held_out_error_joins_the_fit_to_all_the_rows(run, arguments, options):
    common = ["fit", "d.csv", FORMULA, "--where", "z > 2", *arguments.split()]
    found = json.loads(run(*common, "--format", "json", "--save", "all.json").out)
    expected = lineal.cross_validate(FORMULA, DATA, where="z > 2", **options)
    assert found["held_out"]["rmse"] == pytest.approx(expected.rmse, rel=1e-12)
    assert found["coef"] == pytest.approx(lineal.fit(FORMULA, DATA[DATA.z > 2]).coef.to_dict(), rel=1e-12)
    assert lineal.load("all.json").to_dict() | {"held_out": found["held_out"]} == found
    assert expected.description in run(*common).out


def test_a_pipe_is_cross_validated_even_with_a_level_in_one_row():
    data = DATA.assign(g=["rare", *DATA.g[1:]])
    result = run_lineal("fit", "-", FORMULA, "--folds", 10, "--format", "json", input=data.to_csv(index=False))
    found = json.loads(result.stdout)["held_out"]
    assert (found["rmse"], found["n_unseen"]) == pytest.approx((lineal.cross_validate(FORMULA, data).rmse, 1))


def test_score_counts_unseen_levels_and_names_its_scale(run):
    found = json.loads(run("score", "m.json", "test.csv", "--scale", "mean", "--format", "json").out)
    assert found["rmse"] == pytest.approx(lineal.load("m.json").score(DATA[3:], scale="mean").rmse)
    assert (found["n_obs"], found["n_unseen"], found["response"]) == (117, 3, "price")
    assert "3 rows left out" in run("score", "m.json", "test.csv").out


@pytest.mark.parametrize("command", ["predict m.json d.csv", "sql m.json", "score m.json d.csv"])
def test_logarithms_are_announced_unless_they_are_undone(run, command):
    assert "logarithms, `log(price)`. For `price` itself, add --scale mean" in run(*command.split()).err
    assert not run(*command.split(), "--scale", "mean").err


def test_predict_writes_only_the_rows_that_meet_where(run):
    text = run(
        "predict", "m.json", "test.csv", "--where", "g != 'new' & z > 2", "--scale", "median", "--chunk-rows", "9"
    )
    written, wanted = pd.read_csv(io.StringIO(text.out)), DATA[3:].query("z > 2")
    np.testing.assert_allclose(written.prediction, np.exp(lineal.load("m.json").predict(wanted)))
    assert run("predict", "m.json", "d.csv", "--where", "z < 0").out.splitlines() == [",".join(written.columns)]


def test_compare_takes_the_options_of_the_function(run):
    lineal.fit("price ~ ns(x, df=2)", DATA).save("n.json")
    label = "ns(x, df=2)=a=b"
    text = run(
        *[
            "compare",
            "m.json",
            "n.json",
            "--data",
            "test.csv",
            "--keep",
            "x",
            "--digits",
            "2",
            "--stars",
            "0.1,0.01",
            "--label",
        ],
        label,
    ).out
    models = {name: lineal.load(f"{name}.json") for name in "mn"}
    options = {"keep": ["x"], "digits": 2, "stars": [0.1, 0.01], "labels": {"ns(x, df=2)": "a=b"}}
    assert text == f"{lineal.compare(models, data='test.csv', **options)}\n"


def test_the_report_takes_a_title(run, tmp_path):
    run("fit", "d.csv", "y ~ x", "--report", "r.html", "--title", "Prices & more")
    assert "<title>Prices &amp; more</title>" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("option", ["--title=x", "--seed=1", "--scale=mean"])
def test_an_option_without_effect_is_refused(run, option):
    with pytest.raises(lineal.LinealError, match="Add --"):
        run("fit", "d.csv", FORMULA, option)
