"""A Polars frame that holds a user's text as it is, and prints it so that it cannot steer a terminal."""

from __future__ import annotations

from typing import Any

import polars as pl

from lineal.errors import printable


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
