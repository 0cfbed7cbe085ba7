"""Code that reads a field's rows, and that adds to a log. `ir.tables` has their formats."""

from canopy.backends.llvm import arithmetic
from canopy.backends.llvm.builder import Function, Lane, stored_type
from canopy.ir.operations import I64, Append, Fetch
from canopy.ir.tables import KIND_BITS


def row(code: Function, index: str, directory: str | None = None) -> str:
    found = arithmetic.apply(code, "add", I64, index, code.constant(1, I64))
    if directory is None:
        return found
    listed = code.gather("i32", directory, found)
    return code.let(f"zext {code.vector('i32')} {listed} to {code.vector(I64)}")


def number(code: Function, op: Fetch, rows: str, row: str, width: int) -> str:
    element = stored_type(op.dtype)
    first = arithmetic.apply(code, "mul", I64, row, code.constant(width, I64))
    return code.gather(element, code.offset(rows, op.number, element), first)


def append(
    code: Lane, op: Append, arrays: list[str], element: str, width: int, *numbers: str
) -> None:
    """`numbers` are the site's count of entries, its position, the target and the values."""
    (firsts, words, values), (before, position, target, *given) = arrays, numbers
    limits = code.offset(firsts, position, "i64")
    entry = code.let(f"add i64 {code.load('i64', limits)}, {before}")
    end = code.load("i64", code.offset(limits, 1, "i64"))
    with code.when(code.let(f"icmp slt i64 {entry}, {end}")):
        word = code.let(f"or i64 {code.let(f'shl i64 {target}, {KIND_BITS}')}, {op.kind + 1}")
        code.store("i64", word, code.offset(words, entry, "i64"))
        for n, value in enumerate(given):
            row = code.offset(values, entry, f"[{width} x {element}]")
            code.store(element, value, code.offset(row, n, element))
