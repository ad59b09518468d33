"""How a text file is laid out, and its blocks parsed accordingly."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from lineal.errors import DataError, count, quote
from lineal.kernels import Ints
from lineal.sources.files.blocks import Segment, count_byte, wrong_encoding
from lineal.sources.files.header import (
    HEADER_ROWS,
    find_header,
    is_data,
    looks_numeric,
    numbered,
    used_width,
    usual_width,
)
from lineal.sources.files.part import Batch, as_last_line, separator_hint
from lineal.sources.options import ReadOptions

_SEPARATORS = ",;\t| "
_CAREFUL_CELLS = 200_000


@dataclass(frozen=True)
class Layout:
    """The separator and the columns of one file."""

    shown: str
    separator: str
    header: Sequence[str]
    fields: int
    """How many fields most rows have. Those past the header are empty."""
    lengths: Collection[int]
    """How many fields a row may have."""

    def parse_quickly(
        self,
        block: Segment,
        texts: Collection[int],
        numbers: Collection[int] = (),
        *,
        missing: Sequence[str] = (),
        decimal_comma: bool = False,
    ) -> pl.DataFrame | None:
        """At least these columns, a row for each record; or None unless the block is known to be clean.

        Polars pads short rows, and overlooks long ones unless it reads every column. A last column without
        nulls rules out short rows. Once one fault is ruled out, counting separators finds the other.
        """
        data, last, quoted = block.data, self.fields - 1, b'"' in block.data
        if not block.regular or not _is_utf8(data) or (self.separator == " " and _is_padded(data)):
            return None
        schema = {str(at): pl.Float64 if at in numbers else pl.String for at in range(self.fields)}
        read = partial(
            pl.read_csv,
            data,
            has_header=False,
            separator=self.separator,
            schema=schema,
            decimal_comma=decimal_comma,
        )
        columns = sorted({*texts, *numbers, last})
        some = len(columns) < self.fields == len(self.header) and not quoted
        try:
            frame = read(columns=columns if some else None, null_values=list(missing) or None)
            if some and frame[str(last)].has_nulls():
                frame, some = read(null_values=list(missing) or None), False
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            return None
        if some or frame[str(last)].has_nulls() or not data.endswith(b"\n"):
            inside = _count_inside(frame, self.separator) if quoted else 0
            if count_byte(data, ord(self.separator)) != frame.height * last + inside:
                return None
        surplus = [str(at) for at in range(len(self.header), self.fields)]
        if any(frame[name].null_count() < frame.height for name in surplus) or _has_blank_row(frame):
            return None
        return frame.drop(surplus) if surplus else frame

    def parse_carefully(self, block: Segment, line: int) -> Iterator[Batch]:
        """Every column as text, without blank rows; a `DataError` for a row that does not fit the header."""
        text = decode(block.data, line, self.shown)
        records = split_records(text, self.separator, line)
        while some := list(islice(records, 1 + _CAREFUL_CELLS // self.fields)):
            rows = [self._checked(record, text) for record in some]
            columns = {str(at): [row[at] or None for row in rows] for at in range(len(self.header))}
            frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
            yield Batch(frame, [record.line for record in some].__getitem__, block.done)

    def line_of(self, data: bytes, line: int, known: list[int], row: int) -> int:
        """The line of a row, in a block that starts on this one. `known` keeps lines, so that many cost a few scans."""
        if row >= len(lines := known):
            records = islice(split_records(data.decode(), self.separator, line), max(row + 1, 2 * len(known)))
            lines = [record.line for record in records]
            known[: len(lines)] = lines
        return lines[row]

    def reread(self, block: Segment, rows: Ints | None) -> pl.DataFrame:
        """Every column as text, for some or all of the rows of a clean block."""
        if rows is not None:
            array = np.frombuffer(block.data, np.uint8)
            ends = np.flatnonzero(array == ord("\n"))
            if b'"' in block.data:
                ends = ends[np.searchsorted(np.flatnonzero(array == ord('"')), ends) % 2 == 0]
            edges = np.concatenate([[0], ends + 1, [len(array)]])
            block = block._replace(data=b"".join(block.data[edges[row] : edges[row + 1]] for row in rows))
        frame = self.parse_quickly(block, range(len(self.header)))
        return pl.concat(batch.frame for batch in self.parse_carefully(block, 1)) if frame is None else frame

    def _checked(self, record: Fields, text: str) -> list[str]:
        fields, width = record.fields, len(self.header)
        fits = len(fields) in self.lengths and (len(fields) == width or used_width(fields) <= width)
        if fits and not record.broken:
            return fields
        found = f"At line {record.line} of {self.shown}, {quote(self.separator.join(fields))}"
        if record.broken:
            raise DataError(f"{found} opens a quote and does not close it. Add or remove a quote.")
        expected = width if len(fields) in self.lengths else self.fields
        fix = f"Put quotes around values with {quote(self.separator)}" if len(fields) > expected else "Complete the row"
        gap = text[len(text[: record.start].rstrip()) : record.start]
        above = record.line - max(1, len(re.findall(r"\r\n?|\n", gap)))
        advice = separator_hint(self.header) or f" {fix}, or if the table ends above it, set {as_last_line(above)}."
        raise DataError(f"{found} has {count(len(fields), 'field')}, where {expected:,} should be.{advice}")


def decode(data: bytes, line: int, shown: str) -> str:
    """UTF-8 that starts on this line, as text."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line += len(re.findall(rb"\r\n?|\n", data[: error.start]))
        raise wrong_encoding(f"line {line} of {shown}", "utf-8") from None


