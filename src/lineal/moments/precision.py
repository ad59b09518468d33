"""When plain float64 is enough.

A column's exposure is the sum of squares that cancels in its residual on the earlier columns, over that residual's.
It is the factor by which relative errors in the cross-products grow in the fit.
"""

from __future__ import annotations

import numpy as np

from lineal.moments.extended import Floats


def exposure_limits(size: int) -> Floats:
    """The largest exposure that float64 may serve, for each column of [1, X, y].

    Exposure sums over the columns, whose errors are independent, so the limit grows with their number. The
    response's is looser, as it touches only sigma.
    """
    limits = np.full(size, 50.0 * size)
    limits[-1] *= 20.0
    return limits


def is_well_conditioned(gram: Floats) -> bool:
    """Whether these rounded cross-products of [1, X, y] are accurate in every direction.

    If so they stay accurate whatever rows are added, so a block of a stream can judge for itself.
    """
    varies = np.flatnonzero(np.diag(gram) > 0)
    lengths = np.sqrt(np.diag(gram)[varies])
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(gram[np.ix_(varies, varies)] / lengths / lengths[:, None]))
    except np.linalg.LinAlgError:
        return False
    return bool((np.einsum("ij,ij->i", inverse, inverse) <= exposure_limits(len(gram))[varies]).all())
