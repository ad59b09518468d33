"""Sandwich covariances for many groups, from one more pass over the rows.

Each meat is summed in its own fit's orthonormal basis, and in extended precision, so that large variances do not round
small ones away.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.errors import count
from lineal.inference.covariance import Covariance
from lineal.inference.many import ManyInference, residual_factors_of, residuals_of
from lineal.inference.robust import _CORRECTIONS, _check_same_rows
from lineal.kernels import Floats, Ints, Mask, extend, products
from lineal.kernels.extended import add
from lineal.moments import Block, Labels
from lineal.moments.labels import Levels
from lineal.moments.many import extended_pieces
from lineal.moments.scatter import Packing, apply_factors, scatter_exactly, slide, sum_by_code

_FULL_LEVERAGE = 1 - 1e-10
_TOUCHES = 1e-14
_NOISE = 2.0**-98
"""For each row, the share of the largest variance that the rounding of the scores could give any direction."""
_UNWEIGHTED = np.empty(0)


class Sandwich(NamedTuple):
    """Which robust covariance is wanted."""

    name: str
    clusters: tuple[str, ...] = ()
    lags: int | None = None

    def lags_of(self, n_obs: Ints) -> Ints:
        """Those of each group, for Newey-West."""
        usual = np.minimum((4 * (n_obs / 100) ** (2 / 9)).astype(np.int64), (n_obs - 1).clip(0))
        return usual if self.lags is None else np.full(len(n_obs), self.lags)

    def describe(self, sizes: Sequence[int] = (), lags: int | None = None) -> str:
        """For a summary. One group's has the number of its clusters or lags."""
        if self.name == "cluster":
            counted = [f" ({count(size, 'cluster')})" for size in sizes] or [""] * len(self.clusters)
            named = " and ".join(map(str.__add__, self.clusters, counted))
            return f"clustered by {named}, factor G/(G-1) * (n-1)/(n-k)"
        if self.name == "HAC":
            lags = self.lags if lags is None else lags
            span = "lags by each group's rows" if lags is None else count(lags, "lag")
            return f"Newey-West ({span}, Bartlett weights, no correction)"
        return f"{self.name} ({_CORRECTIONS[self.name]})"


@dataclass(eq=False)
class Meats:
    """What the robust covariance needs of one response in each group. Matrices are extended lower triangles."""

    meat: Floats
    blind: Floats | None
    """The projection on the directions of rows with a leverage of 1, if any group has such a row."""
    sizes: Ints
    """(ways, groups): the number of clusters."""

    def df(self, fits: ManyInference) -> Ints:
        """The degrees of freedom for t and F."""
        return (self.sizes.min(axis=0) - 1).clip(0) if len(self.sizes) else fits.df_resid

    def scales(self, kind: Sandwich, fits: ManyInference, response: int) -> Floats:
        """The factor of each covariance, NaN where it is undefined."""
        n_obs, df = fits.moments.n_obs, np.where(fits.df_resid > 0, fits.df_resid, np.nan)
        scales = {"HC1": n_obs, "cluster": n_obs - 1}.get(kind.name, df) / df
        if kind.name == "HAC":
            scales *= np.where((lags := kind.lags_of(n_obs)) < n_obs, 1 / (lags + 1), np.nan)
        return np.where(self.df(fits) > 0, scales * (fits.estimates.rss[:, response] > 0), np.nan)

    def variances(self, fits: ManyInference, whiteners: Floats, response: int) -> Floats:
        """(groups, p): those of the coefficients, before they are scaled."""
        contrasts = whiteners[0].transpose(0, 2, 1)
        variances, lengths = _quadratic(self.meat, contrasts), (contrasts * contrasts).sum(axis=2)
        noise = lengths * self._least(fits, response, slice(None))[:, None]
        undefined = variances < -noise
        if self.blind is not None:
            undefined |= _quadratic(self.blind, contrasts) > _TOUCHES * lengths
        return np.where(undefined | ~fits.kept, np.nan, np.abs(variances) * (variances > noise))

    def _least(self, fits: ManyInference, response: int, at: slice) -> Floats:
        """The variance below which a direction has none."""
        n_obs = fits.moments.n_obs[at].clip(1)
        top = np.maximum(np.abs(self.meat[0, at]).max(axis=1), fits.estimates.rss[at, response] / n_obs)
        return np.asarray(top * _NOISE * (n_obs if len(self.sizes) else 16))

    def covariance(self, kind: Sandwich, fits: ManyInference, group: int, response: int, kept: Ints) -> Covariance:
        """That of one fit, which estimates these coefficients."""
        cells, rotation = Packing.of(fits.moments.p, 0).place(kept[:, None], kept), None
        meat, blind = self.meat[:, group][:, cells], None
        values, vectors = np.linalg.eigh(meat[0])
        if len(kept) and np.abs(values).min() <= 1e-6 * np.abs(values).max():
            rotation = vectors[:, np.argsort(-np.abs(values))]
            meat = products(products(extend(rotation.T), meat), extend(rotation.T))
        real = np.abs(meat[0]).max(axis=1, initial=0.0) > 0
        if rotation is not None:
            real = np.abs(meat[0].diagonal()) > self._least(fits, response, slice(group, group + 1))
        if self.blind is not None and self.blind[0, group].any():
            values, vectors = np.linalg.eigh(self.blind[0, group][cells])
            blind = vectors.T[values > 0.5] if rotation is None else vectors.T[values > 0.5] @ rotation
        text = kind.describe(self.sizes[:, group].tolist(), int(kind.lags_of(fits.moments.n_obs)[group]))
        scale, df = float(self.scales(kind, fits, response)[group]), int(self.df(fits)[group])
        cleared = meat[0] * np.outer(real, real)
        return Covariance(kind.name, text, df, None if np.isnan(scale) else scale, cleared, blind, rotation)


