import io
import json

import numpy as np
import pandas as pd
import pytest

import lineal
from support import run_lineal, run_python, table


@pytest.fixture
def file(tmp_path):
    table().to_csv(tmp_path / "d.csv", index=False)
    return tmp_path / "d.csv"


def test_standard_input_is_cross_validated_in_one_pass(file):
    arguments = ["--l1-ratio", 0.3, "--folds", 5, "--seed", 2, "--alphas", 20, "--unpenalized", "g", "--format", "json"]
    result = run_lineal("elastic-net", "-", "y ~ x + g", *arguments, input=file.read_text())
    model = lineal.elastic_net("y ~ x + g", table(), l1_ratio=0.3, folds=5, seed=2, alphas=20, unpenalized="g")
    np.testing.assert_allclose(json.loads(result.stdout)["cv"]["mean_error"], model.cv["mean_error"], rtol=1e-10)


def test_leave_one_out_takes_standard_input(file):
    result = run_lineal("ridge", "-", "y ~ x", "--folds", "loo", "--format", "json", input=file.read_text())
    assert json.loads(result.stdout)["coef"] == pytest.approx(lineal.ridge("y ~ x", file, folds="loo").coef.to_dict())


def test_a_path_prints_as_csv(file):
    result = run_lineal("path", file, "y ~ x + z", "--alphas", "1,0.1", "--format", "csv")
    expected = lineal.path("y ~ x + z", table(), alphas=[1, 0.1]).table()
    np.testing.assert_allclose(pd.read_csv(io.StringIO(result.stdout)), expected.to_numpy(), rtol=1e-10)


@pytest.mark.parametrize("command", ["ridge", "lasso"])
def test_a_small_fit_loads_neither_numba_nor_scikit_learn(file, command):
    code = (
        "import sys; from lineal.cli import main; "
        f"sys.argv[1:] = [{command!r}, {str(file)!r}, 'y ~ x + z + w + g']; main(); "
        "print({'numba', 'sklearn'} & set(sys.modules))"
    )
    assert run_python(code).endswith("set()\n")
