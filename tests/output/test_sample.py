import functools
import operator

import numpy as np
import pytest
from scipy import stats

from lineal.output.plots.sample import SAMPLE_ROWS, PlotSample, Ranks

VALUES = np.random.default_rng(0).standard_t(3, 100_000)


def sample(chunk):
    rows = np.arange(len(VALUES))
    columns = {"v": VALUES, "tied": np.round(VALUES / 50), "absent": VALUES * np.nan}
    parts = (
        PlotSample.of(rows[k : k + chunk], {name: v[k : k + chunk] for name, v in columns.items()})
        for k in rows[::chunk]
    )
    return functools.reduce(operator.add, parts)


@pytest.mark.parametrize("chunk", [900, 33_333])
def test_the_sample_does_not_depend_on_the_chunks(chunk):
    assert sample(chunk).positions.tolist() == sample(len(VALUES)).positions.tolist()


def test_the_sample_is_small_uniform_and_keeps_the_extremes():
    found, order = sample(7000), np.argsort(VALUES)
    assert found.n_obs == len(VALUES)
    assert (
        found.uniform.sum() == SAMPLE_ROWS < len(found.positions) < SAMPLE_ROWS + 2 * 2 * 2 * 15 + 1
    )  # Columns, ends and thinnings.
    assert {*order[:15], *order[-15:]} <= set(found.positions)
    chosen = found.positions[found.uniform]
    assert stats.kstest(chosen / len(VALUES), "uniform").pvalue > 0.001
    assert all(stats.chisquare(np.bincount(chosen % period)).pvalue > 0.001 for period in (2, 7, 24, 89))


def test_every_point_of_the_quantile_plot_is_an_order_statistic_at_its_own_place():
    x, y = functools.reduce(operator.add, map(Ranks.of, np.array_split(VALUES, 7))).against_normal()
    ranks = np.round(stats.norm.cdf(x) * len(VALUES) + 0.5).astype(int)
    assert ranks[:3].tolist() == [1, 2, 3]
    assert ranks[-2:].tolist() == [len(VALUES) - 1, len(VALUES)]
    np.testing.assert_allclose(y, np.sort(VALUES)[ranks - 1], rtol=5e-4)
