"""What every tabular source provides: named columns, in chunks of rows."""

from __future__ import annotations

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from lineal.errors import DataError, listing, quote, suggest
from lineal.kernels import map_in_order
from lineal.kernels.threads import merge_all
from lineal.sources.progress import progress

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")

Request: TypeAlias = Mapping[str, bool]
"""The columns to read, each with whether a text file may parse it as plain numbers. Others come as they are stored."""

_INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)?|__index_level_\d+__|\.\.\.1")


class Notation(NamedTuple):
    """What a file as a whole shows of how its numbers are written."""

    decimal: str | None = None
    doubts_point: bool = False
    """Whether a point may stand between thousands, as it often does in a file with semicolons."""


class Storage(NamedTuple):
    """How a source holds a column."""

    dtype: pl.DataType
    categories: pl.Series | None = None
    """For a categorical type, the levels whose order it declares, if any."""
    declared: bool = True
    """False where all cells are text whatever they mean, as in CSV."""
    labels: Mapping[Any, str] | None = None
    """What the stored codes stand for, where the source has value labels."""


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a table."""

    frame: pl.DataFrame
    """The requested columns as they are stored, under the requested names."""
    place: Callable[[int], str] | None = None
    """Says where a row of this chunk is stored, such as "line 12 of `a.csv`"."""
    done: float | None = None
    """The fraction of the pass that is done, if known."""
    original: pl.DataFrame | None = None
    """Every column as stored, where that was asked for."""
    start: int = 0
    """How many rows of the table come before these."""
    notation: Notation = field(default_factory=Notation)
    totals: Sequence[int] = ()
    """The rows that sum others. Their cells are missing in `frame`."""
    currencies: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The currency signs that reading it found where a column's first rows had none, and the place of each."""

    def locate(self, row: int) -> str:
        """Where a row of this chunk is, for messages."""
        return self.place(row) if self.place else row_at(self.start, row)

    def part(self, at: int, rows: int) -> Chunk:
        """So many of its rows, from this one on."""
        stored = None if self.original is None else self.original.slice(at, rows)
        totals = [row - at for row in self.totals if at <= row < at + rows]
        place = partial(_shifted, self.locate, at)
        return Chunk(self.frame.slice(at, rows), place, self.done, stored, self.start + at, self.notation, totals)


def _shifted(place: Callable[[int], str], offset: int, row: int) -> str:
    return place(offset + row)


def row_at(start: int, row: int) -> str:
    """Where a row is in data that has no lines."""
    return f"row {start + row:,} (counting from 0)"


class Table(ABC):
    """A source of named columns. It gives them as stored, and `lineal.sources.variables` says what they mean."""

    names: Sequence[str]
    """The columns that `.` stands for in a formula."""
    height: int | None = None
    """The number of rows, for a table in memory."""
    notation = Notation()
    is_distributed = False
    """Whether its passes run on a cluster."""
    is_stream = False
    """Whether `may_have_totals` speaks only of the rows that have come so far."""
    text_columns: Collection[str] = ()
    """Those whose digits a workbook holds as text."""
    stores_types = True
    """False where every cell is text, whatever it means."""

    @abstractmethod
    def find(self, name: str) -> str:
        """The column that a user's name means; a `DataError` if there is none, or more than one."""

    @abstractmethod
    def storage(self, name: str) -> Storage:
        """How a column is held."""

    @abstractmethod
    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        """One pass over the table in order, at most `rows` rows at a time, in bounded memory."""

    def samples(self, name: str) -> Iterator[pl.Series]:
        """A sample of a column and then, for as long as the caller goes on, all of it that can be read twice."""
        return (chunk.frame[name] for chunk in self.chunks({name: False}))

    def map_merge(
        self, request: Request, rows: int | None, work: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T | None:
        """Apply `work` to every chunk and merge the results in the order of the rows. None if there are no rows."""
        return merge_all(map_in_order(work, self.watched(self.chunks(request, rows))), merge)

    def watched(self, chunks: Iterator[Chunk]) -> Generator[Chunk]:
        """The same chunks, with their progress shown unless they are in memory."""
        if self.height is not None:
            yield from chunks
            return
        with progress() as show:
            for chunk in chunks:
                show(chunk.done)
                yield chunk

    def may_have_totals(self, wanted: Sequence[str]) -> bool:
        """Whether a glimpse shows what may be totals that its chunks do not mark."""
        return False

    def for_search(self) -> Table:
        """The table to look for totals in, which takes all the columns."""
        return self

    def count_rows_first(self) -> None:  # noqa: B027
        """Make `Chunk.start` count over the whole table, where that takes work."""

    def check_rereadable(self, job: str) -> None:  # noqa: B027
        """Raise a `DataError` now if `job`, which takes more than one pass, cannot be done."""


class TableView(Table):
    """Another table's columns, with its chunks given in another way."""

    def __init__(self, table: Table) -> None:
        self._table, self.names, self.height, self.notation = table, table.names, table.height, table.notation
        self.is_distributed = table.is_distributed

    def find(self, name: str) -> str:
        return self._table.find(name)

    def storage(self, name: str) -> Storage:
        return self._table.storage(name)

    def samples(self, name: str) -> Iterator[pl.Series]:
        return self._table.samples(name)

    def check_rereadable(self, job: str) -> None:
        self._table.check_rereadable(job)


def nameless(series: pl.Series) -> pl.Series:
    """A column to work on. Polars takes a name such as `^a.*$` for a pattern, even in a series' own methods."""
    return series.alias("")


def is_index_name(name: str) -> bool:
    """Whether pandas or R would give this name to a column of row labels."""
    return _INDEX_NAME.fullmatch(name.strip()) is not None


def match_name(name: str, names: Iterable[str]) -> str:
    """The column called `name`, or else the only one that differs from it in case or surrounding spaces."""
    known = list(names)
    found = [option for option in known if option == name] or [
        option for option in known if folded_name(option) == folded_name(name)
    ]
    if not found:
        raise DataError(f"There is no column {quote(name)}. {suggest(name, known)}")
    if len(found) > 1:
        raise DataError(
            f"{quote(name)} could mean {len(found)} columns: {listing(found)}. Give each column its own name."
        )
    return found[0]


def folded_name(name: str) -> str:
    """What is left of a column's name when its case, its Unicode form and the spaces around it are set aside."""
    return unicodedata.normalize("NFC", name.strip().casefold())
