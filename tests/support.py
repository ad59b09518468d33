"""What many tests share: the reference data, exact arithmetic, and a synthetic table."""

import json
import subprocess
import sys
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lineal.kernels import compiling

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference data in ../shared is absent")


def cases(folder):
    """The cases in a folder of the reference data, as test parameters."""
    found = sorted((SHARED / folder).glob("*/case.json"))
    skipped = [pytest.param(None, marks=needs_shared)]
    return [pytest.param(path.parent, id=path.parent.name) for path in found] or skipped


def read_case(folder):
    return json.loads((folder / "case.json").read_text())


def case_frame(name):
    if not SHARED.is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return pd.read_csv(SHARED / "cases" / name / "data.csv")


def table(n=120, seed=0):
    """Two numbers, two factors, weights and clusters, with errors whose spread grows with x."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.normal(3, 1, n),
            "z": rng.uniform(1, 5, n),
            "g": rng.choice(["a", "b", "c"], n),
            "h": rng.choice(["u", "v"], n),
            "w": rng.uniform(0.5, 2, n),
            "firm": rng.integers(0, 12, n),
            "year": rng.integers(2000, 2009, n),
        }
    )
    return data.assign(y=1 + 2 * data.x - data.z + (data.g == "b") + rng.normal(size=n) * data.x)


def rational(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, float))


def exact_inverse(matrix):
    """Gauss-Jordan on a positive definite matrix of fractions."""
    size = len(matrix)
    work = np.hstack([matrix, rational(np.eye(size))])
    for k in range(size):
        work[k] /= work[k, k]
        for i in set(range(size)) - {k}:
            work[i] -= work[i, k] * work[k]
    return work[:, size:]


def exact_fit(x, y, weights=None):
    """Coefficients and standard errors with an intercept, in rational arithmetic."""
    design, y = rational(np.column_stack([np.ones(len(y)), x])), rational(y)
    w = rational(np.ones(len(y)) if weights is None else weights)
    inverse = exact_inverse((design.T * w) @ design)
    coef = inverse @ ((design.T * w) @ y)
    variance = (w * (y - design @ coef) ** 2).sum() / (len(y) - len(coef))
    return coef.astype(float), np.sqrt((np.diag(inverse) * variance).astype(float))


def assert_same_fit(a, b, rtol=1e-11):
    assert a.coef.keys() == b.coef.keys()
    assert (a.n_obs, a.df_resid) == (b.n_obs, b.df_resid)
    np.testing.assert_allclose(a.coef, b.coef, rtol=rtol, atol=1e-13)
    np.testing.assert_allclose(a.std_err, b.std_err, rtol=rtol)
    np.testing.assert_allclose([a.r_squared, a.aic], [b.r_squared, b.aic], rtol=rtol)


def run_lineal(*arguments, **options):
    """The command, in a process of its own."""
    command = [sys.executable, "-m", "lineal", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def run_python(code, **options):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@contextmanager
def in_mode(mode):
    """Run kernels `compiled` or `interpreted` for a while."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiling, "MODE", mode)
        yield


compiles_windows = pytest.mark.xdist_group("windows")
"""Such tests share a worker, as two would each compile the kernels before either had cached them."""
