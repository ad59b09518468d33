"""Least squares on the window of every row, and each window's forecast of the period after it."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, Mask, compiles_as, jitable, map_in_order
from lineal.kernels.extended import add, multiply
from lineal.kernels.machine import LANES, prefetch
from lineal.moments.windows import Running, Timeline, sum_growing, sum_sliding
from lineal.solvers.least_squares import dependency_slack
from lineal.solvers.many import cells, solve_many

_TASK_CELLS, _BATCH_CELLS = 1 << 20, 1 << 17
_PLAIN_ROWS = 1024
"""Windows of up to this many rows are summed in float64 first. In longer ones its rounding would build up."""
_LARGE_JOB, _AHEAD = 20_000, 6
_N_OBS, _GROUP, _OWN, _UNTIL = range(2, 6)
"""The columns of a table of windows, after the first row and the row after the last."""


class Seeds(NamedTuple):
    """For each group, what its earlier rows add to windows that no row leaves."""

    sums: Floats
    shifts: Floats
    n_obs: Ints

    @staticmethod
    def empty(groups: int, p: int) -> Seeds:
        """Those of no rows, for p columns in [1, X]."""
        return Seeds(np.zeros((2, groups, cells(p, 1))), np.zeros((groups, p)), np.zeros(groups, np.int64))


@dataclass
class WindowFitter:
    """Fits windows. The results have rows for the coefficients of [1, X], their errors, R² and the forecast."""

    noise: Floats
    intercept: bool
    slides: bool
    """Whether rows leave the windows."""
    least_rows: int
    least_usable: int
    seeds: Seeds
    job: int
    """How many rows there are in all, which decides whether to compile at once."""

    def fit(self, line: Timeline, count: int, seeding: Ints) -> tuple[Floats, Ints]:
        """The results for `count` positions, and each window's usable rows or -1.

        The windows of the sorted rows `seeding` become the seeds.
        """
        height, p = len(line.order), len(self.noise) - 1
        step = max(_TASK_CELLS // cells(p, 1), 256)
        if self.slides and height > step:
            step = max(step, 4 * int((line.bounds[1, ::64] - line.bounds[0, ::64]).max()))
        cuts = np.append(np.arange(0, height, step), height)
        if not self.slides:
            cuts = np.unique(line.starts[np.searchsorted(line.starts, cuts)])
        out, n_obs = np.empty((2 * p + 2, count)), np.full(count, -1)
        list(map_in_order(lambda part: part.fill(np.nan), out if count > step else [out]))
        list(map_in_order(lambda span: _Task(self, line, *span, out, seeding).run(n_obs), itertools.pairwise(cuts)))
        return out, n_obs

    def steps(self, steps: float) -> float:
        """Those of a batch, or infinity if the whole job is worth compiling for."""
        return math.inf if self.job > _LARGE_JOB else steps


class _Task:
    """The windows of some consecutive rows, with a copy of all the rows that they reach."""

    def __init__(self, fitter: WindowFitter, line: Timeline, start: int, stop: int, out: Floats, seeding: Ints) -> None:
        self.fitter, self.out, self.p = fitter, out, len(fitter.noise) - 1
        self.line, self.start, self.stop, bounds = line, start, stop, line.bounds[:, start:stop]
        self.base, end = int(bounds[0].min()), int(max(bounds[1, -1], bounds[2].max()))
        picked = line.order[self.base : end]
        self.rows = np.empty((len(line.columns) // self.p, len(picked) + LANES, self.p + 1))
        self.rows[0, :, 0], self.rows[1:, :, 0], self.rows[:, -LANES:] = 1.0, 0.0, 0.0
        for j, column in enumerate(line.columns):
            self.rows[j // self.p, :-LANES, 1 + j % self.p] = column[picked]
        self.weights = np.ones(len(picked)) if line.weights is None else line.weights[picked]
        self.positions, self.decays = line.positions.take(picked), line.decays[self.base : end]
        self.seeding = seeding[np.searchsorted(seeding, start) : np.searchsorted(seeding, stop)] - self.base

    def run(self, n_obs: Ints) -> None:
        """Fill in the results, and the counts of usable rows."""
        fitter, line, size = self.fitter, self.line, self.p + 1
        windows, longest = _list_windows.sized(fitter.steps((self.stop - self.start) / 4))(
            (self.base, self.start, self.stop),
            (fitter.least_rows, fitter.least_usable),
            line.bounds,
            line.starts,
            fitter.seeds.n_obs,
            self.weights,
            self.positions,
            n_obs,
        )
        extended = Running.of(size, longest * fitter.slides, 2)
        state = Running.of(size, longest, 1) if fitter.slides and longest <= _PLAIN_ROWS else extended
        step = max(_BATCH_CELLS // cells(self.p, 1), 64)
        for batch in (windows[at : at + step] for at in range(0, len(windows), step)):
            sums, shifts = self._sum(batch, state)
            if len(hard := self._solve(batch, sums[0], shifts)):
                again = (sums[:, hard], shifts[hard]) if state is extended else self._sum(batch[hard], extended)
                self._solve(batch[hard], *again)

    def _sum(self, windows: Ints, state: Running) -> tuple[Floats, Floats]:
        count, fitter, seeds = len(windows), self.fitter, self.fitter.seeds
        sums, shifts = np.empty((len(state.gram), count + LANES, cells(self.p, 1))), np.empty((count, self.p))
        steps = fitter.steps(len(state.gram) ** 2 * (count + windows[-1, 1] - windows[0, 0 if fitter.slides else 1]))
        if fitter.slides:
            sum_sliding.sized(steps)(self.rows, self.weights, windows, fitter.intercept, state, sums, shifts)
            return sums[:, :count], shifts
        grow = sum_growing.sized(steps)
        grow(self.rows, self.weights, self.decays, windows, fitter.intercept, (*seeds[:2],), state, sums, shifts)
        if len(self.seeding):
            last = np.flatnonzero(np.isin(windows[:, _OWN], self.seeding, kind="table"))
            groups = windows[last, _GROUP]
            seeds.sums[:, groups], seeds.shifts[groups] = sums[:, last], shifts[last]
            seeds.n_obs[groups] = windows[last, _N_OBS]
        return sums[:, :count], shifts

    def _solve(self, windows: Ints, sums: Floats, shifts: Floats) -> Ints:
        """Write the fits, and give the windows for which float64 was not enough.

        Sums that have overflowed or faded away have no fit.
        """
        fitter, n_obs, exact = self.fitter, windows[:, _N_OBS], sums.ndim == 3
        found = solve_many(sums, shifts, n_obs, fitter.noise, intercept=fitter.intercept, whiten=exact, job=fitter.job)
        wanted, slack = n_obs >= fitter.least_usable, dependency_slack(0.0, 1.0, fitter.noise[None, 1:-1])
        with np.errstate(all="ignore"):
            sigma = np.sqrt(np.where(n_obs > found.rank, found.rss[0] / (n_obs - found.rank), np.nan))
            if exact:
                wanted, at = np.isfinite(sums[0].sum(axis=1)), np.arange(1, self.p).cumsum()
                mean, squares = (sums[0].take(k, axis=1) / sums[0, :, :1] for k in (at, at + np.arange(1, self.p)))
                slack = dependency_slack(np.abs(squares - mean * mean), mean + shifts[:, :-1], fitter.noise[1:-1])
            else:
                wanted &= sums[:, 0] > 0
        fits = found.coef[0], found.unit_errors, sigma, found.r_squared[0], found.at_shift[0]
        write = _write_windows.sized(fitter.steps(len(windows) * self.p / 4))
        bases = found.bases if exact else found.bases[:0]
        write(fits, windows, wanted & found.enough[0], shifts, bases, slack, self.rows, self.positions, self.out)
        return np.flatnonzero(wanted & ~found.enough[0])


@Kernel
def _list_windows(
    task: tuple[int, int, int],
    least: tuple[int, int],
    bounds: Ints,
    starts: Ints,
    seeded: Ints,
    weights: Floats,
    positions: Ints,
    n_obs: Ints,
) -> tuple[Ints, int]:
    """The table of a task's windows that have enough rows, or may become seeds, and the length of the longest."""
    (base, start, stop), count, longest, group = task, 0, 0, 0
    windows, usable = np.empty((stop - start, 6), np.int64), np.zeros(len(weights) + 1, np.int64)
    for r in range(len(weights)):
        usable[r + 1] = usable[r] + (weights[r] > 0.0)
    for r in range(start, stop):
        while len(seeded) and starts[group + 1] <= r:
            group += 1
        first, end, at = bounds[0, r] - base, bounds[1, r] - base, positions[r - base]
        found = usable[end] - usable[first] + (seeded[group] if len(seeded) else 0)
        if 0 <= at < len(n_obs):
            n_obs[at] = found
        is_shown = at < len(n_obs) and max(at, positions[bounds[2, r] - base - 1]) >= 0  # Itself, or its forecasts.
        if len(seeded) or (is_shown and end - first >= least[0] and found >= least[1]):
            for j, value in enumerate((first, end, found, group, r - base, bounds[2, r] - base)):
                windows[count, j] = value
            count, longest = count + 1, max(longest, end - first)
    return windows[:count], longest


