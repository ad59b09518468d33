"""The point that cross-products are taken about: choosing it, and moving it without loss."""

from __future__ import annotations

import numpy as np

from lineal.moments.columns import load
from lineal.moments.extended import Floats, Ints, add, entry, multiply, store, subtract, two_sum
from lineal.moments.jit import Kernel, jitable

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
def move(gram: Floats, old: Floats, new: Floats) -> None:
    """Turn cross-products about `old` into cross-products about `new`, in place.

    With d = new - old, sums s and total weight W, the change is -(d m' + m d') where m = s - W d / 2.
    """
    size = gram.shape[1]
    terms = np.zeros((2, 2, size))
    half = gram[0, 0, 0] / 2, gram[1, 0, 0] / 2
    for j in range(size):
        if j > 0:
            store(terms, 0, j, two_sum(new[j - 1], -old[j - 1]))
        store(terms, 1, j, subtract(entry(gram, 0, j), multiply(half, entry(terms, 0, j))))
    for i in range(size):
        step, middle = entry(terms, 0, i), entry(terms, 1, i)
        for j in range(size):
            change = add(multiply(step, entry(terms, 1, j)), multiply(middle, entry(terms, 0, j)))
            store(gram, i, j, subtract(entry(gram, i, j), change))


@jitable
def centre(gram: Floats, shift: Floats, dense: int) -> float:
    """Complete a lower triangle and move it, and `shift`, to the means.

    Returns NaN where a sum is not finite. Otherwise returns 1 where the first `dense` columns were summed so far
    from their means that digits were lost, else 0.
    """
    size, status = gram.shape[1], 0.0
    means = np.empty(size - 1)
    for i in range(size):
        for j in range(i):
            store(gram, j, i, entry(gram, i, j))
        if i > 0:
            step = gram[0, i, 0] / gram[0, 0, 0] if gram[0, 0, 0] > 0 else 0.0
            means[i - 1] = shift[i - 1] + step
            if i <= dense and (gram[0, i, i] - step * gram[0, i, 0]) * _DRIFT < gram[0, i, i]:
                status = 1.0
    move(gram, shift, means)
    for i in range(size):
        status += 0.0 * gram[0, i, i]
        if i > 0:
            shift[i - 1] = means[i - 1]
    return status


@Kernel
def add_moved(total: Floats, new: Floats, gram: Floats, old: Floats) -> None:
    """Add to `total`, which is about `new`, the cross-products `gram`, which are about `old` and get overwritten."""
    move(gram, old, new)
    for i in range(gram.shape[1]):
        for j in range(gram.shape[1]):
            store(total, i, j, add(entry(total, i, j), entry(gram, i, j)))


guess_mean_kernel, move_kernel, centre_kernel = Kernel(guess_mean), Kernel(move), Kernel(centre)
