"""Make float64 sums serve where the only trouble is that some columns depend on others.

Such sums cannot tell a dependent column from a nearly dependent one. One more pass takes its residual on the other
columns in extended precision, and sums only that against them. The column is then rebuilt from the residual.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from lineal.kernels import Floats, Ints, extend, products
from lineal.kernels.extended import add
from lineal.moments.block import Block, BlockSource
from lineal.moments.combine import combine
from lineal.moments.moments import Moments, NotFiniteError
from lineal.moments.plain import add_plain, is_well_conditioned
from lineal.moments.statistics import PrecisionError, Statistics

_RIDGE, _SUSPECT = 1e-13, 1e-6
"""What keeps a singular correlation matrix positive, and the pivot below which a column may be dependent."""
_NEGLIGIBLE = 1e-12
"""A term this small beside the column is left in the residual, which saves multiplying by it."""
_PIECE_CELLS = 1 << 18


def with_dependencies_checked(statistics: Statistics, rows: BlockSource) -> Statistics:
    """Plain statistics of these rows as precise ones, or else a `PrecisionError`.

    Each predictor must be either well-conditioned, or a combination of those that are, to within its noise.
    """
    moments = statistics.moments
    gram, lengths = moments.gram[0], np.sqrt(np.abs(moments.gram[0].diagonal()))
    suspects, kept = _suspects(gram, lengths, statistics.width)
    if not len(suspects) or not is_well_conditioned(np.delete(np.delete(gram, suspects, 0), suspects, 1)):
        raise PrecisionError
    cross = gram[np.ix_(suspects, kept)] / lengths[kept]
    correlation = gram[np.ix_(kept, kept)] / lengths[kept] / lengths[kept, None]
    shares, pivots = _regress(correlation, cross, lengths[suspects] ** 2)
    own, slopes = np.zeros((2, len(suspects), len(gram)))
    own[np.arange(len(suspects)), suspects] = 1.0
    slopes[:, kept] = shares * (np.abs(shares) > _NEGLIGIBLE * lengths[suspects, None]) / lengths[kept]
    noise = statistics.noise * np.append(0.0, np.hypot(lengths[1:], lengths[0] * moments.shift))
    floors = (((own - slopes) * noise) ** 2).sum(axis=1)
    if (pivots > floors + _RIDGE * (shares**2).sum(axis=1)).any():
        raise PrecisionError
    factors = extend(own - slopes)
    factors[:, :, :1] = products(factors, extend(np.append(1.0, -moments.shift)[None]))
    work = partial(_residual_sums, tuple(statistics.columns), factors, moments.shift)
    sums = rows.map_merge(work, _add, unscreened=True)
    assert sums is not None
    _, pivots = _regress(correlation, sums[0][:, kept] / lengths[kept], sums[0, :, len(gram) :].diagonal())
    if not (pivots <= floors).all():
        raise PrecisionError
    return statistics.pooled(_rebuilt(moments, suspects, extend(own + slopes), sums))


def _regress(correlation: Floats, cross: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """The coefficients of some columns on those of unit length, and the sums of squares that are left."""
    shares = np.asarray(np.linalg.solve(correlation, cross.T).T, np.float64)
    return shares, squares - (shares * cross).sum(axis=1)


def _suspects(gram: Floats, lengths: Floats, width: int) -> tuple[Ints, Ints]:
    """The places in [1, X] of the columns that seem to depend on earlier ones, and of the others that vary."""
    varies = np.flatnonzero(lengths[: width + 1] > 0)
    correlation = gram[np.ix_(varies, varies)] / lengths[varies] / lengths[varies, None]
    try:
        pivots = np.linalg.cholesky(correlation + _RIDGE * np.eye(len(varies))).diagonal() ** 2
    except np.linalg.LinAlgError:
        raise PrecisionError from None
    return varies[pivots < _SUSPECT], varies[pivots >= _SUSPECT]


def _residual_sums(columns: tuple[object, ...], factors: Floats, shift: Floats, block: Block) -> Floats:
    """For each residual, its weighted products with [1, Z - shift] and with the residuals up to it."""
    if block.sparse or block.places is not None or tuple(block.columns) != columns:
        raise PrecisionError
    _, count, size = factors.shape
    total, used = np.zeros((2, count, size + count)), np.flatnonzero(factors[0, :, 1:].any(axis=0))
    for _, piece in block.split(max(_PIECE_CELLS // count, 4096)) if block.height else ():
        residuals = combine(piece.dense.select(used), None, factors[:, :, np.append(0, used + 1)])
        sums = np.zeros(total.shape)
        both = piece.dense.beside(list(_where_they_lie(residuals, piece.dense.rows)))
        weights = np.empty(0) if piece.weights is None else np.require(piece.weights, np.float64, ["C", "W"])
        add_plain(both, weights, np.append(shift, np.zeros(count)), sums, blas=False)
        total = _add(total, sums)
    if not np.isfinite(total).all():
        raise NotFiniteError
    return total


def _add(a: Floats, b: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.array(add((a[0], a[1]), (b[0], b[1])))


def _where_they_lie(values: Floats, rows: Ints) -> Floats:
    """Values for some chosen rows, each at its row's number."""
    if not len(rows):
        return values
    out = np.empty((len(values), rows.max() + 1))
    out[:, rows] = values
    return out


def _rebuilt(moments: Moments, suspects: Ints, back: Floats, sums: Floats) -> Moments:
    """Put the residuals' sums in the suspects' places, and then add back the combinations that were taken off."""
    gram, size = moments.gram.copy(), moments.width + 1
    rows, corner = sums[:, :, :size], np.tril(sums[:, :, size:])
    rows[:, :, suspects] = corner + np.tril(corner, -1).transpose(0, 2, 1)
    gram[:, suspects], gram[:, :, suspects] = rows, rows.transpose(0, 2, 1)
    rows = products(back, gram)
    rows[:, :, suspects] = products(rows, back)
    gram[:, suspects], gram[:, :, suspects] = rows, rows.transpose(0, 2, 1)
    return replace(moments, gram=gram, precise=True)
