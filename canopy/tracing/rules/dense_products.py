"""Choose between a routine and a product written out, and count the routine as the other would be.

Written out, a product folds its zeros and keeps its numbers in registers, but LLVM takes its time
over each term. So a large product is a routine, and so are the small ones of a task that has many.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.ir.builder import Builder
from canopy.tracing.rules import routines
from canopy.tracing.rules.routines import Refs
from canopy.tracing.tracer import PRODUCTS
from canopy.tracing.values import arrays
from canopy.tracing.values.traced import Traced

# In real multiplications, for one pair of matrices:
_SMALL = 27  # fewer are not worth a call
_LARGE = 2048
_MOSTLY = 0.75  # a large product is dense if this share of them is left after folding
_MANY = 16_000  # operations in a task's products


def contracted(
    a: Traced, b: Traced, axes: int, written_out: Callable[[Traced, Traced, int], Traced]
) -> Traced:
    """The sums of `a * b` over all but so many first axes. The two have one type and rank."""
    tracer, graph = a.tracer, a.graph
    shape = np.broadcast_shapes(a.shape, b.shape)
    rows = [mu for mu in range(axes) if b.shape[mu] == 1]
    columns = [mu for mu in range(axes) if a.shape[mu] == 1 and mu not in rows]
    stacked = [mu for mu in range(axes) if mu not in rows + columns]
    groups = stacked, rows, [*range(axes, len(shape))], columns
    count, m, k, n = (math.prod(shape[mu] for mu in group) for group in groups)
    if a.dtype.kind not in "fc" or min(k, m * n) < 2 or not count or 4 * m * k * n < _SMALL:
        return written_out(a, b, axes)
    order = [mu for group in groups for mu in group]
    left, right = (
        _narrowed(np.broadcast_to(x.refs, x.shape[:axes] + shape[axes:]).transpose(order))
        for x in (a, b)
    )
    left, right = left.reshape(count, m, k), right.reshape(count, k, n)
    terms = m * k * n * _parts(left) * _parts(right)
    multiplications, additions = _arithmetic(graph, left, right)
    is_large = terms >= _LARGE and multiplications.min() >= _MOSTLY * terms
    is_dense = terms >= _SMALL and multiplications.min() == terms
    is_dense = is_dense and not (a.is_constant() or b.is_constant())  # equal ones share products
    numbers = count * (m * k + k * n + m * n) * _parts(a.refs)
    has_room = tracer.in_arrays + numbers <= arrays.MAX_NUMBERS
    if not (has_room and (is_large or (is_dense and PRODUCTS in tracer.forked))):
        before = len(graph.ops)
        result = written_out(a, b, axes)
        tracer.in_products += (len(graph.ops) - before) * is_dense
        if tracer.in_products > _MANY:
            tracer.insist_on_paths(PRODUCTS)
        return result
    products = [
        routines.call(tracer, "product", a.part_dtype, x, y, option=int(flops))[0]
        for x, y, flops in zip(left, right, multiplications + additions, strict=True)
    ]
    kept = stacked + rows + columns
    refs = np.reshape(products, [shape[mu] for mu in kept]).transpose(np.argsort(kept))
    return Traced(tracer, refs.astype(a.refs.dtype, order="C"), a.dtype)


def _parts(refs: Refs) -> int:
    return 2 if refs.dtype.kind == "c" else 1


def _narrowed(refs: Refs) -> Refs:
    """A real factor of a complex product stays real."""
    return refs if refs.imag.any() else refs.real


def _arithmetic(graph: Builder, left: Refs, right: Refs) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each pair: the real multiplications and additions that are left after 0 and ±1 fold."""
    a, b = (np.abs([x.real, x.imag]) for x in (left, right))  # [part, pair, row, column]
    ones = [ref for ref in {*a.ravel().tolist(), *b.ravel().tolist()} if graph.value(int(ref)) == 1]
    x, y = a != 0, b != 0
    factors = (x & ~np.isin(a, ones), y & ~np.isin(b, ones)) if ones else (x, y)
    multiplications = (factors[0].sum((0, 2)) * factors[1].sum((0, 3))).sum(1)
    terms = x[:, None].astype(int) @ y
    by_part = np.array([terms[0, 0] + terms[1, 1], terms[0, 1] + terms[1, 0]])
    return multiplications, np.maximum(by_part - 1, 0).sum((0, 2, 3))
