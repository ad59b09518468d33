"""Ridge and lasso. Set LINEAL_ADELIE to a Python interpreter that has adelie, to race it on wide data."""

import os
import subprocess
import tempfile
import weakref

import numpy as np
from scipy import sparse

import lineal
from benchmarks.data import arrays
from benchmarks.harness import Race, job

ADELIE = """
import os, sys, adelie, numpy as np
data = dict(np.load(sys.argv[1]))
x, y, alphas = np.asfortranarray(data["x"]), data["y"], data["alphas"]
for _ in sys.stdin:
    fit = adelie.grpnet(x, adelie.glm.gaussian(y), lmda_path=alphas, tol=1e-12, early_exit=False,
                        n_threads=os.cpu_count(), progress_bar=False)
    np.savez(sys.argv[2], at=fit.betas.indptr, columns=fit.betas.indices, values=fit.betas.data, b0=fit.intercepts)
    print(flush=True)
"""


def line(estimator):
    return np.append(estimator.intercept_, estimator.coef_)


def adelie(python, x, y, alphas):
    """A runner that asks a waiting process for one fit. That process has X in Fortran order, as adelie prefers."""
    folder = tempfile.TemporaryDirectory()
    given, answer = f"{folder.name}/in.npz", f"{folder.name}/out.npz"
    np.savez(given, x=x, y=y, alphas=alphas)
    child = subprocess.Popen([python, "-c", ADELIE, given, answer], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run():
        child.stdin.write(b"\n")
        child.stdin.flush()
        if not child.stdout.readline():
            raise RuntimeError("adelie stopped")
        with np.load(answer) as fit:
            return fit["b0"], sparse.csr_array((fit["values"], fit["columns"], fit["at"]), (len(alphas), x.shape[1]))

    weakref.finalize(run, lambda: (child.communicate(), folder.cleanup()))
    run()  # Or the process would still be starting while lineal is timed.
    return run


@job("lasso path: 1,000 x 5,000, correlated", n=1000, p=5000, shared=0.7)
@job("lasso path: 500 x 20,000", n=500, p=20_000)
def wide_path(n, p, shared=0.0):
    from sklearn.linear_model import lasso_path

    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, p)) + shared * rng.standard_normal((n, 1))
    x -= x.mean(axis=0)
    y = x[:, :50] @ rng.standard_normal(50) + rng.standard_normal(n)
    alphas = np.abs(y @ x).max() / n * np.geomspace(1, 0.01, 50)

    def ours():
        coef = lineal.path(x, y, alphas=alphas, standardize=False).coef
        return coef[:, 0], coef[:, 1:]

    def celer():
        from celer import celer_path

        return np.full(50, y.mean()), celer_path(x, y - y.mean(), "lasso", alphas=alphas, tol=1e-8)[1].T

    def scikit_learn():
        return np.full(50, y.mean()), lasso_path(x, y - y.mean(), alphas=alphas, tol=1e-6, max_iter=10**5)[1].T

    def objective(intercepts, slopes):
        return ((y - intercepts[:, None] - slopes @ x.T) ** 2).mean(axis=1) / 2 + alphas * abs(slopes).sum(axis=1)

    python = os.environ.get("LINEAL_ADELIE")
    peers = {"adelie": adelie(python, x, y, alphas)} if python else {"celer (celer)": celer, "sklearn": scikit_learn}
    return Race(ours, peers, agree=lambda mine, theirs: (objective(*mine) <= objective(*theirs) * (1 + 1e-12)).all())


@job("lasso, 10-fold CV: 50 x 5", n=50, p=5)
@job("lasso, 10-fold CV: 200k x 100", 50, n=200_000, p=100)
def lasso_cv(n, p):
    """The folds differ, and so may the alpha: on 50 rows the answers agree only roughly."""
    from sklearn.linear_model import LassoCV

    x, y = arrays(n, p)
    peers = {"LassoCV": lambda: line(LassoCV(cv=10).fit(x, y))}
    return Race(lambda: np.asarray(lineal.lasso(x, y).coef), peers, rtol=1 / np.sqrt(n))


@job("ridge, leave-one-out: 200k x 100", 10, folds="loo")
@job("ridge, 10-fold CV: 200k x 100", 50, folds=10)
def ridge_cv(folds, n=200_000):
    from sklearn.linear_model import RidgeCV

    (x, y), alphas = arrays(n, 100), np.geomspace(1e-7, 1, 50)
    peers = {"RidgeCV": lambda: line(RidgeCV(alphas * n).fit(x, y))}
    return Race(lambda: np.asarray(lineal.ridge(x, y, alphas=alphas, folds=folds).coef), peers, rtol=1e-3)


@job("lasso, one alpha: 50 x 5", n=50, p=5)
@job("lasso, one alpha: 100k x 50", n=100_000, p=50)
def lasso_once(n, p):
    from sklearn.linear_model import Lasso

    x, y = arrays(n, p)
    peers = {"Lasso": lambda: line(Lasso(0.05).fit(x, y))}
    return Race(lambda: np.asarray(lineal.lasso(x, y, alpha=0.05, standardize=False).coef), peers, rtol=1e-3)
