"""NumPy's functions that make or move elements. NumPy itself does the moving, on the refs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.tracing.rules import indexing
from canopy.tracing.signals import Untraceable
from canopy.tracing.tracer import Tracer
from canopy.tracing.values import symbolic
from canopy.tracing.values.lifting import cast, convert, lift, packed, plain
from canopy.tracing.values.traced import Traced

Rule = Callable[..., Any]  # (tracer, the function's own arguments)

_OF_ONE_ARRAY = (
    "array_split atleast_1d atleast_2d broadcast_to delete diag diagflat diagonal expand_dims flip "
    "fliplr flipud hsplit matrix_transpose moveaxis ravel repeat reshape roll rot90 split squeeze "
    "swapaxes tile transpose tril triu vsplit"
)
_OF_A_LIST = "block column_stack concatenate dstack hstack stack vstack"


def _wrap(like: Traced, refs: Any, dtype: Any = None) -> Any:
    if isinstance(refs, list | tuple):
        return type(refs)(_wrap(like, part) for part in refs)
    return Traced(like.tracer, refs, dtype or like.dtype)


def _move(function: Any, tracer: Tracer, array: Any, *args: Any, **kwargs: Any) -> Any:
    array = lift(tracer, array)
    return _wrap(array, function(array.refs, *plain(args), **plain(kwargs)))


def _join(
    function: Any, tracer: Tracer, arrays: Any, *args: Any, dtype: Any = None, **kwargs: Any
) -> Traced:
    found: list[Traced] = []

    def nested(convert: Callable[[Any], Any], parts: Any, top: bool) -> Any:
        if top or (function is np.block and isinstance(parts, list)):
            return [nested(convert, part, False) for part in parts]
        return convert(lift(tracer, parts))

    nested(found.append, arrays, True)
    common = np.result_type(*(part.dtype for part in found)) if dtype is None else np.dtype(dtype)
    refs = nested(lambda part: cast(part, common).refs, arrays, True)
    return Traced(tracer, function(refs, *plain(args), **plain(kwargs)), common)


def _as_array(tracer: Tracer, value: Any, dtype: Any = None) -> Traced:
    if dtype is not None and isinstance(value, tuple | list):
        return packed(tracer, value, np.dtype(dtype))
    array = lift(tracer, value)
    return convert(array, array.dtype if dtype is None else np.dtype(dtype))


def _array(tracer: Tracer, value: Any, dtype: Any = None, *, copy: bool | None = True) -> Traced:
    array = _as_array(tracer, value, dtype)
    return _wrap(array, array.refs.copy(order="K") if copy else array.refs)  # type: ignore[no-any-return]


def _contiguous(tracer: Tracer, value: Any, dtype: Any = None) -> Any:
    return _move(np.ascontiguousarray, tracer, _as_array(tracer, value, dtype))


def _astype(tracer: Tracer, value: Any, dtype: Any, copy: bool = True) -> Traced:
    return _array(tracer, cast(lift(tracer, value), np.dtype(dtype)), copy=copy)


def _part(name: str, tracer: Tracer, value: Any) -> Traced:
    array = lift(tracer, value)
    return Traced(tracer, getattr(array.refs, name), array.part_dtype, array.weak)


def _full(tracer: Tracer, shape: Any, fill_value: Any, dtype: Any = None) -> Traced:
    value = _as_array(tracer, fill_value, dtype)
    return Traced(tracer, np.full(plain(shape), value.refs), value.dtype)


def _full_like(
    tracer: Tracer, array: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None
) -> Traced:
    like = lift(tracer, array)
    return _full(tracer, like.shape if shape is None else shape, fill_value, dtype or like.dtype)


def _filled_like(value: int) -> Rule:
    return lambda tracer, array, *args, **kwargs: _full_like(tracer, array, value, *args, **kwargs)


def _pad(tracer: Tracer, array: Any, pad_width: Any, mode: str = "constant") -> Any:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise Untraceable(f"pads with mode={mode!r}, which does not compile", "Use np.concatenate.")
    return _move(np.pad, tracer, array, pad_width, mode)


def _take(tracer: Tracer, array: Any, indices: Any, axis: Any = None) -> Traced:
    array = lift(tracer, array)
    if axis is None:
        return indexing.get_item(tracer, array.ravel(), (indices,))
    return indexing.get_item(
        tracer, array, (slice(None),) * (plain(axis) % array.ndim) + (indices,)
    )


def _append(tracer: Tracer, array: Any, values: Any, axis: Any = None) -> Traced:
    return _join(np.concatenate, tracer, (array, values), axis=axis)


def _fill_diagonal(tracer: Tracer, array: Any, value: Any) -> None:
    if isinstance(value, Traced) and value.memory is lift(tracer, array).memory:
        raise Untraceable("fills a diagonal from its own matrix", "Fill it from a .copy().")
    indexing.set_item(tracer, array, np.diag_indices(min(array.shape), array.ndim), value)


def _copy_to(tracer: Tracer, array: Any, value: Any) -> None:
    source = lift(tracer, value)
    sample = source.kind(0) if source.weak else np.zeros((), source.dtype)
    np.copyto(np.zeros((), array.dtype), sample)  # unlike an assignment, it keeps to the kind
    indexing.set_item(tracer, array, ..., convert(source, array.dtype))


RULES: dict[Any, Rule] = {
    **{getattr(np, n): functools.partial(_move, getattr(np, n)) for n in _OF_ONE_ARRAY.split()},
    **{getattr(np, n): functools.partial(_join, getattr(np, n)) for n in _OF_A_LIST.split()},
    np.array: _array,
    np.copy: _array,
    np.asarray: _as_array,
    np.asanyarray: _as_array,
    np.ascontiguousarray: _contiguous,
    np.astype: _astype,
    symbolic.astype: _astype,
    symbolic.copy: lambda tracer, value, order: _array(tracer, value),
    np.real: functools.partial(_part, "real"),
    np.imag: functools.partial(_part, "imag"),
    np.full: _full,
    np.full_like: _full_like,
    np.zeros_like: _filled_like(0),
    np.empty_like: _filled_like(0),
    np.ones_like: _filled_like(1),
    np.pad: _pad,
    np.take: _take,
    np.append: _append,
    np.fill_diagonal: _fill_diagonal,
    np.copyto: _copy_to,
}
