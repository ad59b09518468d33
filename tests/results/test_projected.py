"""What a model with absorbed effects or instruments can do."""

import json

import numpy as np
import polars as pl
import pytest

import lineal
from databases import in_duckdb, in_sqlite
from panel import panel, with_dummies, without_singletons
from support import run_lineal

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
FORMULAS = [
    "y ~ x + g | worker",
    "y ~ x + team | worker + firm",
    "y ~ x | worker + firm + g^year",
    "y ~ x | d ~ z1 + z2",
    "y ~ x | firm + worker | d + u ~ z1 + z2 + g",
]


def test_the_tables_of_effects_give_the_predictions():
    frame = panel(islands=2)
    model = lineal.fit("y ~ x | worker + firm + g^year", frame)
    rows = without_singletons(frame, ["worker", "firm", "g^year"]).with_columns(
        pl.format("{}^{}", "g", "year").alias("g^year")
    )
    effects = [
        rows[name].replace_strict(dict(table.iter_rows())).to_numpy() for name, table in model.fixed_effects.items()
    ]
    assert model.coef["x"] * rows["x"].to_numpy() + sum(effects) == pytest.approx(model.predict(rows), abs=1e-12)
    firms = model.fixed_effects["firm"]
    assert firms.schema == {"level": pl.Int64, "effect": pl.Float64} and firms["level"].is_sorted()
    assert firms.filter(pl.col("effect") == 0)["level"].to_list() == [100, 142]


def test_effects_do_not_depend_on_the_order_of_the_rows():
    frame = panel(islands=2)
    a, b = (lineal.fit("y ~ x | firm + worker", rows).fixed_effects["worker"] for rows in (frame, frame.reverse()))
    assert a["level"].equals(b["level"]) and a["effect"].to_list() == pytest.approx(b["effect"].to_list(), abs=1e-11)


@pytest.mark.parametrize("third", ["", " + year"])
def test_a_row_across_unconnected_parts_has_no_prediction(third):
    model = lineal.fit(f"y ~ x | worker + firm{third}", panel(islands=2, keep=1))
    new = {"x": [1.0] * 3, "worker": ["w0", "w1", "w0"], "firm": [100, 142, 142], "year": [2001] * 3}
    with pytest.warns(lineal.LinealWarning, match="1 row cannot be estimated.*no fitted rows connect"):
        assert np.isnan(model.predict(new)).tolist() == [False, False, True]
    assert "2 parts that no row connects" in str(model)
    with pytest.raises(lineal.LinealError, match="no fitted rows connect"):
        model.means("x", new, at={"x": [0]})


def test_age_period_and_cohort_identify_only_rows_in_which_they_add_up():
    age, period = np.divmod(np.repeat(np.arange(36), 2), 6)
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=72), "x": rng.normal(size=72), "a": age, "p": period, "c": period - age}
    found = lineal.fit("y ~ x | a + p + c", data).predict({"x": [0, 0], "a": [1, 1], "p": [3, 3], "c": [2, 1]})
    assert np.isnan(found).tolist() == [False, True]


def test_new_levels_are_refused_or_nan_and_labels_match_by_value():
    frame = panel(keep=1).with_columns(zip=pl.col("firm").cast(pl.String).str.zfill(5))
    model = lineal.fit("y ~ x | zip", frame)
    assert model.predict({"x": [1], "zip": [107]}) == model.predict({"x": [1], "zip": ["00107"]})
    with pytest.raises(lineal.DataError, match="`zip` has the level `5` at row 1"):
        model.predict({"x": [1, 1], "zip": [107, 5]})
    assert np.isnan(model.predict({"x": [1, 1, 1], "zip": [107, 5, None]}, unseen="nan")).tolist() == [
        False,
        True,
        True,
    ]
    with pytest.raises(lineal.LinealError, match="errors of the absorbed effects"):
        model.predict(frame, interval="confidence")


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_saved_model_is_the_same_model(formula, tmp_path):
    frame = panel(islands=2)
    model = lineal.fit(formula, frame, cluster="team", weights="w")
    model.save(tmp_path / "m.json")
    loaded = lineal.load(tmp_path / "m.json")
    assert loaded.to_dict() == model.to_dict() and str(loaded) == str(model)
    mixed = frame.with_columns(pl.col("firm").reverse())
    np.testing.assert_array_equal(loaded.predict(mixed, unseen="nan"), model.predict(mixed, unseen="nan"))
    assert all(table.equals(loaded.fixed_effects[name]) for name, table in model.fixed_effects.items())
    assert all(first.to_dict() == loaded.first_stage[name].to_dict() for name, first in model.first_stage.items())
    assert loaded.diagnose(frame).loo_mse == pytest.approx(model.diagnose(frame).loo_mse, nan_ok=True)


