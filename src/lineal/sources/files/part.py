"""One file whose cells are text under a header: delimited text, or a sheet of a workbook."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Generator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import polars as pl

from lineal.errors import DataError, quote
from lineal.kernels import Ints
from lineal.options import as_written
from lineal.sources.files.header import column_names, is_data
from lineal.sources.files.paths import File
from lineal.sources.numbers import find_decimal
from lineal.sources.options import ReadOptions
from lineal.sources.table import Notation, folded_name, match_name


class Span(NamedTuple):
    """Whole records of a text file: their first byte, the byte after them, and their first line."""

    start: int
    stop: int
    line: int
    is_last: bool = False


class Batch(NamedTuple):
    """Consecutive rows, with each column under its position, written as a string: "0", "1" and so on."""

    frame: pl.DataFrame
    line: Callable[[int], int]
    """The line that a row starts on."""
    done: float = 1.0
    reread: Callable[[Ints | None], pl.DataFrame] | None = None

    def cells(self, rows: Ints | None) -> pl.DataFrame:
        """Every column as text, for some of the rows or for all."""
        return self.reread(rows) if self.reread else self.frame if rows is None else self.frame[rows]


def as_last_line(line: int) -> str:
    """The option as it is written in Python and on the command line."""
    return f"last_line={line} (command: --last-line {line})"


def separator_hint(header: Sequence[str]) -> str:
    """Advice for a file that came out as one column, whose name shows what else could separate."""
    found = re.search(r"[,;|\t:~^@!&*=#]", header[0]) if len(header) == 1 else None
    if not found:
        return ""
    mark = "tab" if found[0] == "\t" else found[0]
    return f" Only one column was found: if {quote(mark)} separates more, set {as_written('separator', mark)}."


class Part:
    """A header, a sample of rows and a way to read them all."""

    header: Sequence[str] = ()
    """The names as written; none where the file is empty."""
    sample: Batch
    """The first rows, with every cell as text."""
    is_whole = True
    """Whether the sample holds every row."""
    separator: str | None = None
    texts: Sequence[int] = ()
    """The columns in which a sheet holds digits as text."""

    def __init__(self, source: File, options: ReadOptions, wanted: Sequence[str]) -> None:
        self.source, self.options, self.wanted = source, options, wanted

    def batches(
        self, texts: Collection[int], numbers: Collection[int], span: Span | None = None
    ) -> Generator[Batch, None, None]:
        """All rows, with at least these columns. Those in `numbers` come as text or as Float64."""
        yield self.sample

    def place(self, line: Callable[[int], int], row: int) -> str:
        """Where a row of a batch is, for messages."""
        return f"line {line(row)} of {self.source.shown}"

    def ways_to_end(self, line: int) -> str:
        """Advice for a last row that may or may not be data."""
        return f"To leave it out, delete it or set {as_last_line(line - 1)}; if it is data, {as_last_line(line)}."

    def without_rows(self) -> Part:
        """The names alone, for a worker's piece to carry."""
        names = Part(self.source, self.options, self.wanted)
        names.header, names.names, names.separator = self.header, self.names, self.separator
        return names

    def check_header(self) -> None:
        """Refuse to take a row of data for the names."""
        below = self.sample.frame.head(5).fill_null("").rows()
        if self.options.header is None and is_data(self.header, below, self.options.missing):
            row = quote((self.separator or " ").join(self.header))
            raise DataError(
                f"{self.source.shown} seems to have no header: {row} looks like a row of data. "
                "Set header=False (command: --no-header), and call the columns `column_1`, "
                "`column_2` and so on. If those are names, set header=True (command: --header)."
            )

    def spans(self, piece_bytes: int) -> Sequence[Span | None]:
        """Pieces that can be read on their own. None stands for the whole file."""
        return [None]

    @cached_property
    def names(self) -> list[str]:
        """A name for each column; empty for an index or an empty column."""
        filled = [
            bool(name.strip()) or bool((self.sample.frame[str(at)].str.strip_chars() != "").any())
            for at, name in enumerate(self.header)
        ]
        return column_names(self.header, filled)

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark: as given, or else as the wanted columns show it, or else as others do.

        A mark that is unusual with the separator needs two other columns, as one may hold lists or version numbers.
        """
        if self.options.decimal:
            return self.options.decimal
        wanted, columns = set(map(folded_name, self.wanted)), self.sample.frame.get_columns()
        used = [column for column, name in zip(columns, self.names, strict=True) if folded_name(name) in wanted]
        if used and (mark := find_decimal(pl.concat(used))) and mark != self.separator:
            return mark
        if (self.separator, mark := find_decimal(pl.concat(columns))) not in ((",", ","), (";", "."), (None, ",")):
            return mark
        witnesses = (column for column in columns if find_decimal(column) == mark)
        return mark if len(list(islice(witnesses, 2))) == 2 else None

    @property
    def notation(self) -> Notation:
        """How the file writes its numbers."""
        return Notation(self.decimal, self.separator == ";")

    def position(self, name: str) -> int:
        """Where the column is that a user's name means."""
        if (at := self._positions.get(name)) is not None:
            return at
        named = [known for known in self.names if known]
        try:
            return self.names.index(match_name(name, named))
        except DataError as error:
            hint = separator_hint(named) if self.separator else ""
            raise DataError(f"{error} The file is {self.source.shown}.{hint}") from None

    @cached_property
    def _positions(self) -> dict[str, int]:
        """The position of each name that is neither blank nor repeated."""
        times = Counter(self.names)
        return {name: at for at, name in enumerate(self.names) if name and times[name] == 1}
