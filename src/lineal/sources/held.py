"""A table that is read once and then kept in memory, for a job of several passes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from lineal.sources.table import Chunk, Request, Table, TableView

if TYPE_CHECKING:
    import polars as pl

HELD_BYTES = 200_000_000


class HeldTable(TableView):
    """The chunks that one request gave."""

    def __init__(self, source: Table, chunks: list[Chunk]) -> None:
        super().__init__(source)
        self._chunks, self.height = chunks, sum(chunk.frame.height for chunk in chunks)

    def samples(self, name: str) -> Iterator[pl.Series]:
        return Table.samples(self, name)

    def check_rereadable(self, job: str) -> None:
        """It is, even where its source is not."""

    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        for chunk in self._chunks:
            if rows is None or chunk.frame.height <= rows:
                yield chunk
                continue
            for at in range(0, chunk.frame.height, rows):
                yield chunk.part(at, rows)


def held(table: Table, request: Request, rows: int | None) -> Table:
    """The table, in memory if these columns are small enough. It then serves no other request."""
    if table.height is not None or table.is_distributed:
        return table
    chunks, size = [], 0
    with closing(table.watched(table.chunks(request, rows))) as source:
        for chunk in source:
            chunks.append(chunk)
            size += int(chunk.frame.estimated_size()) + 16 * chunk.frame.height
            if size > HELD_BYTES * min(2 * (chunk.done or 1.0), 1.0):
                return table
    return HeldTable(table, chunks)