def test_the_file_holds_one_number_for_each_level(tmp_path):
    sizes = []
    for workers in (1000, 2000):
        lineal.fit("y ~ x + u + z1 + z2 + d | worker", panel(workers=workers, keep=1)).save(tmp_path / "m.json")
        sizes.append((tmp_path / "m.json").stat().st_size)
    assert sizes[1] - sizes[0] < 1000 * len('"w1234", ' + "8 bytes, coded")


@pytest.mark.parametrize(("dialect", "run"), [("duckdb", in_duckdb), ("sqlite", in_sqlite)])
@pytest.mark.parametrize("formula", FORMULAS)
def test_sql_gives_the_predictions(formula, dialect, run):
    frame = panel(islands=2).with_columns(pl.col("worker").str.replace("w1", "w'1"))
    model = lineal.fit(formula, frame)
    new = pl.concat([frame, frame.with_columns(pl.col("firm").reverse()), frame.with_columns(worker=pl.lit("W0"))])
    assert np.array(run(model.to_sql(dialect), new), float) == pytest.approx(
        model.predict(new, unseen="nan"), abs=1e-10, nan_ok=True
    )


@pytest.mark.parametrize("factors", [["worker"], ["worker", "firm", "year"]])
def test_residuals_influence_scores_and_slopes_are_those_of_dummies(factors):
    frame = panel(4, workers=40, years=6)
    model = lineal.fit(f"y ~ x * g + I(x^2) | {' + '.join(factors)}", frame, weights="w")
    dummies, rows = with_dummies("y ~ x * g + I(x^2)", factors, frame, weights="w")
    assert model.residuals(rows) == pytest.approx(dummies.residuals(rows), abs=1e-11)
    found, wanted = model.diagnose(frame), dummies.diagnose(rows)
    assert found.rows.drop_nulls("fitted").to_numpy() == pytest.approx(wanted.rows.to_numpy(), abs=1e-9, nan_ok=True)
    assert model.score(rows).to_dict() == pytest.approx(dummies.score(rows).to_dict())
    for method, column, options in ("slopes", "x", {"by": "year"}), ("contrasts", "g", {}):
        ours, theirs = (getattr(one, method)(column, rows, **options) for one in (model, dummies))
        assert ours.select("estimate", "std_err").to_numpy() == pytest.approx(
            theirs.select("estimate", "std_err").to_numpy()
        )
    with pytest.warns(lineal.LinealWarning, match="absorbed effects have no errors"):
        means = model.means("g", frame)
    assert means["estimate"].to_list() == pytest.approx(dummies.means("g", rows)["estimate"].to_list())
    assert means["std_err"].is_nan().all()
    with pytest.raises(lineal.LinealError, match="is absorbed"):
        model.means("worker", frame)


def test_compare_has_a_row_for_each_absorbed_factor():
    frame = panel(keep=1)
    formulas = ["y ~ x", "y ~ x | worker", "y ~ x + u | worker", "y ~ x | worker + year | d ~ z1"]
    models = [lineal.fit(formula, frame) for formula in formulas]
    table = lineal.compare(models, labels={"year": "Year"})
    footer = {name: [cell.strip() for cell in cells] for name, *cells in table.grids[0].footer}
    assert (footer["worker"], footer["Year"]) == (["No", "Yes", "Yes", "Yes"], ["No", "No", "No", "Yes"])
    assert {"Within R-squared", "First-stage F"} <= footer.keys() and len(table.notes) == 1
    assert [row[0] for row in table.grids[1].rows] == ["(3) against (2)"]
    assert models[2].test(models[1]).statistic == pytest.approx(models[2].t_value["u"] ** 2)


