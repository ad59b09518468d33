"""Splines, powers and subsets. Answers are the slope of x0 and its error."""

from benchmarks.bench_formulas import fixest, ours, statsmodels
from benchmarks.data import frame
from benchmarks.harness import Race, job


@job("terms: a B-spline of 8 columns, 1M rows", n=1_000_000, text="y ~ x0 + bs(x1, df=8)")
@job("terms: a B-spline of 8 columns, 300 rows", n=300, text="y ~ x0 + bs(x1, df=8)")
@job("terms: a cubic and a factor, 1M rows", n=1_000_000, text="y ~ x0 + x1 + I(x1**2) + I(x1**3) + g0")
def curves(n, text):
    data = frame(n, 2, [8])
    peers = {"statsmodels": statsmodels(text, data), "pyfixest (pyfixest)": fixest(text, data)}
    return Race(lambda: ours(text, data), peers)


@job("terms: where on a number and a label, 1M rows")
def subset():
    data, text = frame(1_000_000, 4, [8]), "y ~ x0 + x1 + x2 + x3"
    label = data.g0.iloc[0]

    def filtered(peer):
        return lambda: peer(text, data[(data.x1 > 0) & (data.g0 != label)])()

    peers = {"statsmodels": filtered(statsmodels), "pyfixest (pyfixest)": filtered(fixest)}
    return Race(lambda: ours(text, data, where=f"x1 > 0 & g0 != '{label}'"), peers)
