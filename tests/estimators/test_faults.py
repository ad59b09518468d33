"""An infinite value or an undefined transform costs only the groups and windows that hold its row."""

import warnings

import dask.array
import dask.dataframe
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse

import lineal
from lineal.data.windows import Window
from lineal.estimators.rolling import RollingFit
from lineal.kernels import compiling
from lineal.results import grouped
from lineal.sources import ReadOptions

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setattr(compiling, "MODE", "interpreted")


def table(**cells):
    """Row k is in group 3 - k % 4. Each keyword gives a column's values by row."""
    columns = dict(zip("xzyv", np.random.default_rng(0).uniform(1, 2, (4, 40)), strict=True))
    for name, values in cells.items():
        columns[name][list(values)] = list(values.values())
    k = np.arange(40)
    return pl.DataFrame(columns | {"g": 3 - k % 4, "t": k // 8, "f": np.where(k % 3, "a", "b")})


BAD = table(x={8: np.inf, 30: -np.inf}, z={20: 0.0}, y={13: np.inf, 30: np.nan}, v={7: -1.0})


def assert_as_fit(fits, data, right, **options):
    for g, response, note in fits.stats().select("g", "response", "note").rows():
        errors = fits.std_err.filter(g=g, response=response).row(0)[2:]
        try:
            alone = lineal.fit(f"{response} ~ {right}", data, where=f"g == {g}", **options)
        except lineal.DataError as error:
            assert note == str(error) and set(errors) == {None}
            with pytest.raises(lineal.DataError) as raised:
                fits[(g, response)]
            assert str(raised.value) == note
        else:
            assert note is None and errors == pytest.approx(list(alone.std_err.values()))
            assert fits[g, response].coef["Intercept"] == pytest.approx(alone.coef["Intercept"])


@pytest.mark.parametrize(
    ("left", "right", "options", "n_null"),
    [
        ("y", "x", {}, 2),
        ("y + v", "x", {"chunk_rows": 1}, 4),
        ("y + v + log(v)", "x + log(z) + f", {"chunk_rows": 7, "cov": "HC1"}, 7),
        ("y + log(v)", "offset(log(z)) + x", {"cluster": "t"}, 5),
    ],
)
@pytest.mark.parametrize("in_file", [False, True])
def test_each_fit_is_that_of_its_rows_or_has_its_error_as_a_note(
    monkeypatch, tmp_path, left, right, options, n_null, in_file
):
    monkeypatch.setattr(grouped, "_EXTENDED_WORK", 0)
    BAD.write_csv(path := tmp_path / "bad.csv")
    data = path if in_file else BAD
    with pytest.warns(lineal.LinealWarning, match=f"^{n_null} fits got nulls") as caught:
        fits = lineal.fit_many(f"{left} ~ {right}", data, by="g", **options)
    assert len(caught) == 1
    assert_as_fit(fits, data, right, **{name: one for name, one in options.items() if name != "chunk_rows"})


def test_arrays_and_dask_lose_the_same_fits(monkeypatch):
    monkeypatch.setattr(grouped, "_EXTENDED_WORK", 0)
    x, y, g = BAD.select("x", "z").to_numpy(), BAD.select("y", "v").to_numpy(), BAD["g"].to_numpy()
    expected = lineal.fit_many("y + v ~ x + z", BAD, by="g").coef[:, 2:].to_numpy()
    found = [
        lineal.fit_many(one, y, by=g, chunk_rows=9) for one in (x, sparse.csr_array(x), dask.array.from_array(x, 15))
    ]
    found.append(lineal.fit_many("y + v ~ x + z", dask.dataframe.from_pandas(BAD.to_pandas(), 3), by="g"))
    for fits in found:
        np.testing.assert_allclose(fits.coef[:, 2:].to_numpy(), expected)
        assert "row 8" in fits.stats()["note"][-1]
    assert np.isinf(y[13, 0])


def test_a_fault_outlasts_saving_and_updating_and_its_group_is_not_predicted(tmp_path):
    first = lineal.fit_many("y + log(v) ~ x", BAD[:20], by="g")
    first.save(path := tmp_path / "fits.json")
    assert str(lineal.load(path).summary()) == str(first.summary())
    fits, whole = lineal.load(path).update(BAD[20:]), lineal.fit_many("y + log(v) ~ x", BAD, by="g")
    assert_frame_equal(fits.table(), whole.table())
    assert fits.stats()["note"].to_list() == [one and one.replace("row 30", "row 10") for one in whole.stats()["note"]]
    predicted = fits.predict(BAD)["y"].to_numpy()
    assert (np.isnan(predicted) == ((BAD["g"] >= 2).to_numpy() | np.isinf(BAD["x"].to_numpy()))).all()


def test_constants_are_learned_without_the_faults():
    fits = lineal.fit_many("scale(y) + v ~ poly(x, 2) + ns(log(z), df=2)", BAD, by="g")
    assert fits.stats()["n_obs"].to_list() == [10, 10, 9, 0, 0, 10, 0, 0]


def test_it_is_an_error_when_no_fit_is_left_or_a_weight_is_infinite():
    for formula, options, message in [
        ("y ~ x", {}, "`x` has an infinite value at row 8"),
        ("v ~ log(-z)", {"by": "g"}, "not a finite number at row 0"),
        ("v ~ scale(log(-z))", {"by": "g"}, "not a finite number at row 0"),
        ("v ~ z", {"by": "g", "weights": "y"}, "an infinite weight"),
    ]:
        with pytest.raises(lineal.DataError, match=message):
            lineal.fit_many(formula, BAD, **options)


@pytest.mark.parametrize("formula", ["y ~ I(1 / x)", "y ~ log(z) + f", "y ~ 1"])
def test_windows_after_a_fault_has_left_are_the_fit_of_their_rows(formula):
    data = table(x={8: np.inf}, z={8: 0.0}, y={22: -np.inf})
    found, bad = lineal.rolling(formula, data, window=5), [22] if formula == "y ~ 1" else [8, 22]
    null = [r < 4 or any(r - 5 < k <= r for k in bad) for r in range(40)]
    assert found["Intercept"].is_null().to_list() == null
    assert found["forecast"].is_null().to_list() == [r == 0 or null[r - 1] or r in bad[:-1] for r in range(40)]
    for r in 13, 27:
        assert found["Intercept"][r] == pytest.approx(lineal.fit(formula, data[r - 4 : r + 1]).coef["Intercept"])


@pytest.mark.parametrize(
    ("window", "half_life", "n_null"), [(3, None, 6), ("2i", None, 8), (None, None, 14), (None, 4, 13)]
)
def test_a_stream_has_the_same_null_windows_and_one_warning(window, half_life, n_null):
    data = table(x={12: np.inf, 31: np.inf}, y={17: 0.0, 31: np.nan})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", lineal.LinealWarning)
        whole = lineal.rolling("log(y) ~ x", data, window=window, half_life=half_life, order="t", by="g")
        for rows in 1, 7:
            shape, options = Window.of(window, half_life, None), ReadOptions(chunk_rows=rows)
            pieces = RollingFit("log(y) ~ x", data, options, shape, "t", "g", None).in_turn()
            assert_frame_equal(pl.concat(pieces), whole)
    assert len(caught) == 3 and whole["forecast"][31] is None
    assert all(str(one.message).startswith(f"{n_null} windows") and "row 12" in str(one.message) for one in caught)


def test_each_note_has_its_own_line_in_a_file_with_quoted_line_breaks(tmp_path):
    rows = (f'"a\nb",{k // 2},{k % 2 + (k < 2)},{k}\n' for k in range(40))
    (path := tmp_path / "quoted.csv").write_text("text,g,x,y\n" + "".join(rows))
    notes = lineal.fit_many("y ~ log(x)", path, by="g").stats()["note"]
    assert all(f"line {4 * g + 2} " in notes[g] for g in range(1, 20))


@pytest.mark.parametrize("right", ["x", "I(1 / x)", "log(z)", "log(z) + f"])
def test_a_row_without_a_response_spoils_no_window_but_has_no_forecast_from_bad_predictors(right):
    with warnings.catch_warnings(action="error"):
        found = lineal.rolling(f"y ~ {right}", table(x={9: np.inf}, z={9: 0.0}, y={9: np.nan}), window=6)
    assert not found["Intercept"][5:].has_nulls() and found["forecast"][6:].is_null().arg_true().to_list() == [3]
