"""The point that cross-products are taken about: choosing it, and moving it without loss."""

from __future__ import annotations

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, compiles_as, jitable
from lineal.kernels.extended import Pair, add, entry, multiply, store, subtract, two_sum
from lineal.moments.columns import load

_SAMPLE = 16
_DRIFT = 16.0


@jitable
def guess_mean(layout: Ints, rows: Ints, height: int, shift: Floats) -> None:
    """Set `shift` to the mean of a few evenly spaced rows. It is exact for a constant column."""
    count = min(_SAMPLE, height)
    picked = np.empty(count, np.int64)
    for k in range(count):
        row = (2 * k + 1) * height // (2 * count)
        picked[k] = rows[row] if len(rows) else row
    sample = np.empty(count)
    for j in range(len(layout)):
        load(layout, j, picked, 0, count, 0.0, sample)
        total = 0.0
        for k in range(count):
            total += sample[k] - sample[0]
        shift[j] = sample[0] + total / count


@jitable
def change(step_i: Pair, middle_i: Pair, step_j: Pair, middle_j: Pair) -> Pair:
    return add(multiply(step_i, middle_j), multiply(middle_i, step_j))


def _add_changed_loop(total: Floats, gram: Floats, terms: Floats) -> None:
    for i in range(gram.shape[1]):
        step, middle = entry(terms, 0, i), entry(terms, 1, i)
        for j in range(gram.shape[1]):
            moved = change(step, middle, entry(terms, 0, j), entry(terms, 1, j))
            store(total, i, j, add(entry(total, i, j), subtract(entry(gram, i, j), moved)))


@compiles_as(_add_changed_loop)
def _add_changed(total: Floats, gram: Floats, terms: Floats) -> None:
    down, across = terms[..., None], terms[..., None, :]
    moved = change(tuple(down[:, 0]), tuple(down[:, 1]), tuple(across[:, 0]), tuple(across[:, 1]))
    total[:] = add(tuple(total), subtract(tuple(gram), moved))


@jitable
def add_moved(total: Floats, new: Floats, gram: Floats, old: Floats) -> None:
    """Add to `total`, which is about `new`, the cross-products `gram`, which are about `old`.

    With d = new - old, sums s and total weight W, the change is -(d m' + m d') where m = s - W d / 2.
    """
    terms = np.zeros((2, 2, gram.shape[1]))
    half = gram[0, 0, 0] / 2, gram[1, 0, 0] / 2
    for j in range(gram.shape[1]):
        if j > 0:
            store(terms, 0, j, two_sum(new[j - 1], -old[j - 1]))
        store(terms, 1, j, subtract(entry(gram, 0, j), multiply(half, entry(terms, 0, j))))
    _add_changed(total, gram, terms)


def _mirror_loop(gram: Floats) -> None:
    for i in range(gram.shape[1]):
        for j in range(i):
            store(gram, j, i, entry(gram, i, j))


@compiles_as(_mirror_loop)
def _mirror(gram: Floats) -> None:
    gram[:] = np.tril(gram) + np.tril(gram, -1).transpose(0, 2, 1)


@jitable
def centre(sums: Floats, shift: Floats, dense: int, gram: Floats) -> float:
    """Fill the zeroed `gram` from the lower triangle `sums`, moving it and `shift` to the means.

    Returns NaN where a sum is not finite. Otherwise returns 1 where the first `dense` columns were summed so far
    from their means that digits were lost, else 0.
    """
    size, status, old = sums.shape[1], 0.0, shift.copy()
    for i in range(1, size):
        step = sums[0, i, 0] / sums[0, 0, 0] if sums[0, 0, 0] > 0 else 0.0
        shift[i - 1] += step
        if i <= dense and (sums[0, i, i] - step * sums[0, i, 0]) * _DRIFT < sums[0, i, i]:
            status = 1.0
    _mirror(sums)
    add_moved(gram, shift, sums, old)
    for i in range(size):
        status += 0.0 * gram[0, i, i]
    return status


guess_mean_kernel, add_moved_kernel, centre_kernel = Kernel(guess_mean), Kernel(add_moved), Kernel(centre)
