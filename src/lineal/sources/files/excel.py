"""One sheet of a workbook, as cells of text."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Sequence
from functools import partial
from itertools import islice
from typing import Any
from zipfile import BadZipFile

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, CellError, MergedCellsNotSupported

from lineal.errors import DataError, listing, printable, quote, suggest
from lineal.options import as_written
from lineal.sources.files.header import HEADER_ROWS, find_header, numbered
from lineal.sources.files.part import Batch, Part, Span
from lineal.sources.files.paths import File
from lineal.sources.numbers import is_ambiguous, is_number
from lineal.sources.options import ReadOptions
from lineal.sources.table import Chunk
from lineal.sources.values import bad_cell
from lineal.sources.variables import ambiguity

Rows = dict[int, list[Any]]
"""The rows that are not blank, by their number in the sheet."""


class Sheet(Part):
    """The sheet that was asked for, or else the one whose header has the most wanted names."""

    def __init__(self, source: File, options: ReadOptions, wanted: Sequence[str]) -> None:
        super().__init__(source, options, wanted)
        if not source.size:
            return
        try:
            with source.open() as stream, CalamineWorkbook.from_filelike(stream) as book:
                name = self._choose(book)
                rows, merged = self._load(book, name)
        except BaseException as error:
            # A panic in the library's Rust code has a class that cannot be imported.
            if isinstance(error, CalamineError | BadZipFile | SyntaxError) or type(error).__name__ == "PanicException":
                raise source.unreadable(error) from error
            raise
        if not rows:
            return
        self._name, lines = name, list(rows)
        if options.header is not False:
            top = lines[find_header(_first_rows(rows), wanted)[1]]
            top = max([top, *(last for first, last in merged if first <= top <= last and last in rows)])
            lines = lines[lines.index(top) :]
        columns = [cells for cells in zip(*map(rows.get, lines), strict=True) if any(map(_is_filled, cells))]
        if options.header is False:
            self.header = numbered(len(columns))
        else:
            self.header = [_as_text(cells[0]) or "" for cells in columns]
            columns, lines = [cells[1:] for cells in columns], lines[1:]
        self._write(columns, lines)

    def _write(self, columns: Sequence[Sequence[Any]], lines: Sequence[int]) -> None:
        """Only cells of text can show a decimal mark. Numbers are then written with that one."""
        self._texts = pl.DataFrame(
            {str(at): [None if type(c) is float else _as_text(c) for c in cells] for at, cells in enumerate(columns)},
            schema={str(at): pl.String for at in range(len(columns))},
        )
        self.sample = Batch(self._texts, lines.__getitem__)
        self._shown_mark = self.decimal
        self.texts = [at for at, cells in enumerate(columns) if any(type(c) is str and c[-1:].isdigit() for c in cells)]
        numbers = (pl.Series([c if type(c) is float else None for c in cells], dtype=pl.Float64) for cells in columns)
        written = [one.cast(pl.String).str.strip_suffix(".0") for one in numbers]
        if self.decimal == ",":
            written = [one.str.replace(r"\.", ",") for one in written]
        elif any(one.str.contains(r"\.").any() for one in written):
            self.decimal = "."
        frame = pl.DataFrame([text.fill_null(number) for text, number in zip(self._texts, written, strict=True)])
        self.sample = Batch(frame, lines.__getitem__)

    def place(self, line: Callable[[int], int], row: int) -> str:
        return f"row {line(row)} of sheet {quote(self._name)} of {self.source.shown}"

    def batches(
        self, texts: Collection[int], numbers: Collection[int], span: Span | None = None
    ) -> Generator[Batch, None, None]:
        for at in () if self._shown_mark else {*texts, *numbers}:
            cells = self._texts[str(at)]
            if cells.str.contains(",").any() and len(
                rows := (is_ambiguous(cells, False) & is_number(cells)).arg_true()
            ):
                chunk = Chunk(self._texts, partial(self.place, self.sample.line))
                raise bad_cell(self.names[at], cells, rows[0], chunk, ambiguity(cells.gather(rows), False))
        yield self.sample

    def _load(self, book: CalamineWorkbook, name: str) -> tuple[Rows, list[tuple[int, int]]]:
        """The rows, with each merged cell's value in all its rows; and the first and last row of each such cell."""
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except MergedCellsNotSupported:
            from lineal.sources.files.opendocument import merged_cells

            with self.source.open() as stream:
                sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), merged_cells(stream, name)
        cells = sheet.to_python(False, self.options.last_line, preserve_errors=True, empty_as_none=True)
        rows = {line: row for line, row in enumerate(cells, 1) if any(map(_is_filled, row))}
        for (top, left), (bottom, _) in merged:
            for row in cells[top + 1 : bottom + 1]:
                row[left : left + 1] = cells[top][left : left + 1]
        return rows, [(top + 1, bottom + 1) for (top, _), (bottom, _) in merged]

    def _choose(self, book: CalamineWorkbook) -> str:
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
        ranks = {name: find_header(_first_rows(self._load(book, name)[0]), self.wanted)[0] for name in names}
        scores = {name: (rank[0], not rank[0] and rank[3]) for name, rank in ranks.items()}
        best = [name for name in names if scores[name] == max(scores.values())]
        if len(best) > 1 and scores[best[0]][0] >= 0:
            raise DataError(
                f"The data could be in more than one sheet of {self.source.shown}: {listing(best)}. "
                f"Choose one, as in {as_written('sheet', printable(best[0]))}."
            )
        return best[0]


def _is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def _first_rows(rows: Rows) -> list[list[str]]:
    return [[_as_text(cell) or "" for cell in row] for row in islice(rows.values(), HEADER_ROWS)]


def _as_text(cell: object) -> str | None:
    """A cell as a CSV file would have it."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).removesuffix(".0")
