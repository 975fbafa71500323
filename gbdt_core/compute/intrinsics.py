"""The few operations that Numba lacks, in portable LLVM: no instruction set is assumed.

They can only be called from kernels, and check no bounds.
"""

import sys
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_PAIR = ir.VectorType(_I64, 2)


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(definition))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return the address of `array[index]`, the first two arguments, for a C-ordered array."""
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    if array_type.ndim == 2:
        index = builder.mul(index, builder.extract_value(array.shape, 1))
    return builder.gep(array.data, [index])


def _sixteen_bytes(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """Return the address of the `index`-th 16 bytes of a C-ordered array."""
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _PAIR.as_pointer()), [index])


@_intrinsic
def add_pair(_: Any, pairs: Any, index: Any, first: Any, second: Any) -> Any:
    """Do `pairs[index] += (first, second)` on int64 `pairs` [n, 2], as one 128-bit addition."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _sixteen_bytes(context, builder, pairs, *arguments[:2])
        pair = builder.insert_element(_PAIR(ir.Undefined), arguments[2], _I32(0))
        pair = builder.insert_element(pair, arguments[3], _I32(1))
        builder.store(builder.add(builder.load(address, align=8), pair), address, align=8)

    return types.void(pairs, types.int64, types.int64, types.int64), generate


@_intrinsic
def pair_at(_: Any, pairs: Any, index: Any) -> Any:
    """Return `pairs[index]` of int64 `pairs` [n, 2] as a tuple, in a form that vectorises."""
    result = types.UniTuple(types.int64, 2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(
            _sixteen_bytes(context, builder, pairs, *arguments), _I64.as_pointer()
        )
        halves = [builder.load(builder.gep(address, [_I64(k)])) for k in range(2)]
        return context.make_tuple(builder, result, halves)

    return result(pairs, types.int64), generate


@_intrinsic
def add_pair_from(_: Any, source: Any, index: Any, target: Any, place: Any) -> Any:
    """Add the `index`-th pair of int64 in one array to the `place`-th in another, in one step."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = builder.load(_sixteen_bytes(context, builder, source, *arguments[:2]), align=8)
        address = _sixteen_bytes(context, builder, target, *arguments[2:])
        builder.store(builder.add(builder.load(address, align=8), pair), address, align=8)

    return types.void(source, types.int64, target, types.int64), generate


@_intrinsic
def copy_16_bytes(_: Any, source: Any, index: Any, target: Any, place: Any) -> Any:
    """Copy the `index`-th 16 bytes of one array to the `place`-th of another, in one move."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        taken = builder.load(_sixteen_bytes(context, builder, source, *arguments[:2]), align=4)
        builder.store(taken, _sixteen_bytes(context, builder, target, *arguments[2:]), align=4)

    return types.void(source, types.int64, target, types.int64), generate


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = _address(context, builder, signature, arguments)
        for_reading, keep, data = _I32(0), _I32(3), _I32(1)
        builder.call(
            function, [builder.bitcast(address, cgutils.voidptr_t), for_reading, keep, data]
        )

    return types.void(array, index), generate


@_intrinsic
def on_stack(_: Any, size: Any, dtype: Any) -> Any:
    """Return an uninitialised array of constant `size`, valid until the calling kernel returns."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    array_type = types.Array(dtype.instance_type, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = context.get_data_type(array_type.dtype)
        with builder.goto_entry_block():
            data = builder.alloca(item, size.literal_value)
            data.align = 64
        array = context.make_array(array_type)(context, builder)
        step = context.get_abi_sizeof(item)
        shape = [_I64(size.literal_value)]
        strides = [_I64(step)]
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=step, meminfo=None
        )
        return array._getvalue()

    return array_type(size, dtype), generate


@_intrinsic
def atomic_increment(_: Any, counters: Any, index: Any) -> Any:
    """Add one to an int64 counter that threads share, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.atomic_rmw("add", address, _I64(1), "acq_rel")

    return types.int64(counters, index), generate


@_intrinsic
def atomic_read(_: Any, counters: Any, index: Any) -> Any:
    """Read a counter that threads share, and see all that they wrote before incrementing it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(counters, index), generate


@_intrinsic
def yield_cpu(_: Any) -> Any:
    """Let another thread have this CPU."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
        kind = ir.FunctionType(_I32, [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

    return types.void(), generate


@_intrinsic
def power_of_two(_: Any, exponent: Any) -> Any:
    """Return `2.0 ** exponent` for an exponent within ±1022, in a form that vectorises."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        biased = builder.add(builder.sext(arguments[0], _I64), _I64(1023))
        return builder.bitcast(builder.shl(biased, _I64(52)), ir.DoubleType())

    return types.float64(types.int32), generate
