"""From what a user names to the table that reads it."""

from __future__ import annotations

from collections.abc import Sequence

from lineal.data.files.base import FileTable
from lineal.data.files.options import ReadOptions
from lineal.data.files.sources import PathName, find_sources


def open_files(source: PathName | Sequence[PathName], options: ReadOptions, wanted: Sequence[str]) -> FileTable:
    """Open a file, a glob, a folder, a list of those, or `-` for standard input, as one table.

    The `wanted` column names tell which line is the header, and which sheet holds the data.

    >>> path = getfixture("tmp_path") / "homes.csv"
    >>> _ = path.write_text("Sales in May\\n\\nPrice;Area\\n1,5;20\\n")
    >>> table = open_files(path, ReadOptions(), ["price"])
    >>> table.names, next(table.chunks({"price": "value"})).frame.rows()
    (['Price', 'Area'], [(1.5,)])
    """
    sources = find_sources(source)
    if sources[0].format == "Parquet":
        from lineal.data.files.parquet import ParquetTable

        options.refuse(("separator", "decimal", "encoding", "sheet"), "a Parquet file")
        return ParquetTable(sources, options, wanted)

    from lineal.data.files.grid import GridTable

    if sources[0].format == "Excel":
        from lineal.data.files.excel import Sheet

        options.refuse(("separator", "encoding"), "an Excel workbook")
        return GridTable(sources, Sheet, options, wanted)

    from lineal.data.files.text import TextFile

    options.refuse(("sheet",), "a text file")
    return GridTable(sources, TextFile, options, wanted)
