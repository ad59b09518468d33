"""Absorbed effects give the fit with dummy columns."""

import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lineal
from lineal.data import absorbed
from lineal.inference import clusters
from lineal.moments import pairs
from lineal.solvers.absorbed import system
from lineal.sources import held
from panel import panel, with_dummies, without_singletons

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
FACTORS = [["worker"], ["worker", "year"], ["firm", "worker"], ["worker", "firm", "year"], ["worker", "firm^year"]]


def assert_equals_dummies(model, dummies, rtol=1e-10):
    assert (model.n_obs, model.df_resid) == (dummies.n_obs, dummies.df_resid)
    for name in model.coef.keys():  # noqa: SIM118
        scale = dummies.std_err[name]
        assert model.coef[name] == pytest.approx(dummies.coef[name], rel=rtol, abs=rtol * scale, nan_ok=True), name
        assert model.std_err[name] == pytest.approx(scale, rel=rtol, abs=0, nan_ok=True), name
    for name in ("rss", "r_squared", "adj_r_squared", "aic", "bic"):
        assert getattr(model, name) == pytest.approx(getattr(dummies, name), rel=rtol, abs=0), name


def as_source(frame, source, folder):
    if source in ("csv", "parquet"):
        getattr(frame, f"write_{source}")(path := folder / f"panel.{source}")
        return path
    if source == "dask":
        import dask.dataframe

        return dask.dataframe.from_pandas(frame.to_pandas(), npartitions=5)
    return {"polars": frame, "pandas": frame.to_pandas(), "arrow": frame.to_arrow(), "lazy": frame.lazy()}[source]


@settings(max_examples=50)
@given(
    seed=st.integers(0, 10**6),
    factors=st.sampled_from(FACTORS),
    islands=st.sampled_from([1, 3]),
    between=st.sampled_from([1.0, 1e3, 1e7]),
    weights=st.sampled_from([None, "w"]),
    cov=st.sampled_from([None, "HC0", "HC1", "HC2", "HC3", "HAC"]),
    source=st.sampled_from(["polars", "pandas", "arrow", "lazy", "csv", "parquet", "dask"]),
    chunk_rows=st.sampled_from([None, 7, 50]),
    streamed=st.booleans(),
    iterative=st.booleans(),
)
def test_equals_the_fit_with_dummies(
    tmp_path_factory, seed, factors, islands, between, weights, cov, source, chunk_rows, streamed, iterative
):
    frame = panel(seed, 45, 6, 4, islands, between).sample(fraction=1, shuffle=True, seed=seed)
    with pytest.MonkeyPatch.context() as patch:
        if streamed:  # As a file beyond memory is.
            for module, name in (held, "HELD_BYTES"), (absorbed, "_PENDING_ROWS"), (pairs, "_WAITING_ROWS"):
                patch.setattr(module, name, 20)
        if iterative:
            patch.setattr(system, "_DENSE_FIRST_CELLS", 0)
            patch.setattr(system, "_FEW_LEVELS", 0)
        data = as_source(frame, source, tmp_path_factory.mktemp("panel"))
        model = lineal.fit(
            f"y ~ x + u + g | {' + '.join(factors)}", data, weights=weights, cov=cov, chunk_rows=chunk_rows
        )
    dummies, rows = with_dummies("y ~ x + u + g", factors, frame, weights=weights, cov=cov)
    assert_equals_dummies(model, dummies)
    assert model.to_dict()["n_singletons"] == frame.height - rows.height
    assert model.predict(rows) == pytest.approx(dummies.predict(rows), rel=1e-10, abs=1e-10 * between)


@pytest.mark.parametrize("factors", FACTORS[:4])
@pytest.mark.parametrize("iterative", [False, True])
def test_interpreted_and_compiled_both_equal_dummies(either_mode, monkeypatch, factors, iterative):
    monkeypatch.setattr(system, "_DENSE_FIRST_CELLS", 0 if iterative else 10**6)
    monkeypatch.setattr(system, "_FEW_LEVELS", 0 if iterative else 40)
    frame = panel(3, islands=2).with_columns(pl.col("firm") * 10**12)
    for options in {"weights": "w", "cov": "HC3"}, {}:
        model = lineal.fit(f"y ~ x + u | {' + '.join(factors)}", frame, **options)
        assert_equals_dummies(model, with_dummies("y ~ x + u", factors, frame, **options)[0])


