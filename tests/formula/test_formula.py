import contextlib
import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import lineal
from databases import in_sqlite
from lineal.data import find_design, open_rows
from lineal.sources import ReadOptions
from support import table

DATA = table(150).assign(**{"a b": lambda d: d.z**2, "größe": lambda d: d.x + d.z**3, "k": lambda d: d.firm % 3})
ATOMS = [
    "x",
    "z",
    "g",
    "h",
    "C(k)",
    "log(z)",
    "I(x**2)",
    "poly(z, 2)",
    "`a b`",
    "größe",
    "scale(w)",
    "I(-x/(z+1)*2)",
]
TERMS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", "-", "*", ":", "/"]), inner).map(lambda t: f"({t[0]} {t[1]} {t[2]})"),
        st.tuples(inner, st.sampled_from(["+", "*", ":"]), inner).map(" ".join),
        st.lists(st.sampled_from(ATOMS), min_size=2, max_size=3, unique=True).map(lambda a: f"({' + '.join(a)})**2"),
    ),
    max_leaves=5,
)


def design_matrix(formula, data=DATA):
    rows = open_rows(formula, data, ReadOptions())
    design = find_design(rows)
    return design.coef_names, np.vstack([block.matrix() for block in rows.coded(design).blocks()])


@settings(max_examples=250)
@given(st.sampled_from(["", "0 + ", "-1 + "]), TERMS)
def test_coding_agrees_with_formulaic(start, terms):
    try:
        wanted = formulaic.model_matrix(f"y ~ {start}{terms}", DATA).rhs
    except (formulaic.errors.FormulaicError, TypeError):
        assume(False)
    names, matrix = design_matrix(f"y ~ {start}{terms}")
    assert names == list(wanted.columns)
    np.testing.assert_allclose(
        matrix, wanted.drop(columns="Intercept", errors="ignore").astype(float), rtol=1e-10, atol=1e-12
    )


@pytest.mark.parametrize(
    "term", ["poly(x, 6)", "poly(x, 3, raw=True)", "center(log(z))", "I(center(x)**2)", "exp(scale(x))"]
)
def test_learned_transforms_agree_with_formulaic(term):
    wanted = formulaic.model_matrix(f"y ~ 0 + {term}", DATA).rhs
    names, matrix = design_matrix(f"y ~ 0 + {term}")
    assert names == list(wanted.columns)
    np.testing.assert_allclose(matrix, wanted, rtol=1e-9, atol=1e-12)


def test_dot_is_every_other_column_however_the_formula_spells_them():
    assert design_matrix("log(Z) ~ . - X", DATA[["x", "z", "h", "w"]])[0] == ["Intercept", "h[T.v]", "w"]


def test_ref_chooses_the_reference_level():
    assert design_matrix("y ~ C(g, ref='b')")[0][1:] == ["C(g, ref='b')[T.a]", "C(g, ref='b')[T.c]"]
    assert design_matrix("y ~ C(k, ref=2)")[0][1:] == ["C(k, ref=2)[T.0]", "C(k, ref=2)[T.1]"]


def test_caret_is_a_power_inside_i():
    assert design_matrix("y ~ I(x^2)")[0] == ["Intercept", "I(x ** 2)"]


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ z + x**2", r"I\(x\*\*2\)"),
        ("y ~ (x | g)", "no `|` inside brackets"),
        ("y ~ 1/x", r"I\(1/x\)"),
        ("y ~ z + x/1", r"I\(x/1\)"),
        ("y ~ 1 * x", r"I\(1 \* x\)"),
        ("y ~ I(x - x.mean())", "center"),
        ("y ~ lgo(x)", "Did you mean `log`"),
        ("y ~ __import__('os')", "no function"),
        ("y ~ a b", "backticks"),
        ("y ~ x +", "ends"),
        ("y + z ~ x", "one response"),
        ("y ~ y", "is the response"),
        ("~ x", "needs a response"),
        ("x + z", "not a formula"),
        ("y ~ 2 * x", r"I\(...\)"),
        ("y ~ yaer", "Did you mean `year`"),
        ("y ~ C(g, ref='q')", "`q`"),
        ("y ~ log(g)", "not a number"),
        ("y ~ poly(k, 3)", "distinct values"),
        ("y ~ sqrt(x - 100)", "`x` is"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nested"),
        ("y ~ I(" + "x+" * 500 + "x)", "nested"),
        ("y ~ " + "*".join(f"I(x + {k})" for k in range(30)), "more than"),
    ],
    ids=lambda value: value[:25],
)
def test_a_faulty_formula_says_what_to_do(formula, words):
    with pytest.raises(lineal.LinealError, match=words):
        lineal.fit(formula, DATA)


