"""From coordinates to a place in a flattened array, and back."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.ir.operations import I64
from canopy.tracing.tracer import Tracer
from canopy.tracing.values.lifting import cast, lift, plain, require_within
from canopy.tracing.values.traced import Traced


def _extents(shape: Any) -> list[int]:
    return list(map(operator.index, np.atleast_1d(plain(shape))))


def _fastest_first(items: list[Any], order: Any) -> list[Any]:
    return items if order in ("F", "f") else items[::-1]


def _within(index: Traced, extent: int) -> Traced:
    for ref in index.parts():
        require_within(index.tracer, ref, 0, extent - 1)
    return index


def _ravel(
    tracer: Tracer, multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C"
) -> Any:
    indices, extents, mode = [lift(tracer, x) for x in multi_index], _extents(dims), plain(mode)
    samples = [np.zeros(x.shape, x.dtype) for x in indices]
    np.ravel_multi_index(samples, extents, mode, order)  # raises NumPy's own error
    modes = mode if isinstance(mode, tuple | list) else [mode] * len(extents)
    flat: Any = 0
    stride = 1
    for index, extent, how in _fastest_first([*zip(indices, extents, modes, strict=True)], order):
        wide: Any = cast(index, I64)
        if how in ("wrap", 1):
            wide = wide % extent
        elif how in ("clip", 0):
            wide = np.clip(wide, 0, extent - 1)
        else:
            _within(wide, extent)
        flat, stride = flat + wide * stride, stride * extent
    return lift(tracer, flat)


def _unravel(tracer: Tracer, indices: Any, shape: Any, order: Any = "C") -> Any:
    flat, extents = lift(tracer, indices), _extents(shape)
    np.unravel_index(np.zeros(flat.shape, flat.dtype), extents, order)  # raises NumPy's own error
    if min(extents, default=1) < 1:
        return NotImplemented
    rest: Any = _within(cast(flat, I64), math.prod(extents))
    coordinates = []
    for extent in _fastest_first(extents, order):
        coordinates.append(lift(tracer, rest % extent))
        rest = rest // extent
    return tuple(_fastest_first(coordinates, order))


RULES: dict[Any, Callable[..., Any]] = {np.ravel_multi_index: _ravel, np.unravel_index: _unravel}
