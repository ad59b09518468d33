"""Tables stored in files: delimited text, Parquet and Excel. Importing this package does not load Polars."""

from lineal.data.files.atomic import replacing
from lineal.data.files.base import FileTable
from lineal.data.files.opening import open_files
from lineal.data.files.options import ReadOptions
from lineal.data.files.writing import write_frames

__all__ = ["FileTable", "ReadOptions", "open_files", "replacing", "write_frames"]
