"""Synthetic inputs for the benchmarks."""

import numpy as np
import pandas as pd


def arrays(n, p, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p))
    return x, 3 + x @ rng.standard_normal(p) + rng.standard_normal(n)


def frame(n, p, levels=(), seed=0):
    """Columns x0, x1, ..., text columns g0, g1, ... with these numbers of levels, `firm`, `w` and `y`."""
    x, y = arrays(n, p, seed)
    data, rng = pd.DataFrame(x, columns=numbers(p)), np.random.default_rng(seed + 1)
    for k, size in enumerate(levels):
        codes = rng.integers(0, size, n)
        data[f"g{k}"] = np.array([f"level{j:04}" for j in range(size)])[codes]
        y = y + rng.standard_normal(size)[codes]
    return data.assign(firm=rng.integers(0, 200, n), w=rng.uniform(0.5, 2, n), y=y)


def numbers(p):
    return [f"x{k}" for k in range(p)]


def formula(p, *more):
    return "y ~ " + " + ".join([*numbers(p), *more])
