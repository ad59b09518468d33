"""Any source to numeric blocks, and the one map-and-merge over them."""

from lineal.data.block import Block, Groups, RowCounts
from lineal.data.rows import Rows
from lineal.data.sources import SourceOptions, open_rows, reopen_rows

__all__ = ["Block", "Groups", "RowCounts", "Rows", "SourceOptions", "open_rows", "reopen_rows"]
