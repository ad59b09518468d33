"""A column that puts rows in order, as exact numbers. Floats would make ties of moments that lie close together."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lineal.errors import DataError, quote
from lineal.formula import Variable
from lineal.kernels import Mask
from lineal.sources import dates
from lineal.sources.options import ReadOptions
from lineal.sources.table import Chunk, Table
from lineal.sources.values import to_numbers
from lineal.sources.variables import infer, present
from lineal.sources.zones import UNNAMED


@dataclass(frozen=True)
class Clock:
    """Reads numbers as they are, and dates and durations as whole ticks."""

    variable: Variable
    options: ReadOptions
    tick: int
    """In nanoseconds."""
    zone: str | None
    """That whose calendar the dates follow, if their type names one."""

    @staticmethod
    def of(table: Table, name: str, options: ReadOptions) -> Clock:
        """The clock of a column."""
        dtype = table.storage(name).dtype
        zone = getattr(dtype, "time_zone", None)
        tick = 1 if getattr(dtype, "time_unit", "") == "ns" else 1000
        return Clock(infer(table, name, options, "values"), options, tick, None if zone in (UNNAMED, "UTC") else zone)

    def read(self, chunk: Chunk) -> tuple[NDArray[Any], Mask | None]:
        """Each row's time, and which rows have none, if any."""
        stored, kind = chunk.frame[self.variable.name], self.variable.kind
        if isinstance(stored.dtype, pl.String | pl.Categorical | pl.Enum):
            stored = self._parse(present(stored, self.options))
        is_whole = stored.dtype.is_integer() if kind == "number" else stored.dtype.is_temporal()
        ticks = self._ticks(stored) if is_whole else stored
        if is_whole and not (ticks.has_nulls() or self.options.na):
            return ticks.to_numpy(), None
        try:
            numbers = to_numbers(chunk, self.variable, self.options).astype(np.float64, copy=False)
        except DataError as error:
            cause = str(error).partition(". To use the column as categories")[0].removesuffix(".")
            raise DataError(f"`order` must hold numbers, dates or times. {cause}.") from None
        if np.isinf(numbers).any():
            place = chunk.locate(int(np.isinf(numbers).argmax()))
            raise DataError(f"{quote(self.variable.name)} has an infinite value at {place}. Remove or replace it.")
        missing = np.isnan(numbers)
        if missing.all():
            return np.zeros(len(numbers), np.int64), missing
        is_whole = is_whole and not (ticks.is_null().to_numpy() & ~missing).any()
        return ticks.fill_null(0).to_numpy() if is_whole else numbers, missing

    def _parse(self, cells: pl.Series) -> pl.Series:
        """Null for what needs more rules, or an error."""
        if self.variable.kind == "number":
            return cells.cast(pl.Int64, strict=False) if not self.variable.unit else cells
        if self.variable.kind == "duration":
            return dates.parse_times(cells)
        return dates.parse(cells, self.variable.date_order, bool(self.variable.zoned), self.variable.first_year)

    def _ticks(self, stored: pl.Series) -> pl.Series:
        if stored.dtype in (pl.Date, pl.Datetime):
            return stored.dt.epoch("ns" if self.tick == 1 else "us")
        if stored.dtype.is_temporal():
            stored = stored.cast(pl.Duration("ns" if self.tick == 1 else "us"))
        return stored.cast(pl.Int64, strict=False)
