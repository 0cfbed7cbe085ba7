"""The matrices that each routine takes and gives.

| Routine | Takes | Gives |
|---|---|---|
| `product` | A, B | A B, in either precision; the others take doubles |
| `det` | A | its determinant |
| `inv`, `solve` | A; A, B | X, and 1 if A is singular to within rounding |
| `cholesky` | A, whose lower triangle counts | L, and 1 unless A is clearly positive definite |
| `qr` | A | R with the reflectors below it, their factors, and the first columns of Q |
| `eigh`, `eigvalsh` | a Hermitian A | the eigenvalues, rising, and the vectors as columns |
| `svd`, `svdvals` | A, which is not wide | the singular values, falling, and the square U and V |
| `expm` | A | its exponential |
"""

from typing import NamedTuple, Self

from canopy.ir.operations import DType, Refs, Routine

FREE_BASES = frozenset({"eigh", "svd"})  # their vectors are fixed only up to phases and rotations


class Layout(NamedTuple):
    """How a matrix lies in an array: row after row, each real part before its imaginary part.

    The array may hold the matrix's transpose or conjugate instead, so that `a` and `a.conj().T`
    need only one.
    """

    rows: int
    columns: int
    parts: int = 1  # 2 if it is complex
    is_transposed: bool = False
    is_conjugated: bool = False

    @property
    def size(self) -> int:
        return self.rows * self.columns * self.parts

    def resized(self, rows: int, columns: int) -> "Layout":
        return Layout(rows, columns, self.parts)


_FIELDS = len(Layout._fields)
_FLAG = Layout(1, 1)


class Signature(NamedTuple):
    """A `Routine` apart from its arguments. Its `results` lie one after the other in its array."""

    what: str
    operands: tuple[Layout, ...]
    option: int = 0  # `qr`: the columns of Q. `product`: its flops, of which zeros may save some

    @classmethod
    def of(cls, op: Routine) -> Self:
        *numbers, option = op.form
        groups = (numbers[n : n + _FIELDS] for n in range(0, len(numbers), _FIELDS))
        return cls(op.what, tuple(map(Layout._make, groups)), option)

    def applied(self, dtype: DType, arrays: Refs) -> Routine:
        form = *(int(x) for layout in self.operands for x in layout), self.option
        return Routine(dtype, arrays, self.what, form, sum(x.size for x in self.results))

    @property
    def results(self) -> list[Layout]:
        a, b = self.operands[0], self.operands[-1]
        m, n = a.rows, a.columns
        match self.what:
            case "product":
                return [Layout(m, b.columns, max(a.parts, b.parts))]
            case "det":
                return [a.resized(1, 1)]
            case "inv" | "solve" | "cholesky":
                return [b.resized(n, b.columns), _FLAG]
            case "qr":
                return [a.resized(m, n), a.resized(1, min(m, n)), a.resized(m, self.option)]
            case "eigvalsh" | "svdvals":
                return [Layout(1, n)]
            case "eigh":
                return [Layout(1, n), a.resized(n, n)]
            case "svd":
                return [Layout(1, n), a.resized(m, m), a.resized(n, n)]
            case "expm":
                return [a.resized(n, n)]
        raise ValueError(f"There is no routine {self.what!r}.")
