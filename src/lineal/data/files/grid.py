"""Files of text cells as one table: what each column holds, and the cells read accordingly."""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

import polars as pl

from lineal.data.files import cells
from lineal.data.files.base import Batch, FileTable
from lineal.data.files.header import is_index_name, is_number, unique_names
from lineal.data.files.options import ReadOptions
from lineal.data.files.part import Part, Span
from lineal.data.files.sources import Source
from lineal.data.table import Chunk, Kind, Request
from lineal.errors import DataError, listing

_SAMPLE_ROWS, _SAMPLE_FILES = 1000, 16
_TOTAL = re.compile(r"\W*(?:(?:grand |sub)?totals?|sum|summe|gesamt|totaal|totale|all)\W*", re.IGNORECASE)


class GridTable(FileTable):
    """The first file with rows names the columns, and the first rows decide what each holds."""

    def __init__(
        self,
        sources: Sequence[Source],
        open_part: Callable[[Source, ReadOptions, Sequence[str]], Part],
        options: ReadOptions,
        wanted: Sequence[str],
    ) -> None:
        self._sources, self._open_part, self._options, self._wanted = sources, open_part, options, list(wanted)
        self._forms: dict[str, cells.Form] = {}
        self._span: Span | None = None
        self._opened: dict[Source, Part] = {}
        self._sampled = self._open_first_parts()
        self._first: Part = self._sampled[0]
        self._decimal = self._first.decimal
        self.names = [name for name in self._first.names if not is_index_name(name)]
        self.notation = replace(options, decimal=self._decimal)

    def find(self, name: str) -> str:
        return self._first.names[self._first.position(name)]

    def kind(self, name: str) -> Kind:
        column = self.find(name)
        form = self._form(column)
        if form == "unclear":
            for part in self._sampled:
                self._values(part, part.sample, column, form)
        return cells.KINDS[form]

    def split(self, piece_bytes: int = 128 << 20) -> list[FileTable]:
        self.check_rereadable("sharing it among workers")
        for name in self._wanted:
            with suppress(DataError):  # Left to the pass that needs the column.
                self._form(self.find(name))
        forms = {name: cells.classify(self._sample(name)) for name in set(self._first.names) - {""}}
        whole = copy.copy(self)
        whole._forms, whole._opened, whole._sampled = forms | self._forms, {}, []
        whole._first = _Names(self._first)
        pieces: list[FileTable] = []
        for source in self._sources:
            with source.reading():
                spans = self._part(source).spans(piece_bytes) if source.size > piece_bytes else [None]
            for span in [self._span] if self._span else spans:
                piece = copy.copy(whole)
                piece._sources, piece._span = [source], span
                pieces.append(piece)
        return pieces

    def _part(self, source: Source) -> Part:
        if source in self._opened:
            return self._opened[source]
        with source.reading():
            part = self._open_part(source, self._options, self._wanted)
        if source.is_stream:
            self._opened[source] = part
        return part

    def _open_first_parts(self) -> list[Part]:
        """Enough files with rows to judge the columns by, or else one with a header."""
        sampled: list[Part] = []
        headed: list[Part] = []
        for source in self._sources:
            part = self._part(source)
            if part.header and (part.sample.frame.height or not part.is_whole()):
                sampled.append(self._opened.setdefault(source, part))
            elif part.header and not headed:
                headed.append(part)
            if len(sampled) == _SAMPLE_FILES or sum(p.sample.frame.height for p in sampled) >= _SAMPLE_ROWS:
                break
        if not sampled and not headed:
            raise DataError(f"{self._sources[0].shown} is empty: it has no header and no rows.")
        return sampled or headed

    def _sample(self, column: str) -> pl.Series:
        """The column's cells in the sample, other than missing ones."""
        found = [pl.Series(dtype=pl.String)]
        for part in self._sampled:
            found += [part.sample.frame[str(at)] for at in _positions(part, column)]
        return cells.clean(pl.concat(found), self._options.missing).drop_nulls()

    def _later_cells(self, column: str) -> Iterator[pl.Series]:
        """The cells of a column in every file that can be read again."""
        for source in self._sources:
            if not source.is_stream and (part := self._part(source)).header:
                for at in _positions(part, column):
                    with source.reading():
                        for batch in part.batches([at], []):
                            yield cells.clean(batch.frame[str(at)], self._options.missing).drop_nulls()

    def _form(self, column: str) -> cells.Form:
        if column not in self._forms:
            sample = self._sample(column)
            if sample.is_empty():
                sample = next((found for found in self._later_cells(column) if len(found)), sample)
            self._forms[column] = cells.classify(sample)
        return self._forms[column]

    def _batches(self, index: int, request: Request, original: bool) -> Generator[Batch, None, None]:
        part = self._part(self._sources[index])
        if not part.header or (part.is_whole() and not part.sample.frame.height and not part.source.is_stream):
            return
        columns = {name: self.find(name) for name in request}
        forms = {name: self._form(column) for name, column in columns.items()}
        at = {name: part.position(column) for name, column in columns.items()}
        texts = {at[name] for name, use in request.items() if use == "label" or forms[name] != "number"}
        if original:
            texts = set(range(len(part.header)))
        with closing(part.batches(texts, set(at.values()) - texts, self._span)) as batches:
            for batch in batches:
                part.source.check_unchanged()
                read = {"value": self._values, "label": self._labels}
                found = {name: read[use](part, batch, columns[name], forms[name]) for name, use in request.items()}
                frame = pl.DataFrame(found or None, height=batch.frame.height)
                yield replace(batch, frame=frame, original=self._stored(part, batch) if original else None)

    def _values(self, part: Part, batch: Batch, column: str, form: cells.Form) -> pl.Series:
        values = batch.frame[str(part.position(column))].alias(column)
        if values.dtype == pl.String:
            text = cells.clean(values, self._options.missing)
            decimal = self._mark(part, text)
            if form == "number" and batch.place is part.sample.place:
                _check_first_row(batch, text)
            if form == "number" and decimal is None and part.separator == ";":
                _check_points(batch, text)
            values = cells.to_values(text, form, decimal, batch.place)
            if form == "number" and batch.place is part.sample.place and part.is_whole():
                _check_last_row(batch, text, values)
        return cells.without_missing_numbers(values, self._options.na) if values.dtype.is_float() else values

    def _labels(self, part: Part, batch: Batch, column: str, form: cells.Form) -> pl.Series:
        text = cells.clean(batch.frame[str(part.position(column))], self._options.missing)
        return cells.to_labels(text, self._mark(part, text), self._options.na) if form == "number" else text

    def _mark(self, part: Part, text: pl.Series) -> str | None:
        """The decimal mark. Where the first rows hold whole numbers only, later rows show it."""
        return part.decimal or cells.find_decimal([text]) or self._decimal

    def _stored(self, part: Part, batch: Batch) -> pl.DataFrame:
        """Every column as written, in the order of the first file."""
        first, order = self._first, list(range(len(part.names)))
        if part.names != first.names:
            if len(part.names) != len(first.names):
                raise DataError(
                    f"{part.source.shown} has the columns {listing(part.names)}, but {first.source.shown} "
                    f"has {listing(first.names)}. Give these files separately."
                )
            order = [part.position(name) if name else at for at, name in enumerate(first.names)]
        frame = batch.frame.select(map(str, order))
        frame.columns = unique_names(first.header)
        return frame

    def _no_rows(self, request: Request) -> Chunk:
        frame = pl.DataFrame(schema={n: pl.Float64 if use == "value" else pl.String for n, use in request.items()})
        return Chunk(frame, 0, None, pl.DataFrame(schema=dict.fromkeys(unique_names(self._first.header), pl.String)))