def find_layout(text: str, shown: str, options: ReadOptions, wanted: Sequence[str]) -> tuple[Layout, int] | None:
    """The layout that the first lines show, and where the rows start; None if the lines are blank."""
    if (found := _find_separator(text, options, wanted)) is None:
        return None
    mark, (top, *body) = found
    header, rows = top.fields, [record.fields for record in body]
    usual = usual_width(rows)
    if options.header is False:
        width = max(map(used_width, [header, *(row for row in rows if len(row) == len(header))]))
        return Layout(shown, mark, numbered(width), len(header), {width, len(header)}), top.start
    if usual == len(header) + 1 and header[-1].strip() and _has_row_names(text, body, mark):
        header = ["", *header]
    full = [row for row in rows if len(row) == len(header) == usual]
    width = max([1, *map(used_width, [header, *full])])
    trailing = usual > width and all(used_width(row) <= width for row in rows if len(row) == usual)
    fields = usual if trailing and (len(rows) > 1 or usual == width + 1) else width
    return Layout(shown, mark, header[:width], fields, {width, len(header), fields}), top.end


def _find_separator(text: str, options: ReadOptions, wanted: Sequence[str]) -> tuple[str, list[Fields]] | None:
    """The separator that shows the most wanted names, and the records from the header or the first row on."""
    candidates: list[tuple[tuple[object, ...], str, list[Fields]]] = []
    for mark in options.separator or [mark for mark in _SEPARATORS if mark in ",;" or mark in text]:
        if not (records := list(islice(split_records(text, mark), HEADER_ROWS))):
            return None
        rows = [record.fields for record in records]
        rank, at = find_header(rows, () if options.header is False else wanted)
        nameless = not (rank[0] and at) and is_data(rows[0], rows[1:6], options.missing) and _evenness(rows)[0]
        if options.header is False or nameless:
            usual = usual_width(rows)
            at = next(k for k, row in enumerate(rows) if len(row) >= usual or any(map(looks_numeric, row)))
            candidates.append(((rank[0], True, _evenness(rows[at:]), mark != " ", mark != ","), mark, records[at:]))
        # Spaces also part words, so they separate only where the rows line up and more names or numbers are found.
        elif mark != " " or options.separator or (rank[1] and rank[4]):
            favour = -1 if mark == "\t" and any(map(_is_several_numbers, rows[-1])) else mark != " "
            candidates.append(((rank[0], False, favour, rank[1:], -records[at].line), mark, records[at:]))
            if wanted and rank[0] == len(wanted) and all(rank[1:]) and favour > 0:
                break
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _is_several_numbers(cell: str) -> bool:
    return len(cell.split()) > 1 and all(map(looks_numeric, cell.split())) and not looks_numeric(cell)


