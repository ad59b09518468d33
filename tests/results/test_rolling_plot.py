import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot

import lineal

matplotlib.use("Agg")
X, NOISE = np.random.default_rng(0).normal(size=(2, 60))
DATA = pl.DataFrame({"y": 2 * X + NOISE, "x": X, "z": [0.0] * 40 + [*X[:20]], "g": ["$a$", "b"] * 30, "t": range(60)})


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def test_the_band_is_each_windows_own_confidence_interval():
    data = DATA.reverse()
    ax = lineal.plot_rolling(lineal.rolling("y ~ x + z", data, window=8, order="t"), "x", order=data["t"], level=0.9)
    corners = ax.collections[0].get_paths()[0].vertices
    for row in 20, 59:  # Only the later window has a coefficient for z.
        _, expected, _ = lineal.fit("y ~ x + z", DATA[row - 7 : row + 1]).table(level=0.9).rows(named=True)
        assert ax.lines[0].get_ydata()[row] == pytest.approx(expected["coef"])
        assert np.unique(corners[corners[:, 0] == row, 1]) == pytest.approx([expected["lower"], expected["upper"]])
    assert (ax.get_xlabel(), ax.get_title("left")) == ("t", "Coefficient of x")


def test_groups_and_dates_come_from_columns_of_a_joined_table():
    data = DATA.with_columns(day=pl.col("t").cast(pl.Date).cast(str), a_std_err=1.0).drop("x", "z")
    fits = data.hstack(lineal.rolling("y ~ x", DATA, window=8, by="g")).to_pandas()
    ax = lineal.plot_rolling(fits, "x", order="day", by="g")
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$a\$", "b"]
    assert ax.lines[1].get_xdata()[0] == np.datetime64("1970-01-02")


def test_the_first_small_windows_do_not_flatten_the_rest():
    fits = lineal.rolling("y ~ x", DATA)
    ax = lineal.plot_rolling(fits, "x")
    (low, high), band = ax.get_ylim(), ax.collections[0].get_paths()[0].vertices[:, 1]
    assert low < fits["x"][10:].min() < fits["x"][10:].max() < high
    assert band.min() < low and high < band.max()


def test_what_cannot_be_plotted_is_explained():
    fits = lineal.rolling("y ~ x", DATA, window=99)
    assert lineal.plot_rolling(fits, "x").texts[0].get_text() == "No window has an estimate"
    for arguments, options, message in [
        ((fits, "X"), {}, "Did you mean `x`"),
        ((DATA, "x"), {}, "a table from `lineal.rolling`"),
        ((fits, "x"), {"by": DATA["t"]}, "60 groups"),
        ((fits, "x"), {"order": [1, 2]}, "has 2 values"),
        ((fits, "x"), {"level": 95}, "level"),
    ]:
        with pytest.raises(lineal.LinealError, match=message):
            lineal.plot_rolling(*arguments, **options)
