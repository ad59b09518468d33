"""Ten folds against one fit, which may be twice as fast, and against refitting in scikit-learn."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import lineal
from benchmarks.data import arrays
from benchmarks.harness import Race, job


def against_one_fit(*data, held=None):
    """`held` is a temporary folder, which must live as long as the race."""
    return Race(
        lambda: lineal.cross_validate(*data).r_squared,
        {"one fit": lambda: (lineal.fit(*data).r_squared, held)[0]},
        rtol=1e-2,
    )


@job("ten folds: 300k x 100", 0.5, n=300_000, p=100)
@job("ten folds: 2M x 20", 0.5, n=2_000_000, p=20)
@job("ten folds: 5M x 5", 0.5, n=5_000_000, p=5)
def of_arrays(n, p):
    return against_one_fit(*arrays(n, p))


@job("ten folds: CSV with factors", 0.5, suffix="csv")
@job("ten folds: Parquet with factors", 0.5, suffix="parquet")
@job("ten folds: frame with factors, a level in one row", 0.5, rare=True)
@job("ten folds: frame with factors", 0.5)
def of_tables(suffix=None, rare=False, n=1_000_000):
    (x, y), rng = arrays(n, 5), np.random.default_rng(1)
    levels = {name: np.char.add(name, rng.integers(0, count, n).astype(str)) for name, count in [("g", 50), ("h", 8)]}
    if rare:
        levels["g"][0] = "rare"
    frame = pl.DataFrame(x).with_columns(y=y, **levels)
    if suffix is None:
        return against_one_fit("y ~ .", frame)
    folder = tempfile.TemporaryDirectory()
    getattr(frame, f"write_{suffix}")(path := Path(folder.name, f"rows.{suffix}"))
    return against_one_fit("y ~ .", path, held=folder)


@job("ten folds against scikit-learn: 200k x 20", 10)
def against_refitting():
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    (x, y), folds = arrays(200_000, 20), np.arange(200_000) % 10

    def refitted():
        return np.mean((y - cross_val_predict(LinearRegression(), x, y, cv=PredefinedSplit(folds))) ** 2)

    return Race(lambda: lineal.cross_validate(x, y, folds=folds).mse, {"scikit-learn": refitted})
