import html
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lineal
from support import run_python, table

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
DATA = table()


def text_of(path):
    return re.sub(r"data:image/png;base64,[^\"]+", "", path.read_text("utf-8"))


@pytest.fixture
def words(tmp_path, monkeypatch):
    """What a reader reads in a model's report. The plots are not drawn."""
    for module in ("report", "figures.explanation"):
        monkeypatch.setattr(f"lineal.results.{module}.picture", lambda paint, caption: caption)

    def read(model, *data):
        model.report(*data, tmp_path / "words.html")
        return html.unescape(re.sub(r"(<[^>]*>)+", " ", text_of(tmp_path / "words.html").partition("<body>")[2]))

    return read


def figures(pattern, text):
    found = re.search(pattern.replace("#", r"([-+]?[0-9][0-9,.]*?)"), text)
    assert found, text
    return [float(one.replace(",", "")) for one in found.groups()]


def houses():
    random, n = np.random.default_rng(1), 400
    data = pd.DataFrame({"area": random.uniform(40, 200, n), "lot": random.uniform(300, 900, n)})
    data = data.assign(age=random.integers(0, 80, n), g=random.choice(list("abc"), n))
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1400, n), "D")
    log = data.area / 150 + np.log(data.lot) / 3 + (data.age - 45) ** 2 / 4000 + (data.g == "c") / 4
    return data.assign(price=np.exp(9 + log + data.index / 1e4 + random.normal(0, 0.1, n) * data.area / 100))


HOUSES = houses()


def test_a_logged_response_is_described_in_percent_and_in_its_own_units(words):
    formula = "log(price) ~ area + log(lot) + age + I(age**2) + g"
    model = lineal.fit(formula, HOUSES, cov="HC3")
    text, ends = words(model, HOUSES), {row[0]: np.array([row[1], *row[-2:]]) for row in model.table().iter_rows()}
    claim = r" raises price by #% \(95% interval: #% to #%\)"
    for pattern, change in [
        ("Each increase of 10 in area" + claim, 10 * ends["area"]),
        ("Each 10% increase in lot" + claim, np.log(1.1) * ends["log(lot)"]),
        (" c [0-9,]+ #% #% to #%", ends["g[T.c]"]),
    ]:
        np.testing.assert_allclose(figures(pattern, text), 100 * np.expm1(change), atol=0.05)
    means = model.means("g", HOUSES, scale="mean")["estimate"]
    np.testing.assert_allclose(figures("highest for “c”, at #, and", text), means[2], rtol=1e-3)
    (turn,) = figures("to about # lowers price .* raises price", text)
    assert turn == pytest.approx(-model.coef["age"] / model.coef["I(age**2)"] / 2, abs=2)
    held_out = lineal.cross_validate(formula, HOUSES, scale="mean").rmse
    np.testing.assert_allclose(figures(r"typical error in price is #\. ", text), held_out, rtol=5e-3)


def test_an_interaction_gets_each_groups_slope(words):
    model = lineal.fit("price ~ area * g + age", HOUSES, weights="lot")
    pattern = r"Where g is “c”: each increase of 10 in area raises price by # \(95% interval: # to #\)"
    expected = model.slopes("area", HOUSES, by="g").select("estimate", "lower", "upper").row(2)
    np.testing.assert_allclose(figures(pattern, words(model, HOUSES)), 10 * np.array(expected), rtol=5e-3)


def test_a_trend_is_told_apart_from_the_seasons(words):
    data = HOUSES.assign(y=(HOUSES.day - HOUSES.day.min()).dt.days + 500.0 * (HOUSES.day.dt.month == 7))
    text = words(lineal.fit("y ~ day + C(month(day))", data), data)
    assert "Moving day from 2020-01-15 to 2023-01-18 raises y by 1,100" in text
    assert "highest for “Jul”" in text


