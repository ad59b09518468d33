"""Two-stage least squares against its textbook formulas, and against R's AER."""

import numpy as np
import polars as pl
import pytest

import lineal
from panel import panel, without_singletons
from support import SHARED, exact_inverse, needs_shared, rational


def textbook(rows, own, instruments, dummies, weighted):
    """The coefficients, the columns as the first stages fit them, and the residuals, all times the roots of weights."""
    effects = rows.select(dummies).to_dummies(drop_first=True).to_numpy() if dummies else np.empty((rows.height, 0))
    root = np.sqrt(rows["w"].to_numpy())[:, None] if weighted else 1.0
    x, z = (root * np.column_stack([rows.select(names), np.ones(rows.height), effects]) for names in (own, instruments))
    y, basis = (root * rows.select("y").to_numpy())[:, 0], np.linalg.qr(z)[0]
    fitted = basis @ (basis.T @ x)
    coef = np.linalg.lstsq(fitted, y)[0]
    return coef, fitted, y - x @ coef, x, y, basis


@pytest.mark.parametrize("dummies", [[], ["worker", "year"]])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3"])
def test_two_endogenous_columns_match_the_textbook(dummies, weights, cov):
    frame = panel(2, workers=60).with_columns(z3=pl.col("u") + pl.col("w"))
    rows = without_singletons(frame, dummies) if dummies else frame
    absorbed = f"| {' + '.join(dummies)}" * bool(dummies)
    model = lineal.fit(f"y ~ x {absorbed} | d + u ~ z1 + z2 + z3", frame, weights=weights, cov=cov, chunk_rows=64)
    coef, fitted, errors, x, y, basis = textbook(rows, ["x", "d", "u"], ["x", "z1", "z2", "z3"], dummies, weights)
    (n, k), bread = fitted.shape, np.linalg.inv(fitted.T @ fitted)
    room = 1 - np.einsum("ij,jk,ik->i", fitted, bread, fitted)
    spread = {
        "classical": errors @ errors / (n - k) + 0 * errors,
        "HC1": errors**2 * n / (n - k),
        "HC3": (errors / room) ** 2,
    }
    variances = np.diag(bread @ (fitted.T * spread[cov]) @ fitted @ bread)
    assert [model.coef[name] for name in "xdu"] == pytest.approx(coef[:3], rel=1e-10)
    assert [model.std_err[name] for name in "xdu"] == pytest.approx(variances[:3] ** 0.5, rel=1e-10)
    assert model.residuals(rows) * (np.sqrt(rows["w"].to_numpy()) if weights else 1) == pytest.approx(errors, abs=1e-10)
    found = model.to_dict()["instruments"]
    plain, both = (np.linalg.lstsq(columns, y)[1][0] for columns in (x, np.column_stack([x, fitted[:, 1:3]])))
    assert found["wu_hausman"] == pytest.approx((plain - both) / 2 / (both / (n - k - 2)), rel=1e-9)
    assert found["sargan"] == pytest.approx(n * np.sum((basis.T @ errors) ** 2) / (errors @ errors), rel=1e-9)
    first = lineal.fit(f"u ~ x + z1 + z2 + z3 {absorbed}", frame, weights=weights, cov=cov)
    assert found["first_stage_f"]["u"] == pytest.approx(first.test("z1 = 0, z2 = 0, z3 = 0").statistic, rel=1e-10)
    assert model.first_stage["u"].predict(rows) == pytest.approx(first.predict(rows), abs=1e-10)
    assert model.first_stage["u"].formula.split() == first.formula.split()


def test_far_offsets_match_exact_arithmetic():
    frame = panel().with_columns(pl.col("x", "d", "z1") + 1e9).head(40)
    x, z = (rational(np.column_stack([np.ones(40), frame.select("x", name)])) for name in ("d", "z1"))
    inverse = exact_inverse(z.T @ x)
    coef = inverse @ (z.T @ rational(frame["y"].to_numpy()))
    errors = rational(frame["y"].to_numpy()) - x @ coef
    model = lineal.fit("y ~ x | d ~ z1", frame, cov="HC0")
    assert model.coef.values() == pytest.approx(coef.astype(float), rel=1e-12)
    assert model.std_err.values() == pytest.approx(
        np.diag(inverse @ (z.T * errors**2) @ z @ inverse.T).astype(float) ** 0.5, rel=1e-10
    )


