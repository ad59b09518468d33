import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import lineal
from lineal.solvers import least_squares, sweep
from support import assert_same_fit, table

TERMS = ["x", "z", "g", "h", "w", "x:g", "g:h"]


def refitting_search(data, start, direction, penalty, prefix):
    """The same greedy search, with statsmodels refitting every model from its rows."""

    def score(terms):
        fit = (
            smf.ols(f"y ~ {prefix}" + "".join(f" + {t}" for t in TERMS if t in terms), data).fit()
            if terms or prefix == "1"
            else None
        )
        return len(data) * np.log(fit.ssr if fit else data.y @ data.y) + penalty * (len(fit.params) if fit else 0)

    def hierarchical(terms):
        return all(set(term.split(":")) <= terms for term in terms)

    current = set(start)
    while True:
        allowed = {"both": TERMS, "forward": set(TERMS) - current, "backward": current}[direction]
        best = min([current, *filter(hierarchical, (current ^ {term} for term in allowed))], key=score)
        if best == current:
            return current
        current = best


@pytest.mark.parametrize("prefix", ["1", "0"])
@pytest.mark.parametrize(
    ("direction", "criterion"), list(itertools.product(["both", "forward", "backward"], ["aic", "bic"]))
)
def test_the_search_equals_one_that_refits_every_model(direction, criterion, prefix):
    data = table(seed=3).assign(y=lambda d: d.y + 3 * (d.h == "u"))
    model = lineal.stepwise(f"y ~ {prefix} + " + " + ".join(TERMS), data, direction=direction, criterion=criterion)
    start, penalty = [] if direction == "forward" else TERMS, 2 if criterion == "aic" else np.log(len(data))
    assert {term.name for term in model._design.terms} == refitting_search(data, start, direction, penalty, prefix)
    assert_same_fit(model, lineal.fit(model.formula, data))
    assert model.steps[criterion][-1] == pytest.approx(getattr(model, criterion))
    assert model.steps[criterion].is_sorted(descending=True)


def test_the_result_saves_predicts_and_diagnoses_on_the_rows_of_the_largest_model(tmp_path):
    data = table().rename(columns={"x": "my x"})
    data.loc[4, "year"] = np.nan
    lineal.stepwise("y ~ `my x` + z + h + year", data, criterion="bic", keep="h").save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    assert model.formula == "y ~ `my x` + z + h"
    assert "drop `year`" in model.summary()
    assert np.isfinite(model.predict(data.drop(columns="year"))).all()
    assert model.diagnose(data).rows["fitted"].null_count() == 1
    with pytest.raises(lineal.LinealError, match="cannot be updated"):
        model.update(data)


def test_a_model_chosen_from_an_array_predicts_from_the_whole_array():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 6))
    x[:, 5] = x[:, 1]
    y = x[:, 1] - x[:, 3] + rng.normal(size=200)
    model = lineal.stepwise(x, y, criterion="bic", direction="forward")
    assert model.coef.keys() == ["Intercept", "x2", "x4"]
    np.testing.assert_allclose(model.predict(x), lineal.fit(x[:, [1, 3]], y).predict(x[:, [1, 3]]))
    assert lineal.stepwise(x, y, criterion="bic").rank == 3
    assert lineal.stepwise(x, x[:, 0] + x[:, 2]).coef.keys() == ["Intercept", "x1", "x3"]


def test_more_columns_than_rows_need_the_forward_direction():
    x = np.random.default_rng(0).normal(size=(8, 20))
    with pytest.raises(lineal.DataError, match="forward"):
        lineal.stepwise(x, x[:, 0] ** 3)
    assert lineal.stepwise(x, x[:, 0] ** 3, direction="forward").df_resid >= 1


def test_a_kept_interaction_may_be_written_in_either_order():
    assert "x:g[T.b]" in lineal.stepwise("y ~ x * g + h", table(), keep="g:x").coef


@pytest.mark.parametrize("direction", ["both", "forward"])
def test_candidates_are_not_refitted(direction, monkeypatch):
    rng, solved, solve = np.random.default_rng(0), [], least_squares.solve
    data = {f"x{k}": rng.normal(size=500) for k in range(40)} | {
        f"g{k}": rng.choice(list("abc"), 500) for k in range(9)
    }
    monkeypatch.setattr(least_squares, "solve", lambda *args, **options: solved.append(1) or solve(*args, **options))
    assert len(lineal.stepwise("y ~ .", data | {"y": rng.normal(size=500)}, direction=direction).steps) > 5
    assert len(solved) < 8


