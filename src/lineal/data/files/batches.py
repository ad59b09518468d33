"""The one place that streams a lazy query, as Polars marks that interface unstable."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

DEFAULT_ROWS = 100_000


def stream_batches(lazy: pl.LazyFrame, rows: int | None) -> Iterator[pl.DataFrame]:
    """The query's result in order, at most `rows` rows at a time. Polars' exceptions pass through."""
    for batch in lazy.collect_batches(chunk_size=max(rows or 0, DEFAULT_ROWS), maintain_order=True):
        yield from batch.iter_slices(rows) if rows else [batch]
