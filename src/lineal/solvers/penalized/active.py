"""Coordinate descent on cross-products, finished by exact solves on the active set.

A sweep finds which coefficients are not zero, and their signs. Given those the objective is quadratic, and a
Cholesky factor that follows the active set along the path gives its minimum. Every round lowers the objective
and ends at such a minimum, so the rounds are few and finite, however correlated the columns.
"""

from __future__ import annotations

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, compiles_as, jitable
from lineal.kernels.machine import add_product, multiply_add
from lineal.solvers.penalized.gap import ROUNDING, duality_gap, pull
from lineal.solvers.penalized.problem import EXPOSURE_LIMIT

SOLVED, DOUBTFUL, STUCK, OUT_OF_ROUNDS = 0, 1, 2, 3
"""`DOUBTFUL` is solved as far as float64 can tell, which is not far enough. `STUCK` is not solved, for that reason."""

_TARGET, _COEF, _GRADIENT, _FACTOR, _L1, _L2, _HELD = range(7)
"""The rows of `state`. `_HELD` is 1 for the columns in the Cholesky factor."""
_DEPENDENT = 1e-10
_FAINT = 1e-7
"""A relative penalty too small to settle a tie between nearly equal columns."""


@jitable
def shrunk(value: float, l1: float, factor: float, positive: bool, noise: float) -> float:
    """The soft threshold."""
    excess = pull(value, factor, positive) - l1
    return 0.0 if excess <= noise else excess if value > 0.0 else -excess


@jitable
def _sweep(gram: Floats, state: Floats, positive: bool, noise: float) -> float:
    """Minimise over each coefficient in turn. Returns the largest change."""
    gradient, largest = state[_GRADIENT], 0.0
    for j in range(len(gram)):
        if gram[j, j] > 0.0:
            old = state[_COEF, j]
            value = shrunk(gradient[j] + gram[j, j] * old, state[_L1, j], state[_FACTOR, j], positive, noise)
            state[_COEF, j] = value / (gram[j, j] + state[_L2, j])
            if state[_COEF, j] != old:
                add_row(gram, j, old - state[_COEF, j], gradient, len(gram))
                largest = max(largest, abs(old - state[_COEF, j]) * (1.0 + state[_L2, j]))
    return largest


@jitable
def _refresh(gram: Floats, state: Floats, root: float) -> float:
    """Compute the gradient afresh, and return its rounding noise."""
    gradient = state[_GRADIENT]
    for j in range(len(gram)):
        gradient[j] = state[_TARGET, j]
    for j in range(len(gram)):
        if state[_COEF, j] != 0.0:
            add_row(gram, j, -state[_COEF, j], gradient, len(gram))
            root += abs(state[_COEF, j])
    return ROUNDING * root


@jitable
def _advance(state: Floats, order: Ints, size: int, direction: Floats, positive: bool, most: float) -> float:
    """Move along a direction by `most`, or until a coefficient that must keep its sign is zero. Returns how far."""
    step, blocker = most, -1
    for i in range(size):
        j = order[i]
        signed = state[_L1, j] > 0.0 or (positive and state[_FACTOR, j] > 0.0)
        if signed and state[_COEF, j] * direction[i] < 0.0 and -state[_COEF, j] / direction[i] <= step:
            step, blocker = -state[_COEF, j] / direction[i], j
    if step < np.inf:
        for i in range(size):
            j = order[i]
            state[_COEF, j] = 0.0 if j == blocker else state[_COEF, j] + step * direction[i]
    return step


@jitable
def _drop_zeros(state: Floats, lower: Floats, order: Ints, size: int) -> int:
    for place in range(size - 1, -1, -1):
        if state[_COEF, order[place]] == 0.0:
            state[_HELD, order[place]] = 0.0
            remove(lower, size, place)
            size -= 1
            for i in range(place, size):
                order[i] = order[i + 1]
    return size


@jitable
def _slide(state: Floats, lower: Floats, order: Ints, size: int, pivot: float, positive: bool, noise: float) -> bool:
    """The column after the factor's depends on them: move along that dependency until some coefficient is zero."""
    direction, last = lower[size], order[size]
    backward(lower, size, direction)
    direction[size] = -1.0
    slope = length = 0.0
    for i in range(size + 1):
        j = order[i]
        value = state[_COEF, j]
        slope += direction[i] * (state[_L1, j] * np.sign(value) + state[_L2, j] * value - state[_GRADIENT, j])
        length += abs(direction[i])
    level = abs(slope) <= noise * length
    way = np.sign(state[_COEF, last]) if level else -np.sign(slope)
    for i in range(size + 1):
        direction[i] *= way
    lowest = abs(slope) / max(pivot, ROUNDING)
    step = _advance(state, order, size + 1, direction, positive, abs(state[_COEF, last]) if level else lowest)
    return bool(level or step < lowest)


