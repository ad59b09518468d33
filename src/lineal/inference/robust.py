"""Sandwich covariances, each from one more pass over the rows."""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lineal.errors import DataError, LinealError, count, listing, quote
from lineal.inference.clusters import ClusterSums, sum_by_cluster
from lineal.inference.covariance import Covariance
from lineal.inference.fit import Inference
from lineal.inference.whitening import Whitening
from lineal.kernels import Floats, Ints, add_pairs, extend, products
from lineal.moments import Block, BlockSource, Precision
from lineal.moments.labels import Ids
from lineal.options import check_choice

_NAMES = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC", "DK", "cluster")
_SPELLINGS = {name.lower(): name for name in _NAMES} | {"newey-west": "HAC", "newey_west": "HAC", "nw": "HAC"}
_SPELLINGS |= {"driscoll-kraay": "DK", "driscoll_kraay": "DK"}
_NUMBER = r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?(e-?[0-9]+)?"
"""One as it is printed, which `03.2001` and `2020.10` are not."""
_CORRECTIONS = {
    "HC0": "no correction",
    "HC1": "factor n/(n-k)",
    "HC2": "factor 1/(1-h)",
    "HC3": "factor 1/(1-h)^2",
}
LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}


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


def choose(cov: str | None, ids: tuple[str, ...], lags: int | None, has_time: bool = False) -> str:
    """The name of the covariance that these arguments ask for. `ids` are the clusters, and then any periods."""
    clusters = ids[: len(ids) - has_time]
    name = _SPELLINGS.get(str(cov).lower(), cov) if cov is not None else "cluster" if clusters else "classical"
    check_choice("cov", name, _NAMES)
    if has_time and len(ids) > 1:
        raise LinealError("Driscoll-Kraay errors take one column in `time`, and no `cluster`.")
    if has_time != (name == "DK"):
        raise LinealError("Driscoll-Kraay errors need both `cov`, set to `DK`, and `time`, the column of periods.")
    if clusters and name not in ("cluster", "HC1"):
        raise LinealError(f"Clustered errors have their own correction, so `cov` cannot be {quote(cov)}. Leave it out.")
    if len(clusters) > 2 or (name == "cluster" and not clusters):
        raise LinealError("Clustered errors need one or two columns in `cluster`.")
    if lags is not None and not (name in ("HAC", "DK") and isinstance(lags, numbers.Integral) and lags >= 0):
        raise LinealError("`lags` must be a whole number from 0 up, and goes with the `cov` `HAC` or `DK`.")
    return "cluster" if clusters else str(name)


@dataclass
class _Scores:
    """What a worker needs to find each row's score, w e q."""

    whitening: Whitening
    residual: Floats
    precision: Precision | None
    """That of the sums of squared scores; None to whiten each row first, which keeps small coordinates exact."""
    full_leverage: float

    def scale(self, block: Block) -> Floats:
        residuals: Floats = block.combine(self.residual)[0]
        return residuals if block.weights is None else residuals * block.weights


def sandwich(name: str, fit: Inference, rows: BlockSource, clusters: Sequence[str], lags: int | None) -> Covariance:
    """The robust covariance called `name`. `clusters` names the blocks' ids."""

    def estimate(whitening: Whitening, precision: Precision | None, name: str = name) -> Covariance:
        scores = _Scores(whitening, fit.residual, precision, fit.full_leverage)
        if name == "cluster":
            return _clustered(rows, clusters, scores, fit.n_obs, fit.df_clustered)
        if name == "DK":
            return _driscoll_kraay(rows, clusters[0], scores, fit.n_obs, fit.df_resid, lags)
        if name == "HAC":
            return _newey_west(rows, scores, fit.n_obs, fit.df_resid, lags)
        return _white(name, rows, scores, fit.n_obs, fit.df_resid)

    found = estimate(fit.whitening, "extended" if fit.moments.precise or fit.whitening.delicate else "plain")
    if not fit.solution.rss:
        return replace(found, scale=0.0 if fit.df_resid else None)
    found = _resolve(found, fit, partial(estimate, precision=None, name="HC0" if name in _CORRECTIONS else name))
    if found.rotation is None:
        return found
    return replace(estimate(replace(fit, robust=found).whitening, None), rotation=found.rotation)


