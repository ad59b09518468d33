"""Eight numbers as one value, for loops over a short row, which the compiler would leave scalar.

In Python the value is an array, and in a kernel a vector register. `+`, `-` and `*` work on it, with another or with
a number, and round alike in both. Rows must be padded to a whole number of lanes.
"""

from __future__ import annotations

from typing import Any

from lineal.moments.extended import Floats
from lineal.moments.jit import compiles_as, jitable

LANES = 8


@jitable
def padded(size: int) -> int:
    """The next multiple of `LANES`."""
    return (size + LANES - 1) // LANES * LANES


@compiles_as("get")
def get(array: Floats, at: tuple[Any, ...]) -> Any:
    """The lanes that start at this place in a C-ordered array."""
    return array[at[:-1]][at[-1] : at[-1] + LANES].copy()


@compiles_as("put")
def put(array: Floats, at: tuple[Any, ...], value: Any) -> None:
    """Store lanes at this place."""
    array[at[:-1]][at[-1] : at[-1] + LANES] = value


@compiles_as("total")
def total(value: Any) -> float:
    """The sum of the lanes, by halves."""
    a, b, c, d = (value[:4] + value[4:]).tolist()
    return float((a + c) + (b + d))
