"""Machine instructions that Numba does not expose. Imported only when a kernel is compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _instruction(signature: Any, emit: Callable[..., Any]) -> Any:
    """An intrinsic of one argument, a tuple, whose items `emit` receives after the IR builder."""
    result, *arguments = signature

    def generate(_context: Any, builder: Any, _signature: Any, packed: Any) -> Any:
        return emit(builder, *(builder.extract_value(packed[0], k) for k in range(len(arguments))))

    return intrinsic(lambda _context, items: (result(types.Tuple(arguments)), generate))


def _emit_load(kind: Any) -> Callable[..., Any]:
    def emit(builder: Any, address: Any, offset: Any) -> Any:
        base = builder.inttoptr(address, ir.IntType(8).as_pointer())
        return builder.load(builder.bitcast(builder.gep(base, [offset]), kind.as_pointer()), align=1)

    return emit


def _emit_prefetch(builder: Any, address: Any) -> Any:
    pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
    function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
    builder.call(function, [builder.inttoptr(address, pointer), word(0), word(2), word(1)])
    return address


_F8, _I8 = types.float64, types.int64
_fma = _instruction((_F8, _F8, _F8, _F8), lambda builder, a, b, c: builder.fma(a, b, c))
_add = _instruction((_F8, _F8, _F8), lambda builder, a, b: builder.fadd(a, b, flags=("reassoc", "nsz")))
_add_product = _instruction(
    (_F8, _F8, _F8, _F8),
    lambda builder, total, a, b: builder.fadd(
        total, builder.fmul(a, b, flags=("contract",)), flags=("reassoc", "nsz", "contract")
    ),
)
_load64 = _instruction((_F8, _I8, _I8), _emit_load(ir.DoubleType()))
_load32 = _instruction((types.float32, _I8, _I8), _emit_load(ir.FloatType()))
_prefetch = _instruction((_I8, _I8), _emit_prefetch)


def multiply_add(a: float, b: float, c: float) -> Any:
    return _fma((a, b, c))


def product_error(a: float, b: float, rounded: float) -> Any:
    return _fma((a, b, -rounded))


def add_any_order(total: float, value: float) -> Any:
    return _add((total, value))


def add_product(total: float, a: float, b: float) -> Any:
    return _add_product((total, a, b))


def load64(address: int, offset: int) -> Any:
    return _load64((address, offset))


def load32(address: int, offset: int) -> Any:
    return _load32((address, offset))


def prefetch(address: int) -> None:
    _prefetch((address,))
