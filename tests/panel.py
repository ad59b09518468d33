"""Generated panels, and their fit with dummy columns."""

import numpy as np
import polars as pl

import lineal


def panel(seed=0, workers=30, years=5, firms=6, islands=1, between=1.0, move=0.3, keep=0.8):
    """Unbalanced, with singletons. Workers move only among the firms of their own island."""
    rng = np.random.default_rng(seed)
    worker, year = np.divmod(np.arange(workers * years), years)
    jumps = rng.integers(firms, size=(workers, years)) * (
        (rng.random((workers, years)) < move) | (np.arange(years) == 0)
    )
    firm = jumps.cumsum(axis=1).ravel() % firms + firms * (worker % islands)

    def column():
        effects = rng.normal(size=workers)[worker] + rng.normal(size=firms * islands)[firm]
        return rng.normal(size=len(worker)) + between * effects

    x, u, z1, z2, shock = column(), column(), column(), column(), column()
    d = 0.8 * z1 + 0.5 * z2 + shock
    frame = {"y": x - 2 * u + 0.5 * d + 0.5 * shock + column(), "x": x, "u": u, "d": d, "z1": z1, "z2": z2}
    frame |= {"w": rng.uniform(0.2, 5, len(x)), "g": rng.choice(["a", "b", "c"], len(x))}
    frame |= {"worker": [f"w{k}" for k in worker], "firm": 100 + 7 * firm, "year": 2000 + year, "team": worker // 3}
    return pl.DataFrame(frame).filter(rng.random(len(x)) < keep)


def without_singletons(frame, factors):
    while True:
        kept = frame.filter(*(pl.len().over(factor.split("^")) > 1 for factor in factors))
        if kept.height == frame.height:
            return kept
        frame = kept


def with_dummies(left, factors, frame, **options):
    """The same model with the effects as its first terms, and the rows that it uses."""
    rows = without_singletons(frame, factors)
    rows = rows.with_columns(
        **{f"f{k}": pl.concat_str(one.split("^"), separator="|") + "|" for k, one in enumerate(factors)}
    )
    response, terms = left.split("~")
    dummies = " + ".join(f"f{k}" for k in range(len(factors)))
    return lineal.fit(f"{response} ~ {dummies} + {terms}", rows, **options), rows