@pytest.mark.parametrize(
    "term", ["i(year, treated, ref=2002)", "treated:C(year, ref=2002)", "treated * C(year, ref=2002)"]
)
def test_an_event_study_is_drawn_along_its_levels_with_the_reference_at_zero(term):
    from matplotlib.figure import Figure

    frame = panel(keep=1).with_columns(treated=pl.col("team") % 2)
    model = lineal.fit(f"y ~ {term} | worker + year", frame, cluster="worker")
    written = " + ".join(f"I(treated * (year == {year}))" for year in (2000, 2001, 2003, 2004))
    wanted = lineal.fit(f"y ~ {written} | worker + year", frame).coef.values()
    estimates, held = model.plot(kind="event", ax=Figure().add_subplot()).lines[1:3]
    assert estimates.get_xdata().tolist() == list(range(2000, 2005)) and held.get_xydata().tolist() == [[2002, 0]]
    assert np.delete(estimates.get_ydata(), 2) == pytest.approx(wanted)


@pytest.mark.parametrize("formula", FORMULAS[::3])
def test_reports_and_plots_work(formula, tmp_path):
    from matplotlib.figure import Figure

    model = lineal.fit(formula, frame := panel(), cluster="worker")
    model.report(frame, tmp_path / "r.html")
    assert "What each column does" in (tmp_path / "r.html").read_text()
    for kind in (None, "residuals", "leverage", "coefficients"):
        assert model.plot(frame, kind=kind, ax=Figure().add_subplot()).has_data()
    assert model.plot(frame, x="x", ax=Figure().add_subplot()).has_data()


def test_the_command_fits_from_a_pipe_and_predicts(tmp_path):
    frame, path = panel(keep=1), tmp_path / "m.json"
    formula = "y ~ x | worker | d ~ z1 + z2"
    done = run_lineal(
        "fit",
        "-",
        formula,
        "--cov",
        "DK",
        "--time",
        "year",
        "--save",
        path,
        "--format",
        "json",
        input=frame.write_csv(),
    )
    model = lineal.fit(formula, frame, cov="DK", time="year")
    assert json.loads(done.stdout)["std_err"] == pytest.approx(model.std_err.to_dict())
    predicted = pl.read_csv(run_lineal("predict", path, "-", input=frame.write_csv()).stdout.encode())
    assert predicted["prediction"].to_list() == pytest.approx(model.predict(frame))


@pytest.mark.parametrize("scale", [None, "median"])
def test_a_column_that_the_effects_determine_spoils_only_its_own_means(scale):
    frame = panel(keep=1).with_columns(treated=pl.col("team") % 2, y=pl.col("y").exp())
    model, plain = (lineal.fit(f"log(y) ~ x + g {more} | worker + year", frame) for more in ("+ treated", ""))
    for method in ("means", "contrasts"):
        found, wanted = (getattr(one, method)("g", frame, by="year", scale=scale)["estimate"] for one in (model, plain))
        assert found.to_list() == pytest.approx(wanted.to_list())
        assert getattr(model, method)("treated", frame, scale=scale)["estimate"].is_nan().all()


def test_a_staggered_event_study_needs_two_references_or_says_so(tmp_path):
    from matplotlib.figure import Figure

    frame = panel(keep=1, years=6).with_columns(since=pl.col("year") - 2001 - pl.col("team") % 3)
    with pytest.warns(lineal.LinealWarning, match="not identified"):
        ax = lineal.fit("y ~ i(since, ref=-1) | worker + year", frame).plot(kind="event", ax=Figure().add_subplot())
    assert ax.get_title(loc="left").startswith("NOT IDENTIFIED")
    lineal.fit("y ~ i(since, ref=c(-1, -3)) | worker + year", frame).save(tmp_path / "m.json")
    model, written = lineal.load(tmp_path / "m.json"), " + ".join(f"I(since == {k})" for k in (-2, 0, 1, 2, 3, 4))
    wanted = lineal.fit(f"y ~ {written} | worker + year", frame)
    assert model.coef.values() == pytest.approx(wanted.coef.values()) and not model.unidentified
    assert model.predict(frame) == pytest.approx(wanted.predict(frame))
    assert model.plot(kind="event", ax=Figure().add_subplot()).lines[2].get_xdata().tolist() == [-3, -1]


def test_ids_that_are_floats_match_their_text(tmp_path):
    frame = panel(keep=1).with_columns(firm=pl.col("firm") * 1e-9)
    frame.write_csv(tmp_path / "p.csv")
    model = lineal.fit("y ~ x | firm", frame)
    assert model.predict(tmp_path / "p.csv") == pytest.approx(model.predict(frame))
