import functools
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from lineal.kernels import compiling, extend, products
from lineal.moments import Columns, Moments, NotFiniteError, Sparse, plain
from lineal.moments.combine import combine
from support import rational


@pytest.fixture(autouse=True)
def small_blocks_keep_their_precision(monkeypatch):
    monkeypatch.setattr("lineal.moments.moments._EXTENDED_WORK", 0)


def moments_of(z, weights=None, precision="extended"):
    return Moments.of(Columns([z], len(z)), None, weights, precision)


def relative_error(moments, z, weights):
    """The worst error of the cross-products against exact arithmetic, relative to the columns' lengths."""
    centred = np.column_stack([rational(np.ones(len(z))), rational(z) - rational(moments.shift)])
    exact = (centred.T * rational(weights)) @ centred
    error = (rational(moments.gram[0]) + rational(moments.gram[1]) - exact).astype(float)
    lengths = np.sqrt(np.diag(exact).astype(float))
    return np.abs(error / np.outer(lengths, lengths)).max()


@pytest.mark.parametrize("weighted", [False, True])
def test_extended_sums_have_thirty_digits(either_mode, weighted):
    rng = np.random.default_rng(0)
    z, weights = (
        rng.normal(size=(600, 3)) * [1e-9, 1, 1e6] + [0, 1e9, 3],
        rng.uniform(0.1, 9, 600) ** weighted,
    )
    assert relative_error(moments_of(z, weights if weighted else None), z, weights) < 2e-30


@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 11, 13])
@pytest.mark.parametrize("blas", [False, True])
def test_plain_sums_are_right_to_rounding_at_every_tile_edge(width, blas, monkeypatch):
    monkeypatch.setattr(plain, "BLAS_WIDTH", 0 if blas else 99)
    rng = np.random.default_rng(width)
    z, weights = rng.normal(1e6, 1, (300, width)), rng.uniform(1, 2, 300)
    assert relative_error(moments_of(z, weights, precision="plain"), z, weights) < 2e-15


@pytest.mark.parametrize(("closeness", "extended"), [(1, False), (1e-4, True), (0, True)])
def test_a_block_of_a_stream_judges_its_own_conditioning(closeness, extended):
    z = np.random.default_rng(0).normal(size=(300, 3))
    z[:, 1] = z[:, 0] + closeness * z[:, 1]
    assert (relative_error(moments_of(z, precision="checked"), z, np.ones(300)) < 1e-29) == extended


def test_a_misleading_first_guess_of_the_mean_costs_no_digits():
    z, weights = np.random.default_rng(0).normal(size=(320, 2)), np.ones(320)
    z[10::20], weights[10::20] = 1e8, 1e-30
    assert relative_error(moments_of(z, weights, precision="plain"), z, weights) < 1e-14


def test_sparse_columns_equal_their_dense_form(either_mode):
    rng = np.random.default_rng(1)
    dense, matrix, weights = (
        rng.normal(size=(90, 2)),
        sparse.random_array((90, 4), density=0.4, rng=1).tocsr(),
        rng.random(90),
    )
    moments = Moments.of(Columns([dense], 90), Sparse.of(matrix, 0, 90), weights)
    assert relative_error(moments, np.hstack([dense, matrix.toarray()]), weights) < 2e-30


@given(st.lists(st.integers(0, 80), max_size=6), st.randoms(), st.sampled_from([0, 1e3, 1e12]))
def test_any_split_merged_in_any_order_equals_the_whole(cuts, random, offset):
    z = np.random.default_rng(2).normal(offset, 1, (80, 3))
    parts = [moments_of(part) for part in np.split(z, sorted(cuts))]
    random.shuffle(parts)
    merged = functools.reduce(operator.add, parts)
    assert merged.n_obs == 80
    assert relative_error(merged, z, np.ones(80)) < 1e-29


def test_merging_changes_neither_operand():
    a, b = moments_of(np.array([[1.0], [2.0]])), moments_of(np.array([[7.0]]))
    before = a.gram.copy(), b.gram.copy()
    assert (a + b).mean == pytest.approx(10 / 3)
    np.testing.assert_array_equal(before, (a.gram, b.gram))


