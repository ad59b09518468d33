"""The one-pass means and variances of sparse columns, against exact arithmetic."""

from fractions import Fraction

import numpy as np
from scipy import sparse

from lineal.moments import Columns, Marginals, Sparse


def test_offsets_constants_and_uneven_weights_lose_no_digits(either_mode):
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((200, 5)), np.exp(3 * rng.standard_normal(200))
    x *= [1, 0, 0, 1, 1]
    x += [1e9, 0.1, 0, 0, 1e9]
    x[:, 3:] *= rng.random((200, 2)) < 0.3
    w[5] = 0.0
    found = Marginals.of_columns(Columns([w], 200), Sparse.of(sparse.csr_array(x), 0, 200), w)
    exact = np.vectorize(Fraction)
    shares = exact(w) / exact(w).sum()
    mean = shares @ exact(x)
    np.testing.assert_allclose(found.mean[1:], mean.astype(float), rtol=1e-14)
    np.testing.assert_allclose(found.variance[1:], (shares @ (exact(x) - mean) ** 2).astype(float), rtol=1e-14)
