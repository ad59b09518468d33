"""The one place that streams a lazy query, as Polars marks that interface unstable."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

DEFAULT_ROWS = 100_000
_FEWEST_ROWS = 1000


def stream_batches(lazy: pl.LazyFrame, rows: int | None) -> Iterator[pl.DataFrame]:
    """The query's result in order, at most `rows` rows at a time. Polars' exceptions pass through.

    >>> import polars as pl
    >>> [batch.height for batch in stream_batches(pl.LazyFrame({"x": range(5)}), 2)]
    [2, 2, 1]
    """
    size = max(rows or DEFAULT_ROWS, _FEWEST_ROWS)
    for batch in lazy.collect_batches(chunk_size=size, maintain_order=True):
        yield from batch.iter_slices(rows) if rows else [batch]