@pytest.mark.parametrize(
    ("fit", "options"),
    [
        (lineal.fit, {}),
        (lineal.fit, {"cluster": "age"}),
        (lineal.stepwise, {}),
        (lineal.elastic_net, {"unpenalized": "I(area**2)"}),
        (lineal.descend, {}),
    ],
)
def test_no_report_holds_code(words, fit, options):
    terms = "I(area**2) * C(g, ref='b') + ns(lot, df=2) + I(age >= 40) + C(month(day), Sum) + C(age) + offset(log(lot))"
    text = words(fit(f"sqrt(price) ~ {terms}", HOUSES, where="g in c('a', 'b') | lot > 400", **options), HOUSES)
    assert not re.findall(r"\w\(|[`_=~\[*^]|--|\bnan\b", text)
    assert "area²" in text


def test_a_fit_that_did_not_converge_says_so_at_the_top_without_advice(words):
    with pytest.warns(lineal.LinealWarning):
        model = lineal.descend("price ~ area + lot + g", HOUSES, max_epochs=1)
    text = words(model, HOUSES)
    assert text.index("converged") < text.index("What each column")
    assert "max_epochs" not in text


def test_aliasing_leaves_an_effect_undescribed(words):
    data = HOUSES.assign(feet=10.76 * HOUSES.area)
    text = words(lineal.fit("price ~ area + feet + lot", data), data)
    assert text.count("cannot be separated") == 2
    assert "in lot raises" in text


def test_of_many_columns_those_that_move_the_prediction_most_are_described(words):
    x = np.random.default_rng(0).normal(size=(300, 40)) * np.logspace(0, 3, 40)
    y = x[:, 3] / x[:, 3].std() + 3 * x[:, 30] / x[:, 30].std()
    assert re.findall(r"in (x\d+) raises", words(lineal.lasso(x, y, alpha=0.2), x, y)) == ["x31", "x4"]


def test_the_report_is_self_contained_and_keeps_names_as_text(tmp_path):
    data = DATA.rename(columns={"x": "<b>x</b>", "z": "$z^$"})
    model = lineal.fit("y ~ `<b>x</b>` + `$z^$` + h", data, weights="w", cov="HC3")
    model.report(data, path := tmp_path / "report.html", title="<b>Mine</b>")
    page = text_of(path)
    assert not re.search(r"<b>|<script|<link|http(s|:)|url\(", page)
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert "<h1>&lt;b&gt;Mine&lt;/b&gt;</h1>" in page
    assert re.findall("<h2>(.*?)</h2>", page) == [
        *("What each column does to y", "How well it predicts", "Checks", "The model in full")
    ]


@pytest.mark.parametrize(
    ("formula", "data", "expected"),
    [
        ("y ~ x", DATA.assign(y=2 * DATA.x), "exact"),
        ("y ~ x", DATA.assign(y=1.0), "constant"),
        ("y ~ x + z", DATA[:3], "No residual degrees of freedom"),
        ("y ~ 1", DATA, "Intercept"),
        ("y ~ x + z", DATA.assign(z=2 * DATA.x), "Aliased"),
        ("y ~ x + g", table(500).assign(g=[f"L{min(k // 2, 199):03}" for k in range(1, 501)]), "g: L199"),
    ],
    ids=["exact", "constant", "saturated", "intercept", "aliased", "200 levels"],
)
def test_degenerate_fits_have_a_report(tmp_path, formula, data, expected):
    lineal.fit(formula, data).report(data, path := tmp_path / "report.html")
    assert expected in text_of(path)
    assert not re.search(r"\bnan\b", text_of(path))


def test_the_report_reads_a_pipe_and_never_loads_pyplot(tmp_path):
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


@pytest.mark.parametrize("slope", [1, -1])
def test_a_jump_gets_a_sentence_of_its_own(words, slope):
    data = DATA.assign(y=slope * DATA.x + 8 * (DATA.x > 3) + DATA.w / 1e4)
    assert re.search(r"Passing (about )?3 in x raises y by (7\.9|8)", words(lineal.fit("y ~ x + I(x > 3)", data), data))


def test_levels_that_are_the_clusters_get_no_intervals(words):
    text = words(lineal.fit("y ~ C(firm) + x", DATA, cluster="firm"), DATA).partition("How well it predicts")[0]
    assert "give no intervals for its levels" in text
    assert text.count("95% interval") == 1
