"""Single instructions for `jit` functions, which numba has no name for."""

from typing import Any

from numpy.typing import NDArray

from .jit import instruction


def _count_zeros(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from llvmlite import ir

    return builder.cttz(args[0], ir.IntType(1)(0))


@instruction(_count_zeros)
def lowest_bit(bits: int) -> int:
    """The number of the lowest bit that is set."""
    return (int(bits) & -int(bits)).bit_length() - 1


def _prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from llvmlite import ir

    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], signature.return_type)
    address = builder.bitcast(builder.gep(data, [index]), ir.IntType(8).as_pointer())
    words = [ir.IntType(32)(word) for word in (0, 3, 1)]  # to read, into all caches, as data
    kind = ir.FunctionType(ir.VoidType(), [x.type for x in (address, *words)])
    builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [address, *words])
    return index


@instruction(_prefetch)
def prefetch(array: NDArray[Any], index: int) -> int:
    """Start to bring an element into the host's cache. It need not exist."""
    return index


def _select(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    yes, no = (
        context.cast(builder, args[n], signature.args[n], signature.return_type) for n in (1, 2)
    )
    chosen = builder.select(args[0], yes, no)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


@instruction(_select)
def choose(condition: bool, yes: int, no: int) -> int:
    """`yes if condition else no`, without a branch that the host would often mispredict."""
    return yes if condition else no


def _memcpy(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from numba.core import cgutils

    target, source = (
        builder.gep(
            context.make_array(signature.args[n])(context, builder, args[n]).data, [args[n + 1]]
        )
        for n in (0, 2)
    )
    cgutils.raw_memcpy(builder, target, source, args[4], signature.args[0].dtype.bitwidth // 8)
    return args[4]


@instruction(_memcpy)
def copy_slice(target: NDArray[Any], to: int, source: NDArray[Any], start: int, count: int) -> int:
    """Between two contiguous arrays of one type of number. The integers have 64 bits."""
    target[to : to + count] = source[start : start + count]
    return count
