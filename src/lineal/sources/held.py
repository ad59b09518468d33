"""A table that is read once and then kept in memory, for a job of several passes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

from lineal.sources.table import Chunk, Request, Storage, Table

HELD_BYTES = 200_000_000


class HeldTable(Table):
    """The chunks that one request gave."""

    def __init__(self, source: Table, chunks: list[Chunk]) -> None:
        self._source, self._chunks, self.names, self.notation = source, chunks, source.names, source.notation
        self.height = sum(chunk.frame.height for chunk in chunks)

    def find(self, name: str) -> str:
        return self._source.find(name)

    def storage(self, name: str) -> Storage:
        return self._source.storage(name)

    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        return iter(self._chunks)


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
