"""Deal rows into folds for cross-validation, the same way whatever the source and the size of its chunks."""

from __future__ import annotations

import heapq
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lineal.data.rows import Rows
from lineal.errors import DataError, LimitError
from lineal.formula import Level
from lineal.kernels import Ints
from lineal.limits import MAX_FOLD_CELLS, MAX_FOLDS
from lineal.moments import Block
from lineal.moments.labels import Ids
from lineal.options import whole

_WHOLE = re.compile("0|-?[1-9][0-9]{0,18}")
_ORDERS = 256
"""As many as one byte can name."""


class Folds(NamedTuple):
    """How many folds there are, and a pure function that gives the fold of each row of a block."""

    count: int  # type: ignore[assignment]
    assign: Callable[[Block], Ints]
    labelled: bool = False
    """Whether the folds are the labels of the first id column, and so are not counted beforehand."""

    def names(self, block: Block) -> Sequence[Any]:
        """What the numbers that `assign` gives for this block stand for."""
        if not self.labelled:
            return range(self.count)
        if _checked(len(labels := block.ids[0].labels)) * block.width**2 > MAX_FOLD_CELLS:
            raise LimitError(
                f"{len(labels):,} folds of {block.width:,} columns are too many to hold. Give these labels as "
                "`groups`, with a smaller number of `folds`."
            )
        return _listed(labels)


def by_row(rows: Rows, count: int, seed: int) -> Folds:
    """Each run of `count` input rows gives one row to every fold, in an order that the seed and the run's number set.

    So the folds are balanced without knowing how many rows will come, and with few rows each is its own fold.
    """
    count = _checked(min(count, max(rows.height or count, 2)))
    rows.count_rows_first()
    return Folds(count, partial(_deal, _orders(count, seed), seed))


def by_share(rows: Rows, share: float, seed: int) -> Folds:
    """Two folds, dealt as in `by_row`, of which fold 0 has this share of the rows."""
    held, run = Fraction(share).limit_denominator(MAX_FOLDS).as_integer_ratio()
    rows.count_rows_first()
    return Folds(2, partial(_deal, (_orders(run, seed) >= held).astype(np.int16), seed))


def by_label() -> Folds:
    """A fold for each label of the rows' first id column, with no pass to find them."""
    return Folds(0, lambda block: block.ids[0].codes, True)


def read_seed(seed: object) -> int:
    """The option `seed`, of which None asks for a new one."""
    return int(np.random.default_rng().integers(2**63)) if seed is None else whole("seed", seed, 0)


def by_group(rows: Rows, count: int | None, seed: int) -> Folds:
    """Whole groups, the largest first, each to the fold with the fewest rows. Without a count, a fold for each.

    The groups are the rows' first id column. Finding their sizes takes a pass.
    """
    rows.check_rereadable("folds by group")
    sizes = rows.map_merge(_sizes) or Counter()
    if len(sizes) < 2:
        raise DataError(
            f"Cross-validation needs two groups or folds at least, and the usable rows have {len(sizes)}. "
            "Use finer groups, or leave them out."
        )
    labels = sorted(sizes, key=lambda label: (isinstance(label, str), label))
    count = _checked(min(count or len(labels), len(labels)))
    order = np.lexsort([_scramble(np.arange(len(labels)), seed), np.array([-sizes[label] for label in labels])])
    loads, fold_of = [(0, k) for k in range(count)], {}
    for label in (labels[k] for k in order.tolist()):
        load, fold_of[label] = loads[0]
        heapq.heapreplace(loads, (load + sizes[label], fold_of[label]))
    return Folds(count, partial(_look_up, fold_of))


def given(labels: Ints, count: int) -> Folds:
    """From the fold of every input row."""
    return Folds(count, lambda block: labels[block.positions])


def _checked(count: int) -> int:
    if count > MAX_FOLDS:
        raise LimitError(
            f"{count:,} folds are too many; the limit is {MAX_FOLDS:,}. "
            'For leave-one-out, ridge and `cross_validate` take `folds="loo"`.'
        )
    return count


def _orders(count: int, seed: int) -> NDArray[Any]:
    """Permutations of the folds, in a narrow type, which is quicker to deal and to sort."""
    return _scramble(np.arange(_ORDERS * count), seed).reshape(_ORDERS, count).argsort(axis=1).astype(np.int16)


def _scramble(numbers: NDArray[Any], seed: int) -> NDArray[np.uint64]:
    """SplitMix64 (Steele, Lea and Flood 2014): random numbers that can be read from any position."""
    state = numbers.astype(np.uint64)
    state += np.uint64((seed + 1) * 0xD1B54A32D192ED03 % 2**64)
    for factor, shift in (0x9E3779B97F4A7C15, 30), (0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 31):
        state *= np.uint64(factor)
        state ^= state >> np.uint64(shift)
    return state


def _deal(orders: NDArray[Any], seed: int, block: Block) -> Ints:
    first, skipped = divmod(block.start, orders.shape[1])
    runs = np.arange(first, (block.start + block.counts.n_rows) // orders.shape[1] + 1)
    folds = orders.take((_scramble(runs, ~seed) >> 32).astype(np.uint8), axis=0).ravel()[skipped:]
    return folds[: block.height] if block.kept is None else folds[block.kept]


def _listed(ids: Ids) -> list[Level]:
    """As keys, which are the same whether a block has its whole numbers as numbers or among text."""
    if isinstance(ids, np.ndarray):
        return list(ids.tolist())
    return [int(text) if _WHOLE.fullmatch(text) else text for text in ids.to_list()]


def _sizes(block: Block) -> Counter[Level]:
    labels, codes = block.ids[0]
    return +Counter(dict(zip(_listed(labels), np.bincount(codes, minlength=len(labels)).tolist(), strict=True)))


def _look_up(fold_of: Mapping[Level, int], block: Block) -> Ints:
    labels, codes = block.ids[0]
    return np.array([fold_of.get(label, 0) for label in _listed(labels)], np.int64)[codes]
