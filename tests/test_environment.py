"""Threads, forks, start-up, and installs that lack something."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lineal
from support import run_python, table


def test_fits_from_several_threads_agree_with_fits_in_turn():
    tables = [table(60_000, seed) for seed in range(6)]

    def fit(data):
        return lineal.fit("y ~ x * g", data, cov="HC1").to_dict(), lineal.fit(data[["x", "z"]], data.y).to_dict()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(fit, tables)) == list(map(fit, tables))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_fits_arrays():
    code = """
import multiprocessing, numpy as np, lineal
x = np.random.default_rng(0).normal(size=(300_000, 4))
def fit(_): return lineal.fit(x[:, 1:], x[:, 0], cluster=np.arange(300_000) % 9).std_err.values()
before = fit(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(fit, [0]).get(120) == [before])
"""
    assert run_python(code, env=os.environ | {"LINEAL_KERNELS": "compiled"}) == "True\n"


def test_a_small_fit_loads_none_of_the_slow_libraries():
    code = """
import sys, lineal
model = lineal.fit("y ~ x + g", {"y": [1, 2, 4, 3, 7], "x": [1, 2, 3, 4, 5], "g": list("ababa")})
model.summary(), model.predict({"x": [1], "g": ["a"]}, interval="prediction")
print([name for name in ("numba", "sklearn", "pandas", "matplotlib", "scipy.stats", "dask") if name in sys.modules])
"""
    assert run_python(code) == "[]\n"


def test_a_parquet_fit_does_not_load_pandas(tmp_path):
    table().to_parquet(tmp_path / "t.parquet")
    code = "import sys, lineal; lineal.fit('y ~ x + g', 't.parquet'); print('pandas' in sys.modules)"
    assert run_python(code, cwd=tmp_path) == "False\n"


def test_kernels_compile_where_no_cache_can_be_written():
    code = """
import tempfile, numpy as np, lineal
def read_only(*_, **__): raise PermissionError("read-only")
tempfile.TemporaryFile = read_only  # How Numba probes each folder.
x = np.arange(3e6)
print(round(lineal.fit(x, 2 * x + x % 2).coef["x1"], 6))
"""
    assert run_python(code) == "2.0\n"


@pytest.mark.parametrize(
    ("extra", "module", "use"),
    [
        ("sklearn", "sklearn", "import lineal.sklearn"),
        ("sql", "sqlglot", "lineal.fit([1, 2], [1, 2]).to_sql()"),
        ("dask", "dask", "lineal.fit('y ~ x', 'a.csv', scheduler='tcp://127.0.0.1:1')"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(extra, module, use, tmp_path):
    (tmp_path / "a.csv").write_text("y,x\n1,2\n")
    code = f"import sys; sys.modules['{module}'] = None\nimport lineal\n"
    code += f"try: {use}\nexcept lineal.LinealError as error: print(error)"
    assert f'pip install ".[{extra}]"' in run_python(code, cwd=tmp_path)


def test_read_only_arrays_are_fitted_and_left_alone():
    x, weights = np.random.default_rng(0).normal(size=(50, 3)), np.ones(50)
    x.flags.writeable = weights.flags.writeable = False
    assert lineal.fit(x[:, 1:], x[:, 0], weights=weights, cov="HC3").n_obs == 50
