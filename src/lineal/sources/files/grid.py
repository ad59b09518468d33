"""Files of text cells as one table: the first with rows names the columns."""

from __future__ import annotations

import copy
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial

import polars as pl

from lineal.errors import DataError, listing
from lineal.sources.files.base import FileTable
from lineal.sources.files.header import looks_numeric, unique_names
from lineal.sources.files.part import Batch, Part, Span
from lineal.sources.files.paths import File
from lineal.sources.files.totals import Totals, has_groups
from lineal.sources.options import ReadOptions
from lineal.sources.table import Chunk, Request, Storage, is_index_name
from lineal.sources.values import bad_cell
from lineal.sources.variables import present

_SAMPLE_ROWS, _SAMPLE_FILES = 1000, 16


class GridTable(FileTable):
    """Columns are matched by name among the files."""

    stores_types = False

    def __init__(
        self,
        sources: Sequence[File],
        open_part: Callable[[File, ReadOptions, Sequence[str]], Part],
        options: ReadOptions,
        wanted: Sequence[str],
    ) -> None:
        if len(sources) > 1:
            options.refuse(["last_line"], "several files, as each ends elsewhere; delete the lines below their tables")
        self._sources, self._open_part, self._options, self._wanted = sources, open_part, options, list(wanted)
        self._span: Span | None = None
        self._opened: dict[File, Part] = {}
        self._sampled = self._open_first_parts()
        self._first = self._sampled[0]
        self.names = [name for name in self._first.names if not is_index_name(name)]
        self.notation = self._first.notation
        self.text_columns = [unique_names(self._first.header)[at] for at in self._first.texts]

    def find(self, name: str) -> str:
        return self._first.names[self._first.position(name)]

    def storage(self, name: str) -> Storage:
        self.find(name)
        return Storage(pl.String(), declared=False)

    def samples(self, name: str) -> Iterator[pl.Series]:
        column = self.find(name)
        yield pl.concat(part.sample.frame[str(at)] for part in self._sampled for at in _positions(part, column))
        for source in self._sources:
            if (part := self._part(source)).header:
                for at in _positions(part, column):
                    with source.reading():
                        yield from (batch.frame[str(at)] for batch in part.batches([at], []))

    def split(self, piece_bytes: int = 128 << 20) -> list[FileTable]:
        whole = copy.copy(self)
        whole._opened, whole._sampled, whole._first = {}, [], self._first.without_rows()
        pieces: list[FileTable] = []
        for source in self._sources:
            with source.reading():
                part = self._part(source) if source.size > piece_bytes else None
                # Each piece with a subtotal would have to read all those before it.
                spans = part.spans(piece_bytes) if part and part.header and not has_groups(part) else [None]
                portable = source.portable()
            for span in [self._span] if self._span else spans:
                piece = copy.copy(whole)
                piece._sources, piece._span = [portable], span
                pieces.append(piece)
        return pieces

    def _part(self, source: File) -> Part:
        if source in self._opened:
            return self._opened[source]
        with source.reading():
            part = self._open_part(source, self._options, self._wanted)
        if part.header:
            part.check_header()
        return part

    def _open_first_parts(self) -> list[Part]:
        """Enough files with rows to judge the columns by, or else one with a header."""
        sampled: list[Part] = []
        headed: list[Part] = []
        for source in self._sources:
            part = self._part(source)
            if part.header and (part.sample.frame.height or not part.is_whole):
                sampled.append(self._opened.setdefault(source, part))
            elif part.header and not headed:
                headed.append(part)
            if len(sampled) == _SAMPLE_FILES or sum(p.sample.frame.height for p in sampled) >= _SAMPLE_ROWS:
                break
        if not sampled and not headed:
            raise DataError(f"{self._sources[0].shown} is empty: it has no header and no rows.")
        return sampled or headed

    def _batches(self, index: int, request: Request, original: bool) -> Generator[Chunk, None, None]:
        part = self._part(self._sources[index])
        if not part.header or (part.is_whole and not part.sample.frame.height):
            return
        at = {name: part.position(self.find(name)) for name in request}
        texts = set(range(len(part.header))) if original else {at[name] for name, plain in request.items() if not plain}
        numbers, span = set(at.values()) - texts, self._span
        _check_units(part, {name: at[name] for name, plain in request.items() if plain})
        earlier = part.batches(texts, numbers, Span(0, span.start, 1)) if span and span.start else None
        totals = Totals(part, list(at.values()), earlier)
        with closing(part.batches(texts, numbers, span)) as batches:
            for batch, left_out in totals.beside(batches, span is None or span.is_last):
                part.source.check_unchanged()
                columns = {name: batch.frame[str(k)] for name, k in at.items()}
                if left_out:
                    columns = {name: cells.clone().scatter(left_out, None) for name, cells in columns.items()}
                frame = pl.DataFrame(columns or None, height=batch.frame.height)
                stored = self._stored(part, batch) if original else None
                yield Chunk(frame, partial(part.place, batch.line), batch.done, stored, 0, part.notation, left_out)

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
        stored = pl.DataFrame(schema=dict.fromkeys(unique_names(self._first.header), pl.String))
        return Chunk(pl.DataFrame(schema=dict.fromkeys(request, pl.String)), original=stored)


def _positions(part: Part, column: str) -> list[int]:
    """The column's position, if this file has one such column. Reading it reports any fault."""
    try:
        return [part.position(column)]
    except DataError:
        return []


def _check_units(part: Part, numeric: Mapping[str, int]) -> None:
    """Refuse a first row of units."""
    rows = part.sample.frame
    if rows.height > 1 and not any(looks_numeric(cell or "") for cell in rows.row(0)):
        for name, at in numeric.items():
            text = present(rows[str(at)].head(1), part.options)
            if text[0] and text.cast(pl.Float64, strict=False)[0] is None:
                cause = "not a number: the line looks like a row of units. Delete it"
                raise bad_cell(name, text, 0, Chunk(rows, partial(part.place, part.sample.line)), cause)
