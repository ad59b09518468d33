"""Text that has two readings is refused, and the advice gives the right one."""

import pandas as pd
import pytest

import lineal

AREAS, SLOPE = ["836", "1.167", "900", "1.500"], lineal.fit([836, 1167, 900, 1500], [1.5, 3.5, 2.5, 4.5]).coef[1]


@pytest.mark.parametrize(
    "data",
    [{"y": ["1,5", "3,5", "2,5", "4,5"], "a": AREAS}, {"y": [1.5, 3.5, 2.5, 4.5], "a": [f"{a} €" for a in AREAS]}],
)
def test_a_point_is_doubted_beside_decimal_commas_and_euros(data):
    with pytest.raises(lineal.DataError, match='if it means 1167, set decimal=","'):
        lineal.fit("y ~ a", data)
    assert lineal.fit("y ~ a", data, decimal=",").coef[1] == SLOPE


def test_a_point_is_doubted_after_a_fit_to_decimal_commas(save):
    model, new = lineal.fit("y ~ t", save("y;t\n418,0;836\n450,5;901\n495,0;990\n")), save("t\n1.168\n", "new.csv")
    with pytest.raises(lineal.DataError, match="if it means 1168"):
        model.predict(new)
    assert model.predict(new, decimal=",")[0] == pytest.approx(584)
    assert model.predict(save("t\n1.5\n", "clear.csv"))[0] == pytest.approx(0.75)


def test_labels_with_commas_do_not_settle_the_decimal_mark(save):
    path = save('y,a,b\n3,"1,167","1,2"\n1,836,"1,3"\n4,"1,500","1,3"\n2,900,"1,2"\n5,"1,700","1,2"\n')
    with pytest.raises(lineal.DataError, match="if it means 1167"):
        lineal.fit("y ~ a + C(b)", path)


def test_percentages_and_plain_text_do_not_mix_across_calls(save):
    percent, plain = save("y,t\n1,10%\n2,20%\n3,30%\n"), save("y,t\n1,10\n2,20\n3,30\n", "plain.csv")
    with pytest.raises(lineal.DataError, match=r"10% or 0\.1"):
        lineal.fit("y ~ t", percent).predict(plain)
    assert lineal.fit("y ~ t", percent).predict(save("t\n0.1\n", "share.csv"))[0] == pytest.approx(1)
    with pytest.raises(lineal.DataError, match="had none in the fit"):
        lineal.fit("y ~ t", plain).update(percent)


@pytest.mark.parametrize("born", ["15/03/{}54", "15 Mar {}54 08:30"])
def test_a_year_that_could_be_in_either_century_needs_the_first_year(born, reloaded):
    short, long = ({"age": [70, 40], "t": [born.format(century), "13/01/84"]} for century in ("", "19"))
    with pytest.raises(lineal.DataError, match="first_year=1930"):
        lineal.fit("age ~ t", short)
    model = reloaded(lineal.fit("age ~ t", short, first_year=1930))
    assert model.coef["t"] == lineal.fit("age ~ t", long).coef["t"] < 0
    assert model.predict({"t": [born.format("")]}) == pytest.approx([70])
    assert "two-digit years, taken as 1930 to 2029" in str(model)


@pytest.mark.parametrize("years", [range(1950, 1975), range(1925, 2000), range(1955, 2021), range(2028, 2055)])
def test_a_run_of_years_shows_their_century(years, source):
    short, long = (
        pd.DataFrame({"y": years, "t": [f"13/02/{str(year)[digits:]}" for year in years]}) for digits in (2, 0)
    )
    assert lineal.fit("y ~ t", source(short)).coef.to_dict() == pytest.approx(lineal.fit("y ~ t", long).coef.to_dict())


@pytest.mark.parametrize("years", [range(35, 60), range(100), [5, 45]])
def test_other_years_do_not(years):
    with pytest.raises(lineal.DataError, match="either century"):
        lineal.fit("y ~ t", {"y": years, "t": [f"13/02/{year:02}" for year in years]})


@pytest.mark.parametrize(("last", "names"), [("2003-01", ["t"]), ("2003-04", ["t[T.2002-03]", "t[T.2003-04]"])])
def test_late_rows_tell_months_from_seasons(last, names, source):
    data = pd.DataFrame({"t": ["2001-02"] * 6 + ["2002-03"] * 40 + [last]}).assign(y=lambda frame: frame.index)
    assert lineal.fit("y ~ t", source(data)).coef.keys()[1:] == names


def test_currencies_that_first_appear_late_must_agree(source):
    def data(last):
        return source(pd.DataFrame({"p": ["0.5"] * 1001 + ["$2"] + ["1"] * 999 + [last], "y": range(2002)}))

    assert lineal.fit("y ~ p", data("$3"), chunk_rows=500).n_obs == 2002
    with pytest.raises(lineal.DataError, match="another currency"):
        lineal.fit("y ~ p", data("£3"), chunk_rows=500)


def test_a_name_is_never_a_pattern(source):
    name = "^a.*$"
    zoned, days = pd.date_range("2024", periods=4, tz="UTC")[[0, 1, 0, 1]], ["2024-01-02", "2024-01-05"] * 2
    for cells in ([1.5, 2, None, 7], pd.Categorical(list("abab")), ["$1", "$2", "$4", "$7"], days, zoned):
        data = pd.DataFrame({"y": [1, 2, 3, 5.5], "x": cells, "ab": [1, 5, 2, 2]})
        odd = source(data.rename(columns={"x": name}))
        for formula in ("y ~ `{}`", "y ~ C(`{}`)"):
            model = lineal.fit(formula.format(name), odd, where="y > 0", cluster="ab")
            assert model.predict(odd)[:2] == pytest.approx(lineal.fit(formula.format("x"), data).predict(data)[:2])


def test_part_numbers_from_before_the_calendar_are_no_months():
    data = {"part": ["1001-05", "1002-06", "1003-07"] * 3, "y": [k * k for k in range(9)]}
    assert len(lineal.fit("y ~ part", data).coef) == 3
