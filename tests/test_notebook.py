"""In a real Jupyter kernel, results show as tables in which users' text stays text, and each plot appears once."""

import html
import tempfile

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

pytestmark = pytest.mark.xdist_group("notebook")

NAME = "<b>$5 to $9</b>"
SETUP = f"""
import numpy as np
import lineal

x, z, u, e = np.random.default_rng(0).normal(size=(4, 40))
data = {{"y": x + z + e, "{NAME}": x, "z": z, "p": z + u, "g": ["{NAME}", "b"] * 20}}
formula = "y ~ `{NAME}` + p"
model, lasso, run = lineal.fit(formula, data), lineal.lasso(formula, data, folds=2), lineal.descend(formula, data)
path = lineal.path(formula, data, alphas=3)
"""
NAMED = [
    "model",
    "model.coef",
    "model.summary()",
    "model.table()",
    "model.anova().sort('df')",
    f"model.slopes('{NAME}', data)",
    "model.diagnose(data)",
    "lineal.fit(formula + ' | g', data)",
    "lineal.fit('y ~ p | g', data).fixed_effects['g']",
    f"lineal.fit('y ~ `{NAME}` | p ~ z', data)",
    "lineal.stepwise(formula, data)",
    "lineal.compare([model, lasso])",
    "lineal.cross_validate(formula, data, folds=2)",
    "lineal.fit_many(formula, data, by='g')",
    "lineal.fit_many(formula, data, by='g').coef",
    "lineal.fit_many(formula, data, by='g').stats()",
    "lineal.rolling(formula, data, window=20)",
    "lasso",
    "path",
    "run",
]
NUMBERS = ["model.test('p = 1')", "model.score(data)", "model.diagnose(data).jarque_bera"]
PLOTS = ["model.plot()", "model.plot(data)", "lasso.plot_cv();", "lineal.plot_loss(run)"]


@pytest.fixture(scope="module")
def shown():
    """What each cell displays. Anything printed, such as a warning, has no `data` and fails."""
    cells = [SETUP, *NAMED, *NUMBERS, *PLOTS]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:  # Sockets need short paths.
        patch.setenv("IPYTHONDIR", folder)
        patch.setenv("LINEAL_KERNELS", "interpreted")
        patch.delenv("MPLBACKEND", raising=False)
        kernel = AsyncKernelManager(transport="ipc", ip=f"{folder}/kernel")
        NotebookClient(notebook, km=kernel).execute(cleanup_kc=True)
    return {cell.source: [output.data for output in cell.outputs] for cell in notebook.cells}


@pytest.mark.parametrize("cell", NAMED)
def test_result_is_one_table_with_names_as_text(shown, cell):
    (output,) = shown[cell]
    page = output["text/html"]
    assert "<table" in page and html.escape(NAME) in page and "<b>" not in page
    assert page.startswith('<div class="lineal tex2jax_ignore mathjax_ignore">')


@pytest.mark.parametrize("cell", NUMBERS)
def test_tests_and_scores_are_tables(shown, cell):
    (output,) = shown[cell]
    assert "<table" in output["text/html"]


@pytest.mark.parametrize("cell", PLOTS)
def test_plot_appears_once(shown, cell):
    assert sum("image/png" in output for output in shown[cell]) == 1
