"""Which columns of copied text can be stored as numbers without losing anything."""

from __future__ import annotations

import polars as pl

from lineal.data.files.options import ReadOptions

_WHOLE = r"^-?(?:0|[1-9][0-9]{0,17})$"
_REAL = r"^-?(?:0|[1-9][0-9]{0,14}|(?:0|[1-9][0-9]*)?[MARK][0-9]+)(?:[eE][+\-]?[0-9]{1,2})?$"


def numeric_columns(rows: pl.LazyFrame, notation: ReadOptions) -> list[pl.Expr]:
    """The text columns that hold only numbers, as numbers. Codes such as `007`, and very long ids, stay text.

    >>> rows = pl.LazyFrame({"id": ["007", "8"], "n": ["1", "NA"], "x": ["1,5", "2"]})
    >>> rows.with_columns(numeric_columns(rows, ReadOptions(decimal=","))).collect().rows()
    [('007', 1, 1.5), ('8', None, 2.0)]
    """
    patterns = {pl.Int64: _WHOLE, pl.Float64: _REAL.replace("MARK", notation.decimal or ".")}
    texts = [
        pl.nth(at).str.strip_chars() for at, dtype in enumerate(rows.collect_schema().dtypes()) if dtype == pl.String
    ]
    cells = [pl.when(~text.is_in(notation.missing)).then(text) for text in texts]
    tests = (
        (column.str.contains(pattern).all() & column.is_not_null().any()).alias(f"{k} {dtype}")
        for k, column in enumerate(cells)
        for dtype, pattern in patterns.items()
    )
    fits = rows.select(tests).collect(engine="streaming")
    types = [next((dtype for dtype in patterns if fits[f"{k} {dtype}"][0]), None) for k in range(len(cells))]
    return [column.str.replace(",", ".").cast(dtype) for column, dtype in zip(cells, types, strict=True) if dtype]
