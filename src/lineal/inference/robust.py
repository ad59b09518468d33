"""Sandwich covariances, each from one more pass over the rows."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lineal.errors import DataError, LinealError, count, quote
from lineal.inference.clusters import ClusterSums
from lineal.inference.covariance import Covariance
from lineal.inference.fit import Inference
from lineal.inference.goodness import residual_factors
from lineal.inference.whitening import Whitening
from lineal.kernels import Floats, add_pairs
from lineal.moments import Block, BlockSource, Moments, Precision
from lineal.options import check_choice

FULL_LEVERAGE = 1 - 1e-10
_NAMES = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster")
_SPELLINGS = {name.lower(): name for name in _NAMES} | {"newey-west": "HAC", "newey_west": "HAC", "nw": "HAC"}
_CORRECTIONS = {
    "HC0": "no correction",
    "HC1": "factor n/(n-k)",
    "HC2": "factor 1/(1-h)",
    "HC3": "factor 1/(1-h)^2",
}


def choose(cov: str | None, clusters: tuple[str, ...], lags: int | None) -> str:
    """The name of the covariance that these arguments ask for."""
    name = _SPELLINGS.get(str(cov).lower(), cov) if cov is not None else "cluster" if clusters else "classical"
    check_choice("cov", name, _NAMES)
    if clusters and name not in ("cluster", "HC1"):
        raise LinealError(f"Clustered errors have their own correction, so `cov` cannot be {quote(cov)}. Leave it out.")
    if len(clusters) > 2 or (name == "cluster" and not clusters):
        raise LinealError("Clustered errors need one or two columns in `cluster`.")
    if lags is not None and not (name == "HAC" and isinstance(lags, numbers.Integral) and lags >= 0):
        raise LinealError("`lags` must be a whole number from 0 up, and goes with the Newey-West `cov`, `HAC`.")
    return "cluster" if clusters else str(name)


@dataclass
class _Scores:
    """What a worker needs to find each row's score, w e q."""

    whitening: Whitening
    residual: Floats
    precision: Precision

    def scale(self, block: Block) -> Floats:
        residuals: Floats = block.combine(self.residual)[0]
        return residuals if block.weights is None else residuals * block.weights


def sandwich(name: str, fit: Inference, rows: BlockSource, clusters: Sequence[str], lags: int | None) -> Covariance:
    """The robust covariance called `name`. `clusters` names the blocks' ids."""
    precision: Precision = "extended" if fit.moments.precise or fit.whitening.delicate else "plain"
    scores = _Scores(fit.whitening, residual_factors(fit.solution.line), precision)
    if name == "cluster":
        covariance = _clustered(rows, clusters, scores, fit.n_obs, fit.df_resid)
    elif name == "HAC":
        covariance = _newey_west(rows, scores, fit.n_obs, fit.df_resid, lags)
    else:
        covariance = _white(name, rows, scores, fit.n_obs, fit.df_resid)
    return covariance if fit.solution.rss else replace(covariance, scale=0.0 if fit.df_resid else None)


def _check_same_rows(found: int, n_obs: int) -> None:
    if found != n_obs:
        raise DataError(f"The data gave {n_obs:,} usable rows and then {found:,}. It must not change during a fit.")


def _white(name: str, rows: BlockSource, scores: _Scores, n_obs: int, df_resid: int) -> Covariance:
    power = {"HC2": 1, "HC3": 2}.get(name, 0)
    total = rows.map_merge(partial(_squared_scores, scores, power), add_pairs, unscreened=True)
    assert total is not None
    _check_same_rows(total[0].n_obs, n_obs)
    scale = n_obs / max(df_resid, 1) if name == "HC1" else 1.0
    blind = np.vstack(total[1]) if total[1] else None
    return Covariance(name, f"{name} ({_CORRECTIONS[name]})", df_resid, scale, scores.whitening.cross(total[0]), blind)


def _squared_scores(scores: _Scores, power: int, block: Block) -> tuple[Moments, list[Floats]]:
    """The moments under the weights (w e)^2 / (1 - h)^power, and the direction of each row with h = 1."""
    weights, blind = scores.scale(block), []
    weights *= weights
    if power:
        leverage = scores.whitening.lengths(block) * (1.0 if block.weights is None else block.weights)
        if len(full := np.flatnonzero(leverage > FULL_LEVERAGE)):
            pieces = scores.whitening.pieces(block.take(full))
            blind = [white / np.linalg.norm(white, axis=1, keepdims=True) for _, white in pieces]
            weights[full] = leverage[full] = 0.0
        weights /= (1.0 - leverage) ** power
    return block.moments(scores.precision, weights), blind


def _clustered(rows: BlockSource, clusters: Sequence[str], scores: _Scores, n_obs: int, df_resid: int) -> Covariance:
    """One-way, or two-way as the two one-way sums less that of their intersection (Cameron, Gelbach, Miller 2011)."""
    sums = rows.map_merge(lambda block: ClusterSums.of(block, scores.whitening, scores.scale(block)), unscreened=True)
    assert sums is not None
    _check_same_rows(sums.n_obs, n_obs)
    ways = [sums.by(k) for k in range(len(clusters))]
    for name, way in zip(clusters, ways, strict=True):
        if len(way) < 2:
            raise DataError(
                f"{quote(name)} puts every usable row in one cluster, and clustered errors need at least two. "
                "Use another column, or `HC1` errors."
            )
    signed = [(1, way) for way in ways] + ([(-1, sums.by(None))] if len(ways) == 2 else [])
    meat = np.sum([sign * len(way) / (len(way) - 1) * (way.T @ way) for sign, way in signed], axis=0)
    named = " and ".join(f"{name} ({count(len(way), 'cluster')})" for name, way in zip(clusters, ways, strict=True))
    description = f"clustered by {named}, factor G/(G-1) * (n-1)/(n-k)"
    return Covariance("cluster", description, min(map(len, ways)) - 1, (n_obs - 1) / max(df_resid, 1), meat)


def _newey_west(rows: BlockSource, scores: _Scores, n_obs: int, df_resid: int, lags: int | None) -> Covariance:
    """Bartlett weights, as the outer products of moving sums of L + 1 scores, so the cost does not grow with L."""
    lags = min(int(4 * (n_obs / 100) ** (2 / 9)), n_obs - 1) if lags is None else int(lags)
    if lags >= n_obs:
        raise DataError(f"`lags` is {lags:,}, but there are only {count(n_obs, 'usable row')}. Use fewer lags.")
    rank, found = scores.whitening.rank, 0
    meat, recent = np.zeros((rank, rank)), np.zeros((lags + 1, rank))  # The last L + 1 running totals.
    for block, scale in rows.map(lambda block: (block, scores.scale(block)), unscreened=True):
        found += block.height
        for at, white in scores.whitening.pieces(block):
            totals = np.vstack([recent, recent[-1] + np.cumsum(white * scale[at, None], axis=0)])
            windows, recent = totals[lags + 1 :] - totals[: len(white)], totals[len(white) :]
            meat += windows.T @ windows
    _check_same_rows(found, n_obs)
    windows = recent[-1] - recent
    description = f"Newey-West ({count(lags, 'lag')}, Bartlett weights, no correction)"
    return Covariance("HAC", description, df_resid, 1 / (lags + 1), meat + windows.T @ windows)
