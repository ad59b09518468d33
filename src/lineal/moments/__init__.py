"""Blocks of numbers, and the sufficient statistics that summarise them."""

from lineal.moments.block import Block, BlockSource, HeldRows, RowCounts
from lineal.moments.columns import Columns, Sparse
from lineal.moments.labels import Labels, Levels
from lineal.moments.marginals import NOISE, Marginals, reciprocal
from lineal.moments.moments import Moments, NotFiniteError, Precision
from lineal.moments.statistics import PrecisionError, Statistics

__all__ = [
    "NOISE",
    "Block",
    "BlockSource",
    "Columns",
    "HeldRows",
    "Labels",
    "Levels",
    "Marginals",
    "Moments",
    "NotFiniteError",
    "Precision",
    "PrecisionError",
    "RowCounts",
    "Sparse",
    "Statistics",
    "reciprocal",
]