def chain(firms, rng):
    """Each firm is linked to the next by one worker, so alternating projections would need firms^2 sweeps."""
    worker = np.repeat(np.arange(firms - 1), 4)
    firm = worker + np.tile([0, 0, 1, 1], firms - 1)
    noise, x = rng.normal(size=(2, len(worker)))
    return {
        "worker": worker,
        "firm": firm,
        "x": x + np.sqrt(firm),
        "y": 2 * x + noise + firm,
        "w": 10 ** rng.uniform(-2, 2, len(x)),
    }


@pytest.mark.parametrize("third", ["", " + shift"])
def test_a_long_chain_of_firms_is_solved_exactly(third):
    data = chain(30_000, np.random.default_rng(0))
    data["shift"] = data["firm"] % 7  # It adds nothing to the firms.
    rows = pl.DataFrame(data).with_columns(
        pl.col(name)
        - (pl.col(name) * pl.col("w")).sum().over("worker", "firm") / pl.col("w").sum().over("worker", "firm")
        for name in "xy"
    )  # In a tree, the effects fit the mean of every pair.
    model, truth = (
        lineal.fit(f"y ~ x | worker + firm{third}", data, weights="w", cov="HC0"),
        lineal.fit("y ~ 0 + x", rows, weights="w", cov="HC0"),
    )
    assert model.df_resid == 2 * 29_999 - 1
    assert [model.coef["x"], model.std_err["x"], model.rss] == pytest.approx(
        [truth.coef["x"], truth.std_err["x"], truth.rss], rel=1e-10
    )