@jitable
def _forecast_plainly(coef: Floats, total: float, k: int, shifts: Floats, slack: Floats, rows: Floats, r: int) -> float:
    """Here an aliased column was constant, so the row has a forecast only if it has that value too."""
    p = shifts.shape[1]
    for j in range(1, p):
        step = rows[0, r, j] - shifts[k, j - 1] + (rows[1, r, j] if len(rows) > 1 else 0.0)
        if not np.isnan(coef[j, k]):
            total += coef[j, k] * step
        elif not abs(step) <= slack[0, j - 1] * abs(shifts[k, j - 1]):
            return np.nan
    return total + float(shifts[k, p - 1])


@jitable
def _forecast_exactly(coef: Floats, k: int, bases: Floats, slack: Floats, rows: Floats, r: int) -> float:
    """The row has a forecast only if it obeys each dependency among the window's columns."""
    p = rows.shape[2] - 1
    total = 0.0, 0.0
    for j in range(1, p + 1):
        if j == p or np.isnan(coef[j, k]):
            total, tolerance = (0.0, 0.0), 0.0
            for i in range(min(j + 1, p)):
                value = rows[0, r, i], rows[1, r, i] if len(rows) > 1 else 0.0
                total = add(total, multiply((bases[k, 0, 0, i, j], bases[k, 0, 1, i, j]), value))
                tolerance += abs(bases[k, 0, 0, i, j]) * slack[k, i - 1] if i else 0.0
            if j < p and not abs(total[0]) <= tolerance:
                return np.nan
    return 0.0 - total[0]


