"""`Moments`, its kernels, and extended precision."""

from lineal.moments.columns import Columns, Sparse
from lineal.moments.extended import Floats, Ints, Mask
from lineal.moments.moments import Moments, NotFiniteError, Precision

__all__ = ["Columns", "Floats", "Ints", "Mask", "Moments", "NotFiniteError", "Precision", "Sparse"]