def _quadratic(matrices: Floats, vectors: Floats) -> Floats:
    """v'Mv for each group's matrix and each of its vectors."""
    (size, p, _), out = vectors.shape, np.empty(vectors.shape[:2])
    cells, step = Packing.of(p, 0).place(np.arange(p)[:, None], np.arange(p)), (1 << 18) // p**2 + 1
    for start in range(0, size, step):
        some = vectors[start : start + step]
        factors, rows = np.zeros((2, len(some), p, p + 1)), some.reshape(-1, p)
        factors[..., 1:] = matrices[:, start : start + step][:, :, cells]
        images = apply_factors(extend(rows), np.repeat(np.arange(len(some)), p), factors)
        out[start : start + step] = (images.T * rows).sum(axis=1).reshape(-1, p)
    return out


def _is_even(gram: Floats) -> bool:
    """Whether no direction is so small beside the others that float64 sums lose its digits."""
    used = np.flatnonzero(gram.diagonal())
    values = np.linalg.eigvalsh(gram[np.ix_(used, used)])
    return bool(values.min(initial=np.inf) > 1e-3 * values.max(initial=0.0))


def whiteners_of(fits: ManyInference) -> Floats:
    """(2, groups, p, p): the combination of [1, X] that gives each coordinate, zero for an aliased column."""
    return np.asarray(fits.factors(np.arange(len(fits.kept))).basis * fits.kept[:, :, None])


