"""A forked child works, or where Polars would hang, fails at once and names `spawn`."""

import json
import os

import pytest

import lineal
from support import run_python, table

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")

CODE = """
import json, multiprocessing, pandas as pd, lineal
frame = pd.read_csv("a.csv")
sources = dict(frame=frame, dict=frame.to_dict("list"), csv="a.csv", parquet="a.parquet")
model, x, y = lineal.load("m.json"), frame[["x"]].to_numpy(), frame.y.to_numpy()
jobs = {f"fit {name}": lambda data=data: lineal.fit("y ~ x + g", data).coef["x"] for name, data in sources.items()}
jobs |= {f"predict {name}": lambda data=data: model.predict(data)[0] for name, data in sources.items()}
jobs |= {
    "text clusters": lambda: lineal.fit(x, y, cluster=frame.g).std_err["x1"],
    "interval": lambda: lineal.fit(x, y).predict(x, interval="prediction").select("upper").sum().item(),
    "table": lambda: lineal.fit(x, y).table().sort("coef")["coef"][0],
    "diagnose": lambda: lineal.fit(x, y).diagnose(x, y).to_dict()["loo_mse"],
    "summary": lambda: len(str(lineal.fit(x, y).summary())),
    "arrays": lambda: lineal.fit(x, y).predict(x)[0],
}
def run(name):
    try:
        return jobs[name]()
    except lineal.LinealError as error:
        return str(error)
%s
with multiprocessing.get_context("fork").Pool(1) as pool:
    found = {name: pool.apply_async(run, [name]).get(20) for name in jobs}
print(json.dumps([found, {name: run(name) for name in jobs}]))
"""


@pytest.mark.parametrize(
    ("before", "works"),
    [
        ("", True),
        ("import polars", True),
        ("run('fit frame')", False),
        ("run('fit csv')", False),
        ("import polars as pl; pl.read_csv('a.csv').group_by('g').len()", False),
    ],
)
def test_a_forked_child_never_hangs(before, works, tmp_path):
    table().to_csv(tmp_path / "a.csv")
    table().to_parquet(tmp_path / "a.parquet")
    lineal.fit("y ~ x + g", table()).save(tmp_path / "m.json")
    found, expected = json.loads(run_python(CODE % before, cwd=tmp_path))
    for name, value in expected.items():
        refused = not works and name != "arrays" and "`spawn`" in str(found[name])
        assert refused or found[name] == pytest.approx(value), name
