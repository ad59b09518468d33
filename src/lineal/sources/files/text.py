"""One delimited text file or stream, read in bounded memory."""

from __future__ import annotations

import codecs
from collections.abc import Collection, Generator, Iterable, Sequence
from contextlib import closing
from functools import partial

import polars as pl

from lineal.errors import DataError, LimitError
from lineal.kernels import map_in_order
from lineal.sources.files import blocks
from lineal.sources.files.blocks import ByteReader, Segment, count_lines, find_cut
from lineal.sources.files.layout import decode, find_layout
from lineal.sources.files.part import Batch, Part, Span
from lineal.sources.files.paths import File
from lineal.sources.options import ReadOptions


class TextFile(Part):
    """The first block is the sample, and is kept. Later blocks are parsed in threads, ahead of their use."""

    def __init__(self, source: File, options: ReadOptions, wanted: Sequence[str]) -> None:
        super().__init__(source, options, wanted)
        reader = ByteReader(source, options)
        head = reader.head()
        self.is_whole, self._plain, self._head_bytes = reader.ended, reader.is_plain, len(head)
        reader.close()
        head = head.removeprefix(codecs.BOM_UTF8)
        lines = head if self.is_whole else head[: max(head.rfind(b"\n"), head.rfind(b"\r", 0, -1)) + 1]
        text = decode(lines, 1, source.shown)
        found = find_layout(text, source.shown, options, wanted)
        if found is None:
            if not self.is_whole:
                raise DataError(f"No header was found at the start of {source.shown}. Is it a table?")
            return
        self._layout, start = found
        self.header, self.separator = self._layout.header, self._layout.separator
        above = text[:start].encode()
        body, line = head[len(above) :], 1 + count_lines(Segment(above, False, 0))
        end, regular = find_cut(body, self.separator, self.is_whole)
        first = Segment(body[:end], regular, 1.0 if self.is_whole else 0.0)
        self.sample = self._first_rows(first, line)
        self._rest, self._line = body[end:], line + count_lines(first)

    def batches(
        self, texts: Collection[int], numbers: Collection[int], span: Span | None = None
    ) -> Generator[Batch, None, None]:
        if span is None or span.start == 0:
            yield self.sample
        if self.is_whole:
            return
        line = span.line if span and span.start else self._line
        parse = partial(self._parse, texts, numbers, self._words_in_sample(texts, numbers))
        try:
            with closing(self._blocks(span)) as found:
                for block, frame in map_in_order(lambda block: (block, parse(block)), found):
                    yield from self._finish(block, frame, line)
                    line += count_lines(block) if frame is None or b'"' in block.data else frame.height
        except OverflowError:
            raise self._too_long(line) from None

    def spans(self, piece_bytes: int) -> Sequence[Span | None]:
        """Cuts between blocks. Only a scan from the start can tell a line end from one inside quotes."""
        if self.is_whole or not self._plain:
            return [None]
        spans, line = [Span(0, self._head_bytes - len(self._rest), 1)], self._line
        try:
            for block in self._blocks(None):
                last = spans[-1]
                if last.stop - last.start >= piece_bytes and last.stop > self._head_bytes:
                    spans.append(last := Span(last.stop, last.stop, line))
                spans[-1] = last._replace(stop=last.stop + len(block.data))
                line += count_lines(block)
        except OverflowError:
            raise self._too_long(line) from None
        return [*spans[:-1], spans[-1]._replace(is_last=True)]

    def _blocks(self, span: Span | None) -> Generator[Segment, None, None]:
        """The blocks after the sample, or those of a span."""
        start, stop = span[:2] if span else (0, None)
        reader = ByteReader(self.source, self.options, start, stop)
        if not start:
            reader.head()
        with closing(reader):
            yield from reader.blocks(b"" if start else self._rest, self._layout.separator)

    def _first_rows(self, block: Segment, line: int) -> Batch:
        everything = range(len(self.header))
        found = list(self._finish(block, self._layout.parse_quickly(block, everything), line))
        empty = pl.DataFrame(schema={str(at): pl.String for at in everything})
        frame = pl.concat([empty, *(batch.frame for batch in found)])
        return Batch(frame, partial(self._layout.line_of, block.data, line, []), block.done)

    def _words_in_sample(self, texts: Collection[int], numbers: Collection[int]) -> list[str]:
        """The words for missing values that numeric columns use. Looking for others would slow every cell."""
        if len(texts) == len(self.header) or not numbers:
            return []
        seen = pl.concat([self.sample.frame[str(at)] for at in numbers])
        words = [word for word in self.options.missing if word and self._layout.separator not in word]
        return seen.filter(seen.is_in(words)).unique().to_list()

    def _parse(
        self, texts: Collection[int], numbers: Collection[int], missing: Sequence[str], block: Segment
    ) -> pl.DataFrame | None:
        """Numbers straight to Float64 where that works, or else as text."""
        comma = self.decimal == ","
        doubts_points = comma or (self.decimal is None and self.separator == ";")
        if numbers and not (comma and self.separator == ",") and not (doubts_points and b"." in block.data):
            frame = self._layout.parse_quickly(block, texts, numbers, missing=missing, decimal_comma=comma)
            if frame is not None:
                return frame
        return self._layout.parse_quickly(block, {*texts, *numbers})

    def _finish(self, block: Segment, frame: pl.DataFrame | None, line: int) -> Iterable[Batch]:
        if frame is None:
            return self._layout.parse_carefully(block, line)
        line_of = partial(self._layout.line_of, block.data, line, []) if b'"' in block.data else line.__add__
        return [Batch(frame, line_of, block.done, partial(self._layout.reread, block))]

    def _too_long(self, line: int) -> LimitError:
        return LimitError(
            f"The row that starts at line {line} of {self.source.shown} is longer than the limit of "
            f"{blocks.LONGEST_RECORD >> 20} MB. Look for a quote that opens a field and does not close it."
        )
