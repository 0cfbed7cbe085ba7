"""Eigenvalues and singular values, by Jacobi's rotations.

Sweeps go on while any lane turns. A lane that has stopped keeps every bit, so none depends on
another. A NaN never turns.
"""

from collections.abc import Callable

from canopy.backends.llvm.routines.householder import qr
from canopy.backends.llvm.routines.matrices import Index, Matrix, largest_part, loop, shared
from canopy.backends.llvm.routines.numbers import EPSILON, Mask, Number, dot
from canopy.ir.routines import Layout

_MOST_SWEEPS = 30  # about six are needed
_NEGLIGIBLE = 2.0**-70  # beside a largest element of about 1


class _Rotation:
    """That which makes `[[first, off], [off*, second]]` diagonal, in the lanes `where` it turns."""

    def __init__(self, where: Mask, first: Number, second: Number, off: Number) -> None:
        gap, square = (second - first) * 0.5, off.square()
        denominator = gap + square.plus(gap, gap).sqrt().with_sign_of(gap)
        one = Number.constant(off.code, 1)
        ratio = one / denominator
        self.shift = square * ratio  # from the first diagonal element to the second
        self._where, self._cosine = where, one / one.plus(self.shift, ratio).sqrt()
        self._sine = off * (ratio * self._cosine)

    def turn_columns(self, a: Matrix, p: Index, q: Index) -> None:
        with loop(a.code, 0, a.rows) as i:
            x, y = a[i, p], a[i, q]
            a[i, p] = self._where.choose((x * self._cosine).plus(-y, self._sine.conj()), x)
            a[i, q] = self._where.choose((y * self._cosine).plus(x, self._sine), y)


@shared
def eigh(a: Matrix, values: Matrix, *vectors: Matrix) -> None:
    """With no `vectors`, it gives the same values."""
    work, scale = _normalized(a)
    values.fill(lambda _, j: work[j, j].real)  # the diagonal is kept here
    for basis in vectors:
        basis.fill_identity()

    def visit(p: Index, q: Index) -> Mask:
        first, second, off = values[0, p], values[0, q], work[p, q]
        turns = off.square() > ((first * second).size() * (EPSILON / 4) ** 2).at_least(
            _NEGLIGIBLE**2
        )
        with turns.if_any():
            rotation = _Rotation(turns, first, second, off)
            for matrix in work, *vectors:
                rotation.turn_columns(matrix, p, q)
            values[0, p] = turns.choose(first - rotation.shift, first)
            values[0, q] = turns.choose(second + rotation.shift, second)
            work[p, q], work[q, p] = turns.choose(0, off), turns.choose(0, off.conj())
            with loop(a.code, 0, a.rows) as i:
                for k in p, q:
                    work[k, i] = turns.choose(work[i, k].conj(), work[k, i])
        return turns

    _sweep(a, visit)
    _sort_columns(values, *vectors)
    values.fill(lambda i, j: values[i, j] / scale)


@shared
def svd(a: Matrix, values: Matrix, *bases: Matrix) -> None:
    """It turns A's columns until they are orthogonal. With no `bases`, it gives the same values.

    Their QR factors then give a whole U, even where columns have vanished.
    """
    work, scale = _normalized(a)
    m, n, left, right = a.rows, a.columns, bases[:1], bases[1:]
    for basis in right:
        basis.fill_identity()

    def visit(p: Index, q: Index) -> Mask:
        x, y = ([work[i, k] for i in range(m)] for k in (p, q))
        first, second = (sum((z.square() for z in v[1:]), v[0].square()) for v in (x, y))
        off = dot((u.conj(), v) for u, v in zip(x, y, strict=True))
        turns = off.square() > first * second * (2 * EPSILON) ** 2
        turns &= first.at_most(second) > _NEGLIGIBLE**2
        with turns.if_any():
            rotation = _Rotation(turns, first, second, off)
            for matrix in work, *right:
                rotation.turn_columns(matrix, p, q)
        return turns

    _sweep(a, visit)
    values.fill(lambda i, j: 0)  # until the end they are negated, so that the largest sorts first
    with loop(a.code, 0, m) as i, loop(a.code, 0, n) as j:
        values[0, j] = values[0, j].at_most(-largest_part(work[i, j]))
    _sort_columns(values, work, *right)  # so that what is only rounding comes last
    upper, factors = work.scratch(), work.scratch(a.layout.resized(1, n))
    qr(work, upper, factors, *(left or [work.scratch(Layout(m, 0))]))
    values.fill(lambda _, j: -upper[j, j].real.size())
    for basis in right:
        with loop(a.code, 0, n) as i, loop(a.code, 0, n) as j:
            basis[i, j] = (upper[j, j].real < 0).choose(-basis[i, j], basis[i, j])
    _sort_columns(values, *bases)
    values.fill(lambda i, j: -values[i, j] / scale)


def _normalized(a: Matrix) -> tuple[Matrix, Number]:
    """A copy whose squares are in range, and the power of two that has made it so."""
    scale = a.largest().normalizer()
    return a.scratch().fill(lambda i, j: a[i, j] * scale), scale


def _sweep(a: Matrix, visit: Callable[[Index, Index], Mask]) -> None:
    """Visit each pair of columns, again and again until no lane turns."""
    code = a.code
    has_turned = code.variable("i1", "true")
    with loop(code, 0, _MOST_SWEEPS), code.when(has_turned.get()):
        has_turned.set("false")
        with loop(code, 0, a.columns) as p, loop(code, p + 1, a.columns) as q, visit(p, q).if_any():
            has_turned.set("true")


def _sort_columns(keys: Matrix, *others: Matrix) -> None:
    """By rising keys. Equal ones keep their order."""
    code, n = keys.code, keys.columns
    with loop(code, 1, n) as rounds, loop(code, 0, n - rounds) as j:
        swaps = keys[0, j + 1] < keys[0, j]
        for a in keys, *others:
            with loop(code, 0, a.rows) as i:
                x, y = a[i, j], a[i, j + 1]
                a[i, j], a[i, j + 1] = swaps.choose(y, x), swaps.choose(x, y)
