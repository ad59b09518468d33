"""Frames to one sheet of an Excel workbook. Text stays text, and so does any value that a cell would alter."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import IO, Any

import polars as pl
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from lineal.errors import LimitError, LinealError, quote

MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS, _MOST_DIGITS = 1_048_576, 16_384, 32_767, 15
_FIRST_DAY = date(1900, 3, 1)
"""Excel has no earlier year, and counts a 29 February in this one."""
_SHOWN = {str: "@", date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}
_INSTEAD = "Write .csv or .parquet instead."


class _Unrounded(float):
    """XlsxWriter formats a number with 16 digits, where a double can need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


def within_limits(frames: Iterable[pl.DataFrame]) -> Iterable[pl.DataFrame]:
    """The same frames, for as long as a sheet can hold all of them."""
    rows = 1
    for frame in frames:
        if (rows := rows + frame.height) > MOST_ROWS:
            raise LimitError(
                f"An Excel sheet holds {MOST_ROWS - 1:,} rows below its header, and there are more. {_INSTEAD}"
            )
        if frame.width > _MOST_COLUMNS:
            raise LimitError(
                f"An Excel sheet holds {_MOST_COLUMNS:,} columns, and there are {frame.width:,}. {_INSTEAD}"
            )
        for name, dtype in frame.schema.items():
            if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
                raise LinealError(f"Excel cannot hold the {dtype} values of {quote(name)}. Write Parquet.")
        yield frame


def write_workbook(frames: Iterable[pl.DataFrame], stream: IO[bytes]) -> None:
    """Write frames that are `within_limits`, holding one row of the sheet at a time."""
    with tempfile.TemporaryDirectory(prefix="lineal-") as folder:
        book = xlsxwriter.Workbook(stream, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet, row = book.add_worksheet(), 0
        formats = {kind: book.add_format({"num_format": shown}) for kind, shown in _SHOWN.items()}
        sheet.freeze_panes(1, 0)
        for frame in frames:
            names = frame.columns
            for column, (name, dtype) in enumerate(frame.schema.items() if not row else ()):
                sheet.set_column(column, column, min(max(len(name) + 2, 19 if dtype == pl.Datetime else 12), 50))
                _write_cell(sheet, 0, column, name, formats)
            columns = [_values(series.alias("")) for series in frame]
            for row, cells in enumerate(zip(*columns, strict=True), row + 1):  # noqa: B020
                for column, value in enumerate(cells):
                    if isinstance(value, str) and len(value) > _MOST_CHARACTERS:
                        raise LimitError(
                            f"An Excel cell holds {_MOST_CHARACTERS:,} characters, and {quote(names[column])} has "
                            f"{len(value):,} in row {row + 1:,}. {_INSTEAD}"
                        )
                    if value is not None and value == value:
                        _write_cell(sheet, row, column, value, formats)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None


def _values(series: pl.Series) -> list[Any]:
    if series.dtype == pl.Float32:  # Or 0.1 would be 0.10000000149.
        series = series.cast(pl.String).cast(pl.Float64)
    elif isinstance(series.dtype, pl.Datetime) and series.dtype.time_zone:
        series = series.dt.to_string("iso")
    return series.to_list()


def _write_cell(sheet: Any, row: int, column: int, value: Any, formats: dict[type, Any]) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, float) and math.isfinite(value):
        sheet.write_number(row, column, _Unrounded(value))
    elif isinstance(value, int | Decimal) and len(str(abs(value)).replace(".", "").lstrip("0")) <= _MOST_DIGITS:
        sheet.write_number(row, column, value)
    elif _is_in_calendar(value):
        sheet.write_datetime(row, column, value, formats[type(value)])
    else:
        sheet.write_string(row, column, str(value), formats[str])


def _is_in_calendar(value: object) -> bool:
    if isinstance(value, date):
        return value.toordinal() >= _FIRST_DAY.toordinal()
    return isinstance(value, time) or (isinstance(value, timedelta) and value.days >= 0)
