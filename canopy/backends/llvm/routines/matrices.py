"""Matrices of `Number`s in memory, loops over them, and functions that a module holds once."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from canopy.backends.llvm.builder import Function
from canopy.backends.llvm.routines.numbers import Cell, Number
from canopy.ir.operations import F64, DType
from canopy.ir.routines import Layout


class Index:
    """An integer that is the same in all lanes, and known only at run time."""

    def __init__(self, code: Function, value: str) -> None:
        self._code, self._value = code, value

    def __str__(self) -> str:
        return self._value

    def __add__(self, other: "Position") -> "Index":
        return self._apply("add", other) if other else self

    def __mul__(self, other: "Position") -> "Index":
        return self._apply("mul", other) if other != 1 else self

    def __rsub__(self, other: int) -> "Index":
        return self * -1 + other

    def number(self) -> Number:
        """As a double in each lane, so that lanes can remember different ones."""
        code = self._code
        return Number(code, F64, code.splat("double", code.let(f"sitofp i64 {self} to double")))

    def _apply(self, op: str, other: "Position") -> "Index":
        return Index(self._code, self._code.let(f"{op} i64 {self}, {other}"))

    __radd__ = __add__


Position = Index | int


class Matrix:
    """A matrix in each lane. `m[i, j]` loads or stores an element, at one place for all lanes."""

    def __init__(self, code: Function, dtype: DType, layout: Layout, address: str = "") -> None:
        """With no `address`, it gets room on the stack."""
        self.code, self.dtype, self.layout = code, dtype, layout
        self.rows, self.columns, self._vector = layout.rows, layout.columns, code.vector(dtype)
        self.address = address or code.scratch(f"[{layout.size} x {self._vector}]")

    def scratch(self, layout: Layout | None = None) -> "Matrix":
        """A new one, of this shape unless another is given."""
        return Matrix(self.code, self.dtype, layout or self.layout.resized(self.rows, self.columns))

    def copy(self) -> "Matrix":
        return self.scratch().fill(lambda i, j: self[i, j])

    def adjoint(self) -> "Matrix":
        """A view."""
        rows, columns, parts, is_transposed, is_conjugated = self.layout
        layout = Layout(columns, rows, parts, not is_transposed, not is_conjugated)
        return Matrix(self.code, self.dtype, layout, self.address)

    def __getitem__(self, at: tuple[Position, Position]) -> Number:
        parts = (self.code.load(self._vector, x) for x in self._addresses(*at))
        number = Number(self.code, self.dtype, *parts)
        return number.conj() if self.layout.is_conjugated else number

    def __setitem__(self, at: tuple[Position, Position], value: Number | float) -> None:
        number = value if isinstance(value, Number) else self.constant(value)
        number = number.conj() if self.layout.is_conjugated else number
        for part, to in zip(number.padded(self.layout.parts), self._addresses(*at), strict=True):
            self.code.store(self._vector, part, to)

    def constant(self, value: float) -> Number:
        return Number.constant(self.code, value, self.dtype)

    def fill(self, element: Callable[[Index, Index], Number | float]) -> "Matrix":
        with loop(self.code, 0, self.rows) as i, loop(self.code, 0, self.columns) as j:
            self[i, j] = element(i, j)
        return self

    def fill_identity(self) -> "Matrix":
        self.fill(lambda i, j: 0)
        with loop(self.code, 0, min(self.rows, self.columns)) as i:
            self[i, i] = 1
        return self

    def largest(self) -> Number:
        """Of all the real and imaginary parts, by size."""
        found = Cell(self.constant(0))
        with loop(self.code, 0, self.rows) as i, loop(self.code, 0, self.columns) as j:
            found.set(found.get().at_least(largest_part(self[i, j])))
        return found.get()

    def _addresses(self, i: Position, j: Position) -> list[str]:
        code, parts = self.code, self.layout.parts
        place = j * self.rows + i if self.layout.is_transposed else i * self.columns + j
        first = code.offset(self.address, str(place), f"[{parts} x {self._vector}]")
        return [code.offset(first, part, self._vector) for part in range(parts)]


def largest_part(number: Number) -> Number:
    """Unlike `size`, it cannot overflow."""
    real = number.real.size()
    return real.at_least(number.imag.size()) if number.is_complex else real


@contextlib.contextmanager
def loop(code: Function, start: Position, stop: Position) -> Iterator[Index]:
    with code.count(str(start), str(stop)) as index:
        yield Index(code, index)


def shared(algorithm: Callable[..., None]) -> Callable[..., None]:
    """Make each use a call of one function for those types of `Matrix`."""

    @functools.wraps(algorithm)
    def call(*matrices: Matrix) -> None:
        def build(body: Function, *addresses: str) -> str:
            pairs = zip(matrices, addresses, strict=True)
            algorithm(*(Matrix(body, x.dtype, x.layout, address) for x, address in pairs))
            return ""

        code, dtype = matrices[0].code, matrices[0].dtype
        layouts = ("x".join(str(int(n)) for n in x.layout) for x in matrices)
        name = ".".join([algorithm.__name__, code.suffix(dtype), *layouts])
        code.call_shared(name, "void", build, *(("ptr", x.address) for x in matrices))

    return call
