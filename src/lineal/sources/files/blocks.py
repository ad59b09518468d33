"""A text file or stream as blocks of UTF-8, each of which ends where a record does."""

from __future__ import annotations

import codecs
import gzip
import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from lineal.errors import DataError
from lineal.options import as_written
from lineal.sources.files.paths import File
from lineal.sources.options import ReadOptions

HEAD_BYTES, HEAD_LINES = 256 << 10, 30
BLOCK_BYTES = 8 << 20
LONGEST_RECORD = 32 << 20

_QUOTE, _LF, _CR = b'"\n\r'
_CONVERT = "file. Load it with `{}`, and fit that frame or save it as Parquet".format
_RENAME = "data. Save it to a file whose name ends in {}".format
_OTHER_FORMATS = {
    rb"PAR1\x15": "Parquet " + _RENAME(".parquet"),
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook or a zip archive. Give it its own extension, or unpack it",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar[ \0]": "an archive. Unpack it first",
    rb"<stata_dta>|[\x66-\x73][\0-\x02]\x01\0": "Stata " + _RENAME(".dta"),
    rb"\$FL[23]": "SPSS " + _RENAME(".sav"),
    rb"\0{12}\xc2\xea\x81\x60": "SAS " + _RENAME(".sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": "SAS " + _RENAME(".xpt"),
    rb"ARROW1\0|FEA1\0": "a Feather " + _CONVERT("polars.read_ipc"),
    rb"SQLite format 3\0": "an SQLite " + _CONVERT("pandas.read_sql"),
    rb"\x89HDF": "an HDF5 " + _CONVERT("pandas.read_hdf"),
    rb"RD[XA][23]\n|X\n\0\0\0": "an R data file. In R, save the table with `write.csv`",
    rb"(?i)\s*<(?:!doctype )?html[\s>]": "a web page. Name the raw file, or end a folder's URL in `/`",
    rb"%PDF-|MATLAB \d\.\d MAT|\x93NUMPY|\x80[\x02-\x05]|.{0,999}\0{8}": "binary. Export the table as CSV or Parquet",
}
_WIDE = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    rb"\xff\xfe|\xfe\xff": "utf-16",
    rb".\0": "utf-16-le",
    rb"\0": "utf-16-be",
}


class Segment(NamedTuple):
    """Whole records."""

    data: bytes
    regular: bool
    """Whether quotes only enclose whole fields, and every line ends in LF or CRLF."""
    done: float


class ByteReader:
    """Reads a source once, from the start or from a record's first byte."""

    def __init__(self, source: File, options: ReadOptions, start: int = 0, stop: int | None = None) -> None:
        self._source, self._start, self._stop, encoding = source, start, stop or source.size, options.encoding
        self._lines, self._after_return, self._is_new = None if start else options.last_line, False, not start
        self._files = ExitStack()
        self._raw: Any = self._files.enter_context(source.open())
        zipped = self._raw.peek(2)[:2] == b"\x1f\x8b"
        self._stream = gzip.GzipFile(fileobj=self._raw, mode="rb") if zipped else self._raw
        self._decoder = None if encoding == "utf-8" else codecs.getincrementaldecoder(encoding)()
        self._encoding = encoding
        self.is_plain = not (zipped or self._decoder or source.is_stream or source.is_packed)
        """Whether the bytes of the blocks are those of a file."""
        self.ended = False
        if start:
            self._raw.seek(start)

    def close(self) -> None:
        self._files.close()

    def __del__(self) -> None:
        self.close()

    def head(self) -> bytes:
        """The first bytes: enough to find the header and to judge the columns."""
        data = self._read(HEAD_BYTES)
        while not self.ended and len(data) < LONGEST_RECORD:
            if max(data.count(b"\n"), data.count(b"\r")) >= HEAD_LINES:
                break
            data += self._read(max(len(data), HEAD_BYTES))
        if b"\0" in data[:1024]:
            if self._likely in ("cp1252", self._encoding):
                raise DataError(f"{self._source.shown} is not text: it holds NUL bytes. Export the table again.")
            raise wrong_encoding(self._source.shown, self._encoding, self._likely)
        return data

    def blocks(self, rest: bytes, separator: str) -> Generator[Segment, None, None]:
        """`rest` and all that follows it. A record that is too long raises an `OverflowError`."""
        while rest or not self.ended:
            data = rest if self.ended else rest + self._read(max(BLOCK_BYTES, len(rest)))
            end, regular = find_cut(data, separator, self.ended)
            rest = data[end:]
            if end:
                position = 0 if self._source.is_stream else self._raw.tell() - self._start
                yield Segment(data[:end], regular, min(1.0, position / max(1, self._stop - self._start)))
            if len(rest) > LONGEST_RECORD:
                raise OverflowError

    def _read(self, size: int) -> bytes:
        if self.is_plain and self._source.origin:  # Looking ahead would discard what has been fetched.
            size = min(size, self._stop - self._raw.tell())
        elif self.is_plain:  # Stop at a line end, which saves copying the block to cut it.
            start = self._raw.tell()
            self._raw.seek(start + size)
            size = min(size + len(self._raw.readline(1 << 16)), self._stop - start)
            self._raw.seek(start)
        data = self._stream.read(size)
        self.ended = len(data) < size or (self.is_plain and self._raw.tell() >= self._stop)
        if self._is_new:
            self._check_format(data)
        try:
            data = self._decoder.decode(data, self.ended).encode() if self._decoder else data
        except UnicodeError:
            raise wrong_encoding(self._source.shown, self._encoding, self._likely) from None
        return data if self._lines is None else self._up_to_last_line(data, self._lines)

    def _check_format(self, data: bytes) -> None:
        for magic, cause in _OTHER_FORMATS.items():
            if re.match(magic, data, re.DOTALL):
                raise DataError(f"{self._source.shown} is not text: it is {cause}.")
        wide = (name for start, name in _WIDE.items() if re.match(start, data))
        self._is_new, self._likely = False, next(wide, "cp1252")

    def _up_to_last_line(self, data: bytes, left: int) -> bytes:
        left += self._after_return and data.startswith(b"\n")  # That line end was counted with its first byte.
        self._lines, self._after_return = left - count_lines(Segment(data, False, 0)), data.endswith(b"\r")
        if self._lines > 0:
            return data
        self.ended = True
        return data[: next(islice(re.finditer(rb"\r\n?|\n", data), left - 1, None)).end()]