class _OuterProducts:
    """Sums the outer products of one response's scores, which come in the order of the rows."""

    def __init__(self, kind: Sandwich, n_obs: Ints, p: int) -> None:
        self._kind, self._p, self._groups = kind, p, np.arange(len(n_obs))
        self._found = Meats(self._zeros(), None, np.zeros((len(kind.clusters), len(n_obs)), np.int64))
        self._cells: list[tuple[Sequence[Labels], Floats]] = []
        if kind.name == "HAC":
            lags = kind.lags_of(n_obs)
            self._starts = np.append(0, np.cumsum(np.where(lags < n_obs, lags, 0) + 1))
            self._seen, self._totals = np.zeros(len(n_obs), np.int64), np.zeros((self._starts[-1], p))

    def _zeros(self) -> Floats:
        return np.zeros((2, len(self._groups), self._p * (self._p + 1) // 2))

    def _add_squares(self, total: Floats, rows: Floats, codes: Ints, weights: Floats = _UNWEIGHTED) -> None:
        (left, right, *_), shifts = Packing.of(self._p, 0), np.zeros((len(self._groups), self._p))
        if len(self._groups) == 1 and not len(weights) and _is_even(gram := rows.T @ rows):
            total[:, 0] = add(tuple(total[:, 0]), (gram[left, right], 0.0))
            return
        scatter_exactly(left + 1, right + 1, extend(rows), weights, codes, shifts, (total[0], total[1]))

    def add(self, scores: Floats, codes: Ints, clusters: Sequence[Labels]) -> None:
        if clusters:
            self._cells.append(([Labels(self._groups, codes), *clusters], extend(scores)))
            if sum(one.shape[1] for _, one in self._cells[1:]) > 2 * self._cells[0][1].shape[1]:
                self._cells = [self._pooled(range(len(clusters)))]
            return
        if self._kind.name == "HAC":
            slide(scores, codes, self._starts, self._seen, self._totals)
        self._add_squares(self._found.meat, scores, codes)

    def add_blind(self, white: Floats, codes: Ints) -> None:
        self._found.blind = self._zeros() if self._found.blind is None else self._found.blind
        self._add_squares(self._found.blind, white / np.linalg.norm(white, axis=1, keepdims=True), codes)

    def _pooled(self, ways: Sequence[int]) -> tuple[Sequence[Labels], Floats]:
        """The sums of the scores in each cluster of each group."""
        ids = [Labels.joined([one[k] for one, _ in self._cells]) for k in (0, *(way + 1 for way in ways))]
        cells, codes = Levels.of(ids)
        sums = np.concatenate([one for _, one in self._cells], axis=1)
        return cells.columns, np.array(sum_by_code((sums[0], sums[1]), codes)[1])

    def finish(self) -> Meats:
        found, n_ways = self._found, len(self._kind.clusters)
        if self._kind.name == "HAC":
            lengths = np.diff(self._starts)
            codes, last = np.repeat(self._groups, lengths), self._starts[:-1] + (self._seen - 1) % lengths
            self._add_squares(found.meat, self._totals[last[codes]] - self._totals, codes)
        for ways in ([[0]] if n_ways == 1 else [[0], [1], [0, 1]]) if self._cells else ():
            (groups, *_), sums = self._pooled(ways)
            sizes = np.bincount(groups.codes, minlength=len(self._groups))
            factors = sizes / (sizes - 1).clip(1) * (1 if len(ways) == 1 else -1)
            self._add_squares(found.meat, sums[0], groups.codes, factors[groups.codes])
            if len(ways) == 1:
                found.sizes[ways[0]] = sizes
        return found


class MeatSums:
    """The pass over the rows, for responses that share them."""

    def __init__(self, kind: Sandwich, fits: ManyInference) -> None:
        self._power, self._fits, self._n_obs = {"HC2": 1, "HC3": 2}.get(kind.name, 0), fits, 0
        self._whiteners, moments = whiteners_of(fits), fits.moments
        self._scores = [_OuterProducts(kind, moments.n_obs, moments.p) for _ in range(moments.n_responses)]
        self._residuals = residual_factors_of(fits.lines)

    def add(self, block: Block, codes: Ints, clusters: Sequence[Labels]) -> None:
        """Add rows of these groups and clusters."""
        self._n_obs += block.height
        for rows, values in extended_pieces(block):
            own, weights = codes[rows], 1.0 if block.weights is None else block.weights[rows]
            white, ids = (
                np.ascontiguousarray(apply_factors(values, own, self._whiteners).T),
                [one.take(rows) for one in clusters],
            )
            full: Mask = np.zeros(0, bool)
            if self._power:
                leverage = np.einsum("ij,ij->i", white, white) * weights
                full = leverage > _FULL_LEVERAGE
                weights = weights * ~full / np.where(full, 1.0, 1.0 - leverage) ** (self._power / 2)
            for scores, residuals in zip(self._scores, residuals_of(values, own, self._residuals), strict=True):
                scores.add(white * (residuals * weights)[:, None], own, ids)
                if full.any():
                    scores.add_blind(white[full], own[full])

    def finish(self) -> list[Meats]:
        """Those of each response."""
        _check_same_rows(self._n_obs, int(self._fits.moments.n_obs.sum()))
        return [scores.finish() for scores in self._scores]
