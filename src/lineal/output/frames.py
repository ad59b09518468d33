"""Polars frames in which a user's text cannot steer a terminal or a notebook, or that remember a pandas index."""

from __future__ import annotations

from typing import Any

import polars as pl

from lineal.errors import printable
from lineal.output.document import without_mathematics


class IndexedFrame(pl.DataFrame):
    """Goes to pandas with the index of the rows that it describes. A frame that is made from it has none."""

    _index: Any = None

    def to_pandas(self, **options: Any) -> Any:
        frame = super().to_pandas(**options)
        return frame if self._index is None or len(self._index) != len(frame) else frame.set_axis(self._index)


class EscapingFrame(pl.DataFrame):
    """Shows control characters spelt out, and no text as mathematics. So do frames from sorting or filtering it."""

    def __str__(self) -> str:
        return str(self._spelt_out())

    def _repr_html_(self, **options: Any) -> str:
        return without_mathematics(self._spelt_out()._repr_html_(**options))

    def _spelt_out(self) -> pl.DataFrame:
        cells = pl.col(pl.String).map_elements(printable, pl.String)
        shown = pl.DataFrame(self.to_dict()).with_columns(cells)
        return pl.DataFrame({printable(column.name): column for column in shown})

    def lazy(self) -> pl.LazyFrame:
        return _Query._from_pyldf(super().lazy()._ldf)


class _Query(pl.LazyFrame):
    """Most methods of a frame go through a lazy one, and would come back as a plain frame."""

    def _collect_eager(self, **options: Any) -> pl.DataFrame:
        return EscapingFrame(super()._collect_eager(**options))
