"""Call the code that the real task would: NumPy's loop for a ufunc, and the C library for `math`.

The two differ in last bits, and NumPy's differs between processors, so nothing else can match them.
"""

import ctypes
import functools
import re
from typing import Any

import numpy as np

from canopy.backends.llvm import native
from canopy.backends.llvm.builder import Function, scalar_type
from canopy.ir.operations import DType

_POINTERS = ctypes.POINTER(ctypes.c_void_p)
_TABLES = "functions", "data"
_EXTERNAL = re.compile(r"@numpy\.(\w+)\.(\w+)\.data = external")


class _UFunc(ctypes.Structure):
    """The start of `PyUFuncObject`, from NumPy's C API."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        ("functions", _POINTERS),
        ("data", _POINTERS),
    )


def real(code: Function, function: Any, dtype: DType, *args: str) -> str:
    """`function` on each lane, out of line so that the kernel stays short."""
    vector, is_numpys = code.vector(dtype), isinstance(function, np.ufunc)
    build = functools.partial(_numpy if is_numpys else _c, function, dtype)
    name = f"{'numpy' if is_numpys else 'c'}.{function.__name__}.{code.suffix(dtype)}"
    return code.call_shared(name, vector, build, *((vector, x) for x in args))


def complex_parts(code: Function, ufunc: np.ufunc, dtype: DType, *parts: str) -> list[str]:
    """The two parts of `ufunc`'s result, from those of each argument."""
    vector, lanes = code.vector(dtype), range(code.lanes)
    pairs = f"<{2 * code.lanes} x {scalar_type(dtype)}>"

    def shuffled(kind: str, a: str, b: str, order: list[int]) -> str:
        mask = f"<{len(order)} x i32> <{', '.join(f'i32 {n}' for n in order)}>"
        return code.let(f"shufflevector {kind} {a}, {kind} {b}, {mask}")

    def build(body: Function, *args: str) -> str:
        return _run_loop(body, ufunc, np.dtype(dtype.char.upper()), pairs, args)

    woven = [n + part * code.lanes for n in lanes for part in (0, 1)]
    numbers = zip(parts[::2], parts[1::2], strict=True)
    args = [(pairs, shuffled(vector, x, y, woven)) for x, y in numbers]
    result = code.call_shared(f"numpy.c{ufunc.__name__}.{code.suffix(dtype)}", pairs, build, *args)
    return [shuffled(pairs, result, "poison", [2 * n + part for n in lanes]) for part in (0, 1)]


def _c(function: Any, dtype: DType, code: Function, *args: str) -> str:
    element, vector, result = scalar_type(dtype), code.vector(dtype), "poison"
    for lane in range(code.lanes):
        numbers = [(element, code.let(f"extractelement {vector} {x}, i32 {lane}")) for x in args]
        number = code.call(function.__name__ + "f" * (dtype.itemsize == 4), element, *numbers)
        result = code.let(f"insertelement {vector} {result}, {element} {number}, i32 {lane}")
    return result


def _numpy(ufunc: np.ufunc, dtype: DType, code: Function, *args: str) -> str:
    return _run_loop(code, ufunc, dtype, code.vector(dtype), args)


def _run_loop(
    code: Function, ufunc: np.ufunc, dtype: DType, vector: str, args: tuple[str, ...]
) -> str:
    # With gaps, as some versions of NumPy take arrays that touch to overlap.
    arrays = [code.scratch(f"[2 x {vector}]") for _ in range(ufunc.nargs)]
    pointers = code.scratch(f"[{ufunc.nargs} x ptr]")
    for array, value in zip(arrays, args, strict=False):
        code.store(vector, value, array)
    for position, array in enumerate(arrays):
        code.store("ptr", array, code.offset(pointers, position, "ptr"))
    count = code.module.constant_array("i64", [str(code.lanes)])
    strides = code.module.constant_array("i64", [str(dtype.itemsize)] * ufunc.nargs)
    loop, data = (code.load("ptr", code.module.external(x)) for x in _symbols(ufunc, dtype))
    code.do(f"call void {loop}(ptr {pointers}, ptr {count}, ptr {strides}, ptr {data})")
    return code.load(vector, arrays[-1])


def link(text: str) -> None:
    """Provide all that a module's text refers to in NumPy. Cached code can hold no address."""
    for name, dtype in _EXTERNAL.findall(text):
        _provide(getattr(np, name), np.dtype(dtype))


def _symbols(ufunc: np.ufunc, dtype: DType) -> list[str]:
    """Names for the places that hold a loop and its data."""
    return [f"numpy.{ufunc.__name__}.{dtype}.{table}" for table in _TABLES]


@functools.cache
def _provide(ufunc: np.ufunc, dtype: DType) -> None:
    position = ufunc.types.index(f"{dtype.char * ufunc.nin}->{dtype.char}")
    fields = _UFunc.from_address(id(ufunc))
    for table, name in zip(_TABLES, _symbols(ufunc, dtype), strict=True):
        start = ctypes.addressof(getattr(fields, table).contents)
        native.provide(name, start + position * ctypes.sizeof(ctypes.c_void_p))