def _evenness(rows: Sequence[Sequence[str]]) -> tuple[bool, float]:
    """Without names to go by: whether most rows have the same several fields, and the share of numbers in them."""
    width, cells = usual_width(rows), [cell for row in rows[:20] for cell in row if cell.strip()] or [""]
    even = width > 1 and sum(len(row) == width for row in rows) > 0.8 * len(rows)
    return even, sum(map(looks_numeric, cells)) / len(cells)


def _has_row_names(text: str, body: Sequence[Fields], separator: str) -> bool:
    """Whether rows with a field more than the header start with a label, as R's `write.table` writes them."""
    labels = [record.fields[0] for record in body]
    if len(set(labels)) < len(labels) or not any(record.fields[-1].strip() for record in body):
        return False
    if all(text.startswith('"', record.start) for record in body):
        return True
    if all(re.fullmatch("[0-9]{1,18}", label) for label in labels):
        steps = [int(after) - int(before) for before, after in pairwise(labels)]
        if separator == ",":  # The surplus comma may instead be part of a number.
            split = all("".join(record.fields[1:2]).isdigit() for record in body)
            return set(steps) == {1} and labels[0] == "1" and len(labels) > 2 and not split
        return len(labels) > 2 and min(steps) > 0
    return separator != "," and not any(map(looks_numeric, labels))


def _is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _is_padded(data: bytes) -> bool:
    return data[:1] == b" " or data[-1:] == b" " or any(gap in data for gap in (b"\t", b"  ", b"\n ", b" \n", b" \r"))


def _count_inside(frame: pl.DataFrame, separator: str) -> int:
    """How many separators stand inside quoted fields."""
    texts = [column for column in frame if column.dtype == pl.String]
    return sum(int(column.str.count_matches(separator, literal=True).sum()) for column in texts)


def _has_blank_row(frame: pl.DataFrame) -> bool:
    """Whether some row shows nothing in any of these columns."""
    blank = None
    for column in sorted(frame, key=lambda column: column.dtype == pl.String):
        empty = column.is_null() if column.dtype != pl.String else (column.str.strip_chars() == "").fill_null(True)
        blank = empty if blank is None else blank & empty
        if not blank.any():
            return False
    return True


_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")


class Fields(NamedTuple):
    """One row of a text file."""

    fields: list[str]
    line: int
    """The line that it starts on."""
    start: int
    end: int
    broken: bool = False
    """Whether a quote opens a field and does not close it."""


def split_records(text: str, separator: str, line: int = 1) -> Iterator[Fields]:
    """The records that are not blank. Where spaces separate, a run of spaces and tabs counts as one.

    >>> [(record.line, record.fields) for record in split_records('a, "b,""c"" d"\\r,\\n5" nail,2', ",")]
    [(1, ['a', 'b,"c" d']), (3, ['5" nail', '2'])]
    """
    marks = " \t" if separator == " " else separator
    mark = re.escape(marks)
    lead, trail = (f"[{mark}]*+", "") if separator == " " else ("", " *+")
    field = re.compile(rf'{lead}(?:{trail}"((?:[^"]++|"")*+)"{trail}(?![^{mark}\r\n])|([^{mark}\r\n]*+))')
    start = 0
    while start < len(text) and (whole := _LINE.match(text, start)):
        if '"' in whole[1]:
            record = _quoted_record(text, start, line, marks, field)
            line += len(re.findall(r"\r\n?|\n", text[start : record.end]))
        else:
            fields = re.findall(r"[^ \t]+", whole[1]) if separator == " " else whole[1].split(separator)
            record = Fields(fields, line, start, whole.end())
            line += 1
        if "".join(record.fields).strip() or whole[1] == '""':  # The last is how one missing cell is written.
            yield record
        start = record.end


def _quoted_record(text: str, start: int, line: int, marks: str, field: re.Pattern[str]) -> Fields:
    fields: list[str] = []
    at, broken = start, False
    while found := field.match(text, at):
        quoted, bare = found.groups()
        if quoted is not None:
            fields.append(quoted.replace('""', '"'))
        elif bare or " " not in marks:
            fields.append(bare)
            broken |= bare.lstrip(" ").startswith('"') and bare.count('"') % 2 == 1
        at = found.end() + 1
        if not text.startswith(tuple(marks), at - 1):
            break
    return Fields(fields, line, start, min(len(text), at + text.startswith("\r\n", at - 1)), broken)
