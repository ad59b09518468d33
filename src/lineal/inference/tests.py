"""The results of tests, and their tail areas: from `scipy.special`, which loads far sooner than `scipy.stats`."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lineal.errors import LinealError, quote
from lineal.kernels import Floats, Ints, map_in_order

_TABLED, _PIECE = 8_000, 1 << 15
_LAST_Z, _STEPS = 25, 128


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

    def _repr_html_(self) -> str:
        names = "".join(f"<th>{name}</th>" for name in self)
        cells = "".join(f"<td>{value:{',' if isinstance(value, int) else '.5g'}}</td>" for value in self.values())
        return f"<table><thead><tr>{names}</tr></thead><tbody><tr>{cells}</tr></tbody></table>"


@dataclass(frozen=True)
class FTest(Record):
    """An F statistic on `df` and `df_resid` degrees of freedom. Undefined numbers are NaN."""

    statistic: float
    """The value of F."""
    df: int
    """The number of restrictions that are tested."""
    df_resid: int
    """The degrees of freedom of the denominator."""
    p_value: float
    """The chance of an F as large as this, if the hypothesis holds."""


@dataclass(frozen=True)
class ChiSquaredTest(Record):
    """A chi-squared statistic on `df` degrees of freedom. Undefined numbers are NaN."""

    statistic: float
    """The value of chi-squared."""
    df: int
    """Its degrees of freedom."""
    p_value: float
    """The chance of a statistic as large as this, if the hypothesis holds."""


def t_two_sided(t: Floats, df: float | Ints) -> Floats:
    """P(|T| > |t|)."""
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(df, -np.abs(t)))


def t_two_sided_by_row(t: Floats, df: Ints) -> Floats:
    """The same for a matrix with a `df` for each row. Where many values share one, they are read from a table."""
    out, order = np.empty(t.shape), np.argsort(df, kind="stable")
    starts = np.flatnonzero(np.diff(df[order], prepend=-1))
    stops, rest = np.append(starts[1:], len(df)), np.ones(len(df), bool)
    shared = ((stops - starts) * t.shape[1] > _TABLED) & (df[order[starts]] > 0)
    step, tasks = _PIECE // (t.shape[1] + 1) + 1, list[tuple[Ints, Callable[[Floats], Floats]]]()
    for start, stop in zip(starts[shared], stops[shared], strict=True):
        rows, table = order[start:stop], _t_table(int(df[order[start]]))
        tasks += [(rows[k : k + step], table) for k in range(0, len(rows), step)]
        rest[rows] = False
    for rows in np.split(np.flatnonzero(rest), range(step, np.count_nonzero(rest), step)):
        tasks.append((rows, partial(t_two_sided, df=df[rows, None])))
    for (rows, _), found in zip(tasks, map_in_order(lambda task: task[1](t.take(task[0], 0)), tasks), strict=True):
        out[rows] = found
    return out


def _t_table(df: int) -> Callable[[Floats], Floats]:
    """`t_two_sided` to 12 digits, by quintics. With z^2 = df log(1 + t^2/df), p exp(z^2/2) is smooth and near 1."""
    from scipy.special import stdtr

    z = np.arange(-2, _LAST_Z * _STEPS + 4) / _STEPS
    smooth = 2 * stdtr(df, -np.sign(z) * np.sqrt(df * np.expm1(z * z / df))) * np.exp(z * z / 2)
    powers = np.linalg.solve(np.vander(np.arange(-2.0, 4.0)), sliding_window_view(smooth, 6).T)
    powers[-1] = smooth[2:-3]

    @np.errstate(all="ignore")
    def read(t: Floats) -> Floats:
        squares = df * np.log1p(t * t / df)
        steps = np.fmin(np.sqrt(squares), _LAST_Z) * _STEPS
        at = steps.astype(np.intp)
        steps -= at
        p: Floats = powers[0].take(at)
        for power in powers[1:]:
            p *= steps
            p += power.take(at)
        p *= np.exp(squares / -2)
        beyond = squares > _LAST_Z**2
        p[beyond] = t_two_sided(t[beyond], df)
        return p

    return read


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
