"""Determinants and solutions of the smallest matrices, by Gaussian elimination written out.

So zeros fold. Each site picks its own pivots, by selects. As in NumPy, the work is done in double
precision.
"""

import functools
import itertools
import operator
from typing import Any

import numpy as np

from canopy.ir.operations import F64
from canopy.tracing import causes
from canopy.tracing.rules import elementwise
from canopy.tracing.values.lifting import cast, lift
from canopy.tracing.values.traced import Traced

MAX_SIZE = 4  # the selects grow as the cube of this

_ROUNDING = 8 * float(np.finfo(float).eps)  # of one step, here and in LAPACK together

Rows = list[list[Any]]  # an entry is a number, or an array of them for a stack of matrices


class _Elimination:
    """Makes the square at the left of `rows` upper triangular."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.size = rows, len(rows)
        self.is_odd: Any = np.False_  # the number of exchanges
        self._errors: Rows = [[0.0] * self.size for _ in rows]  # bounds, in units of `_ROUNDING`
        for k in range(self.size):
            for i in range(k + 1, self.size):
                self._exchange_if_larger(k, i)
            for i in range(k + 1, self.size):
                self._clear(k, i)
        self.pivots = [row[k] for k, row in enumerate(rows)]

    def may_be_singular(self) -> Any:
        """Whether a pivot is so near zero that NumPy's, rounded otherwise, may be zero."""
        doubts = (
            (pivot == 0) | (_size(pivot) < _ROUNDING * self._errors[k][k])
            for k, pivot in enumerate(self.pivots)
        )
        return np.any(functools.reduce(operator.or_, doubts))

    def solution(self) -> Rows:
        """For each of the columns beyond the square."""
        found = [row[self.size :] for row in self.rows]
        for k in reversed(range(self.size)):
            found[k] = [x / self.pivots[k] for x in found[k]]
            for i in range(k):
                pairs = zip(found[i], found[k], strict=True)
                found[i] = [x - self.rows[i][k] * known for x, known in pairs]
        return found

    def _exchange_if_larger(self, k: int, i: int) -> None:
        swaps = _size(self.rows[i][k]) > _size(self.rows[k][k])
        self.is_odd = self.is_odd ^ swaps
        for table in self.rows, self._errors:
            for j in range(k, len(table[k])):
                upper, lower = table[k][j], table[i][j]
                table[k][j], table[i][j] = _where(swaps, lower, upper), _where(swaps, upper, lower)

    def _clear(self, k: int, i: int) -> None:
        top, row, errors = self.rows[k], self.rows[i], self._errors
        pivot = _where(top[k] == 0, 1, top[k])  # below a zero there are only zeros
        factor = row[k] / pivot
        for j in range(k + 1, len(row)):
            row[j] = row[j] - factor * top[j]
        weight = _size(factor)
        spread = weight + (errors[i][k] + weight * errors[k][k]) / _size(pivot)
        for j in range(k + 1, self.size):
            errors[i][j] = errors[i][j] + weight * errors[k][j] + spread * _size(top[j])


def _where(condition: Any, yes: Any, no: Any) -> Any:
    chosen: Any = np.where(condition, yes, no)
    return chosen[()]


def _size(entry: Any) -> Any:
    return abs(entry.real) + abs(entry.imag) if entry.dtype.kind == "c" else abs(entry)


def _rows(matrix: Traced) -> Rows:
    wide = cast(matrix, np.result_type(matrix.dtype, F64))
    height, width = matrix.shape[-2:]
    return [[wide[..., i, j][()] for j in range(width)] for i in range(height)]


def _balanced_product(factors: list[Any]) -> Any:
    """A large product takes the smallest factor next, so only the last step can overflow."""
    product, *rest = factors
    while rest:
        is_large = _size(product) > 1
        for k in range(1, len(rest)):
            swaps = (_size(rest[k]) < _size(rest[0])) == is_large
            rest[0], rest[k] = _where(swaps, rest[k], rest[0]), _where(swaps, rest[0], rest[k])
        product = product * rest.pop(0)
    return product


def determinant(a: Traced) -> Traced:
    tracer, done = a.tracer, _Elimination(_rows(a))
    product = lift(tracer, functools.reduce(operator.mul, done.pivots))
    if done.size > 2 and a.part_dtype == F64:
        product = elementwise.refined(lift(tracer, _balanced_product(done.pivots)), product)
    return cast(lift(tracer, _where(done.is_odd, np.negative(product), product)), a.dtype)


def solve(a: Traced, b: Traced) -> Traced:
    tracer = a.tracer
    shape = np.matmul(np.zeros(a.shape), np.zeros(b.shape)).shape  # or NumPy's own error
    sides = zip(_rows(a), _rows(b[:, None] if b.ndim == 1 else b), strict=True)
    done = _Elimination([left + right for left, right in sides])
    tracer.require(tracer.graph.negate(lift(tracer, done.may_be_singular()).ref), causes.SINGULAR)
    dtype, stack = np.result_type(a.dtype, b.dtype), shape[: -1 if b.ndim == 1 else -2]
    entries = (cast(lift(tracer, x), dtype) for x in itertools.chain(*done.solution()))
    refs = np.stack([np.broadcast_to(x.refs, stack) for x in entries], axis=-1)
    return Traced(tracer, refs.reshape(shape), dtype)
