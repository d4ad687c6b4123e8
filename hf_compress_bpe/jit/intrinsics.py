"""Single machine operations that numba has no name for. LLVM spells them for each processor."""

import os
from collections.abc import Callable, Iterable
from functools import reduce
from itertools import groupby
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

CHECK_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK") == "1"
# How many bytes a `byte_finder` looks at.
WINDOW = 64

_WORD, _VECTOR = ir.IntType(64), ir.VectorType(ir.IntType(8), WINDOW)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    items = context.make_array(array_type)(context, builder, array)
    return builder.gep(items.data, [index])


def _bytes_at(context: Any, builder: Any, kind: Any, array_type: Any, array: Any, at: Any) -> Any:
    if CHECK_BOUNDS:
        length = context.make_array(array_type)(context, builder, array).nitems
        last = builder.add(at, at.type(context.get_abi_sizeof(kind) - 1))
        cgutils.do_boundscheck(context, builder, last, length)
    return builder.bitcast(_address(context, builder, array_type, array, at), kind.as_pointer())


@intrinsic
def load_eight_bytes(typing_context: Any, data: Any, offset: Any) -> Any:
    """`data[offset:offset + 8]` as one little-endian integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_bytes_at(context, builder, _WORD, data, *arguments), align=1)

    return types.uint64(data, types.intp), generate


@intrinsic
def store_eight_bytes(typing_context: Any, data: Any, offset: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _bytes_at(context, builder, _WORD, data, *arguments[:2])
        builder.store(arguments[2], address, align=1)
        return context.get_dummy_value()

    return types.void(data, types.intp, types.uint64), generate


def byte_finder(wanted: Iterable[int]) -> Callable[[np.ndarray, int], np.uint64]:
    """A function of `data` and `at`, whose bit `i` says whether `data[at + i]` is wanted."""
    runs = groupby(enumerate(sorted(set(wanted))), lambda each: each[1] - each[0])
    ranges = [[byte for _, byte in run] for _, run in runs]

    @intrinsic
    def find(typing_context: Any, data: Any, at: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            window = builder.load(_bytes_at(context, builder, _VECTOR, data, *arguments), align=1)
            offsets = ((builder.sub(window, _VECTOR(each[0])), len(each)) for each in ranges)
            found = [builder.icmp_unsigned("<", offset, _VECTOR(size)) for offset, size in offsets]
            return builder.bitcast(reduce(builder.or_, found), _WORD)

        return types.uint64(data, types.intp), generate

    return find


@intrinsic
def find_byte(typing_context: Any, data: Any, at: Any, byte: Any) -> Any:
    """As a `byte_finder` does, for one that need not be known in advance."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        window = builder.load(_bytes_at(context, builder, _VECTOR, data, *arguments[:2]), align=1)
        first = builder.insert_element(_VECTOR(0), arguments[2], _WORD(0))
        repeated = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WINDOW)(0))
        return builder.bitcast(builder.icmp_unsigned("==", window, repeated), _WORD)

    return types.uint64(data, types.intp, types.uint8), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the processor's cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        flag = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, flag(1), flag(3), flag(1)])
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


def _bit_counter(name: str, *flags: Any) -> Callable[[np.uint64], int]:
    @intrinsic
    def count(typing_context: Any, bits: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, name)(*arguments, *flags)

        return types.int64(types.uint64), generate

    return count


# The first two give 64 for zero.
trailing_zeros = _bit_counter("cttz", cgutils.false_bit)
leading_zeros = _bit_counter("ctlz", cgutils.false_bit)
count_ones = _bit_counter("ctpop")
