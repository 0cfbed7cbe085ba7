"""Gaussian elimination with each lane's own pivots, and Cholesky's factor.

NumPy raises at a pivot that is exactly zero, which depends on its rounding. So each pivot comes
with an estimate of its error, and a lane is in *doubt* if that could make it zero.
"""

from canopy.backends.llvm.routines.matrices import Index, Matrix, largest_part, loop, shared
from canopy.backends.llvm.routines.numbers import EPSILON, Cell, Mask, Number
from canopy.ir.routines import Layout

_ROUNDING = 8 * EPSILON  # for each row, here and in LAPACK together
_THIRD_OF_THE_RANGE = 1000  # of the exponents of a product that is neither 0 nor infinite


@shared
def det(a: Matrix, out: Matrix) -> None:
    """The exponent is kept apart, so that only the last step can overflow."""
    upper = a.copy()
    sign = _eliminate(upper)
    product, exponent = Cell(sign.like(*sign.padded(a.layout.parts))), Cell(a.constant(0))

    def normalized(number: Number) -> Number:
        shift = largest_part(number).exponent()
        exponent.set(exponent.get() + shift)
        return number * (-shift).power_of_two()

    with loop(a.code, 0, a.rows) as k:
        product.set(normalized(product.get() * normalized(upper[k, k])))
    with loop(a.code, 0, 3):
        shift = exponent.get().at_least(-_THIRD_OF_THE_RANGE).at_most(_THIRD_OF_THE_RANGE)
        product.set(product.get() * shift.power_of_two())
        exponent.set(exponent.get() - shift)
    out[0, 0] = product.get()


def inv(a: Matrix, out: Matrix, doubt: Matrix) -> None:
    _solve_in_place(a, out.fill_identity(), doubt)


def solve(a: Matrix, b: Matrix, out: Matrix, doubt: Matrix) -> None:
    _solve_in_place(a, out.fill(lambda i, j: b[i, j]), doubt)


@shared
def _solve_in_place(a: Matrix, x: Matrix, doubt: Matrix) -> None:
    code, n, upper = a.code, a.rows, a.copy()
    errors = a.scratch(Layout(n, n)).fill(lambda i, j: 0)
    _eliminate(upper, x, errors)
    doubt[0, 0] = 0
    with loop(code, 0, n) as step:
        k = n - 1 - step
        pivot = upper[k, k]
        vanishes = pivot.size().equals(0) | (pivot.size() < errors[k, k] * (n * _ROUNDING))
        doubt[0, 0] = vanishes.choose(1, doubt[0, 0])
        with loop(code, 0, x.columns) as j:
            x[k, j] = x[k, j] / pivot
        with loop(code, 0, k) as i:
            _subtract_row(x, i, upper[i, k], k, 0)


def _eliminate(a: Matrix, sides: Matrix | None = None, errors: Matrix | None = None) -> Number:
    """Make the upper triangle that of U, and give the sign of the exchanges.

    The `sides` follow the rows. Each of the `errors` becomes the largest term that has gone into
    that element, or into its factors.
    """
    code, n, sign = a.code, a.rows, Cell(a.constant(1))
    with loop(code, 0, n - 1) as k:
        chosen = _row_of_pivot(a, k)
        with loop(code, k + 1, n) as i:
            swaps = chosen.equals(i.number())
            with swaps.if_any():
                sign.set(swaps.choose(-sign.get(), sign.get()))
                for table in filter(None, (a, sides, errors)):
                    _exchange_rows(table, swaps, i, k, 0 if table is sides else k)
        pivot = a[k, k].size().equals(0).choose(1, a[k, k])  # below a zero there are only zeros
        with loop(code, k + 1, n) as i:
            factor = a[i, k] / pivot
            _subtract_row(a, i, factor, k, k + 1)
            if sides:
                _subtract_row(sides, i, factor, k, 0)
            if errors:
                _pass_on(errors, a, i, factor.size(), k)
    return sign.get()


def _pass_on(errors: Matrix, a: Matrix, i: Index, weight: Number, k: Index) -> None:
    """For a multiple of row `k`, of this `weight`, that is taken from row `i`."""
    of_factor = errors[i, k].at_least(weight * errors[k, k]) / a[k, k].size()
    spread = weight.at_least(of_factor)
    with loop(a.code, k + 1, a.columns) as j:
        passed_on = (weight * errors[k, j]).at_least(spread * a[k, j].size())
        errors[i, j] = errors[i, j].at_least(passed_on)


def _row_of_pivot(a: Matrix, k: Index) -> Number:
    best, row = Cell(a[k, k].size()), Cell(k.number())
    with loop(a.code, k + 1, a.rows) as i:
        size = a[i, k].size()
        row.set((size > best.get()).choose(i.number(), row.get()))
        best.set(best.get().at_least(size))
    return row.get()


def _exchange_rows(a: Matrix, where: Mask, i: Index, k: Index, start: Index | int) -> None:
    with loop(a.code, start, a.columns) as j:
        lower, upper = a[i, j], a[k, j]
        a[i, j], a[k, j] = where.choose(upper, lower), where.choose(lower, upper)


def _subtract_row(a: Matrix, i: Index, factor: Number, k: Index, start: Index | int) -> None:
    negated = -factor
    with loop(a.code, start, a.columns) as j:
        a[i, j] = a[i, j].plus(negated, a[k, j])


@shared
def cholesky(a: Matrix, lower: Matrix, doubt: Matrix) -> None:
    code, n = a.code, a.rows
    # The root of the largest term that has gone into each pivot, or into its factors.
    errors = a.scratch(Layout(1, n)).fill(lambda _, j: a[j, j].real.sqrt())

    def reduced(i: Index, j: Index) -> Number:
        rest = Cell(a[i, j])
        with loop(code, 0, j) as k:
            rest.set(rest.get().plus(-lower[i, k], lower[j, k].conj()))
        return rest.get()

    doubt[0, 0] = 0
    with loop(code, 0, n) as j:
        root = reduced(j, j).real.sqrt()
        is_positive = root > errors[0, j] * (n * _ROUNDING) ** 0.5
        lower[j, j], doubt[0, 0] = root, is_positive.choose(doubt[0, 0], 1)
        spread = errors[0, j] / root
        with loop(code, j + 1, n) as i:
            lower[i, j], lower[j, i] = reduced(i, j) / root, 0
            errors[0, i] = errors[0, i].at_least(lower[i, j].size() * spread)
