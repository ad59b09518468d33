"""One check of options, and suggestions that never change the model."""

import pytest

import lineal
from support import table

DATA = table()


def message(formula="y ~ x", data=DATA, **options):
    with pytest.raises(lineal.LinealError) as error:
        lineal.fit(formula, data, **options)
    return str(error.value)


@pytest.mark.parametrize("function", ["log3", "lag", "logit", "expm1", "cbrt", "polym", "rescale", "ab"])
def test_another_function_is_not_offered_as_a_correction(function):
    text = message(f"y ~ {function}(x)")
    assert "Did you mean" not in text
    assert all(f"`{name}`" in text for name in ("log", "log1p", "scale", "poly"))


@pytest.mark.parametrize("cov", ["CR2", "CR1", "HC4", "HC"])
def test_another_covariance_is_not_offered_as_a_correction(cov):
    text = message(cov=cov)
    assert "Did you mean" not in text
    assert all(f"`{name}`" in text for name in ("HC0", "HC3", "HAC"))


def test_a_column_with_other_digits_is_not_offered_and_a_dozen_names_are_all_listed():
    text = message("y ~ x13", {name: [1, 2] for name in ["y", *(f"x{k}" for k in range(1, 13))]})
    assert "Did you mean" not in text
    assert "`x12`" in text
    assert "more" not in text


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [({"weight": "w"}, "weights"), ({"clusters": "firm"}, "cluster"), ({"formula": "y ~ sqtr(z)"}, "sqrt")],
)
def test_a_slip_of_the_fingers_is_corrected(arguments, meant):
    assert f"Did you mean `{meant}`?" in message(**arguments)
