"""What every tabular source provides: named columns, in chunks of rows."""

from __future__ import annotations

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar

from lineal.data.engine import map_in_order, merge_all, show_progress
from lineal.errors import DataError, listing, quote, suggest

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")

MISSING_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "null")

Kind: TypeAlias = Literal["number", "text", "date", "duration"]
"""What a column holds. Booleans are numbers, `date` covers date-times, `duration` covers times of day."""

Request: TypeAlias = Mapping[str, Literal["value", "label"]]
"""The columns to read.

A `value` column comes as a numeric, Boolean or temporal type, and text in it is an error. A `label` column
comes exactly as stored, so that 18-digit ids stay distinct; from a text file it is a String, without
surrounding spaces, and with a decimal point where the column holds numbers.
"""


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a table."""

    frame: pl.DataFrame
    """The requested columns, under the requested names, null where a value is missing."""
    start: int
    """How many rows of the table come before these."""
    place: Callable[[int], str] | None = None
    """Says where a row of this chunk is stored, such as "line 12 of `a.csv`"."""
    original: pl.DataFrame | None = None
    """Every column as stored, where that was asked for."""

    def locate(self, row: int) -> str:
        """Where a row of this chunk is, for messages."""
        return self.place(row) if self.place else f"row {self.start + row:,} (counting from 0)"


class Table(ABC):
    """A source of named columns."""

    names: Sequence[str]
    """The columns that `.` stands for in a formula."""
    in_memory: bool = False
    progress: float | None = None
    """The fraction of the current pass that is done, if known."""

    @abstractmethod
    def find(self, name: str) -> str:
        """The column that a user's name means; a `DataError` if there is none, or more than one."""

    @abstractmethod
    def kind(self, name: str) -> Kind:
        """What the column holds. Mostly numeric columns of a text file are numbers."""

    @abstractmethod
    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        """One pass over the table in order, at most `rows` rows at a time, in bounded memory."""

    def map_merge(
        self, request: Request, rows: int | None, work: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T | None:
        """Apply `work` to every chunk and merge the results in the order of the rows. None if there are no rows."""
        return merge_all(map_in_order(work, self.watched(self.chunks(request, rows))), merge)

    def watched(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """The same chunks, with a progress bar where a pass is long and standard error is a terminal."""
        return chunks if self.in_memory else show_progress(chunks, lambda: self.progress)

    def count_rows_first(self) -> None:  # noqa: B027
        """Make `Chunk.start` count over the whole table, where that takes work."""

    def is_float32(self, name: str) -> bool:
        """Whether the column is stored as float32, and so carries its rounding noise."""
        return False

    def level_order(self, name: str) -> Sequence[object] | None:
        """The levels of a column that was declared categorical, in their declared order."""
        return None

    def check_rereadable(self, job: str) -> None:  # noqa: B027
        """Raise a `DataError` now if `job`, which takes more than one pass, cannot be done."""


def match_name(name: str, names: Iterable[str]) -> str:
    """The column called `name`, or else the only one that differs from it in case or surrounding spaces."""
    known = list(names)
    found = [option for option in known if option == name] or [
        option for option in known if _folded(option) == _folded(name)
    ]
    if not found:
        raise DataError(f"There is no column {quote(name)}. {suggest(name, known)}")
    if len(found) > 1:
        raise DataError(
            f"{quote(name)} could mean {len(found)} columns: {listing(found)}. Give each column its own name."
        )
    return found[0]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().casefold())


def kind_of(dtype: pl.DataType, name: str) -> Kind:
    """The kind of a typed column."""
    import polars as pl

    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return "number"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    if dtype in (pl.Duration, pl.Time):
        return "duration"
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return "text"
    raise DataError(f"{quote(name)} holds {dtype} values. Convert it to numbers, text or dates.")
