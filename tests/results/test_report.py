import re

import numpy as np
import polars as pl
import pytest

import lineal
from support import run_python, table

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
DATA = table()


def text_of(path):
    return re.sub(r"data:image/png;base64,[^\"]+", "", path.read_text("utf-8"))


def test_the_report_is_self_contained_and_keeps_names_as_text(tmp_path):
    data = DATA.rename(columns={"x": "<b>x</b>", "z": "$z^$"})
    model = lineal.fit("y ~ `<b>x</b>` + `$z^$` + h", data, weights="w", cov="HC3")
    model.report(data, path := tmp_path / "report.html")
    page = text_of(path)
    assert not re.search(r"<b>|<script|<link|http(s|:)|url\(", page)
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert "<code>h = " in page
    assert re.findall("<h2>(.*?)</h2>", page) == [
        *("Summary", "Findings", "Fit", "Residuals", "Added variables", "Analysis of variance", "Collinearity")
    ]
    assert lineal.output.document.Document("", notes=model.diagnose(data).findings).to_html() in page


@pytest.mark.parametrize(
    ("formula", "data", "expected"),
    [
        ("y ~ x", DATA.assign(y=2 * DATA.x), "exact"),
        ("y ~ x", DATA.assign(y=1.0), "constant"),
        ("y ~ x + z", DATA[:3], "No residual degrees of freedom"),
        ("y ~ 1", DATA, "Intercept"),
        ("y ~ x + z", DATA.assign(z=2 * DATA.x), "Aliased"),
        ("y ~ x + g", table(500).assign(g=[f"L{min(k // 2, 199):03}" for k in range(1, 501)]), "g[T.L199]"),
    ],
    ids=["exact", "constant", "saturated", "intercept", "aliased", "200 levels"],
)
def test_degenerate_fits_have_a_report(tmp_path, formula, data, expected):
    lineal.fit(formula, data).report(data, path := tmp_path / "report.html")
    assert expected in text_of(path)
    assert not re.search(r"\bnan\b", text_of(path))


def test_the_report_reads_a_pipe_once_and_never_loads_pyplot(tmp_path):
    lineal.fit("y ~ log(z)", DATA).save(tmp_path / "m.json")
    code = "import lineal, sys; lineal.load('m.json').report('-', 'r.html'); print('matplotlib.pyplot' in sys.modules)"
    assert run_python(code, cwd=tmp_path, input=DATA.to_csv()) == "False\n"
    assert "Breusch-Pagan" in text_of(tmp_path / "r.html")


def test_a_pipe_that_the_fit_used_up_is_named_as_the_cause(tmp_path):
    code = (
        "import lineal\ntry: lineal.fit('y ~ x', '-').report('-', 'r.html')\nexcept ValueError as error: print(error)"
    )
    assert "can be read only once" in run_python(code, cwd=tmp_path, input=DATA.to_csv())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("source", ["file", "glob", "query"])
def test_the_data_is_never_overwritten(tmp_path, source):
    DATA.to_csv(path := tmp_path / ("homes.csv" if source == "query" else "homes.dat"))
    before, data = path.read_bytes(), {"file": path, "glob": tmp_path / "h*", "query": pl.scan_csv(path)}[source]
    with pytest.raises(lineal.LinealError, match="would destroy it"):
        lineal.fit("y ~ x", data).report(data, path)
    assert path.read_bytes() == before


def test_a_failed_report_leaves_the_old_one(tmp_path):
    x, y = np.arange(5.0), np.array([1.0, 3, 2, 5, 4])
    (path := tmp_path / "report.html").write_text("old")
    with pytest.raises(lineal.LinealError, match="not the data"):
        lineal.fit(x, y).report(x, -y, path)
    with pytest.raises(lineal.LinealError, match="Name the file"):
        lineal.fit(x, y).report(x, y)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["old"]
