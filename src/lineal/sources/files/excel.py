"""One sheet of a workbook, as cells of text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

import fastexcel
import polars as pl

from lineal.errors import DataError, listing, printable, quote, suggest
from lineal.options import as_written
from lineal.sources.files.header import HEADER_ROWS, find_header
from lineal.sources.files.part import Part
from lineal.sources.files.paths import File
from lineal.sources.numbers import matches
from lineal.sources.options import ReadOptions
from lineal.sources.table import Chunk

_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?"}


class Sheet(Part):
    """The sheet that was asked for, or else the one whose header has the most wanted names."""

    def __init__(self, source: File, options: ReadOptions, wanted: Sequence[str]) -> None:
        super().__init__(source, options, wanted)
        if not source.size:
            return
        with self._loading():
            book = fastexcel.read_excel(source.path)
            name = self._choose(book)
            text = _load(book, name)
            numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
        rows = _filled_rows(text)
        if rows.is_empty():
            return
        top = find_header(_first_rows(text), wanted)[1]
        written = [_written(*pair, options.decimal).gather(rows[top:]) for pair in zip(text, numbers, strict=True)]
        used = [column for column in written if (column.str.strip_chars() != "").any()]
        self.header = [column[0] or "" for column in used]
        frame = pl.DataFrame({str(at): _short_dates(column[1:]) for at, column in enumerate(used)})
        self.sample = Chunk(frame, partial(_place, f"sheet {quote(name)} of {source.shown}", rows[top + 1 :]))

    @cached_property
    def decimal(self) -> str | None:
        """Cells that hold numbers are written with a point unless the option says otherwise, and so vote for it."""
        points = any(matches(column, r"-?[0-9]+\.[0-9]+").any() for column in self.sample.frame)
        return self.options.decimal or ("." if points else super().decimal)

    def is_whole(self) -> bool:
        return True

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # A panic in the library's Rust code has a class that cannot be imported.
            if isinstance(error, fastexcel.FastExcelError) or type(error).__name__ == "PanicException":
                raise self.source.unreadable(error) from error
            raise

    def _choose(self, book: fastexcel.ExcelReader) -> str:
        names, asked = book.sheet_names, self.options.sheet
        if asked is not None:
            known = {str(at + 1): name for at, name in enumerate(names)}
            if isinstance(asked, str):
                known |= {name.casefold(): name for name in names}
            if (name := known.get(str(asked).casefold())) is None:
                raise DataError(f"{self.source.shown} has no sheet {quote(asked)}. {suggest(str(asked), names)}")
            return name
        if not names:
            raise DataError(f"{self.source.shown} is empty: it has no sheets.")
        if len(names) == 1:
            return names[0]
        ranks = {name: find_header(_first_rows(_load(book, name)), self.wanted)[0] for name in names}
        scores = {name: (rank[0], not rank[0] and rank[3]) for name, rank in ranks.items()}
        best = [name for name in names if scores[name] == max(scores.values())]
        if len(best) > 1 and scores[best[0]][0] >= 0:
            raise DataError(
                f"The data could be in more than one sheet of {self.source.shown}: {listing(best)}. "
                f"Choose one, as in {as_written('sheet', printable(best[0]))}."
            )
        return best[0]


def _load(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """The cells as text. Errors such as #DIV/0! come as nulls, and are looked up separately."""
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    text = sheet.to_polars()
    if not any(column.has_nulls() for column in text):
        return text
    failed: dict[int, dict[int, str]] = {}
    for cell in getattr(sheet.to_arrow_with_errors()[1], "errors", ()):
        if found := re.search(r"Error\((\w+)\)", cell.detail):
            row, at = cell.offset_position
            failed.setdefault(at, {})[row] = _ERRORS.get(found[1], f"#{found[1].upper()}!")
    return text.with_columns(text.to_series(at).scatter([*cells], [*cells.values()]) for at, cells in failed.items())


def _filled_rows(text: pl.DataFrame) -> pl.Series:
    """The positions of the rows that are not blank."""
    if text.is_empty():
        return pl.Series(dtype=pl.UInt32)
    return text.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series().arg_true()


def _first_rows(text: pl.DataFrame) -> list[tuple[str, ...]]:
    return [] if text.is_empty() else text[_filled_rows(text).head(HEADER_ROWS)].fill_null("").rows()


def _written(text: pl.Series, numbers: pl.Series, decimal: str | None) -> pl.Series:
    """A column's cells with numbers in full, which the library's own text rounds to nine decimals."""
    parsed = text.cast(pl.Float64, strict=False)
    text = numbers.cast(pl.String).zip_with((parsed != numbers).fill_null(False), text)
    if decimal == ",":
        return text.str.replace(".", ",", literal=True).zip_with(parsed.is_not_null(), text)
    return text


def _short_dates(column: pl.Series) -> pl.Series:
    """Times of day without Excel's day zero, and dates without a time where all are at midnight."""
    column = column.str.replace(r"^1899-12-31 ([0-9:.]+)$", "${1}")
    moments = column.filter(column.str.contains(r"^[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:.]+$"))
    if len(moments) and moments.str.ends_with(" 00:00:00").all():
        return column.str.strip_suffix(" 00:00:00")
    return column


def _place(sheet: str, rows: pl.Series, row: int) -> str:
    return f"row {rows[row] + 1} of {sheet}"