def wrong_encoding(where: str, encoding: str, example: str = "cp1252") -> DataError:
    """The error for bytes that are not text in the given encoding."""
    named = f", as in {as_written('encoding', example)}" * (example != encoding)
    return DataError(f"The text in {where} is not {encoding.upper()}. Name its `encoding`{named}, or save it as UTF-8.")


def count_byte(data: bytes, byte: int) -> int:
    """Like `bytes.count`, but vectorised, and without holding the interpreter's lock."""
    array, step = np.frombuffer(data, np.uint8), 1 << 19
    return sum(int(np.count_nonzero(array[at : at + step] == byte)) for at in range(0, len(array), step))


def count_lines(block: Segment) -> int:
    """The number of line ends."""
    lone_returns = 0 if block.regular else block.data.count(b"\r") - block.data.count(b"\r\n")
    return count_byte(block.data, _LF) + lone_returns


def find_cut(data: bytes, separator: str, ended: bool) -> tuple[int, bool]:
    """Where the last whole record ends, and whether the data up to there is regular."""
    array = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(array == _QUOTE) if b'"' in data else np.empty(0, np.intp)
    regular = True
    if len(quotes):
        beside = np.zeros(256, bool)
        beside[[ord(separator), _QUOTE, _LF, _CR]] = True
        before, after = array.take(quotes[::2] - 1, mode="clip"), array.take(quotes[1::2] + 1, mode="clip")
        regular = bool(beside[before].all() and beside[after].all()) and not (ended and len(quotes) % 2)
        if not regular and not ended:
            quotes = np.fromiter(_quoted_spans(data, separator), np.intp)
    end = len(data) if ended else _last_line_end(data, len(data) - data.endswith(b"\r"))
    while not ended and (inside := int(np.searchsorted(quotes, end))) % 2:
        end = _last_line_end(data, int(quotes[inside - 1]))
    if regular and b"\r" in data:
        returns = np.flatnonzero(array[:end] == _CR)
        regular = bool((array.take(returns + 1, mode="clip") == _LF).all())
    return end, regular


def _last_line_end(data: bytes, stop: int) -> int:
    feed = data.rfind(b"\n", 0, stop)
    return max(feed, data.rfind(b"\r", feed + 1, stop)) + 1


def _quoted_spans(data: bytes, separator: str) -> Iterator[int]:
    """Where each quoted field opens and closes, leaving out quotes in the middle of a field."""
    mark, padding = (rb" \t", b"") if separator == " " else (re.escape(separator.encode()), b" *+")
    for field in re.finditer(rb'(?<![^%b\r\n])%b"(?:[^"]++|"")*+("?)' % (mark, padding), data):
        yield field.start()
        yield field.end() - len(field[1])
