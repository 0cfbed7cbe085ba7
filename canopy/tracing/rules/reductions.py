"""Sums, extremes and the like over a traced array's axes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from canopy.ir.operations import BOOL, F64
from canopy.tracing.rules import elementwise
from canopy.tracing.tracer import Tracer
from canopy.tracing.values.lifting import cast, from_elements, lift, plain
from canopy.tracing.values.traced import Traced


def _terms(array: Traced, axis: Any) -> tuple[list[Traced], tuple[int, ...]]:
    """The slices along the reduced axes, and the result's shape with those axes kept."""
    axes = normalize_axis_tuple(range(array.ndim) if axis is None else plain(axis), array.ndim)
    moved = np.moveaxis(array.refs, axes, range(len(axes)))
    rows = moved.reshape(math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])
    kept = tuple(1 if mu in axes else extent for mu, extent in enumerate(array.shape))
    return [Traced(array.tracer, row.copy(), array.dtype) for row in rows], kept


def _sums_in_pairs(array: Traced, kept: tuple[int, ...]) -> bool:
    """NumPy does, along a long run in memory. Products are left to be fused into a plain sum."""
    run = math.prod(array.shape) // math.prod(kept)
    if array.dtype.kind not in "fc" or run < _partial_sums(array):
        return False
    is_last = run == array.size or (run == array.shape[-1] and kept[-1] == 1)
    has_products = any(array.graph.ops[abs(ref)].name == "mul" for ref in array.parts())
    return is_last and (array.ndim == 1 or array.refs.flags.c_contiguous) and not has_products


def _partial_sums(array: Traced) -> int:
    return 4 if array.dtype.kind == "c" else 8


def _pairwise(terms: list[Traced]) -> Traced:
    """In NumPy's order, in which ten tenths make 1."""
    add, width = functools.partial(elementwise.apply, np.add), _partial_sums(terms[0])
    if len(terms) > 16 * width:
        half = len(terms) // 2 // width * width
        return add(_pairwise(terms[:half]), _pairwise(terms[half:]))
    whole = len(terms) // width * width
    sums = [functools.reduce(add, terms[first:whole:width]) for first in range(width)]
    while len(sums) > 1:
        sums = list(map(add, sums[::2], sums[1::2]))
    return functools.reduce(add, sums + terms[whole:])


def _widened(ufunc: np.ufunc, array: Traced, dtype: Any) -> Traced:
    return cast(array, ufunc.reduce(np.ones(1, array.dtype), dtype=dtype).dtype)


def reduce(
    ufunc: np.ufunc,
    tracer: Tracer,
    array: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
) -> Traced:
    array = _widened(ufunc, lift(tracer, array), dtype)
    if not array.size:
        return lift(tracer, ufunc.reduce(array.constant(), plain(axis), keepdims=keepdims))
    terms, kept = _terms(array, axis)
    combine, start = functools.partial(elementwise.apply, ufunc), []
    if tracer.graph.strict and ufunc in (np.add, np.multiply):  # 0 + -0 is 0
        start = [cast(lift(tracer, ufunc.identity), array.dtype)]
    total = functools.reduce(combine, start + terms)
    if ufunc is np.add and _sums_in_pairs(array, kept):
        total = elementwise.refined(functools.reduce(combine, [*start, _pairwise(terms)]), total)
    return Traced(tracer, total.refs.reshape(kept), total.dtype) if keepdims else total


def accumulate(
    ufunc: np.ufunc, tracer: Tracer, array: Any, axis: Any = None, dtype: Any = None
) -> Any:
    terms, _ = _terms(_widened(ufunc, lift(tracer, array), dtype), axis)
    for position in range(1, len(terms)):
        terms[position] = elementwise.apply(ufunc, terms[position - 1], terms[position])
    return np.stack(terms, axis=plain(axis) or 0)


def _sum(tracer: Tracer, array: Any, *args: Any, **kwargs: Any) -> Any:
    if "where" in kwargs:
        array = where(tracer, kwargs.pop("where"), array, False)
    if len(args) > 2 or kwargs.keys() - {"axis", "dtype", "keepdims"}:
        return NotImplemented
    return reduce(np.add, tracer, array, *args, **kwargs)


def floating(tracer: Tracer, array: Any) -> Traced:
    lifted = lift(tracer, array)
    return lifted if lifted.dtype.kind in "fc" else cast(lifted, F64)