@Kernel
def _write_windows(
    fits: tuple[Floats, Floats, Floats, Floats, Floats],
    windows: Ints,
    fitted: Mask,
    shifts: Floats,
    bases: Floats,
    slack: Floats,
    rows: Floats,
    positions: Ints,
    out: Floats,
) -> None:
    (coef, unit_errors, sigma, r_squared, at_shift), p, height = fits, shifts.shape[1], out.shape[1]
    for k in range(len(windows)):
        own = windows[k, _OWN]
        if own + _AHEAD < len(positions):  # Where groups interleave, each result lies in a cache line of its own.
            _fetch_column(out, positions[own + _AHEAD])
        if fitted[k] and 0 <= positions[own] < height:
            at = np.uint64(positions[own])
            for j in range(p):
                out[j, at], out[p + j, at] = coef[j, k], unit_errors[j, k] * sigma[k]
            out[2 * p, at] = r_squared[k]
        for r in range(own + 1, windows[k, _UNTIL] if fitted[k] else 0):
            if 0 <= positions[r] < height:
                if len(bases):
                    value = _forecast_exactly(coef, k, bases, slack, rows, r)
                else:
                    value = _forecast_plainly(coef, at_shift[k], k, shifts, slack, rows, r)
                out[2 * p + 1, positions[r]] = value if np.isfinite(value) else np.nan


def _fetch_column_loop(out: Floats, at: int) -> None:
    for j in range(len(out)):
        prefetch(np.int64(out.ctypes.data) + 8 * (j * out.shape[1] + at))


@compiles_as(_fetch_column_loop)
def _fetch_column(out: Floats, at: int) -> None:
    pass