def awkward_table(seed):
    """Columns that are copies, sums, nearly collinear, constant, offset and rescaled, and factors with empty cells."""
    rng, data = np.random.default_rng(seed), table(int(np.random.default_rng(seed).choice([40, 200])), seed)
    a, b, c = rng.normal(size=(3, len(data)))
    data = data.assign(a=a * 1e-9, b=b + 1e6, near=a + c * 10.0 ** -rng.integers(2, 11), both=a - 2 * b, one=7.3)
    data = data.assign(copy=3 * data.x, coarse=data.g == "b", h=data.h.where(data.g != "c", "u"))
    data["y"] = data.y * rng.choice([0, 1e-7, 1, 1]) + a + rng.choice([0, 3]) * c + data.x
    terms = rng.permutation(["a", "b", "near", "both", "one", "copy", "coarse", "x * g", "g * h", "z", "C(firm)"])
    return f"y ~ {rng.choice([0, 1, 1])} + " + " + ".join(terms), data


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("direction", ["both", "forward"])
def test_updating_makes_the_choices_of_exact_refits_on_awkward_columns(seed, direction, monkeypatch):
    formula, data = awkward_table(seed)
    options = {"direction": direction, "keep": ["near", "g:h"][: seed % 3], "weights": "w" if seed % 2 else None}
    quick = lineal.stepwise(formula, data, **options)
    monkeypatch.setattr(sweep.Sweep, "trial", lambda *_: None)
    exact = lineal.stepwise(formula, data, **options)
    assert quick.steps["term"].to_list() == exact.steps["term"].to_list()
    np.testing.assert_allclose(quick.steps["aic"], exact.steps["aic"], rtol=1e-10)
    np.testing.assert_array_equal(quick.coef, exact.coef)


@pytest.mark.parametrize("seed", range(8))
def test_of_tied_terms_the_first_is_taken(seed):
    data = table(seed=seed).assign(inches=lambda d: d.x / 2.54, kelvin=lambda d: d.x + 273.15)
    for first, *others in itertools.permutations(["x", "inches", "kelvin"]):
        model = lineal.stepwise(f"y ~ {first} + {' + '.join(others)}", data, direction="forward")
        assert model.coef.keys() == ["Intercept", first]


CURVES = [
    "ns(x, 3) * C(g, Sum) + bs(z, knots=c(2, 3), degree=2) + C(h, Sum):C(g, Sum) + C(h, Sum) + offset(log(w))",
    "0 + C(h, Sum) + cut(x, 3, labels=c('a\\b', \"it's\", 'c')) + C(g == 'b') * pmax(z - 2, 0) + C(month(day))",
    "I(g in ('b') & !is.na(x)) + log(z, 2) + asinh(Q('my x')) + I(day >= '2021-03-01') + offset(x) + offset(-z / pi)",
    "C(cut(x, c(-Inf, 2, 4, Inf), right=F), ref='[2,4)') + relevel(g, 'b') + factor(year) + z:C(h, Sum)",
]


def dated():
    return table(300).assign(day=pd.date_range("2021-01-01", periods=300), **{"my x": lambda d: d.x})


@pytest.mark.parametrize("terms", CURVES)
@pytest.mark.parametrize("direction", ["backward", "forward"])
def test_each_step_among_curves_and_codings_has_the_criterion_of_a_refit(terms, direction, tmp_path):
    data, options = dated(), {"where": "firm > 1", "weights": "w"}
    model = lineal.stepwise(f"y ~ {terms}", data, direction=direction, **options)
    model.save(tmp_path / "m.json")
    refit, loaded = lineal.fit(model.formula, data, **options), lineal.load(tmp_path / "m.json")
    assert_same_fit(loaded, refit, rtol=1e-9)
    assert len(model.steps) > 1
    assert model.steps["aic"][-1] == pytest.approx(refit.aic)
    np.testing.assert_allclose(loaded.predict(data), refit.predict(data), rtol=1e-9)
    assert loaded.diagnose(data).rows["fitted"].count() == model.n_obs


@pytest.mark.parametrize(
    "term", ["cut(w, c(0.7, 1, 1.8))", "I(gap > 1 | w > 1)", "ns(gap, 2)", "cut(scale(gap), c(-1, 0, Inf))"]
)
@pytest.mark.parametrize("where", [None, "z > 2 | h == 'u'"])
def test_the_rows_that_a_dropped_term_left_out_stay_out(term, where):
    data = table(300).assign(y=lambda d: d.x + np.sin(d.index), gap=lambda d: d.w.shift().where(d.firm > 2))
    model = lineal.stepwise(f"y ~ x + {term}", data, criterion="bic", where=where)
    assert model.formula == "y ~ x"
    assert model.diagnose(data).rows["fitted"].count() == model.n_obs < 300
