"""Products of traced vectors, matrices and tensors."""

import functools
import string
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from canopy.tracing.rules import complex_ufuncs, dense_products, reductions
from canopy.tracing.tracer import Tracer
from canopy.tracing.values.lifting import cast, from_elements, lift, plain
from canopy.tracing.values.traced import Traced, part_of

Labelled = tuple[Traced, list[Any]]


def _contract(left: Labelled, right: Labelled, output: list[Any]) -> Traced:
    """Multiply two tensors, and sum over each label that is not in `output`."""
    dtype = np.result_type(left[0].dtype, right[0].dtype)
    order = output + [label for label in dict.fromkeys(left[1] + right[1]) if label not in output]
    a, b = (_aligned(cast(array, dtype), labels, order) for array, labels in (left, right))
    return dense_products.contracted(a, b, len(output), _written_out)


def _written_out(a: Traced, b: Traced, axes: int) -> Traced:
    """The sums of `a * b` over all but so many first axes."""
    tracer, graph, dtype, shape = a.tracer, a.graph, a.dtype, np.broadcast_shapes(a.shape, b.shape)
    kept = shape[:axes]
    factors = list(zip(a.elements(shape), b.elements(shape), strict=True))
    count, part = int(np.prod(shape[axes:])), part_of(dtype)
    sums = []
    for position in range(int(np.prod(kept))):
        total: Any = (0, 0) if dtype.kind == "c" else 0
        for x, y in factors[position * count : (position + 1) * count]:
            if dtype.kind == "c":
                total = complex_ufuncs.multiply_add(graph, part, x, y, total)
            else:
                total = graph.add(part, total, graph.mul(part, x, y))
        sums.append(total)
    return from_elements(tracer, sums, kept, dtype)


def _aligned(array: Traced, labels: list[Any], order: list[Any]) -> Traced:
    """`array` with one axis for each label of `order`; a repeated label takes the diagonal."""
    present = [position for position, label in enumerate(order) if label in labels]
    refs = np.einsum(array.refs, [order.index(label) for label in labels], present)
    absent = [position for position in range(len(order)) if position not in present]
    return Traced(array.tracer, np.expand_dims(refs, tuple(absent)), array.dtype)


def _check_shapes(function: Callable[..., Any], *arrays: Traced) -> None:
    function(*(np.zeros(array.shape) for array in arrays))  # raises NumPy's own error


def _einsum(tracer: Tracer, subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        return NotImplemented
    arrays = [lift(tracer, operand) for operand in operands]
    _check_shapes(functools.partial(np.einsum, subscripts), *arrays)
    inputs, arrow, given = subscripts.replace(" ", "").partition("->")
    terms = [_labels(text, x.ndim) for text, x in zip(inputs.split(","), arrays, strict=True)]
    if not arrow:
        given = "..." + "".join(c for c in sorted(string.ascii_letters) if inputs.count(c) == 1)
    batch = max(sum(isinstance(label, int) for label in term) for term in terms)
    output = _labels(given, len(given.replace("...", "")) + batch)
    if len(arrays) == 1 and set(output) == set(terms[0]):  # NumPy gives a view
        return Traced(tracer, np.einsum(subscripts, arrays[0].refs), arrays[0].dtype)
    common = np.result_type(*(array.dtype for array in arrays))
    result: Labelled = cast(lift(tracer, 1), common), []
    for position, array in enumerate(arrays):
        later = [label for term in terms[position + 1 :] for label in term]
        held = dict.fromkeys(result[1] + terms[position])
        kept = [label for label in held if label in later + output]
        kept = output if position == len(arrays) - 1 else kept
        result = _contract(result, (array, terms[position]), kept), kept
    return result[0]


def _labels(text: str, ndim: int) -> list[Any]:
    """Letters, and negative numbers for the axes that `...` stands for."""
    before, dots, after = text.partition("...")
    return [*before, *(range(len(before + after) - ndim, 0) if dots else ()), *after]


def _matmul(tracer: Tracer, a: Any, b: Any) -> Traced:
    a, b = lift(tracer, a), lift(tracer, b)
    _check_shapes(np.matmul, a, b)
    left, right = ("...ik" if a.ndim > 1 else "k"), ("...kj" if b.ndim > 1 else "k")
    rows, columns = "i" * (a.ndim > 1), "j" * (b.ndim > 1)
    output = [*range(2 - max(a.ndim, b.ndim), 0), *rows, *columns]
    return _contract((a, _labels(left, a.ndim)), (b, _labels(right, b.ndim)), output)


def _tensordot(tracer: Tracer, a: Any, b: Any, axes: Any = 2) -> Traced:
    a, b, axes = lift(tracer, a), lift(tracer, b), plain(axes)
    _check_shapes(functools.partial(np.tensordot, axes=axes), a, b)
    of_a, of_b = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    of_a, of_b = normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim)
    left = list(range(a.ndim))
    right = [of_a[of_b.index(mu)] if mu in of_b else a.ndim + mu for mu in range(b.ndim)]
    return _contract((a, left), (b, right), [x for x in left + right if x not in of_a])


