"""What tables in files have in common, whatever their format."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from lineal.data.files.options import ReadOptions
from lineal.data.files.sources import Source
from lineal.data.table import Chunk, Request, Table
from lineal.errors import DataError

if TYPE_CHECKING:
    import polars as pl

_MOST_ROWS = 1 << 18


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one file."""

    frame: pl.DataFrame
    place: Callable[[int], str]
    done: float = 1.0
    """The fraction of the file that has been read."""
    original: pl.DataFrame | None = None


class FileTable(Table):
    """A table in one or more files."""

    notation: ReadOptions | None = None
    """The decimal mark and missing words of a table whose cells are stored as text."""
    _sources: Sequence[Source]

    @abstractmethod
    def split(self, piece_bytes: int = 128 << 20) -> list[FileTable]:
        """Picklable tables, in order, that together hold each row once, and agree on the columns' kinds."""

    @abstractmethod
    def _batches(self, index: int, request: Request, original: bool) -> Generator[Batch, None, None]:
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
        self.progress = 0.0 if known else None
        for index, source in enumerate(self._sources):
            with source.reading(), closing(self._batches(index, request, original)) as batches:
                for batch in batches:
                    self.progress = (before + batch.done * source.size) / total if known else None
                    for offset in range(0, batch.frame.height, step):
                        stored = None if batch.original is None else batch.original.slice(offset, step)
                        place = partial(_shifted, batch.place, offset)
                        yield Chunk(batch.frame.slice(offset, step), start + offset, place, stored)
                    start += batch.frame.height
            before += source.size
        self.progress = 1.0 if known else None
        if original and not start:
            yield self._no_rows(request)

    def check_rereadable(self, job: str) -> None:
        """Raise a `DataError` now if `job`, which takes more than one pass, cannot be done."""
        for source in self._sources:
            if source.is_stream:
                raise DataError(
                    f"More than one pass over the data is needed for {job}, but {source.shown} can be read "
                    "only once. Save the data to a file, and name that."
                )


def _shifted(place: Callable[[int], str], offset: int, row: int) -> str:
    return place(offset + row)