@needs_shared
def test_the_tests_match_aer():
    formula = "log(wage) ~ experience + I(experience**2) | education ~ meducation + feducation"
    found = lineal.fit(formula, SHARED / "absorbed/mroz-instruments/data.csv").to_dict()["instruments"]
    assert found.pop("first_stage_f") == pytest.approx({"education": 55.4003004278}, rel=1e-10)
    wanted = {
        "wu_hausman": 2.7925919161,
        "wu_hausman_p_value": 0.0954405534,
        "sargan": 0.3780714583,
        "sargan_p_value": 0.5386371706,
    }
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, rel=1e-9)


def test_factors_can_be_endogenous_and_instruments():
    frame = panel(workers=80).with_columns(kind=pl.when(pl.col("d") > 0).then(pl.lit("up")).otherwise(pl.lit("down")))
    model = lineal.fit("y ~ x | kind ~ g + z1", frame, cluster="worker")
    coded = lineal.fit("y ~ x | I(d > 0) ~ I(g == 'b') + I(g == 'c') + z1", frame, cluster="worker")
    assert model.std_err.values() == pytest.approx(coded.std_err.values(), rel=1e-11)
    first, own = model.first_stage["kind[T.up]"], coded.first_stage["I(d > 0)"]
    assert first.residuals(frame) == pytest.approx(own.residuals(frame), abs=1e-12)


def test_rows_without_an_instrument_are_left_out_of_every_stage():
    frame = panel().with_columns(z1=pl.when(pl.col("w") > 1).then("z1"), y=pl.when(pl.col("w") < 4).then("y"))
    model, complete = (lineal.fit("y ~ x | firm | d ~ z1", rows) for rows in (frame, frame.drop_nulls()))
    assert model.coef.values() == pytest.approx(complete.coef.values(), rel=1e-12)
    assert model.diagnose(frame).rows["leverage"].sum() == pytest.approx(2 + model.to_dict()["df_absorbed"])
    assert model.first_stage["d"].diagnose(frame).rows["residual"].count() == model.n_obs
    assert np.isfinite(model.predict(frame.drop("z1", "y"))).all()


def test_weak_instruments_get_a_finding():
    frame = panel()
    weak = lineal.fit("y ~ x | d ~ w", frame)
    assert "The instruments are weak" in str(weak) and "weak" in weak.diagnose(frame).findings[0]
    assert "weak" not in str(lineal.fit("y ~ x | d ~ z1 + z2", frame))
    twins = frame.with_columns(e=pl.col("d") + np.random.default_rng(0).normal(size=frame.height))
    assert "Cragg-Donald" in str(lineal.fit("y ~ x | d + e ~ z1 + z2", twins))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x | d + u ~ z1", "too few instruments: 1 for 2"),
        ("y ~ x | d ~ x", "too few instruments: 0 for 1"),
        ("y ~ x | worker | d ~ team", "absorbed effects determine `team`"),
        ("y ~ x | d + u ~ z1 + I(2 * z1)", "too few instruments"),
    ],
)
def test_too_few_instruments_are_an_error(formula, message):
    with pytest.raises(lineal.DataError, match=message):
        lineal.fit(formula, panel())


def test_weak_instruments_are_found_where_clusters_are_too_few_for_their_f():
    frame = panel(workers=100).with_columns(judge=pl.int_range(pl.len()) % 11)
    text = str(lineal.fit("y ~ 1 | d ~ C(judge)", frame, cluster="year"))
    assert "(classical) for `d`" in text and "a first stage has no F" in text


def test_terms_made_from_an_endogenous_column_get_a_note():
    assert "use an endogenous column: `I(d ** 2)`" in str(lineal.fit("y ~ x + I(d^2) | d ~ z1", panel()))
    with pytest.raises(lineal.DataError, match="no column"):
        lineal.fit("y ~ x | g ~ z1", panel(), where="g == 'a'")
