"""Code that changes a site's own arrays, which lie on the stack as one vector after another."""

from typing import NamedTuple

from canopy.backends.llvm.builder import Function, stored_type
from canopy.ir.operations import DType


class Stored(NamedTuple):
    """An array at an address. A `mask` names the lanes that are to change."""

    code: Function
    dtype: DType
    size: int
    address: str

    @property
    def _vector(self) -> str:
        return self.code.vector(stored_type(self.dtype))

    def copy(self) -> "Stored":
        new = self._replace(address=self.code.scratch(f"[{self.size} x {self._vector}]"))
        new.fill(self, "splat (i1 true)")
        return new

    def fill(self, source: "Stored", mask: str) -> None:
        code = self.code
        with code.count("0", str(self.size)) as n:
            self.set(n, code.load(self._vector, code.offset(source.address, n, self._vector)), mask)

    def set(self, position: str, value: str, mask: str) -> None:
        """At one position in every lane."""
        code, vector = self.code, self._vector
        at = code.offset(self.address, position, vector)
        code.store(vector, code.select(vector, mask, value, code.load(vector, at)), at)

    def scatter(self, positions: str, value: str, mask: str) -> None:
        """At each lane's own position."""
        code, steps = self.code, f"{self.code.vector('i64')} {self.code.in_array(positions)}"
        each = code.let(f"getelementptr {stored_type(self.dtype)}, ptr {self.address}, {steps}")
        code.call(
            f"llvm.masked.scatter.{code.suffix(self.dtype)}.v{code.lanes}p0",
            "void",
            *((self._vector, value), (code.vector("ptr"), each)),
            *(("i32", "1"), (code.vector("i1"), mask)),
        )
