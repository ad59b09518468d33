"""One file whose cells are text under a header: delimited text, or a sheet of a workbook."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import polars as pl

from lineal.errors import DataError
from lineal.sources.files.header import column_names, looks_numeric
from lineal.sources.files.paths import File
from lineal.sources.numbers import find_decimal
from lineal.sources.options import ReadOptions
from lineal.sources.table import Chunk, Notation, folded_name, match_name


class Span(NamedTuple):
    """Whole records of a text file: their first byte, the byte after them, and their first line."""

    start: int
    stop: int
    line: int


class Part(ABC):
    """Its batches hold each column under its position, written as a string: "0", "1" and so on."""

    header: Sequence[str] = ()
    """The names as written; none where the file is empty."""
    sample: Chunk
    """The first rows, with every cell as text."""
    separator: str | None = None

    def __init__(self, source: File, options: ReadOptions, wanted: Sequence[str]) -> None:
        self.source, self.options, self.wanted = source, options, wanted

    def batches(
        self, texts: Collection[int], numbers: Collection[int], span: Span | None = None
    ) -> Generator[Chunk, None, None]:
        """All rows, with at least these columns. Those in `numbers` come as text or as Float64."""
        yield self.sample

    def spans(self, piece_bytes: int) -> Sequence[Span | None]:
        """Pieces that can be read on their own. None stands for the whole file."""
        return [None]

    @abstractmethod
    def is_whole(self) -> bool:
        """Whether the sample holds every row."""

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
        if used and (mark := find_decimal(pl.concat(used))):
            return mark
        if (self.separator, mark := find_decimal(pl.concat(columns))) not in ((",", ","), (";", ".")):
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
            hint = ""
            if all(map(looks_numeric, named)):
                hint = " The file seems to have no header: add a first line that names the columns."
            elif len(named) == 1 and self.separator:
                hint = " Only one column was found: if there are more, set `separator` (command: --separator)."
            raise DataError(f"{error} The file is {self.source.shown}.{hint}") from None

    @cached_property
    def _positions(self) -> dict[str, int | None]:
        """The position of each name, or None where it is blank or repeated."""
        positions: dict[str, int | None] = {}
        for at, name in enumerate(self.names):
            positions[name] = at if name and name not in positions else None
        return positions
