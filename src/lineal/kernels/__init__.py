"""What fast, exact loops are made of: double-double arithmetic, vector lanes, compiling and threads."""

from lineal.kernels.compiling import Kernel, compiles_as, jitable
from lineal.kernels.extended import Floats, Ints, Mask, extend, products
from lineal.kernels.threads import add_pairs, map_in_order

__all__ = [
    "Floats",
    "Ints",
    "Kernel",
    "Mask",
    "add_pairs",
    "compiles_as",
    "extend",
    "jitable",
    "map_in_order",
    "products",
]
