import numpy as np

from lineal.inference.tests import t_two_sided, t_two_sided_by_row


def test_p_values_from_a_table_equal_those_computed_singly():
    rng = np.random.default_rng(0)
    df = rng.permutation(np.append(np.repeat([0, 1, 2, 26, 1500, 10**9], 2100), np.arange(3, 90)))
    t = rng.normal(size=(len(df), 4)) * 10 ** rng.uniform(-3, [0, 1, 2, 12], (len(df), 4))
    t[:60] = 0.0, np.nan, np.inf, -1e200
    found = t_two_sided_by_row(t, df)
    cauchy = np.arctan2(1, np.abs(t)) * 2 / np.pi  # For one degree of freedom SciPy loses digits near zero.
    expected = np.where(df[:, None] == 1, cauchy, t_two_sided(t, df[:, None]))
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-199)
    assert np.nanmax(found) == 1
