"""Text that has two readings is refused, and the advice gives the right one."""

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
def test_a_year_that_could_be_in_either_century_needs_four_digits(born):
    with pytest.raises(lineal.DataError, match="four digits"):
        lineal.fit("age ~ t", {"age": [70, 40], "t": [born.format(""), "13/01/84"]})
    assert lineal.fit("age ~ t", {"age": [70, 40], "t": [born.format("19"), "13/01/84"]}).coef["t"] < 0
