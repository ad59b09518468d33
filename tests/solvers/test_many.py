from fractions import Fraction

import numpy as np
import pytest

from lineal.solvers.many import solve_many

NOISE = 2.0**-47


def packed(x, ys, shift):
    """The exact sums of one problem, as an extended row."""
    z = [[Fraction(1), *(Fraction(v) - Fraction(s) for v, s in zip(row, shift, strict=True))] for row in np.c_[x, ys]]
    p = x.shape[1] + 1
    pairs = [(j, i) for j in range(p) for i in range(j + 1)]
    pairs += [(j, i) for j in range(p, len(z[0])) for i in [*range(p), j]]
    sums = [sum(row[j] * row[i] for row in z) for j, i in pairs]
    return [[float(s) for s in sums], [float(s - Fraction(float(s))) for s in sums]]


def solved(problems, extended, intercept=True):
    shifts = np.array([np.r_[x[0], ys[0]] * intercept for x, ys in problems])
    sums = np.stack([packed(*problem, shift) for problem, shift in zip(problems, shifts, strict=True)], axis=1)
    n_obs, noise = np.array([len(x) for x, _ in problems]), np.full(shifts.shape[1] + 1, NOISE)
    options = {"intercept": intercept, "n_responses": problems[0][1].shape[1], "whiten": True}
    return solve_many(sums if extended else sums[0], shifts, n_obs, noise, **options)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("extended", [False, True])
def test_each_problem_gets_its_own_fit(either_mode, extended, intercept):
    rng = np.random.default_rng(0)
    problems = [(rng.normal(size=(12, 2)), rng.normal(size=(12, 2))) for _ in range(67)]
    found = solved(problems, extended, intercept)
    assert found.enough.all() and (found.rank == 2 + intercept).all()
    used = slice(int(not intercept), None)
    for k, (x, ys) in enumerate(problems):
        design = np.c_[np.ones(12), x][:, used]
        coef, rss, *_ = np.linalg.lstsq(design, ys)
        np.testing.assert_allclose(found.coef[:, used, k], coef.T, rtol=1e-10)
        np.testing.assert_allclose(found.rss[:, k], rss, rtol=1e-12)
        np.testing.assert_allclose(found.unit_errors[used, k] ** 2, np.diag(np.linalg.inv(design.T @ design)))
        np.testing.assert_allclose(found.r_squared[:, k], 1 - rss / ((ys - intercept * ys.mean(0)) ** 2).sum(0))
        np.testing.assert_allclose(found.at_shift[:, k], intercept * (design[0] @ coef - ys[0]), atol=1e-13)
        white = np.c_[np.ones(12), x - intercept * x[0]] @ found.whitener[:, used, k]
        np.testing.assert_allclose(white.T @ white, np.eye(2 + intercept), atol=1e-12)


def test_float64_serves_constant_columns_and_leaves_other_aliasing_to_extended_sums(either_mode):
    x, y = np.random.default_rng(1).normal(size=(2, 9, 1))
    problems = [(np.c_[x * 0 + 0.1, x], y), (np.c_[x, 3 * x], y), (np.c_[x, y], x - y), (np.c_[x, y], y * 0 + 0.3)]
    plain, extended = solved(problems, False), solved(problems, True)
    assert plain.enough[0].tolist() == [True, False, False, True]
    assert np.isnan(extended.coef[0]).T.tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0], [0, 0, 0]]
    assert extended.rss[0, 2:].tolist() == [0, 0] and np.isnan(extended.r_squared[0, 3])
    for name in "coef", "unit_errors", "rss", "r_squared", "rank":
        np.testing.assert_allclose(getattr(plain, name)[..., ::3], getattr(extended, name)[..., ::3], rtol=1e-12)