@pytest.mark.parametrize("name", ["x-z", "x/z", "x+z", "x:z", "x*z"])
def test_a_column_whose_name_reads_as_terms_needs_its_backticks(name):
    data = DATA.assign(**{name: DATA.w})
    with pytest.raises(lineal.FormulaError, match="backticks"):
        lineal.fit(f"y ~ {name}", data)
    assert lineal.fit(f"y ~ `{name}`", data).coef[1] == lineal.fit("y ~ w", data).coef[1]
    assert lineal.fit("y ~ I(x-z)", data).coef[1] == lineal.fit(data.x - data.z, data.y).coef[1]


@pytest.mark.parametrize("name", ["I(x^2)", "I(x**2)", "I( x ** 2 )"])
def test_a_term_is_found_however_it_is_spelt(name):
    formula = "y ~ x + I(x^2) + z"
    model = lineal.fit(formula, DATA)
    assert model.coef[name] == model.coef[2]
    assert model.test(f"{name} = 0").p_value == pytest.approx(model.p_value[2], rel=1e-10)
    assert name in lineal.stepwise(formula, DATA, keep=[name]).coef
    assert lineal.lasso(formula, DATA, alpha=1e6, unpenalized=[name]).coef[name] != 0
    assert [label.get_text() for label in model.plot(terms=name).get_yticklabels()] == ["I(x ** 2)"]


def test_a_product_of_many_factors_is_refused_before_its_columns_are_made():
    rng = np.random.default_rng(0)
    data = {f"g{k}": rng.choice(list("abcdefghij"), 200) for k in range(6)} | {"y": rng.normal(size=200)}
    tracemalloc.start()
    with pytest.raises(lineal.LimitError, match="columns"):
        lineal.fit("y ~ g0 * g1 * g2 * g3 * g4 * g5", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


PIECES = [
    *ATOMS,
    *"+-*/:^~(),=|.`'\" 01",
    "**",
    "C(",
    "I(",
    "poly(",
    "log(",
    "center(",
    "ref=",
    "raw=True",
    "1e999",
    *("ns(", "bs(", "cut(", "offset(", "c(", "Q(", "is.na(", "year(", "df=", "knots=", "Sum", "Treatment(", "'a'"),
    *(">", "==", "&", "!", " in ", " not ", "%in%", "[", "]"),
    "2",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=9).map("".join))
def test_any_text_gives_a_fit_or_a_lineal_error(text):
    with contextlib.suppress(lineal.LinealError):
        assert lineal.fit("y ~ " + text, DATA).n_obs <= len(DATA)


def filled(forms, *parts):
    return st.builds(str.format, st.sampled_from(forms), *parts)


