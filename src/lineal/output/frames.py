"""Polars frames that print a user's text so that it cannot steer a terminal, or that remember a pandas index."""

from __future__ import annotations

from typing import Any

import polars as pl

from lineal.errors import printable


class IndexedFrame(pl.DataFrame):
    """Goes to pandas with the index of the rows that it describes. A frame that is made from it has none."""

    _index: Any = None

    def to_pandas(self, **options: Any) -> Any:
        frame = super().to_pandas(**options)
        return frame if self._index is None or len(self._index) != len(frame) else frame.set_axis(self._index)


class EscapingFrame(pl.DataFrame):
    """Prints control characters spelt out. So do the frames that come from sorting or filtering it."""

    def __str__(self) -> str:
        cells = pl.col(pl.String).map_elements(printable, pl.String)
        shown = pl.DataFrame(self.to_dict()).with_columns(cells)
        return str(pl.DataFrame({printable(column.name): column for column in shown}))

    def lazy(self) -> pl.LazyFrame:
        return _Query._from_pyldf(super().lazy()._ldf)


class _Query(pl.LazyFrame):
    """Most methods of a frame go through a lazy one, and would come back as a plain frame."""

    def _collect_eager(self, **options: Any) -> pl.DataFrame:
        return EscapingFrame(super()._collect_eager(**options))
