"""Columns that are stored in folder names such as `year=2024`, as Hive, Spark and pandas write them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import PurePath
from urllib.parse import unquote

import polars as pl

_MISSING = "__HIVE_DEFAULT_PARTITION__"


def folder_columns(folders: Sequence[str], wanted: Collection[str]) -> list[pl.Series]:
    """Each key that is wanted or that differs among the folders, with its value in each.

    >>> [(key.name, key.to_list()) for key in folder_columns(["run=1/year=2023", "run=1/year=2024"], ["y"])]
    [('year', [2023, 2024])]
    """
    keys = [_keys(folder) for folder in folders]
    names = {name.casefold() for name in wanted}
    columns = [
        pl.Series(name, [found.get(name) for found in keys], pl.String).replace(_MISSING, None)
        for name in keys[0]
        if all(name in found for found in keys)
    ]
    return [_typed(text) for text in columns if text.n_unique() > 1 or text.name.casefold() in names]


def _keys(folder: str) -> dict[str, str]:
    pairs = (part.partition("=") for part in PurePath(folder).parts)
    return {unquote(name): unquote(value) for name, equals, value in pairs if name and equals}


def _typed(text: pl.Series) -> pl.Series:
    numbers = (text.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
    options = [*numbers, text.str.to_date("%Y-%m-%d", strict=False)]
    return next((values for values in options if values.null_count() == text.null_count()), text)
