import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal.errors import LinealWarning
from support import table

DATA = table(200).assign(k=lambda d: np.array(list("pqrs"))[d.firm % 4])


@pytest.mark.parametrize("cov", ["classical", "HC3"])
@pytest.mark.parametrize(
    "terms",
    ["g * h * k", "g * x * h + z", "g + g:h + x:g", "0 + g * h", "g:h + g:k", "poly(x, 2) * g * z", "x * z + g"],
)
def test_type_3_tests_the_coefficients_of_a_sum_coded_fit(terms, cov):
    summed = lineal.fit("y ~ " + re.sub(r"\b([ghk])\b", r"C(\1, Sum)", terms), DATA, weights="w", cov=cov)
    coef, covariance, expected = np.asarray(summed.coef), summed.cov_matrix, []
    for term in summed._design.terms:
        own = np.array(term.columns) + summed._design.intercept
        expected.append(coef[own] @ np.linalg.solve(covariance[np.ix_(own, own)], coef[own]) / len(own))
    for coded in (terms, re.sub(r"\bg\b", "C(g, ref='b')", re.sub(r"\bh\b", "C(h, Sum)", terms))):
        found = lineal.fit(f"y ~ {coded}", DATA, weights="w", cov=cov).anova(type=3)
        assert_allclose(found["f"][:-1], expected, rtol=1e-8)
        assert_allclose(found["sum_sq"], summed.anova(type=3)["sum_sq"], rtol=1e-8)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
@pytest.mark.parametrize("empty", [("a", "u"), ("c", "v")])
def test_an_empty_cell_leaves_only_the_terms_that_average_over_it_undefined(empty, cov):
    model = lineal.fit("y ~ g * h + x", DATA[(DATA.g != empty[0]) | (DATA.h != empty[1])], cov=cov)
    with pytest.warns(LinealWarning, match="undefined for `g`, `h`.*type 2"):
        found = model.anova(type=3)
    assert found["f"].is_null().to_list() == [True, True, False, False, True]
    assert_allclose(found[2:4, 1:], model.anova(type=2)[2:4, 1:])


def test_without_interactions_type_3_is_type_2():
    for model in (lineal.fit(DATA[["x", "z"]].to_numpy(), DATA.y), lineal.fit("y ~ g + x + I(2 * x)", DATA)):
        assert model.anova(type=3).equals(model.anova(type=2))
