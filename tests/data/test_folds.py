import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lineal.data import folds, open_rows
from lineal.sources import ReadOptions


def dealt(deal, n, count, seed, chunk_rows=None, groups=None):
    rows = open_rows(np.zeros(n), np.zeros(n), ReadOptions(chunk_rows=chunk_rows), cluster=groups)
    return np.concatenate(list(rows.map(deal(rows, count, seed).assign)))


@given(st.integers(2, 300), st.integers(2, 12), st.integers(0, 2**62), st.integers(1, 50))
def test_folds_are_balanced_whatever_the_chunks(n, count, seed, chunk_rows):
    labels = dealt(folds.by_row, n, count, seed)
    np.testing.assert_array_equal(dealt(folds.by_row, n, count, seed, chunk_rows), labels)
    assert np.ptp(np.bincount(labels, minlength=min(n, count))) <= 1


def test_folds_follow_the_seed_and_no_period():
    labels = dealt(folds.by_row, 20_000, 10, 0)
    assert 0.05 < (labels == dealt(folds.by_row, 20_000, 10, 1)).mean() < 0.15
    assert all(len(set(labels[::period])) == 10 for period in (2, 10, 20, 100))


@given(st.integers(2, 30), st.integers(2, 12), st.integers(1, 50))
def test_groups_stay_whole_and_fill_every_fold(n_groups, count, chunk_rows):
    groups = np.append(np.arange(n_groups), np.random.default_rng(0).integers(0, n_groups, 200))
    labels = dealt(folds.by_group, len(groups), count, 0, None, groups)
    np.testing.assert_array_equal(dealt(folds.by_group, len(groups), count, 0, chunk_rows, groups), labels)
    assert len(set(zip(groups, labels, strict=True))) == n_groups
    assert len(set(labels)) == min(count, n_groups)
    assert np.ptp(np.bincount(labels)) <= np.bincount(groups).max()
