import pickle

import numpy as np
import pytest
from scipy import sparse

from lineal.sklearn import LinearRegression


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_many_targets_each_get_the_fit_of_that_target_alone(form, intercept):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(3000, 4)), rng.uniform(1, 2, 3000)
    x[:, 3] = x[:, 0] - x[:, 1]
    y = x @ rng.normal(size=(4, 9)) + rng.normal(size=(3000, 9)) * (np.arange(9) != 2)
    whole = pickle.loads(pickle.dumps(LinearRegression(fit_intercept=intercept).fit(form(x), y, weights)))
    parts = LinearRegression(fit_intercept=intercept)
    for rows in slice(1000), slice(1000, None):
        parts.partial_fit(form(x[rows]), y[rows], weights[rows])
    for k in 0, 2, 8:
        alone = LinearRegression(fit_intercept=intercept).fit(x, y[:, k], weights)
        for many in whole, parts:
            np.testing.assert_allclose(many.coef_[k], alone.coef_, rtol=1e-10)
            np.testing.assert_allclose(many.std_err_[k], alone.std_err_, rtol=1e-10)
            assert many.model_[k].r_squared == pytest.approx(alone.model_.r_squared, rel=1e-12)