def _resolve(found: Covariance, fit: Inference, estimate: Callable[[Whitening], Covariance]) -> Covariance:
    """Settle the directions whose variance the meat's rounding hides, by a pass along one mixture of them.

    Mostly they have none, as with few clusters, and the meat is cleared of their noise. Otherwise, as where one group's
    residuals dwarf another's, the result has the rotation in which to sum again.
    """
    meat, rank = found.meat, fit.solution.rank
    assert meat is not None
    top = max(np.abs(meat).max(initial=0.0), fit.solution.rss / fit.n_obs)
    least = top * (1e-6 if rank <= 300 else 1e-10)  # Among many, some are small by chance, and turning them is slow.
    with suppress(np.linalg.LinAlgError):
        np.linalg.cholesky(meat - least * np.eye(rank))
        return found
    values, vectors = np.linalg.eigh(meat)
    if (strong := np.abs(values) > least).all():
        return found
    mixture = vectors[:, ~strong] @ np.random.default_rng(0).uniform(1, 2, rank - strong.sum())
    factors = products(extend(mixture[None] / np.linalg.norm(mixture)), fit.whitener)
    hidden = estimate(fit.whitening_by(factors, True)).meat
    # An error e in the meat tilts those directions by e / v towards one of variance v (Davis and Kahan 1970).
    tilt = 2.0**-50 * (rank + (0.0 if fit.whitening.delicate else fit.solution.exposure))
    noise = tilt**2 * top / np.abs(values[strong]).min(initial=top)
    noise += 2.0**-100 * fit.n_obs / (found.df + 1)  # A cluster's residuals may all round the same way.
    if hidden is not None and abs(hidden.item()) > noise * top:
        return replace(found, rotation=vectors[:, np.argsort(-np.abs(values))])
    return replace(found, meat=(vectors * (values * strong)) @ vectors.T)


def check_same_rows(found: int, n_obs: int) -> None:
    if found != n_obs:
        raise DataError(f"The data gave {n_obs:,} usable rows and then {found:,}. It must not change during a fit.")


def _white(name: str, rows: BlockSource, scores: _Scores, n_obs: int, df_resid: int) -> Covariance:
    power = LEVERAGE_POWERS.get(name, 0)
    total = rows.map_merge(partial(_squared_scores, scores, power), add_pairs, unscreened=True)
    assert total is not None
    sums, found = total
    check_same_rows(sum(height for height, _ in found), n_obs)
    blind = np.vstack([directions for _, directions in found])
    meat, scale = (
        scores.whitening.cross(sums) if scores.precision else sums,
        n_obs / max(df_resid, 1) if name == "HC1" else 1.0,
    )
    return Covariance(name, Sandwich(name).describe(), df_resid, scale, meat, blind if len(blind) else None)


def _squared_scores(scores: _Scores, power: int, block: Block) -> tuple[Any, list[tuple[int, Floats]]]:
    """The sums under the weights (w e)^2 / (1 - h)^power, the count of rows, and the direction of each with h = 1."""
    whitening, weights = scores.whitening, scores.scale(block) ** 2
    blind, meat = np.empty((0, whitening.rank)), np.zeros((whitening.rank, whitening.rank))
    if power:
        leverage = whitening.leverages(block)
        if len(full := np.flatnonzero(leverage > scores.full_leverage)):
            blind = np.vstack([white for _, white in whitening.pieces(block.take(full))])
            lengths = np.linalg.norm(blind, axis=1, keepdims=True)
            # A row that absorbed effects alone fit exactly has no bearing on the coefficients.
            bears = lengths[:, 0] ** 2 * (1.0 if block.weights is None else block.weights[full]) > 1e-14
            blind = blind[bears] / lengths[bears]
            weights[full] = leverage[full] = 0.0
        weights /= (1.0 - leverage) ** power
    if scores.precision:
        return block.moments(scores.precision, weights), [(block.height, blind)]
    for at, white in whitening.pieces(block):
        meat += (white.T * weights[at]) @ white
    return meat, [(block.height, blind)]


def _by_cluster(rows: BlockSource, scores: _Scores, n_obs: int) -> ClusterSums:
    sums = sum_by_cluster(rows, scores.whitening, scores.scale)
    check_same_rows(sums.n_obs, n_obs)
    return sums