@pytest.mark.parametrize("precision", ["plain", "checked", "extended"])
def test_every_memory_layout_gives_the_same_sums(precision):
    z = np.random.default_rng(3).integers(-99, 99, (700, 4)).astype(float)
    wanted = moments_of(z, precision=precision).gram
    views = [
        np.asfortranarray(z),
        z.astype("f4"),
        np.asfortranarray(z, "f4"),
        z.astype("i2"),
        z.astype(">f8"),
    ]
    views += [z[::-1, ::-1].copy()[::-1, ::-1], np.repeat(z, 2, axis=0)[::2]]
    for view in views:
        np.testing.assert_array_equal(moments_of(view, precision=precision).gram, wanted)
    gathered = Columns([np.repeat(z, 2, axis=0)], 1400).take(np.arange(0, 1400, 2))
    np.testing.assert_array_equal(Moments.of(gathered, precision=precision).gram, wanted)


@pytest.mark.parametrize("precision", ["plain", "checked", "extended"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_values_that_are_not_finite_show_in_the_sums(precision, value):
    z = np.ones((500, 2))
    z[333, 1] = value
    with pytest.raises(NotFiniteError):
        moments_of(z, precision=precision)


def test_combinations_are_correctly_rounded_and_the_same_in_both_modes(monkeypatch):
    x = np.random.default_rng(4).normal(1e8, 1, (300, 2))
    factors = np.array([[0.1, 1 / 3, -1 / 3]])
    wanted = (rational(factors) @ rational(np.column_stack([np.ones(300), x])).T).astype(float)
    for mode in ("interpreted", "compiled"):
        monkeypatch.setattr(compiling, "MODE", mode)
        np.testing.assert_array_equal(combine(Columns([x], 300), None, extend(factors)), wanted)


@pytest.mark.parametrize(("width", "dtype"), [(1, "f8"), (8, "f4"), (19, "f8"), (19, "f4")])
def test_a_row_combines_to_the_same_bits_alone_in_any_layout_and_in_both_modes(width, dtype, monkeypatch):
    rng = np.random.default_rng(width)
    x, factors = rng.normal(1e3, 1, (531, width)).astype(dtype), extend(rng.normal(size=(2, width + 1)))
    factors[1], factors[:, :, 3::4] = factors[0] * 1e-17, 0.0
    rows = rational(np.column_stack([np.ones(531), x]))
    wanted = ((rational(factors[0]) + rational(factors[1])) @ rows.T).astype(float)
    for mode in ("interpreted", "compiled"):
        monkeypatch.setattr(compiling, "MODE", mode)
        for view in x, np.asfortranarray(x), x[:1]:
            np.testing.assert_array_equal(combine(Columns([view], len(view)), None, factors), wanted[:, : len(view)])


def test_a_gap_shows_in_a_combination_even_under_a_factor_of_zero(either_mode):
    x = np.ones((300, 3))
    x[299, 1] = np.nan
    with pytest.raises(NotFiniteError):
        combine(Columns([x], 300), None, extend(np.array([[1.0, 1.0, 0.0, 1.0]])))


@pytest.mark.parametrize("width", [94, 95, 96, 97, 200])
def test_wide_plain_sums_are_right_across_panels(width):
    z = np.random.default_rng(width).normal(size=(523, width))
    np.testing.assert_allclose(moments_of(z, precision="plain").cross, np.cov(z.T) * 522, rtol=1e-14, atol=1e-12)


def test_sparse_entries_may_be_out_of_order_or_repeated(either_mode):
    rng = np.random.default_rng(5)
    matrix = sparse.csr_array((rng.integers(-9, 9, 200) / 4, rng.integers(0, 4, 200), np.arange(0, 201, 5)))
    dense = rng.normal(size=(40, 1))
    moments = Moments.of(Columns([dense], 40), Sparse.of(matrix, 0, 40))
    assert relative_error(moments, np.hstack([dense, matrix.toarray()]), np.ones(40)) < 2e-30


def test_extended_products_survive_cancellation(either_mode):
    a, b = np.array([[1e16, 3.0, -1e16]]), np.array([[1.1, 1.0, 1.1]])
    assert products(extend(a), extend(b))[0, 0, 0] == pytest.approx(3.0, rel=1e-14)