class _Names(Part):
    """The names of a part without its rows, for a piece to carry."""

    def __init__(self, part: Part) -> None:
        super().__init__(part.source, part.options, part.wanted)
        self.header, self.names, self.separator = part.header, part.names, part.separator

    def is_whole(self) -> bool:
        return False


def _positions(part: Part, column: str) -> list[int]:
    """The column's position, if this file has one such column. Reading it reports any fault."""
    try:
        return [part.position(column)]
    except DataError:
        return []


def _check_first_row(batch: Batch, text: pl.Series) -> None:
    """Refuse a row of units: text where numbers should be, in a first row that has no number."""
    if len(text) < 2 or not text[0] or any(is_number(cell or "") for cell in batch.frame.row(0)):
        return
    if text.head(1).cast(pl.Float64, strict=False).has_nulls():
        raise cells.bad_cell(text, 0, batch.place, "not a number: the line looks like a row of units. Delete it")


def _check_points(batch: Batch, text: pl.Series) -> None:
    """Refuse `1.234`, where the point may stand between thousands."""
    if (unclear := cells.looks_grouped(text, ".")).any():
        raise cells.bad_cell(text, unclear.arg_true()[0], batch.place, cells.ambiguous_mark("."))


def _check_last_row(batch: Batch, text: pl.Series, values: pl.Series) -> None:
    """Refuse a spreadsheet's row of totals: one that is labelled as such, and holds the sum of the rows above."""
    if len(values) < 3 or not values[-1] or not math.isclose(values[-1], values[:-1].sum(), rel_tol=1e-3):
        return
    if any(_TOTAL.fullmatch(cell or "") for cell in batch.frame.row(-1)):
        cause = "the sum of the rows above: the line is a row of totals. Delete it"
        raise cells.bad_cell(text, len(text) - 1, batch.place, cause)