def test_a_weakly_connected_panel_equals_dummies(monkeypatch):
    monkeypatch.setattr(system, "_QUICK_DENSE", 0)
    rng = np.random.default_rng(1)
    worker, year = np.divmod(np.arange(2400), 4)
    firm = (worker // 3 + (rng.random(2400) < 0.3) * rng.integers(-2, 3, 2400)) % 200
    frame = pl.DataFrame(
        {"worker": worker, "year": year, "firm": firm, "x": rng.normal(size=2400) + firm, "y": rng.normal(size=2400)}
    )
    factors = ["worker", "firm", "year"]
    assert_equals_dummies(lineal.fit("y ~ x | worker + firm + year", frame), with_dummies("y ~ x", factors, frame)[0])


def test_singletons_are_dropped_until_none_is_left():
    frame = pl.concat([panel(keep=1).select("y", "x", "worker", "firm"), pl.DataFrame(
        {"y": [1.0] * 5, "x": [2.0, 3, 5, 7, 11], "worker": ["w0", "p", "p", "q", "q"], "firm": [1, 1, 2, 2, 3]}
    )])  # fmt: skip
    model = lineal.fit("y ~ x | worker + firm", frame)
    assert model.n_obs == without_singletons(frame, ["worker", "firm"]).height == 150
    assert "5 rows dropped as singletons" in str(model)
    with pytest.warns(lineal.LinealWarning, match="5 rows got NaN, for an absorbed level"):
        assert np.isnan(model.predict(frame)).sum() == 5
    with pytest.raises(lineal.DataError, match=r"Every row is alone.*`x` has 155 levels"):
        lineal.fit("y ~ 1 | x", frame)


def test_levels_and_knots_come_from_the_rows_that_stay():
    frame = panel(keep=1).with_columns(g=pl.when(pl.int_range(pl.len()) == 0).then(pl.lit("A1")).otherwise("g"))
    frame = frame.with_columns(worker=pl.when(pl.col("g") == "A1").then(pl.lit("alone")).otherwise("worker"))
    left = "y ~ g + ns(x, 3) + cut(u, c(-2, 0, 2)) + poly(year, 3, raw=True):z1"
    model, usable = lineal.fit(f"{left} | worker", frame), frame.filter(pl.col("u").is_between(-2, 2))
    assert "g[T.a]" not in model.coef and model.n_obs == without_singletons(usable, ["worker"]).height
    left = "y ~ g + ns(x, 3) + scale(u) + offset(z1)"
    assert_equals_dummies(lineal.fit(f"{left} | worker", frame), with_dummies(left, ["worker"], frame)[0])


def test_missing_values_where_and_zero_weights_come_before_singletons():
    frame = panel(5).with_columns(
        x=pl.when(pl.col("z1") < 1.5).then("x"),
        firm=pl.when(pl.col("z2") < 2).then("firm"),
        w=pl.col("w") * (pl.col("w") > 1),
    )
    model = lineal.fit("y ~ x | worker + firm", frame, weights="w", where="year > 2000")
    usable = frame.drop_nulls().filter(pl.col("w") > 0, pl.col("year") > 2000)
    assert_equals_dummies(model, with_dummies("y ~ x", ["worker", "firm"], usable, weights="w")[0])
    assert set(model.to_dict()["missing"]) == {"x", "firm"}


@pytest.mark.parametrize("between", [1.0, 1e7])
def test_columns_that_the_effects_determine_are_aliased_and_named(between):
    frame = panel(between=between).with_columns(
        born=1970 + pl.col("team") / 3, size=pl.col("firm").sqrt() * 1e9, both=pl.col("x") + pl.col("team") / 7
    )
    frame = frame.with_columns(age=pl.col("year") - pl.col("born"))
    model = lineal.fit("y ~ born + x + age + size + both + u | worker + firm + year", frame)
    assert model.aliased == ["born", "age", "size", "both"]
    assert "as the absorbed effects determine them: `born`, `age`, `size`" in str(model)
    plain = lineal.fit("y ~ x + u | worker + firm + year", frame)
    assert [model.coef["u"], model.std_err["u"]] == pytest.approx([plain.coef["u"], plain.std_err["u"]], rel=1e-10)
    rows = without_singletons(frame, ["worker", "firm", "year"])
    assert model.predict(rows) == pytest.approx(plain.predict(rows), rel=1e-9, abs=1e-9 * between)
    assert np.isnan(model.predict(rows.with_columns(pl.col("born") + 1))).all()


def test_large_offsets_exact_fits_and_no_columns():
    frame = panel().with_columns(far=pl.col("x") + 1e9, exact=2 * pl.col("x") + pl.col("firm") / 3)
    assert_equals_dummies(
        lineal.fit("y ~ far | worker + firm", frame), with_dummies("y ~ far", ["worker", "firm"], frame)[0]
    )
    exact = lineal.fit("exact ~ x | worker + firm", frame)
    assert (exact.rss, exact.r_squared, exact.coef["x"]) == (0, 1, pytest.approx(2, rel=1e-13))
    bare = lineal.fit("y ~ 1 | worker + firm", frame)
    assert_equals_dummies(bare, with_dummies("y ~ 1", ["worker", "firm"], frame)[0])
    assert "Absorbed" in str(bare) and bare.within_r_squared == pytest.approx(0, abs=1e-14)


def test_a_raw_cubic_in_years_keeps_its_digits():
    frame = panel(years=12).with_columns(t=pl.col("year") + pl.col("w") / 5)
    left = "y ~ poly(t, 3, raw=True)"
    assert_equals_dummies(
        lineal.fit(f"{left} | worker + firm", frame), with_dummies(left, ["worker", "firm"], frame)[0]
    )


@pytest.mark.parametrize(
    ("cluster", "unnested"),
    [("worker", ["year"]), ("team", ["year"]), ("firm", ["worker", "year"]), (["team", "year"], [])],
)
@pytest.mark.parametrize("source", ["polars", "dask"])
def test_clustered_errors_do_not_count_nested_effects(cluster, unnested, source):
    frame = panel(workers=60, years=8)
    model = lineal.fit("y ~ x | worker + year", as_source(frame, source, None), cluster=cluster, chunk_rows=40)
    dummies, rows = with_dummies("y ~ x", ["worker", "year"], frame, cluster=cluster)
    k = 1 + 1 + sum(rows[name].n_unique() - 1 for name in unnested)
    assert model.std_err["x"] == pytest.approx(
        dummies.std_err["x"] * (dummies.df_resid / (rows.height - k)) ** 0.5, rel=1e-10
    )


@pytest.mark.parametrize(
    "period", [pl.col("year"), pl.date(pl.col("year"), 1, 1), pl.format("1999M{}", pl.col("year") - 1999)]
)
def test_driscoll_kraay_is_newey_west_on_the_sums_of_each_period(period):
    frame = panel(years=12, keep=1).sample(fraction=1, shuffle=True, seed=0).with_columns(t=period)
    model = lineal.fit("y ~ x | worker", frame, cov="driscoll-kraay", time="t", lags=2)
    within = frame.with_columns(pl.col(name) - pl.col(name).mean().over("worker") for name in "xy")
    sums = (
        within.group_by("year")
        .agg(s=(pl.col("x") * (pl.col("y") - model.coef["x"] * pl.col("x"))).sum())
        .sort("year")["s"]
        .to_numpy()
    )
    meat = sums @ sums + 2 * sum((1 - lag / 3) * sums[lag:] @ sums[:-lag] for lag in (1, 2))
    variance = meat / (within["x"] ** 2).sum() ** 2 * 12 / 11 * 359 / model.df_resid
    assert (model.std_err["x"], model.to_dict()["df_test"]) == (pytest.approx(variance**0.5, rel=1e-12), 11)


def test_the_error_for_too_many_levels_shows_a_formula_that_works():
    rng = np.random.default_rng(0)
    data = {"my y": rng.normal(size=12_000), "x": rng.normal(size=12_000), "unit id": np.arange(12_000) // 2}
    with pytest.raises(lineal.LimitError) as error:
        lineal.fit("`my y` ~ C(`unit id`) + I(x^2)", data)
    advised = str(error.value).splitlines()[-1].strip()
    assert advised == "`my y` ~ I(x ** 2) | `unit id`"
    assert lineal.fit(advised, data).df_resid == 5999


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | worker[x]", {}, "C(firm):x"),
        ("y ~ x | worker * year", {}, "a^b"),
        ("y ~ x | log(year)", {}, "Only columns can be absorbed"),
        ("y ~ x | worker | year", {}, "only `| endogenous ~ instruments` can follow"),
        ("y ~ x | d ~ z1 | worker", {}, "Instruments come last"),
        ("y ~ x + d | d ~ z1", {}, "Remove it there"),
        ("y ~ x | wroker", {}, "worker"),
        ("y ~ x | worker", {"cov": "DK"}, "`time`"),
        ("y ~ x | worker", {"cov": "DK", "time": "g"}, "order in time is unclear"),
        ("y ~ x | worker", {"cov": "DK", "time": "year", "lags": 5}, "fewer lags"),
    ],
)
def test_mistakes_get_advice(formula, options, message):
    with pytest.raises(lineal.LinealError, match=re.escape(message)):
        lineal.fit(formula, panel(), **options)


