"""Recognise other libraries' objects without importing those libraries, and line pandas objects up by index."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lineal.errors import DataError, quote


def is_instance(value: object, module: str, *classes: str) -> bool:
    """`isinstance`, for a module that need not be imported: until it is, nothing is an instance."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name, ()) for name in classes))


def without_gaps(items: Iterable[Any]) -> list[Any]:
    """The items, with None for every library's mark of a missing value."""
    gap = getattr(sys.modules.get("pandas"), "NA", None)
    return [None if item is gap or item is np.ma.masked or item != item else item for item in items]


def align(named: Sequence[tuple[str, Any]], *, optional_from: int | None = None) -> list[Any]:
    """The values, with every pandas object in the row order of the first one.

    Values from `optional_from` on, such as weights, are refused if only their own shuffled index says how they
    line up, since position and label would then disagree.
    """
    values, leader = [], None
    for k, (name, value) in enumerate(named):
        if is_instance(value, "pandas", "Series", "DataFrame"):
            if leader is None:
                leader = name, value.index
                if optional_from is not None and k >= optional_from and _is_shuffled(value.index):
                    raise _misaligned(name, "the data, which has none")
            elif not value.index.equals(leader[1]):
                comparable = value.index.is_unique and value.index.nlevels == leader[1].nlevels
                if not (comparable and leader[1].isin(value.index).all()):
                    raise _misaligned(name, quote(leader[0]))
                value = value.reindex(leader[1])
        values.append(value)
    return values


def refuse_unsorted(named: Sequence[tuple[str, Any]], other: str) -> None:
    """Refuse pandas objects out of index order, beside data whose own index cannot be compared with theirs."""
    for name, value in named:
        if is_instance(value, "pandas", "Series", "DataFrame") and not value.index.is_monotonic_increasing:
            raise _misaligned(name, other)


def _is_shuffled(index: Any) -> bool:
    return not index.is_monotonic_increasing and np.array_equal(index.sort_values(), np.arange(len(index)))


def _misaligned(name: str, other: str) -> DataError:
    return DataError(
        f"The index of {quote(name)} does not match that of {other}. "
        "Give both the same index, or use `.to_numpy()` to match rows by position."
    )