def _clustered(rows: BlockSource, clusters: Sequence[str], scores: _Scores, n_obs: int, df_resid: int) -> Covariance:
    """One-way, or two-way as the two one-way sums less that of their intersection (Cameron, Gelbach, Miller 2011)."""
    sums = _by_cluster(rows, scores, n_obs)
    sizes, meat = [], np.zeros((scores.whitening.rank,) * 2)
    for ways in [[0]] if len(clusters) == 1 else [[0], [1], [0, 1]]:
        size, cross = sums.cross(ways, scores.whitening)
        if size < 2:
            raise DataError(
                f"{quote(clusters[ways[0]])} puts every usable row in one cluster, and clustered errors need at least "
                "two. Use another column, or `HC1` errors."
            )
        meat += cross * (size / (size - 1) * (1 if len(ways) == 1 else -1))
        sizes.append(size)
    description = Sandwich("cluster", tuple(clusters)).describe(sizes)
    return Covariance("cluster", description, min(sizes) - 1, (n_obs - 1) / max(df_resid, 1), meat)


def _newey_west(rows: BlockSource, scores: _Scores, n_obs: int, df_resid: int, lags: int | None) -> Covariance:
    """Bartlett weights, as the outer products of moving sums of L + 1 scores, so the cost does not grow with L."""
    lags = int(Sandwich("HAC").lags_of(np.array([n_obs]))[0]) if lags is None else int(lags)
    if lags >= n_obs:
        raise DataError(f"`lags` is {lags:,}, but there are only {count(n_obs, 'usable row')}. Use fewer lags.")
    moving, found = _MovingSums(scores.whitening.rank, lags), 0
    for block, scale in rows.map(lambda block: (block, scores.scale(block)), unscreened=True):
        found += block.height
        for at, white in scores.whitening.pieces(block):
            moving.add(white * scale[at, None])
    check_same_rows(found, n_obs)
    return Covariance("HAC", Sandwich("HAC").describe(lags=lags), df_resid, 1 / (lags + 1), moving.meat())


def _driscoll_kraay(
    rows: BlockSource, time: str, scores: _Scores, n_obs: int, df_resid: int, lags: int | None
) -> Covariance:
    """Newey-West on each period's sum of scores, with the corrections of clusters (Driscoll and Kraay 1998)."""
    periods, sums = _by_cluster(rows, scores, n_obs).whitened(scores.whitening)
    if (size := len(sums)) <= max(lags := int(size**0.25) if lags is None else int(lags), 1):
        remedy = "Use fewer lags" if size > 1 else "Name the column of periods"
        raise DataError(f"{quote(time)} has {count(size, 'period')}, too few for {count(lags, 'lag')}. {remedy}.")
    moving = _MovingSums(scores.whitening.rank, lags)
    moving.add(sums[_in_time_order(time, periods)])
    description = f"Driscoll-Kraay by {time} ({size:,} periods, {count(lags, 'lag')}), factor T/(T-1) * (n-1)/(n-k)"
    scale = size / (size - 1) * (n_obs - 1) / max(df_resid, 1) / (lags + 1)
    return Covariance("DK", description, size - 1, scale, moving.meat())


def _in_time_order(name: str, periods: Ids) -> list[int]:
    """Numbers by value; dates, and text such as `2021Q3` that starts with a year, by the numbers in them."""
    labels = periods.tolist() if isinstance(periods, np.ndarray) else periods.to_list()
    keys: list[Any] = [[int(digits) for digits in re.findall("[0-9]+", str(label))] for label in labels]
    if all(re.fullmatch(_NUMBER, str(label)) for label in labels):
        return sorted(range(len(labels)), key=lambda k: Fraction(labels[k]))
    if all(re.match("[0-9]{4}[^0-9]", label) for label in labels) and len(set(map(tuple, keys))) == len(keys):
        return sorted(range(len(labels)), key=keys.__getitem__)
    raise DataError(f"{quote(name)} holds {listing(labels)}, whose order in time is unclear. Give numbers or dates.")


class _MovingSums:
    """The outer products of the sums of every L + 1 consecutive scores, which have Bartlett's weights times L + 1."""

    def __init__(self, rank: int, lags: int) -> None:
        self._meat, self._recent = np.zeros((rank, rank)), np.zeros((lags + 1, rank))  # The last running totals.

    def add(self, scores: Floats) -> None:
        totals = np.vstack([self._recent, self._recent[-1] + np.cumsum(scores, axis=0)])
        windows, self._recent = totals[len(self._recent) :] - totals[: len(scores)], totals[len(scores) :]
        self._meat += windows.T @ windows

    def meat(self) -> Floats:
        windows = self._recent[-1] - self._recent
        return np.asarray(self._meat + windows.T @ windows)
