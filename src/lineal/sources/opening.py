"""From what a user names or hands over to the table that reads it. Each reader is imported when it is needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from lineal.errors import DataError, listing
from lineal.kernels.threads import check_polars_can_run
from lineal.sources.files.base import FileTable
from lineal.sources.files.paths import PathName, common_format, extension, find_files
from lineal.sources.interop import is_dask, is_instance, is_path
from lineal.sources.options import FILE_OPTIONS, ReadOptions
from lineal.sources.table import Table


def open_table(
    data: Any, options: ReadOptions, wanted: Sequence[str], vectors: Mapping[str, Any] | None = None
) -> Table:
    """Any source of named columns, with `vectors` lined up beside them.

    The `wanted` names tell which line of a file is the header, and which sheet holds the data.
    """
    check_polars_can_run()
    if is_path(data):
        table: Table = open_files(data, options, wanted)
    else:
        options.refuse(FILE_OPTIONS, "data in memory; it applies only to files")
        if is_dask(data):
            from lineal.sources.cluster import ClusterFrame

            frame = ClusterFrame(data, options.scheduler)
            return frame.with_columns(vectors) if vectors else frame
        from lineal.sources.frames import FrameTable, LazyTable

        options.refuse(["scheduler"], "data in memory; it applies only to files and Dask")
        table = LazyTable(data) if is_instance(data, "polars", "LazyFrame") else FrameTable(data)
        if isinstance(table, FrameTable):
            table.attach(vectors or {})
            return table
    if vectors:
        raise DataError(
            f"This source is read in chunks, so it cannot be paired with {listing(vectors)}. Keep those values in a "
            "column of it, and name that: with a formula for the response, or as the option's value."
        )
    return table


def open_files(source: PathName | Sequence[PathName], options: ReadOptions, wanted: Sequence[str]) -> Table:
    """Open a file, a glob, a folder, a list of those, or `-` for standard input, as one table."""
    files = find_files(source)
    if any(extension(file.path) == ".zip" for file in files):
        from lineal.sources.files.archive import only_table

        files = [only_table(file) if extension(file.path) == ".zip" else file for file in files]
    table: FileTable
    if (format_ := common_format(files)) == "Parquet":
        from lineal.sources.files.parquet import ParquetTable

        options.refuse(FILE_OPTIONS, "a Parquet file")
        table = ParquetTable(files, wanted)
    elif format_ in ("Stata", "SPSS", "SAS"):
        from lineal.sources.files.statistical import StatisticalTable

        options.refuse([name for name in FILE_OPTIONS if name != "encoding"], f"a file from {format_}")
        table = StatisticalTable(files, options, wanted)
    elif format_ == "Excel":
        from lineal.sources.files.excel import Sheet
        from lineal.sources.files.grid import GridTable

        options.refuse(("separator", "encoding"), "an Excel workbook")
        table = GridTable(files, Sheet, options, wanted)
    else:
        from lineal.sources.files.grid import GridTable
        from lineal.sources.files.text import TextFile

        options.refuse(("sheet",), "a text file")
        table = GridTable(files, TextFile, options, wanted)
    if options.scheduler is None:
        return table
    from lineal.sources.cluster import ClusterFiles

    return ClusterFiles(table, options.scheduler)
