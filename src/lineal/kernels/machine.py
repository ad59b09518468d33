"""Single machine instructions for kernels, each with its meaning in plain Python.

Lanes are eight numbers as one value, for loops over a short row, which the compiler would leave scalar. In Python the
value is an array, and in a kernel a vector register. `+`, `-`, `*` and `/` work on it, with another or a number, and
round alike in both. Rows must be padded to a whole number of lanes.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from lineal.kernels.compiling import compiles_as, jitable


@compiles_as("multiply_add")
def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where compiled."""
    return a * b + c


@compiles_as("product_error")
def product_error(a: Any, b: Any, rounded: Any) -> Any:
    """a * b - rounded with one rounding, for `rounded` near a * b (Dekker 1971)."""
    a_scaled, b_scaled, product = a * 134217729.0, b * 134217729.0, a * b
    a_top, b_top = a_scaled - (a_scaled - a), b_scaled - (b_scaled - b)
    a_rest, b_rest = a - a_top, b - b_top
    error = ((a_top * b_top - product) + a_top * b_rest + a_rest * b_top) + a_rest * b_rest
    return (product - rounded) + error


@compiles_as("add_any_order")
def add_any_order(total: Any, value: Any) -> Any:
    """One step of a sum that the compiler may reorder, and so vectorise. Nothing else is reordered."""
    return total + value


@compiles_as("run_length")
def run_length() -> int:
    """The steps of such a sum to take in a row. With fewer lanes, each lane's rounding builds up sooner."""
    return 1 << 30


@compiles_as("add_product")
def add_product(total: Any, a: Any, b: Any) -> Any:
    """One step of a dot product that the compiler may reorder and fuse."""
    return total + a * b


@compiles_as("load64")
def load64(address: int, offset: int) -> float:
    """The float64 stored `offset` bytes past `address`."""
    return ctypes.c_double.from_address(int(address + offset)).value


@compiles_as("load32")
def load32(address: int, offset: int) -> float:
    """The float32 stored `offset` bytes past `address`."""
    return ctypes.c_float.from_address(int(address + offset)).value


@compiles_as("prefetch")
def prefetch(address: int) -> None:
    """Ask for the cache line at `address` ahead of its use. Any address is safe."""


LANES = 8


@jitable
def padded(size: int) -> int:
    """The next multiple of `LANES`."""
    return (size + LANES - 1) // LANES * LANES


@compiles_as("get")
def get(array: Any, at: tuple[Any, ...]) -> Any:
    """The lanes that start at this place in a C-ordered array."""
    return array[at[:-1]][at[-1] : at[-1] + LANES].copy()


@compiles_as("put")
def put(array: Any, at: tuple[Any, ...], value: Any) -> None:
    """Store lanes at this place."""
    array[at[:-1]][at[-1] : at[-1] + LANES] = value


@compiles_as("register_width")
def register_width() -> int:
    """The numbers in one of this processor's vector registers. It divides `LANES`."""
    return LANES


@compiles_as("get_register")
def get_register(array: Any, at: tuple[Any, ...]) -> Any:
    """Like `get`, but one register's worth, for a loop that needs every register. For `add_product` and `total`."""
    return get(array, at)


@compiles_as("zero_register")
def zero_register() -> Any:
    """The start of a sum of registers."""
    return np.zeros(LANES)


@compiles_as("get_pairs")
def get_pairs(address: int, stride: int, wide: bool) -> tuple[Any, Any]:
    """Two adjacent float64 or float32 columns as lanes, from rows that are `stride` bytes apart."""
    load, size = (load64, 8) if wide else (load32, 4)
    left, right = np.array([[load(address, r * stride + k) for r in range(LANES)] for k in (0, size)])
    return left, right


@compiles_as("total")
def total(value: Any) -> float:
    """The sum of the lanes, by halves."""
    a, b, c, d = (value[:4] + value[4:]).tolist()
    return float((a + c) + (b + d))


@compiles_as("root")
def root(value: Any) -> Any:
    """The square root of a number, or of each lane."""
    return np.sqrt(value)


@compiles_as("if_above")
def if_above(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then` where a > b, and `otherwise` elsewhere."""
    return np.where(a > b, then, otherwise)


@compiles_as("batch_step")
def batch_step() -> int:
    """The step of a loop over a last axis whose places are independent. The interpreter takes them all at once."""
    return 1 << 60


@compiles_as("get")
def get_batch(array: Any, at: tuple[Any, ...]) -> Any:
    """`get` in such a loop."""
    return array[at[:-1]].copy()


@compiles_as("put")
def put_batch(array: Any, at: tuple[Any, ...], value: Any) -> None:
    """`put` in such a loop."""
    array[at[:-1]] = value