def _mean(tracer: Tracer, array: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    array = floating(tracer, array)
    total: Any = reduce(np.add, tracer, array, axis, keepdims=keepdims)
    return total / (array.size // total.size)


def _variance(tracer: Tracer, array: Any, axis: Any = None, *, ddof: int = 0) -> Any:
    array = floating(tracer, array)
    squares = abs(array - _mean(tracer, array, axis, keepdims=True)) ** 2
    total: Any = reduce(np.add, tracer, squares, axis)
    return total / (array.size // total.size - ddof)


def _norm(tracer: Tracer, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x, order = floating(tracer, x), plain(ord)
    over = functools.partial(reduce, tracer=tracer, axis=axis, keepdims=keepdims)
    of_vectors = x.ndim == 1 or isinstance(plain(axis), int)
    if order in (None, "fro") or (order == 2 and of_vectors):
        return np.sqrt(over(np.add, array=x.real * x.real + x.imag * x.imag))
    if not of_vectors or order not in (1, np.inf):
        return NotImplemented
    return over(np.add if order == 1 else np.maximum, array=abs(x))


def _position_of(better: np.ufunc, tracer: Tracer, array: Any, axis: Any = None) -> Any:
    terms, _ = _terms(lift(tracer, array), axis)
    best: Any = terms[0]
    found = np.zeros_like(best, dtype=np.intp)
    for position, term in enumerate(terms[1:], 1):
        wins = better(term, best) | (np.isnan(term) & ~np.isnan(best))
        best, found = where(tracer, wins, term, best), where(tracer, wins, position, found)
    return found


def _sort(tracer: Tracer, array: Any, axis: Any = -1) -> Any:
    terms: list[Any] = _terms(lift(tracer, array), axis)[0]
    for end in range(1, len(terms)):
        for low in reversed(range(end)):
            a, b = terms[low : low + 2]
            terms[low : low + 2] = np.fmin(a, b), np.maximum(a, b)  # NaN sorts last
    return np.stack(terms, axis=plain(axis) or 0)


def _count_nonzero(tracer: Tracer, array: Any, axis: Any = None) -> Traced:
    count = reduce(np.add, tracer, cast(lift(tracer, array), BOOL), axis)
    is_pythons = axis is None and not hasattr(np.count_nonzero([]), "dtype")  # in older NumPy
    return Traced(tracer, count.refs, count.dtype, weak=True) if is_pythons else count


def _median(tracer: Tracer, array: Any) -> Any:
    ordered = _sort(tracer, floating(tracer, array), None)
    middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1].mean()
    return where(tracer, np.isnan(ordered[-1]), ordered[-1], middle)


def where(tracer: Tracer, condition: Any, *arms: Any) -> Any:
    if len(arms) != 2:
        return NotImplemented
    yes, no = (lift(tracer, arm) for arm in arms)
    dtype = np.result_type(*(arm.kind(0) if arm.weak else arm.dtype for arm in (yes, no)))
    yes, no, mask = cast(yes, dtype), cast(no, dtype), cast(lift(tracer, condition), BOOL)
    shape = np.broadcast_shapes(mask.shape, yes.shape, no.shape)
    masks = np.repeat(mask.elements(shape), 2 if dtype.kind == "c" else 1).tolist()
    choices = zip(masks, yes.parts(shape), no.parts(shape), strict=True)
    refs = [tracer.graph.select(yes.part_dtype, *choice) for choice in choices]
    return from_elements(tracer, refs, shape, dtype)


_REDUCTIONS = {
    np.prod: np.multiply,
    np.max: np.maximum,
    np.amax: np.maximum,
    np.min: np.minimum,
    np.amin: np.minimum,
    np.any: np.logical_or,
    np.all: np.logical_and,
}

RULES: dict[Any, Callable[..., Any]] = {
    **{function: functools.partial(reduce, ufunc) for function, ufunc in _REDUCTIONS.items()},
    np.sum: _sum,
    np.cumsum: functools.partial(accumulate, np.add),
    np.cumprod: functools.partial(accumulate, np.multiply),
    np.argmax: functools.partial(_position_of, np.greater),
    np.argmin: functools.partial(_position_of, np.less),
    np.count_nonzero: _count_nonzero,
    np.mean: _mean,
    np.var: _variance,
    np.std: lambda *args, **kwargs: np.sqrt(_variance(*args, **kwargs)),
    np.linalg.norm: _norm,
    np.sort: _sort,
    np.median: _median,
    np.where: where,
}
