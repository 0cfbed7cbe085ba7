"""The QR factors, by Householder's reflections `1 - τ v v†`, with LAPACK's signs."""

from canopy.backends.llvm.routines.matrices import Index, Matrix, largest_part, loop, shared
from canopy.backends.llvm.routines.numbers import Cell, Number


@shared
def qr(a: Matrix, packed: Matrix, factors: Matrix, q: Matrix) -> None:
    """`packed` gets R, and below it each `v` without its first element, which is 1."""
    packed.fill(lambda i, j: a[i, j])
    with loop(a.code, 0, factors.columns) as k:
        factors[0, k] = factor = _make_reflector(packed, k)
        _reflect(packed, k, factor.conj(), packed, k + 1)
    if q.columns:
        q.fill_identity()
        with loop(a.code, 0, factors.columns) as step:
            k = factors.columns - 1 - step
            _reflect(packed, k, factors[0, k], q, k)


def _make_reflector(a: Matrix, k: Index) -> Number:
    """Gives τ. A column that is real and cleared already is left as it is, with its sign."""
    code, head = a.code, a[k, k]
    rest = Cell(head.imag.size())
    with loop(code, k + 1, a.rows) as i:
        rest.set(rest.get().at_least(largest_part(a[i, k])))
    scale = rest.get().at_least(head.real.size()).normalizer()
    scaled = head * scale
    squares = Cell(scaled.square())
    with loop(code, k + 1, a.rows) as i:
        squares.set(squares.get() + (a[i, k] * scale).square())
    # The maximum skips a NaN, but the sum does not.
    is_cleared = rest.get().equals(0) & squares.get().equals(squares.get())
    diagonal = -squares.get().sqrt().with_sign_of(head.real)
    a[k, k] = is_cleared.choose(head, diagonal / scale)
    inverse = is_cleared.choose(0, a.constant(1) / (scaled - diagonal))
    with loop(code, k + 1, a.rows) as i:
        a[i, k] = a[i, k] * scale * inverse
    return is_cleared.choose(0, (diagonal - scaled) / diagonal)


def _reflect(packed: Matrix, k: Index, factor: Number, target: Matrix, start: Index) -> None:
    """Apply reflector `k` to the columns from `start` on."""
    code = packed.code
    with loop(code, start, target.columns) as j:
        overlap = Cell(target[k, j])
        with loop(code, k + 1, target.rows) as i:
            overlap.set(overlap.get().plus(packed[i, k].conj(), target[i, j]))
        step = -(factor * overlap.get())
        target[k, j] = target[k, j] + step
        with loop(code, k + 1, target.rows) as i:
            target[i, j] = target[i, j].plus(packed[i, k], step)
