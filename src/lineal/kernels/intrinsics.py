"""Machine instructions that Numba does not expose. Imported only when a kernel is compiled."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from lineal.kernels.machine import LANES

_VECTOR, _WORD = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    """The type of lanes, and of a register."""

    def __init__(self, count: int) -> None:
        super().__init__(f"lanes{count}")
        self.vector = ir.VectorType(ir.DoubleType(), count)


_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
_REGISTER_WIDTH = 8 if "+avx512f" in _FEATURES else 4 if "+avx" in _FEATURES else 2
_LANES, _REGISTER = _Lanes(LANES), _Lanes(_REGISTER_WIDTH)
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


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


def _elementwise(emit: Callable[..., Any]) -> Any:
    """An intrinsic of a tuple of numbers and lanes. If any is lanes, so is the result, and the numbers are spread."""

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        values = []
        for value, kind in zip(cgutils.unpack_tuple(builder, packed[0]), signature.args[0], strict=True):
            if kind != _LANES:
                value = context.cast(builder, value, kind, types.float64)
                if signature.return_type == _LANES:
                    value = _shuffled(builder, builder.insert_element(_VECTOR(None), value, _WORD(0)), [0] * LANES)
            values.append(value)
        return emit(builder, *values)

    return intrinsic(lambda _context, items: ((_LANES if _LANES in items.types else types.float64)(items), generate))


def _shuffled(builder: Any, vector: Any, places: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_WORD, len(places))(list(places)))


def _emit_call(function: str, builder: Any, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    name = f"llvm.{function}.v{LANES}f64" if kind.return_type == _VECTOR else f"llvm.{function}.f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _same(kind: Any) -> Any:
    return kind(kind, kind, kind)


def _emit_add_product(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
    product = builder.fmul(*values[1:], flags=("contract",))
    return builder.fadd(values[0], product, flags=("reassoc", "nsz", "contract"))


def _emit_total(builder: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        vector = builder.fadd(*(_shuffled(builder, vector, range(start, start + half)) for start in (0, half)))
    return builder.extract_element(vector, _WORD(0))


def _emit_access(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Load the lanes at a place in an array, or store there the third argument."""
    kind, at = signature.args[:2]
    places = [
        context.cast(builder, *one, types.intp)
        for one in zip(cgutils.unpack_tuple(builder, values[1]), at, strict=True)
    ]
    pointer = cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, values[0]), places
    )
    pointer = builder.bitcast(pointer, getattr(signature.return_type, "vector", _VECTOR).as_pointer())
    if len(values) == 2:
        return builder.load(pointer, align=8)
    builder.store(values[2], pointer, align=8)
    return context.get_dummy_value()


def _pairs_of(kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        load, (address, stride) = _emit_load(ir.VectorType(kind, 2)), values
        parts = [load(builder, address, builder.mul(stride, stride.type(r))) for r in range(LANES)]
        while len(parts) > 1:
            both = ir.VectorType(_WORD, size := 2 * parts[0].type.count)(list(range(size)))
            parts = [builder.shuffle_vector(*parts[k : k + 2], both) for k in range(0, len(parts), 2)]
        columns = [builder.fpext(_shuffled(builder, parts[0], range(k, 2 * LANES, 2)), _VECTOR) for k in (0, 1)]
        return context.make_tuple(builder, signature.return_type, columns)

    return intrinsic(lambda _context, address, stride: (types.UniTuple(_LANES, 2)(types.int64, types.int64), generate))


def _overload_operator(operations: Any, name: str) -> None:
    instruction = _elementwise(lambda builder, a, b: getattr(builder, name)(a, b))
    for operation in operations:
        overload(operation)(lambda a, b: (lambda a, b: instruction((a, b))) if _LANES in (a, b) else None)


_overload_operator([operator.add, operator.iadd], "fadd")
_overload_operator([operator.sub], "fsub")
_overload_operator([operator.mul], "fmul")
_overload_operator([operator.truediv], "fdiv")
overload(operator.neg)(lambda a: (lambda a: a * -1.0) if a == _LANES else None)

_get = intrinsic(lambda _context, array, at: (_LANES(array, at), _emit_access))
_get_register = intrinsic(lambda _context, array, at: (_REGISTER(array, at), _emit_access))
_zero_register = intrinsic(lambda _context: (_REGISTER(), lambda *_: _REGISTER.vector(None)))
_put = intrinsic(lambda _context, array, at, value: (types.void(array, at, value), _emit_access))
_total = intrinsic(
    lambda _context, value: (types.float64(value), lambda _c, builder, _s, v: _emit_total(builder, v[0]))
)

_F8, _I8 = types.float64, types.int64
_fma = _elementwise(functools.partial(_emit_call, "fma"))
_root = _elementwise(functools.partial(_emit_call, "sqrt"))
_if_above = _elementwise(lambda builder, a, b, *either: builder.select(builder.fcmp_ordered(">", a, b), *either))
_add = _instruction((_F8, _F8, _F8), lambda builder, a, b: builder.fadd(a, b, flags=("reassoc", "nsz")))
_add_product = intrinsic(lambda _context, total, a, b: (_same(total if total == _REGISTER else _F8), _emit_add_product))
_load64 = _instruction((_F8, _I8, _I8), _emit_load(ir.DoubleType()))
_load32 = _instruction((types.float32, _I8, _I8), _emit_load(ir.FloatType()))
_pairs64, _pairs32 = _pairs_of(ir.DoubleType()), _pairs_of(ir.FloatType())
_prefetch = _instruction((_I8, _I8), _emit_prefetch)


def multiply_add(a: float, b: float, c: float) -> Any:
    return _fma((a, b, c))


def product_error(a: float, b: float, rounded: float) -> Any:
    return _fma((a, b, -rounded))


def add_any_order(total: float, value: float) -> Any:
    return _add((total, value))


_RUN_LENGTH = 1 << 30 if "+avx2" in _FEATURES else 32


def run_length() -> int:
    return _RUN_LENGTH


def add_product(total: float, a: float, b: float) -> Any:
    return _add_product(total, a, b)


def load64(address: int, offset: int) -> Any:
    return _load64((address, offset))


def load32(address: int, offset: int) -> Any:
    return _load32((address, offset))


def prefetch(address: int) -> None:
    _prefetch((address,))


def get(array: Any, at: Any) -> Any:
    return _get(array, at)


def put(array: Any, at: Any, value: Any) -> None:
    _put(array, at, value)


def register_width() -> int:
    return _REGISTER_WIDTH


def get_register(array: Any, at: Any) -> Any:
    return _get_register(array, at)


def zero_register() -> Any:
    return _zero_register()


def get_pairs(address: int, stride: int, wide: bool) -> Any:
    return _pairs64(address, stride) if wide else _pairs32(address, stride)


def total(value: Any) -> Any:
    return _total(value)


def root(value: Any) -> Any:
    return _root((value,))


def if_above(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return _if_above((a, b, then, otherwise))


def batch_step() -> int:
    return LANES
