"""NumPy's functions that are written in terms of simpler ones."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.tracing import causes
from canopy.tracing.rules import elementwise, reductions
from canopy.tracing.rules.reductions import floating, where
from canopy.tracing.tracer import Tracer
from canopy.tracing.values.lifting import cast, leaves, lift, plain
from canopy.tracing.values.traced import Traced


def _clip(tracer: Tracer, array: Any, a_min: Any = None, a_max: Any = None, **limits: Any) -> Any:
    low, high = limits.pop("min", a_min), limits.pop("max", a_max)
    if limits:
        return NotImplemented
    array = tracer.call(np.array, array)
    array = array if low is None else tracer.call(np.maximum, array, low)
    return array if high is None else tracer.call(np.minimum, array, high)


def from_parts(real: Traced, imag: Traced) -> Traced:
    """Unlike `real + 1j * imag`, it keeps infinities and the signs of zeros apart."""
    return Traced(real.tracer, real.refs + 1j * imag.refs, np.dtype(real.dtype.char.upper()))


def round_to(tracer: Tracer, array: Any, decimals: Any = 0) -> Any:
    array, decimals = lift(tracer, array), plain(decimals)
    scale = 10.0 ** abs(decimals)
    if array.dtype.kind == "c":
        return from_parts(
            *(lift(tracer, round_to(tracer, x, decimals)) for x in (array.real, array.imag))
        )
    if array.dtype.kind == "f":
        return np.rint(array * scale) / scale if decimals >= 0 else np.rint(array / scale) * scale
    return array.copy() if array.dtype.kind in "iu" and decimals >= 0 else NotImplemented


def _angle(tracer: Tracer, z: Any, deg: bool = False) -> Any:
    z = floating(tracer, z)
    radians = np.arctan2(z.imag, z.real)
    return radians * (180 / np.pi) if deg else radians


def _is_close(tracer: Tracer, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    a, b = floating(tracer, a), floating(tracer, b)
    return (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)


def _everywhere(tracer: Tracer, condition: Any) -> Any:
    return elementwise.weak(reductions.reduce(np.logical_and, tracer, condition))


def _array_equal(tracer: Tracer, a: Any, b: Any) -> Any:
    a, b = lift(tracer, a), lift(tracer, b)
    return a.shape == b.shape and _everywhere(tracer, a == b)


def _is_in(tracer: Tracer, element: Any, test_elements: Any) -> Any:
    pairs = tracer.call(np.equal.outer, element, lift(tracer, test_elements).reshape(-1))
    return np.any(pairs, axis=-1)


def _difference(tracer: Tracer, array: Any, *, axis: Any = -1) -> Any:
    moved = tracer.call(np.moveaxis, array, axis, 0)
    subtract = np.not_equal if moved.dtype == bool else np.subtract
    return np.moveaxis(subtract(moved[1:], moved[:-1]), 0, axis)


def _polynomial(tracer: Tracer, coefficients: Any, x: Any) -> Any:
    x = lift(tracer, x)
    return functools.reduce(lambda y, c: y * x + c, lift(tracer, coefficients), np.zeros_like(x))


def _select(tracer: Tracer, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(tracer, condition, choice, default)
    return default


def _search_sorted(tracer: Tracer, a: Any, v: Any, side: str = "left") -> Any:
    is_known = not any(isinstance(x, Traced) and not x.is_constant() for x in leaves(a))
    table, v = lift(tracer, a), lift(tracer, v)
    is_sorted, numbers = (tracer.call(f, a) if is_known else f(table) for f in (_is_sorted, _count))
    tracer.require(lift(tracer, is_sorted).ref, causes.UNSORTED)  # or else the way of search shows
    passes, last = {"left": (np.greater, numbers), "right": (np.greater_equal, table.size)}[side]
    found = np.sum(tracer.call(passes.outer, v, table), axis=-1)
    return where(tracer, np.isnan(v), last, found)  # NaN sorts last


def _is_sorted(table: Any) -> Any:
    table = table if isinstance(table, Traced) else np.asarray(table)
    return np.all((table[:-1] <= table[1:]) | np.isnan(table[1:]))


def _count(table: Any) -> Any:
    return np.sum(~np.isnan(table))


def _average(tracer: Tracer, a: Any, *, weights: Any = None) -> Any:
    a = floating(tracer, a)
    if weights is None:
        return np.mean(a)
    weights = lift(tracer, weights)
    if weights.shape != a.shape:
        return NotImplemented
    tracer.require(lift(tracer, weights.sum() != 0).ref)
    return np.sum(a * weights) / weights.sum()


def _nan_to_number(tracer: Tracer, x: Any, *, nan: Any = 0.0) -> Any:
    x = lift(tracer, x)
    if x.dtype.kind != "f":
        return NotImplemented
    largest = np.finfo(x.dtype).max
    return cast(where(tracer, np.isnan(x), nan, np.clip(x, -largest, largest)), x.dtype)


def _sinc(tracer: Tracer, x: Any) -> Any:
    y = floating(tracer, x) * np.pi
    return where(tracer, y == 0, 1, np.sin(y) / y)


def _bin_count(tracer: Tracer, x: Any, *, minlength: Any) -> Any:
    x, bins = lift(tracer, x), np.arange(plain(minlength))
    if x.ndim != 1 or x.dtype.kind not in "biu":
        return NotImplemented
    counts = np.sum(x == bins[:, None], axis=1)
    tracer.require(lift(tracer, counts.sum() == len(x)).ref, causes.PAST_THE_BINS)
    return counts


RULES: dict[Any, Callable[..., Any]] = {
    np.clip: _clip,
    np.round: round_to,
    np.around: round_to,
    np.angle: _angle,
    np.isclose: _is_close,
    np.allclose: lambda t, *args, **kwargs: _everywhere(t, _is_close(t, *args, **kwargs)),
    np.array_equal: _array_equal,
    np.isin: _is_in,
    np.diff: _difference,
    np.polyval: _polynomial,
    np.select: _select,
    np.searchsorted: _search_sorted,
    np.average: _average,
    np.nan_to_num: _nan_to_number,
    np.sinc: _sinc,
    np.bincount: _bin_count,
    np.ptp: lambda t, a, axis=None: t.call(np.max, a, axis) - t.call(np.min, a, axis),
    np.divmod: lambda t, a, b: (t.call(np.floor_divide, a, b), t.call(np.remainder, a, b)),
}