MIXED = DATA[:40].assign(
    day=pd.date_range("2021-01-01", periods=40, freq="77h"),
    zoned=lambda d: d.day.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
    wait=lambda d: d.day - d.day.min(),
    flag=lambda d: d.z > 3,
    gap=lambda d: d.x.where(d.k > 0),
)
STORED = pl.from_pandas(MIXED).with_columns(pl.col("wait").dt.total_seconds())
NUMBERS = st.sampled_from(["0", "1", "2", "3", "5", "-1", "2.5", "1e308", "-1e308", "1e-320", "Inf", "-Inf", "9" * 20])
TEXTS = st.sampled_from(["'a'", "''", "'2'", "'2021-02-01'", "'08:30'", "'0001-01-01T00:00+05:00'", "TRUE", "pi"])
COLUMNS = st.sampled_from(["x", "x", "z", "k", "g", "h", "day", "zoned", "wait", "flag", "gap", "Q('a b')"])
CONSTANTS = st.lists(NUMBERS | TEXTS, min_size=1, max_size=3).map(", ".join)
UNARY = "log log2 sqrt exp sin asinh scale center year month weekday hour is.na I - !".split()  # noqa: SIM905
BINARY = [f"({{}} {op} {{}})" for op in ("+", "*", "/", "^", ">", "<=", "==", "!=", "&", "|")]
EXPRESSIONS = st.recursive(
    COLUMNS,
    lambda inner: st.one_of(
        filled([f"{name}({{}})" for name in UNARY], inner),
        filled([*BINARY, "pmin({}, {})", "log({}, {})"], inner, inner | NUMBERS | TEXTS),
        filled([*BINARY, "pmax({}, {})"], NUMBERS | TEXTS, inner | NUMBERS | TEXTS),
        filled(["({} in ({}))", "({} not in c({}))"], inner, CONSTANTS),
    ),
    max_leaves=3,
)
CALLS = [
    *("I({})", "C({})", "C({}, Sum)", "C({}, ref={})", "offset({})", "poly({}, 2)", "ns({}, 3)", "bs({}, df={})"),
    *("ns({}, knots=c({}, {}))", "bs({}, 5, Boundary.knots=c({}, {}), intercept=TRUE)", "bs({}, degree={})"),
    *("ns({}, Boundary.knots=c({}, {}))", "cut({}, {})", "cut({}, c({}, {}), right=F, include.lowest=T)"),
    *("C(cut({}, c(-Inf, {}, {})), Sum)", "cut({}, 2, labels=c('', \"it's\"))"),
]
FACTORS = filled(CALLS, EXPRESSIONS, NUMBERS, NUMBERS)


@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
@settings(max_examples=150)
@given(filled(["{}", "0 + {}", "{} + {}", "{} * {}", "{}:{}"], FACTORS, FACTORS | COLUMNS), st.none() | EXPRESSIONS)
def test_any_terms_give_a_model_that_works_or_a_lineal_error(tmp_path_factory, terms, where):
    try:
        model = lineal.fit(f"y ~ {terms}", MIXED, where=where)
    except lineal.LinealError:
        return
    model.save(path := tmp_path_factory.getbasetemp() / "fuzzed.json")
    predicted = lineal.load(path).predict(MIXED, unseen="nan")
    assert np.isfinite(predicted).sum() >= model.n_obs
    with contextlib.suppress(lineal.LinealError):
        assert len(in_sqlite(model.to_sql("sqlite"), STORED)) == len(MIXED)
    with contextlib.suppress(lineal.LinealError):
        model.test(lineal.fit("y ~ I(x + 1)", MIXED, where=where))


@settings(max_examples=100)
@given(st.sampled_from(["", "0 + ", "poly(x, 2):poly(w, 3) + ", "I(x) + poly(z, 2, raw=True) + "]), TERMS)
def test_the_fit_is_the_projection_on_the_design_matrix(start, terms):
    model = lineal.fit(f"y ~ {start}{terms}", DATA, chunk_rows=60)
    matrix = design_matrix(f"y ~ {start}{terms}")[1]
    matrix = np.column_stack([np.ones(len(DATA)), matrix])[:, 1 - model._design.intercept :]
    fitted = model.predict(DATA)
    np.testing.assert_allclose(matrix @ np.nan_to_num(model.coef), fitted, atol=1e-6)
    assert (np.abs(matrix.T @ (DATA.y - fitted)) <= 1e-9 * np.linalg.norm(matrix, axis=0)).all()


def test_a_predictor_cannot_take_the_name_of_the_intercept():
    with pytest.raises(lineal.DataError, match="Intercept"):
        lineal.fit("y ~ .", DATA.assign(Intercept=1.0))


def test_a_spline_column_that_no_row_reaches_is_aliased():
    model = lineal.fit("y ~ bs(flag, df=5)", MIXED)
    assert model.coef[-1] == pytest.approx(lineal.fit("y ~ flag", MIXED).coef[1])
