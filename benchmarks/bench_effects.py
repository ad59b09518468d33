"""Means and slopes. Set LINEAL_MARGINALEFFECTS to a Python interpreter that has marginaleffects and statsmodels."""

import json
import os
import subprocess
import tempfile
import weakref

import lineal
from benchmarks.data import frame
from benchmarks.harness import Race, job

FORMULA = "y ~ g0 * x0 + I(x0**2) + x1 + x2"
MARGINALEFFECTS = """
import json, sys, marginaleffects, pandas, statsmodels.formula.api as smf
data = pandas.read_parquet(sys.argv[1]).astype({"g0": "category"})
model = smf.ols(sys.argv[2], data).fit()
for _ in sys.stdin:
    if sys.argv[3] == "means":
        found = marginaleffects.avg_predictions(model, variables="g0", by="g0")
    else:
        found = marginaleffects.avg_slopes(model, variables="x0", by="g0")
    print(json.dumps(found.sort("g0").select("estimate", "std_error").rows()), flush=True)
"""


def marginaleffects(python, data, kind):
    """A runner that asks a waiting process, which has its model fitted, for one table. It needs Polars 1."""
    folder = tempfile.TemporaryDirectory()
    data.to_parquet(path := f"{folder.name}/data.parquet")
    command = [python, "-c", MARGINALEFFECTS, path, FORMULA, kind]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run():
        child.stdin.write(b"\n")
        child.stdin.flush()
        if not (line := child.stdout.readline()):
            raise RuntimeError("marginaleffects stopped")
        return json.loads(line)

    weakref.finalize(run, lambda: (child.communicate(), folder.cleanup()))
    run()  # Or the process would still be starting while lineal is timed.
    return run


@job("effects: means of 4 levels, 1M rows", 20, kind="means")
@job("effects: slopes by 4 levels, 1M rows", 20, kind="slopes")
def effects(kind, n=1_000_000):
    """marginaleffects differentiates numerically, which limits the agreement."""
    data = frame(n, 3, levels=[4]).drop(columns=["firm", "w"])
    model, python = lineal.fit(FORMULA, data), os.environ.get("LINEAL_MARGINALEFFECTS")

    def ours():
        found = model.means("g0", data) if kind == "means" else model.slopes("x0", data, by="g0")
        return found.select("estimate", "std_err").to_numpy()

    def agree(mine, theirs):
        return (abs(mine / theirs - 1) < [1e-6, 1e-3]).all()

    return Race(ours, {"marginaleffects": marginaleffects(python, data, kind)} if python else {}, agree=agree)


@job("effects: means of 1,000 levels, 1M rows", 0.5)
def many_levels(n=1_000_000):
    """The baseline is a single level, which takes the same pass."""
    data = frame(n, 3, levels=[1000])
    model = lineal.fit("y ~ g0 + x0 + x1 + x2", data)
    peers = {"one level": lambda: model.means("g0", data, at={"g0": "level0000"})["estimate"]}
    return Race(lambda: model.means("g0", data)["estimate"], peers)
