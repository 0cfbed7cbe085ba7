"""The exponential of a matrix, by a Taylor series for `A / 2**s` and `s` squarings."""

import math

from canopy.backends.llvm.routines.matrices import Matrix, loop, shared
from canopy.backends.llvm.routines.numbers import Cell, Number, dot
from canopy.backends.llvm.routines.products import product
from canopy.ir.routines import Layout

_POWERS = 4  # the series has the square of this as its degree
_RADIUS = 0.75  # the norm up to which the rest of the series is below rounding


@shared
def expm(a: Matrix, out: Matrix) -> None:
    """Each lane has its own `s`. The result is kept as D + F, where D is diagonal, of 0s and 1s.

    So a small F loses no digits beside 1, nor does an element that has decayed far below 1.
    """
    code, n, halvings = a.code, a.rows, _halvings(a)
    half = (halvings > 512).choose(512, 0)  # in two steps, as 2**-s may be subnormal
    scales = (-half).power_of_two(), (half - halvings).power_of_two()
    _series_less_one(a.scratch().fill(lambda i, j: a[i, j] * scales[0] * scales[1]), out)
    ones, square = a.scratch(Layout(1, n)).fill(lambda i, j: 1), a.scratch()
    left, top = Cell(halvings), code.label()
    code.begin(top)
    goes_on = left.get() > 0
    with code.repeat_while(code.any(goes_on.value), top):
        product(out, out, square)
        with loop(code, 0, n) as i, loop(code, 0, n) as j:  # (D + F)² = D + DF + FD + F²
            squared = square[i, j].plus(out[i, j], ones[0, i] + ones[0, j])
            out[i, j] = goes_on.choose(squared, out[i, j])
        with loop(code, 0, n) as k:
            one = (out[k, k].real + ones[0, k] > 0.5).choose(1, 0)
            out[k, k] = goes_on.choose(out[k, k] + (ones[0, k] - one), out[k, k])
            ones[0, k] = goes_on.choose(one, ones[0, k])
        left.set(left.get() - 1)
    with loop(code, 0, n) as k:
        out[k, k] = out[k, k] + ones[0, k]


def _halvings(a: Matrix) -> Number:
    """Those that bring the 1-norm within the radius. None if it is infinite."""
    headroom, norm = 4, Cell(a.constant(0))  # bits, so that no finite matrix overflows
    with loop(a.code, 0, a.columns) as j:
        sizes = [(a[i, j] * (2.0**-headroom / _RADIUS)).size() for i in range(a.rows)]
        norm.set(norm.get().at_least(sum(sizes[1:], sizes[0])))
    count = (norm.get().exponent() + (headroom + 1)).at_least(0)
    return (norm.get() < math.inf).choose(count, 0)


def _series_less_one(x: Matrix, out: Matrix) -> None:
    """By Horner's rule in the highest of a few powers, as Paterson and Stockmeyer do it."""
    code, powers, carried = x.code, [x], x.scratch().fill(lambda i, j: 0)
    while len(powers) < _POWERS:
        product(powers[-1], x, power := x.scratch())
        powers.append(power)
    terms = [1 / math.factorial(k + 1) for k in range(_POWERS**2)]
    coefficients = x.scratch(Layout(_POWERS, _POWERS))
    for k, term in enumerate(terms):
        coefficients[_POWERS - 1 - k // _POWERS, k % _POWERS] = term

    with loop(code, 0, _POWERS) as step:
        with code.when(code.let(f"icmp ne i64 {step}, 0")):
            product(powers[-1], out, carried)
        with loop(code, 0, x.rows) as i, loop(code, 0, x.rows) as j:
            pairs = ((power[i, j], coefficients[step, k]) for k, power in enumerate(powers))
            out[i, j] = carried[i, j] + dot(pairs)
