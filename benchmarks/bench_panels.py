"""Absorbed effects and instruments. Answers are the slope of x1 and its error. fixest runs where `Rscript` has it."""

import functools
import shutil
import subprocess
import tempfile

import numpy as np
import polars as pl

import lineal
from benchmarks.harness import Race, SelfTimed, job
from benchmarks.panels import workers

FIXEST = """
given <- commandArgs(TRUE)
data <- data.table::fread(given[1], data.table = FALSE)
fixest::setFixest_nthreads(parallel::detectCores())
fixest::setFixest_notes(FALSE)
errors <- if (startsWith(given[3], "~")) as.formula(given[3]) else given[3]
run <- function() fixest::feols(as.formula(given[2]), data, vcov = errors)
times <- c()
while (length(times) < 1 || (length(times) < 3 && sum(times) < 6) || sum(times) < 1) {
  start <- Sys.time()
  found <- run()$coeftable["x1", 1:2]
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
cat(format(c(min(times), unlist(found)), digits = 17))
"""
WEAK = {"move": 0.05, "reach": 3}


@functools.cache
def has_fixest():
    check = ["Rscript", "-e", "library(fixest); library(data.table)"]
    return shutil.which("Rscript") and subprocess.run(check, capture_output=True).returncode == 0


def fixest(formula, data, errors):
    with tempfile.TemporaryDirectory() as folder:
        data.write_csv(path := f"{folder}/panel.csv")
        with open(script := f"{folder}/race.R", "w") as file:
            file.write(FIXEST)
        printed = subprocess.run(["Rscript", script, path, formula, errors], capture_output=True, check=True).stdout
    seconds, *answer = map(float, printed.split())
    return SelfTimed(seconds, answer)


def pyfixest(formula, frame, errors, iterative):
    import pyfixest as pf

    options = {"demeaner": pf.LsmrDemeaner()} if iterative else {}
    model = pf.feols(formula, frame, vcov={"CRV1": errors[1:]} if errors[0] == "~" else errors, **options)
    return model.coef()["x1"], model.se()["x1"]


def race(right, cov=None, cluster=None, shuffled=False, text=False, strays=0.0, **shape):
    data, rng = workers(**shape), np.random.default_rng(1)
    if strays:
        far = pl.Series(rng.random(data.height) < strays)
        data = data.with_columns(
            firm=pl.when(far).then(pl.Series(rng.integers(9000, size=data.height))).otherwise("firm")
        )
    if text:
        data = data.with_columns(worker=pl.format("W{}", "worker"), firm=pl.format("F-{}", "firm"))
    data = data.sample(fraction=1, shuffle=True, seed=0) if shuffled else data
    formula = f"y ~ {' + '.join(name for name in data.columns if name[0] == 'x')} | {right}"
    errors, frame = f"~{cluster}" if cluster else "hetero" if cov else "iid", data.to_pandas()

    def ours():
        model = lineal.fit(formula, data, cov=cov, cluster=cluster)
        return model.coef["x1"], model.std_err["x1"]

    peers = {"pyfixest (pyfixest)": lambda: pyfixest(formula, frame, errors, "reach" in shape)}
    if has_fixest() and not ("reach" in shape and (shuffled or text)):  # It takes most of a minute on those.
        peers["fixest"] = lambda: fixest(formula, data, errors)
    return Race(ours, peers, rtol=1e-4)


for name, target, right, options in [
    ("worker", 5, "worker", {}),
    ("worker + year, clustered", 4, "worker + year", {"cluster": "worker"}),
    ("worker + firm", 4, "worker + firm", {}),
    ("worker + firm + year", 3, "worker + firm + year", {}),
    ("worker + firm, weakly connected", 10, "worker + firm", WEAK),
    ("worker + firm, weakly connected with strays", 5, "worker + firm", {**WEAK, "strays": 0.0005}),
    ("instruments, HC1", 10, "d ~ z1 + z2", {"cov": "HC1"}),
    ("instruments, worker + year, clustered", 5, "worker + year | d ~ z1 + z2", {"cluster": "worker"}),
]:
    for shuffled in False, True:
        for text in [False, True] if "worker" in right else [False]:
            label = f"panels: {name}{', shuffled' * shuffled}{', text ids' * text}"
            job(label, target, right=right, shuffled=shuffled, text=text, **options)(race)

job("panels: 180 rows, worker + year", right="worker + year", n_workers=20)(race)
job("panels: 9,000 rows, clustered", right="worker + year", cluster="worker", n_workers=1000)(race)
job("panels: 100,000 rows, three factors", right="worker + firm + year", n_workers=11_000, n_firms=700)(race)
job("panels: 300,000 firms", right="worker + firm", n_workers=500_000, years=5, n_firms=300_000, move=0.4, k=2)(race)
job("panels: 20 columns, firm^year", right="worker + firm^year", n_workers=50_000, n_firms=400, k=20)(race)
job("panels: 900 rows, instruments", right="d ~ z1 + z2", cov="HC1", n_workers=100)(race)
