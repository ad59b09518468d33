"""What is done with a fitted model: predictions, diagnostics, plots and the model file."""

import io
import os
import pickle
import tempfile
from pathlib import Path

import numpy as np

import lineal
from benchmarks.data import arrays, formula, frame
from benchmarks.harness import Race, best_time, job, show


def statsmodels_fit(x, y):
    import statsmodels.api as sm

    return sm.OLS(y, np.column_stack([np.ones(len(x)), x])).fit()


@job("predict: 10M x 10", n=10_000_000)
@job("predict: one row of 10", 1, n=1)
def predict(n):
    from sklearn.linear_model import LinearRegression

    (x, y), new = arrays(1000, 10), arrays(n, 10, seed=1)[0]
    model, estimator, fit = lineal.fit(x, y), LinearRegression().fit(x, y), statsmodels_fit(x, y)
    peers = {
        "scikit-learn": lambda: estimator.predict(new),
        "statsmodels": lambda: fit.predict(np.column_stack([np.ones(n), new])),
    }
    return Race(lambda: model.predict(new), peers)


@job("predict: formula, 1M rows", n=1_000_000)
@job("predict: formula, one row", n=1)
def predict_formula(n):
    import statsmodels.formula.api as smf

    data, new, text = frame(5000, 5, [20]), frame(n, 5, [20], seed=2), formula(5, "g0")
    model, fit = lineal.fit(text, data), smf.ols(text, data).fit()
    return Race(lambda: model.predict(new), {"statsmodels": lambda: fit.predict(new)})


@job("predict: intervals, 10M x 10", n=10_000_000)
@job("predict: intervals, one row of 10", 1, n=1)
def intervals(n):
    (x, y), new = arrays(1000, 10), arrays(n, 10, seed=1)[0]
    model, fit = lineal.fit(x, y), statsmodels_fit(x, y)

    def statsmodels():
        return fit.get_prediction(np.column_stack([np.ones(n), new])).conf_int(obs=True)[:, 1]

    return Race(lambda: model.predict(new, interval="prediction")["upper"], {"statsmodels": statsmodels})


@job("diagnose: 1M x 10", n=1_000_000)
@job("diagnose: 1,000 x 10", n=1000)
def diagnose(n):
    from statsmodels.stats.diagnostic import het_breuschpagan, linear_reset
    from statsmodels.stats.stattools import durbin_watson, jarque_bera

    x, y = arrays(n, 10)
    model, fit = lineal.fit(x, y), statsmodels_fit(x, y)

    def ours():
        checks = model.diagnose(x, y)
        tests = [checks.breusch_pagan.statistic, checks.reset.statistic, checks.jarque_bera.statistic]
        return [*tests, checks.durbin_watson, checks.rows["cooks_distance"].sum()]

    def statsmodels():
        """Without VIF and studentised residuals, for which it would refit for each column and each row."""
        tests = [het_breuschpagan(fit.resid, fit.model.exog)[0], linear_reset(fit, use_f=True).statistic]
        cooks = fit.get_influence().cooks_distance[0].sum()
        return [*map(float, tests), jarque_bera(fit.resid)[0], durbin_watson(fit.resid), cooks]

    return Race(ours, {"statsmodels": statsmodels})


@job("plot: fit and line to PNG, 10M rows", n=10_000_000)
@job("plot: fit and line to PNG, 1,000 rows", n=1000)
def plot(n):
    from matplotlib.figure import Figure

    x, y = arrays(n, 1)

    def slope_drawn(draw):
        ax = Figure().add_subplot()
        draw(ax)
        ax.figure.savefig(io.BytesIO(), format="png")
        return np.polyfit(*ax.lines[0].get_data(), 1)

    def seaborn(ax):
        """Its band is a bootstrap of 1,000 fits, so on many rows it draws none."""
        import seaborn

        seaborn.regplot(x=x[:, 0], y=y, ci=95 if n <= 10_000 else None, ax=ax)

    return Race(
        lambda: slope_drawn(lambda ax: lineal.fit(x, y).plot(x, y, ax=ax)),
        {"seaborn (seaborn)": lambda: slope_drawn(seaborn)},
    )


@job("model file: save and load, 300 columns", p=300)
@job("model file: save and load, 10 columns", p=10)
def save_and_load(p):
    """The peer keeps the inference too, as lineal does. A scikit-learn estimator holds only the coefficients."""
    import joblib

    x, y = arrays(5000, p)
    model, fit, folder = lineal.fit(x, y), statsmodels_fit(x, y), tempfile.TemporaryDirectory()
    fit.summary()
    fit.remove_data()

    def ours():
        model.save(path := Path(folder.name, "model.json"))
        return np.asarray(lineal.load(path).coef)

    def pickled():
        (path := Path(folder.name, "model.pickle")).write_bytes(pickle.dumps(fit))
        return pickle.loads(path.read_bytes()).params

    def dumped():
        joblib.dump(fit, path := Path(folder.name, "model.joblib"))
        return joblib.load(path).params

    def flush_alone():
        text = Path(folder.name, "model.json").read_bytes()

        def write():
            with Path(folder.name, "copy").open("wb") as stream:
                stream.write(text)
                stream.flush()
                os.fsync(stream.fileno())

        return f"writing and flushing alone {show(best_time(write)[0])}"

    return Race(ours, {"statsmodels, pickle": pickled, "statsmodels, joblib": dumped}, note=flush_alone)