@jitable
def _take_in(gram: Floats, state: Floats, lower: Floats, order: Ints, size: int, positive: bool, noise: float) -> int:
    """Bring the factor in line with the coefficients that are not zero. Returns its size, or -1 on failure."""
    size = _drop_zeros(state, lower, order, size)
    for j in range(len(gram)):
        while state[_COEF, j] != 0.0 and state[_HELD, j] == 0.0:
            row, order[size] = lower[size], j
            for i in range(size):
                row[i] = gram[j, order[i]]
            forward(lower, size, row)
            pivot = gram[j, j] + state[_L2, j] - row_dot(lower, size, row, size)
            if pivot > _DEPENDENT:
                row[size], state[_HELD, j] = np.sqrt(pivot), 1.0
                size += 1
            elif _slide(state, lower, order, size, pivot, positive, noise):
                size = _drop_zeros(state, lower, order, size)
            else:
                return -1
    return size


@jitable
def _minimise(state: Floats, lower: Floats, order: Ints, size: int, positive: bool) -> int:
    """Go to the minimum over the active set with its signs, dropping the coefficients that reach zero on the way."""
    work = np.empty(size)
    while True:
        for i in range(size):
            work[i] = state[_TARGET, order[i]] - state[_L1, order[i]] * np.sign(state[_COEF, order[i]])
        forward(lower, size, work)
        backward(lower, size, work)
        for i in range(size):
            work[i] -= state[_COEF, order[i]]
        step = _advance(state, order, size, work, positive, 1.0)
        size = _drop_zeros(state, lower, order, size)
        if not step < 1.0:
            return size


@jitable
def _exposure(lower: Floats, size: int) -> float:
    """An estimate of how much the factor amplifies errors: the solution for an irregular right-hand side."""
    probe, largest = np.empty(size), 0.0
    for i in range(size):
        probe[i] = ((i + 1) * (i + 1) * 40503 % 65521) / 32760.0 - 1.0
    forward(lower, size, probe)
    backward(lower, size, probe)
    for i in range(size):
        largest = max(largest, abs(probe[i]), 1.0 / lower[i, i] ** 2)
    return largest


@jitable
def _faint(state: Floats, j: int, root: float) -> bool:
    return bool(state[_L1, j] < _FAINT * root and state[_L2, j] < _FAINT)


@jitable
def _verdict(gram: Floats, state: Floats, positive: bool, root: float, noise: float) -> int:
    """Judge the coefficients at zero: `OUT_OF_ROUNDS` if one should move, `DOUBTFUL` if rounding hides whether."""
    verdict = SOLVED
    for j in range(len(gram)):
        if state[_COEF, j] == 0.0 and gram[j, j] > 0.0:
            excess = pull(state[_GRADIENT, j], state[_FACTOR, j], positive) - state[_L1, j]
            if excess > noise:
                return OUT_OF_ROUNDS
            if excess > -noise and _faint(state, j, root):
                verdict = DOUBTFUL
    return verdict


