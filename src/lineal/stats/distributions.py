"""Tail areas and quantiles. They come from `scipy.special`, which loads far sooner than `scipy.stats`."""

from __future__ import annotations

import numbers

import numpy as np

from lineal.errors import LinealError, quote
from lineal.moments import Floats


def t_two_sided(t: Floats, df: float) -> Floats:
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
