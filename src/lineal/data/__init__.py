"""Named columns or arrays to numeric blocks, and the two ways to reduce them: `summarize` and `collect`."""

from lineal.data.opening import open_rows, reopen_rows
from lineal.data.passes import collect, find_design, summarize
from lineal.data.rows import WEIGHTS, Roles, Rows

__all__ = ["WEIGHTS", "Roles", "Rows", "collect", "find_design", "open_rows", "reopen_rows", "summarize"]
