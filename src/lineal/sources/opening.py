"""From what a user names or hands over to the table that reads it. Each reader is imported when it is needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from lineal.errors import DataError, listing, warn
from lineal.kernels.threads import check_polars_can_run
from lineal.sources.files.base import FileTable
from lineal.sources.files.paths import File, PathName, as_pipe, common_format, extension, find_files
from lineal.sources.files.urls import is_url
from lineal.sources.interop import is_dask, is_instance, is_path, is_stream
from lineal.sources.options import FILE_OPTIONS, ReadOptions
from lineal.sources.spool import Spool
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
        if is_stream(data):
            from lineal.sources.streams import StreamTable

            return StreamTable(data, wanted, vectors or {})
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


def rereadable(data: Any) -> Any:
    """The data in a form that a job can open more than once. Only pipes and streams need another."""
    if is_path(data):
        return list(map(as_pipe, data)) if isinstance(data, list | tuple) else as_pipe(data)
    if not is_stream(data):
        return data
    from lineal.sources.streams import FrameStream

    return data if isinstance(data, FrameStream) else FrameStream(data)


def options_for(data: Any, options: ReadOptions) -> ReadOptions:
    """For one of a job's two sources, of which only the other may be at a URL."""
    paths = data if isinstance(data, list | tuple) else [data]
    is_remote = any(isinstance(path, str) and is_url(path) for path in paths)
    return options if is_remote else replace(options, storage_options=None)


def open_files(source: PathName | Sequence[PathName], options: ReadOptions, wanted: Sequence[str]) -> Table:
    """Open a file, a glob or a folder, here or at a URL, a list of those, or `-` for standard input, as one table."""
    files = find_files(source, options.storage_options)
    if not any(is_url(file.path) for file in files):
        options.refuse(["storage_options"], "local files; it applies only to URLs")
    table = _read_as_one(files, replace(options, storage_options=None), wanted)
    if options.scheduler is None:
        return table
    if once := next((file for file in files if isinstance(file.origin, Spool)), None):
        if not is_url(once.path):
            raise DataError(f"Workers cannot read {once.shown}, which is a pipe. Save the data to a file.")
        warn(f"The server of {once.shown} gives no parts of files, so the data is read here and not by the workers.")
        return table
    from lineal.sources.cluster import ClusterFiles

    return ClusterFiles(table, options.scheduler)


def _read_as_one(files: list[File], options: ReadOptions, wanted: Sequence[str]) -> FileTable:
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
    return table
