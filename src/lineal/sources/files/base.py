"""What tables in files have in common, whatever their format."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from lineal.sources.files.paths import File
from lineal.sources.table import Chunk, Request, Table, row_at

_MOST_ROWS = 1 << 18


class FileTable(Table):
    """A table in one or more files."""

    _sources: Sequence[File]

    @abstractmethod
    def split(self, piece_bytes: int = 128 << 20) -> list[FileTable]:
        """Picklable tables, in order, that together hold each row once."""

    @abstractmethod
    def _batches(self, index: int, request: Request, original: bool) -> Generator[Chunk, None, None]:
        """The rows of one of the sources."""

    @abstractmethod
    def _no_rows(self, request: Request) -> Chunk:
        """A chunk with the requested and the original columns, and no rows."""

    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        """One pass. A table without rows gives no chunk, or with `original` one that shows the columns."""
        for name in request:
            self.find(name)
        step, start = rows or _MOST_ROWS, 0
        known = not any(source.is_stream for source in self._sources)
        before, total = 0, sum(source.size for source in self._sources) or 1
        for index, source in enumerate(self._sources):
            with source.reading(), closing(self._batches(index, request, original)) as batches:
                for batch in batches:
                    done = (before + (batch.done or 0.0) * source.size) / total if known else None
                    for offset in range(0, batch.frame.height, step):
                        yield replace(batch.part(offset, step), done=done, start=start + offset)
                    start += batch.frame.height
            before += source.size
        if original and not start:
            yield self._no_rows(request)

    def check_rereadable(self, job: str) -> None:
        """Raise a `DataError` now if `job`, which takes more than one pass, cannot be done."""
        for source in self._sources:
            source.check_rereadable(job)


def row_of_file(source: File, before: int, row: int) -> str:
    """Where a row is in a file that has no lines."""
    return f"{row_at(before, row)} of {source.shown}"