def _dot(inner: bool, tracer: Tracer, a: Any, b: Any) -> Traced:
    a, b = lift(tracer, a), lift(tracer, b)
    if not a.ndim or not b.ndim:
        return _tensordot(tracer, a, b, 0)
    return _tensordot(tracer, a, b, (-1, -1 if inner or b.ndim == 1 else -2))


def _vdot(tracer: Tracer, a: Any, b: Any) -> Traced:
    a, b = lift(tracer, a), lift(tracer, b)
    total = _tensordot(tracer, a.conj().ravel(), b.ravel(), 1)
    if np.array_equal(a.refs.ravel(), b.refs.ravel()) and a.dtype == b.dtype:
        return cast(lift(tracer, total.real), total.dtype)  # a norm: its imaginary part is 0
    return total


def _kron(tracer: Tracer, a: Any, b: Any) -> Any:
    a, b = lift(tracer, a), lift(tracer, b)
    _check_shapes(np.kron, a, b)
    where = (np.arange(x.size).reshape(x.shape) for x in (a, b))
    of_a, of_b = where
    left, right = np.kron(of_a, np.ones_like(of_b)), np.kron(np.ones_like(of_a), of_b)
    return _flat(tracer, a)[left] * _flat(tracer, b)[right]


def _flat(tracer: Tracer, value: Any) -> Any:
    """A Python number has no `ravel` of its own."""
    array = lift(tracer, value)
    return cast(array, array.dtype).ravel()


def _cross(tracer: Tracer, a: Any, b: Any, *, axis: Any = -1) -> Any:
    a, b = (tracer.call(np.moveaxis, lift(tracer, x), axis, -1) for x in (a, b))
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        return NotImplemented
    one, two = [1, 2, 0], [2, 0, 1]
    return np.moveaxis(a[..., one] * b[..., two] - a[..., two] * b[..., one], -1, axis)


def _trace(tracer: Tracer, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Traced:
    return reductions.reduce(np.add, tracer, lift(tracer, a).diagonal(offset, axis1, axis2), -1)


def _matrix_power(tracer: Tracer, matrix: Any, n: Any) -> Any:
    a, n = lift(tracer, matrix), plain(n)
    if n < 0:
        return NotImplemented
    _check_shapes(functools.partial(np.linalg.matrix_power, n=n), a)
    if n == 0:
        return lift(tracer, np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape)).copy()
    return functools.reduce(np.matmul, [a] * n)


RULES: dict[Any, Callable[..., Any]] = {
    np.einsum: _einsum,
    np.matmul: _matmul,
    np.tensordot: _tensordot,
    np.dot: functools.partial(_dot, False),
    np.inner: functools.partial(_dot, True),
    np.vdot: _vdot,
    np.vecdot: lambda t, a, b: _einsum(t, "...i,...i", lift(t, a).conj(), b),
    np.outer: lambda t, a, b: _flat(t, a)[:, None] * _flat(t, b),
    np.kron: _kron,
    np.cross: _cross,
    np.trace: _trace,
    np.linalg.trace: lambda t, x: _trace(t, x, 0, -2, -1),
    np.linalg.matrix_power: _matrix_power,
    np.linalg.multi_dot: lambda t, arrays: functools.reduce(functools.partial(_matmul, t), arrays),
}
if hasattr(np, "matvec"):  # since NumPy 2.2
    RULES[np.matvec] = lambda t, a, b: _einsum(t, "...ij,...j->...i", a, b)
