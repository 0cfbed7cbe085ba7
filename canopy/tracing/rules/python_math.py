"""Python's own numeric functions on traced values: the builtins, `math` and `cmath`."""

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.ir import primitives
from canopy.ir.operations import BOOL, F64, I64, U64, DType
from canopy.tracing.rules import composites, elementwise
from canopy.tracing.tracer import Tracer
from canopy.tracing.values import symbolic
from canopy.tracing.values.lifting import cast, lift
from canopy.tracing.values.traced import Traced

Rule = Callable[..., Any]
C128 = np.dtype(complex)


def _number(dtype: DType, tracer: Tracer, value: Any) -> Traced:
    """`float(value)` and its kin."""
    scalar = lift(tracer, value)
    if scalar.shape:
        raise TypeError("only a scalar can be converted to a Python number")
    if dtype == I64 and (scalar.dtype.kind == "f" or scalar.dtype == U64):
        tracer.require(lift(tracer, np.abs(cast(scalar, F64)) < 2.0**62).ref)
    return elementwise.weak(cast(scalar, dtype))


def _bool(tracer: Tracer, value: Any) -> Traced:
    return _number(BOOL, tracer, lift(tracer, value).reshape(()))


def _complex(tracer: Tracer, real: Any, imag: Any = 0) -> Any:
    first: Any = _number(C128, tracer, real)
    second: Any = _number(C128, tracer, imag)
    return first + 1j * second


def _item(tracer: Tracer, value: Any) -> Traced:
    scalar = lift(tracer, value)
    dtype = np.dtype(type(scalar.dtype.type(0).item()))
    return _number(dtype, tracer, scalar.reshape(()))


def _conjugate(tracer: Tracer, value: Any) -> Traced:
    array = lift(tracer, value)
    if array.dtype.kind != "c":
        return array
    return Traced(tracer, np.conjugate(array.refs), array.dtype, array.weak)


def _through(ufunc: Any, dtype: DType = F64) -> Rule:
    def rule(tracer: Tracer, *args: Any) -> Any:
        if len(args) != getattr(ufunc, "nin", 1):
            return NotImplemented
        operands = [_number(dtype, tracer, arg) for arg in args]
        result = lift(tracer, ufunc(*operands))
        if result.dtype != BOOL and ufunc not in _NEVER_RAISE:
            elementwise.require_finite(result, *operands)
        return elementwise.weak(result)

    return rule


def _to_whole(ufunc: np.ufunc, tracer: Tracer, value: Any) -> Any:
    scalar = lift(tracer, value)
    return _number(I64, tracer, ufunc(scalar) if scalar.dtype.kind == "f" else scalar)


def _round(tracer: Tracer, value: Any, digits: Any = None) -> Any:
    if digits is None:
        return _to_whole(np.rint, tracer, value)
    # Python's own floats round in decimal, which is another function at the ties.
    return NotImplemented if value.weak else composites.round_to(tracer, value, digits)


def _log(tracer: Tracer, value: Any, base: Any = None) -> Any:
    if base is None:
        return _through(np.log)(tracer, value)
    return tracer.call(math.log, value) / tracer.call(math.log, base)


def _hypot(tracer: Tracer, *sides: Any) -> Any:
    return functools.reduce(functools.partial(_through(np.hypot), tracer), sides, 0.0)


def _from_c(name: str, tracer: Tracer, value: Any) -> Traced:
    ref = tracer.graph.apply(name, F64, _number(F64, tracer, value).ref)
    return Traced(tracer, ref, F64, weak=True)


def _is_close(tracer: Tracer, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b = (cast(_number(F64, tracer, x), F64) for x in (a, b))
    gap = abs(a - b)
    near = (gap <= rel_tol * np.maximum(abs(a), abs(b))) | (gap <= abs_tol)
    return _bool(tracer, near & np.isfinite(gap) | (a == b))


def _rectangular(tracer: Tracer, r: Any, phi: Any) -> Any:
    return _complex(tracer, r * tracer.call(math.cos, phi), r * tracer.call(math.sin, phi))


def _polar(tracer: Tracer, z: Any) -> Any:
    return abs(_number(C128, tracer, z)), tracer.call(cmath.phase, z)


_NEVER_RAISE = {np.tanh, np.arctan, np.arctan2, np.fabs, np.copysign, np.hypot, np.angle}
_NEVER_RAISE |= {np.degrees, np.radians}
_MATH = {
    **{name: ufunc for name, ufunc in primitives.ARITHMETIC.items() if hasattr(math, name)},
    **{name: getattr(np, name) for name in ("fabs", "copysign", "degrees", "radians")},
    **{name: getattr(np, name) for name in ("isnan", "isinf", "isfinite")},
}
_CMATH = ("exp", "log", "sqrt", "sin", "cos", "sinh", "cosh", "isnan", "isinf", "isfinite")

RULES: dict[Any, Rule] = {
    **{getattr(math, name): _through(ufunc) for name, ufunc in _MATH.items()},
    **{getattr(cmath, name): _through(getattr(np, name), C128) for name in _CMATH},
    float: functools.partial(_number, F64),
    int: functools.partial(_number, I64),
    bool: _bool,
    complex: _complex,
    round: _round,
    math.floor: functools.partial(_to_whole, np.floor),
    math.ceil: functools.partial(_to_whole, np.ceil),
    math.trunc: functools.partial(_to_whole, np.trunc),
    math.log: _log,
    math.hypot: _hypot,
    math.dist: lambda t, p, q: _hypot(t, *(a - b for a, b in zip(p, q, strict=True))),
    math.erf: functools.partial(_from_c, "erf"),
    math.erfc: functools.partial(_from_c, "erfc"),
    math.isclose: _is_close,
    cmath.phase: _through(np.angle, C128),
    cmath.rect: _rectangular,
    cmath.polar: _polar,
    symbolic.item: _item,
    symbolic.conjugate: _conjugate,
}