@pytest.mark.parametrize("function", [lineal.ridge, lineal.descend, lineal.stepwise, lineal.cross_validate])
def test_other_estimators_refuse_bars(function):
    with pytest.raises(lineal.FormulaError, match=r"\+ C\(firm\)"):
        function("y ~ x | firm", panel())


def test_a_dot_leaves_out_what_follows_the_bar():
    frame = panel().select("y", "x", "d", "z1", "firm")
    assert lineal.fit("y ~ . | firm | d ~ z1", frame).coef.keys() == ["x", "d"]


def test_many_clusters_share_one_table_and_give_the_same_errors(monkeypatch):
    frame = panel().with_columns(x=pl.when(pl.col("worker") != "w3").then("x"))
    for formula in ("y ~ x + g", "y ~ x | firm | d ~ z1"):
        monkeypatch.setattr(clusters, "_MANY_CLUSTERS", 10**6)
        wanted = lineal.fit(formula, frame, cluster="worker", weights="w")
        monkeypatch.setattr(clusters, "_MANY_CLUSTERS", 2)
        found = lineal.fit(formula, frame, cluster="worker", weights="w", chunk_rows=16)
        assert found.std_err.values() == pytest.approx(wanted.std_err.values(), rel=1e-12)


def test_threads_share_the_products_with_the_pairs(monkeypatch):
    monkeypatch.setattr(system, "_ONE_THREAD_PAIRS", -(10**6))
    frame = panel(workers=150, firms=50)
    for factors in FACTORS[1:4]:
        model = lineal.fit(f"y ~ x | {' + '.join(factors)}", frame)
        assert_equals_dummies(model, with_dummies("y ~ x", factors, frame)[0])
