"""Stata, SPSS and SAS files as one table. pyreadstat reads them, some rows and columns at a time."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import polars as pl

from lineal.errors import DataError, import_extra, quote
from lineal.sources.files.archive import Member, members, on_disk
from lineal.sources.files.base import FileTable, row_of_file
from lineal.sources.files.blocks import wrong_encoding
from lineal.sources.files.calendars import as_time, format_name
from lineal.sources.files.paths import File, extension
from lineal.sources.glimpse import may_have_totals
from lineal.sources.labels import as_level, missing_codes
from lineal.sources.options import ReadOptions
from lineal.sources.table import Chunk, Request, Storage, folded_name, match_name

pyreadstat = import_extra("pyreadstat", "stats")

_BATCH_CELLS = 2 << 20
"""Each batch of a compressed file is found by a scan from its start, so batches are as large as memory allows."""
_MOST_CODES, _GLIMPSED_ROWS = 10_000, 15
_TYPES = {"string": pl.String(), "float": pl.Float32(), "double": pl.Float64()}
_TRANSPORT_RECORD = 80


class _Dataset:
    """One file: what its header says, and its rows as stored. Every kind of missing code is null."""

    def __init__(self, source: File, encoding: str) -> None:
        self.source, self._encoding = source, encoding
        with source.reading():
            with on_disk(source) as path, open(path, "rb") as stream:
                self._kind = _kind_of(source, stream.read(16))
            header = self._read(metadataonly=True)[1]
            if self._kind == "xport":
                _check_transport(source)
        self.names: list[str] = header.column_names
        if not self.names or not all(self.names):
            raise source.unreadable(ValueError("its columns have no names"))
        self.height: int | None = header.number_rows if self._kind in ("dta", "sav", "sas7bdat") else None
        self._types, self._formats = header.readstat_variable_types, header.original_variable_types
        self._widths = header.variable_storage_width
        self._labels = header.variable_value_labels or self._catalogued_labels()

    def _read(self, **options: Any) -> tuple[dict[str, list[Any]], Any]:
        if self._encoding != "utf-8" and self._kind != "por":
            options["encoding"] = self._encoding
        read = getattr(pyreadstat, f"read_{self._kind}")
        try:
            with on_disk(self.source) as path:
                return tuple(read(path, output_format="dict", disable_datetime_conversion=True, **options))
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, LookupError, TypeError) as error:
            if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
                raise wrong_encoding(self.source.shown, self._encoding) from None
            raise self.source.unreadable(error) from error

    def _catalogued_labels(self) -> dict[str, Any]:
        """SAS keeps value labels in a catalogue beside the data."""
        formats: dict[str, Any] = {}
        for file in _catalogues(self.source) if self.source.format == "SAS" else ():
            try:
                with file.reading(), on_disk(file) as path:
                    formats |= pyreadstat.read_sas7bcat(path, output_format="dict")[1].value_labels
            except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
                raise file.unreadable(error) from error
        by_name = {format_name(form): labels for form, labels in formats.items()}
        return {name: by_name.get(format_name(form or ""), {}) for name, form in self._formats.items()}

    def find(self, name: str) -> str:
        try:
            return match_name(name, self.names)
        except DataError as error:
            raise DataError(f"In {self.source.shown}: {error}") from None

    def column(self, name: str, values: Sequence[Any] = ()) -> pl.Series:
        series = pl.Series(values=values, dtype=_TYPES.get(self._types[name], pl.Int64()))
        if series.dtype == pl.String:
            return series.set(series.str.strip_chars() == "", None)
        series = series.fill_nan(None) if series.dtype.is_float() else series
        return as_time(series, self.source.format, self._formats[name] or "")

    def labels(self, name: str) -> dict[Any, str]:
        """Those of a column's codes, other than of tagged missing values such as `.a`."""
        dtype, found = self.column(name).dtype, self._labels.get(name, {})
        kind = "text" if dtype == pl.String else "number"
        codes = (code for code in found if isinstance(code, str) == (kind == "text") and found[code].strip())
        return {} if dtype.is_temporal() else {as_level(code, kind): found[code].strip() for code in codes}

    def last_rows(self, wanted: Collection[str]) -> dict[str, list[Any]]:
        """Of the text, if there is any, and the wanted columns. Where the rows are not counted, all are passed."""
        if not (names := [name for name in self.names if self._types[name] == "string"]):
            return {}
        names += [name for name in self.names if folded_name(name) in wanted and self._types[name] != "string"]
        if self.height:
            return self._read(usecols=names, row_offset=max(self.height - _GLIMPSED_ROWS, 0))[0]
        found: dict[str, list[Any]] = {name: [] for name in names}
        for _, batch in self.batches(names):
            found = {name: [*cells, *batch[name].tail(_GLIMPSED_ROWS)] for name, cells in found.items()}
        return found

    def batches(self, names: Collection[str]) -> Iterator[tuple[int, dict[str, pl.Series]]]:
        """Each batch's first row, and its columns. There is always one, by which to count the rows."""
        names = list(names) or self.names[:1]
        weight = sum(2 + self._widths[name] // 32 if self._types[name] == "string" else 1 for name in names)
        step, start = max(100, _BATCH_CELLS // weight), 0
        while not self.height or start < self.height:
            cells = self._read(usecols=names, row_offset=start, row_limit=step)[0]
            height = len(cells[names[0]])
            yield start, {name: self.column(name, cells.pop(name)) for name in names}
            start += height
            if height < step:
                break
        if self.height and start < self.height:
            raise self.source.unreadable(EOFError(f"{start:,} of its {self.height:,} rows are there"))


class StatisticalTable(FileTable):
    """Columns are matched by name. Codes come as they are stored, and `storage` gives their labels."""

    def __init__(self, sources: Sequence[File], options: ReadOptions, wanted: Sequence[str]) -> None:
        self._sources, self._options, self._wanted = sources, options, set(map(folded_name, wanted))
        self._files = [_Dataset(source, options.encoding) for source in sources]
        self.names = self._files[0].names
        self._storage: dict[str, Storage] = {}
        self._codes: dict[str, pl.Series] = {}

    def find(self, name: str) -> str:
        return match_name(name, self.names)

    def storage(self, name: str) -> Storage:
        if (column := self.find(name)) not in self._storage:
            dtypes = {file.column(file.find(column)).dtype: file.source for file in self._files}
            if len(dtypes) > 1 and not all(dtype.is_numeric() for dtype in dtypes):
                each = ", ".join(f"{dtype} in {source.shown}" for dtype, source in dtypes.items())
                raise DataError(f"{quote(column)} holds {each}. Store it as one type in every file.")
            dtype = next(iter(dtypes)) if len(dtypes) == 1 else pl.Float64()
            self._storage[column] = Storage(dtype, labels=self._labels(column))
        return self._storage[column]

    def _labels(self, column: str) -> dict[Any, str]:
        labels: dict[Any, str] = {}
        for file in self._files:
            for code, label in file.labels(file.find(column)).items():
                if labels.setdefault(code, label).casefold() != label.casefold():
                    raise DataError(
                        f"The code {quote(code)} of {quote(column)} means {quote(label)} in {file.source.shown}, but "
                        f"{quote(labels[code])} in an earlier file. Fit one file, and `update` with the others."
                    )
        return labels

    def samples(self, name: str) -> Iterator[pl.Series]:
        """For a column with labels, its distinct codes."""
        if not self.storage(name).labels:
            return super().samples(name)
        if (column := self.find(name)) not in self._codes:
            self._survey(column)
        return iter([self._codes[column]])

    def may_have_totals(self, wanted: Sequence[str]) -> bool:
        with self._sources[-1].reading():
            return may_have_totals(self._files[-1].last_rows(self._wanted), wanted)

    def _survey(self, column: str) -> None:
        """Find in one pass the codes of this column, and of those that are likely to be asked for next."""
        labels = {}
        for name in self.names:
            if name not in self._codes and (
                folded_name(name) in self._wanted or folded_name(column) not in self._wanted
            ):
                with suppress(DataError):  # It is raised again if the column is used.
                    labels[name] = self.storage(name).labels
        found = {name: pl.Series(dtype=self.storage(name).dtype) for name in labels if labels[name]}
        for chunk in self.chunks(dict.fromkeys(found, False)):
            for name, before in found.items():
                codes = pl.concat([before, chunk.frame[name].alias("").drop_nulls()]).unique().sort()
                if len(codes) > _MOST_CODES:  # Of so many, the labelled ones and the extremes tell enough.
                    named = codes.filter(
                        codes.cast(pl.String).str.strip_suffix(".0").is_in([*map(str, labels[name] or ())])
                    )
                    codes = pl.concat([codes.head(_MOST_CODES // 2), named, codes.tail(_MOST_CODES // 2)])
                found[name] = codes
        self._codes |= found

    def split(self, piece_bytes: int = 128 << 20) -> list[FileTable]:
        pieces: list[FileTable] = []
        for file in map(copy.copy, self._files):
            with file.source.reading():
                file.source = file.source.portable()
            pieces.append(piece := copy.copy(self))
            piece._files, piece._sources = [file], [file.source]
        return pieces

    def _batches(self, index: int, request: Request, original: bool) -> Generator[Chunk, None, None]:
        file, found = self._files[index], {name: self.find(name) for name in request}
        needed = {column: file.find(column) for column in (self.names if original else found.values())}
        if original and len(file.names) > len(needed):
            raise DataError(f"{file.source.shown} has more columns than the first file. Give it on its own.")
        for start, batch in file.batches(needed.values()):
            height = len(next(iter(batch.values())))
            stored = {column: batch[name].cast(self.storage(column).dtype) for column, name in needed.items()}
            frame = pl.DataFrame(
                {name: self._present(at, stored[at]) for name, at in found.items()} or None, height=height
            )
            done = (start + height) / file.height if file.height else None
            yield Chunk(
                frame, partial(row_of_file, file.source, start), done, pl.DataFrame(stored) if original else None
            )

    def _present(self, column: str, codes: pl.Series) -> pl.Series:
        """The codes, null where `na` names one or its label."""
        if not (self._options.na and (labels := self.storage(column).labels)):
            return codes
        absent = [code for code, label in labels.items() if label in self._options.na]
        if codes.dtype == pl.String:
            return codes.set(codes.is_in([*absent, *self._options.na]), None)
        return codes.set(codes.cast(pl.Float64).is_in([*map(float, absent + missing_codes(self._options))]), None)

    def _no_rows(self, request: Request) -> Chunk:
        stored = pl.DataFrame(schema={column: self.storage(column).dtype for column in self.names})
        return Chunk(pl.DataFrame({name: stored[self.find(name)] for name in request}), original=stored)


def _kind_of(source: File, start: bytes) -> str:
    """The name of pyreadstat's reader."""
    if start.startswith(b"**COMPRESSED**"):
        raise DataError(f"{source.shown} was written by PROC CPORT, which only SAS reads. Save it as .sas7bdat.")
    if source.format == "SAS":
        return "xport" if start.startswith(b"HEADER RECORD") else "sas7bdat"
    return "dta" if source.format == "Stata" else "sav" if start.startswith(b"$FL") else "por"


def _check_transport(source: File) -> None:
    """This format has no count of rows, and pyreadstat would take a second table for more rows of the first."""
    if source.size % _TRANSPORT_RECORD:
        raise source.unreadable(EOFError("it ends within a record"))
    with on_disk(source) as path, open(path, "rb") as stream:
        blocks = iter(partial(stream.read, _TRANSPORT_RECORD << 16), b"")
        if sum(block.count(b"HEADER RECORD*******MEMB") for block in blocks) > 1:
            raise DataError(f"{source.shown} holds several tables. Export the one to read on its own.")


def _catalogues(source: File) -> Sequence[File]:
    """Those in the same archive; or in the same folder, the usual one and that of the same name."""
    if isinstance(source, Member):
        return [one for one in members(source.archive) if extension(one.name) == ".sas7bcat"]
    names = "formats", os.path.splitext(os.path.basename(source.path))[0]
    return [file for name in names if (file := source.beside(f"{name}.sas7bcat"))]
