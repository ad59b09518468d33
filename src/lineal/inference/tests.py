"""The results of tests, and their tail areas: from `scipy.special`, which loads far sooner than `scipy.stats`."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal.errors import LinealError, quote
from lineal.kernels import Floats, Ints


class Record(Mapping[str, Any]):
    """A dataclass that is also a mapping of its fields."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def to_dict(self) -> dict[str, Any]:
        """As plain data, with None for an undefined number."""
        return {name: value if math.isfinite(value) else None for name, value in self.items()}

    def __len__(self) -> int:
        return len(vars(self))


@dataclass(frozen=True)
class FTest(Record):
    """An F statistic on `df` and `df_resid` degrees of freedom. Undefined numbers are NaN."""

    statistic: float
    df: int
    df_resid: int
    p_value: float


@dataclass(frozen=True)
class ChiSquaredTest(Record):
    """A chi-squared statistic on `df` degrees of freedom. Undefined numbers are NaN."""

    statistic: float
    df: int
    p_value: float


def t_two_sided(t: Floats, df: float | Ints) -> Floats:
    """P(|T| > |t|)."""
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(df, -np.abs(t)))


def t_critical(level: float, df: float) -> float:
    """The half-width, in standard errors, of an interval with this coverage."""
    from scipy.special import stdtrit

    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise LinealError(f"`level` must be between 0 and 1, such as 0.95, not {quote(level)}.")
    return -float(stdtrit(df, (1 - level) / 2))


def f_tail(f: float, df: float, df_resid: float) -> float:
    """P(F > f)."""
    from scipy.special import fdtrc

    return float(fdtrc(df, df_resid, f))


def chi2_tail(statistic: float, df: float) -> float:
    """P(chi-squared > statistic)."""
    from scipy.special import chdtrc

    return float(chdtrc(df, statistic))
