"""Frames, files and Dask to named columns, with one set of rules for what their text means."""

from lineal.sources.options import ReadOptions, SourceOptions
from lineal.sources.table import Chunk, Notation, Request, Storage, Table, folded_name, is_index_name, match_name

__all__ = [
    "Chunk",
    "Notation",
    "ReadOptions",
    "Request",
    "SourceOptions",
    "Storage",
    "Table",
    "folded_name",
    "is_index_name",
    "match_name",
]
