"""Synthetic panels. Each function returns a Polars frame."""

import numpy as np
import polars as pl


def workers(n_workers=200_000, years=10, n_firms=9_000, move=0.2, reach=None, k=5, seed=0):
    """Workers observed each year, a tenth of the rows missing. Columns: y, x1..xk, z1, z2, d, worker, firm, year.

    Each year a share `move` changes firm: to any firm, or with `reach` to one at most that far away on a ring.
    Rare, short moves connect the firms weakly, which is what slows alternating projections.
    `d` is endogenous, with instruments z1 and z2.
    """
    rng = np.random.default_rng(seed)
    shape = (n_workers, years)
    jump = rng.integers(n_firms, size=shape) if reach is None else rng.integers(-reach, reach + 1, shape)
    jump *= rng.random(shape) < move
    jump[:, 0] = rng.integers(n_firms, size=n_workers)
    keep = rng.random(n_workers * years) < 0.9
    firm = (jump.cumsum(axis=1) % n_firms).ravel()[keep]
    worker, year = np.divmod(np.flatnonzero(keep), years)
    effects = rng.normal(size=n_workers)[worker] + rng.normal(size=n_firms)[firm] + 0.1 * year
    x = rng.normal(size=(k, len(worker))) + 0.5 * effects
    z1, z2, shock, noise = rng.normal(size=(4, len(worker)))
    d = 0.6 * z1 + 0.3 * z2 + shock + 0.2 * effects
    y = np.linspace(1, -1, k) @ x + 0.5 * d + effects + 0.5 * shock + noise
    columns = {"y": y, **{f"x{j + 1}": x[j] for j in range(k)}, "z1": z1, "z2": z2, "d": d}
    return pl.DataFrame({**columns, "worker": 10_000 + 7 * worker, "firm": firm, "year": 2010 + year})


def assets(n_assets=2_000, days=1_500, k=3, seed=0):
    """Daily returns, ordered by day, so that each asset's rows are scattered. Columns: y, x1..xk, asset, day."""
    rng = np.random.default_rng(seed)
    day, asset = np.divmod(np.arange(n_assets * days), n_assets)
    x = rng.normal(size=(k, len(day)))
    y = (rng.normal(size=(k, n_assets))[:, asset] * x).sum(axis=0) + rng.normal(size=len(day))
    return pl.DataFrame({"y": y, **{f"x{j + 1}": x[j] for j in range(k)}, "asset": asset, "day": day})
