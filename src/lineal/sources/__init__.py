"""Frames, files and Dask to named columns, with one set of rules for what their text means."""

from lineal.sources.opening import rereadable
from lineal.sources.options import ReadOptions, SourceOptions
from lineal.sources.table import Chunk, Request, Table, folded_name, is_index_name

__all__ = ["Chunk", "ReadOptions", "Request", "SourceOptions", "Table", "folded_name", "is_index_name", "rereadable"]