@jitable
def _descend(gram: Floats, state: Floats, positive: bool, root: float, noise: float, most: int) -> tuple[int, bool]:
    """Sweep for as long as a new factor would take to make. Returns the sweeps, and whether they were enough."""
    sweeps = 0
    while True:
        change = _sweep(gram, state, positive, noise)
        sweeps += 1
        active, faint = 0, False
        for j in range(len(gram)):
            active += state[_COEF, j] != 0.0
            faint = faint or (gram[j, j] > 0.0 and _faint(state, j, root))
        if change <= noise or sweeps >= min(most // 2, active * active // (6 * len(gram))):
            return sweeps, change <= noise and not faint


@Kernel
def follow_path(
    gram: Floats, given: Floats, total: float, penalties: Floats, positive: bool, most: int, coef: Floats, log: Floats
) -> None:
    """Fill `coef`, and the rows of `log` with gaps, rounds and verdicts, for each column (l1, l2) of `penalties`.

    The rows of `given` are Z'y, the starting point and the penalty factors. `total` is y'y.
    """
    width, size, root, exposure = len(gram), 0, np.sqrt(total), 0.0
    state, lower, order = np.zeros((7, width)), np.empty((width, width)), np.empty(width, np.int64)
    for j in range(width):
        state[_TARGET, j], state[_COEF, j], state[_FACTOR, j] = given[0, j], given[1, j], given[2, j]
    noise = _refresh(gram, state, root)
    for k in range(len(coef)):
        l1, l2, rounds, swept, before = penalties[0, k], penalties[1, k], 0, False, size
        size = size if size > 0 and l2 == penalties[1, k - 1] else 0
        for j in range(width):
            state[_L1, j], state[_L2, j] = l1 * state[_FACTOR, j], l2 * state[_FACTOR, j] ** 2
            state[_HELD, j] *= size > 0
        if size == 0:
            rounds, swept = _descend(gram, state, positive, root, noise, most)
        while True:
            size = size if swept else _take_in(gram, state, lower, order, size, positive, noise)
            size = _minimise(state, lower, order, size, positive) if size > 0 else size
            noise = _refresh(gram, state, root)
            verdict = STUCK if size < 0 else _verdict(gram, state, positive, root, noise)
            if verdict != OUT_OF_ROUNDS or rounds >= most:
                break
            _sweep(gram, state, positive, noise)
            rounds, swept = rounds + 1, False
        exposure = _exposure(lower, max(size, 0)) if rounds or size != before else exposure
        rss = total
        for j in range(width):
            coef[k, j] = state[_COEF, j]
            rss -= coef[k, j] * (state[_TARGET, j] + state[_GRADIENT, j])
        log[0, k] = duality_gap(coef[k], state[_GRADIENT], state[_FACTOR], l1, l2, positive, max(rss, 0.0), noise)
        log[1, k] = max(rounds, 1)
        log[2, k] = DOUBTFUL if verdict == SOLVED and exposure > EXPOSURE_LIMIT else verdict


# The Cholesky factor gains and loses a column at a time. Its lower triangle is stored by rows.


def _row_dot_loop(matrix: Floats, i: int, vector: Floats, count: int) -> float:
    total = 0.0
    for k in range(count):
        total = add_product(total, matrix[i, k], vector[k])
    return total


@compiles_as(_row_dot_loop)
def row_dot(matrix: Floats, i: int, vector: Floats, count: int) -> float:
    """The start of row `i` times the start of the vector."""
    return float(matrix[i, :count].dot(vector[:count]))


def _add_row_loop(matrix: Floats, i: int, scale: float, vector: Floats, count: int) -> None:
    for k in range(count):
        vector[k] = multiply_add(scale, matrix[i, k], vector[k])


@compiles_as(_add_row_loop)
def add_row(matrix: Floats, i: int, scale: float, vector: Floats, count: int) -> None:
    """Add a multiple of the start of row `i` to the vector."""
    vector[:count] += scale * matrix[i, :count]


@jitable
def forward(lower: Floats, size: int, vector: Floats) -> None:
    """Solve L x = vector in place."""
    for i in range(size):
        vector[i] = (vector[i] - row_dot(lower, i, vector, i)) / lower[i, i]


@jitable
def backward(lower: Floats, size: int, vector: Floats) -> None:
    """Solve L'x = vector in place."""
    for i in range(size - 1, -1, -1):
        vector[i] /= lower[i, i]
        add_row(lower, i, -vector[i], vector, i)


@jitable
def remove(lower: Floats, size: int, place: int) -> None:
    """Take out one row and column, restoring the triangle by Givens rotations (Golub and Van Loan, 6.5)."""
    turns = np.empty((size, 2))
    for i in range(place, size - 1):
        for k in range(place):
            lower[i, k] = lower[i + 1, k]
        carried = lower[i + 1, place]
        for k in range(np.uint64(place), np.uint64(i)):
            value = lower[i + 1, k + np.uint64(1)]
            lower[i, k] = turns[k, 0] * carried + turns[k, 1] * value
            carried = multiply_add(-turns[k, 1], carried, turns[k, 0] * value)
        value = lower[i + 1, i + 1]
        lower[i, i] = np.sqrt(carried * carried + value * value)
        turns[i, 0], turns[i, 1] = carried / lower[i, i], value / lower[i, i]
