"""Python's own numeric functions on traced values: the builtins, `math` and `cmath`."""

import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.ir import primitives
from canopy.ir.operations import BOOL, F64, I64, U64, DType
from canopy.tracing import causes
from canopy.tracing.rules import composites, elementwise, python_numbers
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
        tracer.require(lift(tracer, np.abs(cast(scalar, F64)) < 2.0**62).ref, causes.NO_INT)
    return elementwise.weak(cast(scalar, dtype))


def _bool(tracer: Tracer, value: Any) -> Traced:
    return _number(BOOL, tracer, lift(tracer, value).reshape(()))


def _complex(tracer: Tracer, real: Any, imag: Any = None) -> Any:
    if imag is None:
        return _number(C128, tracer, real)
    first, second = (lift(tracer, x) for x in (real, imag))
    x: Any = _number(C128, tracer, first)
    y: Any = _number(C128, tracer, second)
    real = x.real - y.imag if second.dtype.kind == "c" else x.real
    imag = y.real + x.imag if first.dtype.kind == "c" else y.real
    return elementwise.weak(composites.from_parts(lift(tracer, real), lift(tracer, imag)))


def _item(tracer: Tracer, value: Any) -> Traced:
    scalar = lift(tracer, value)
    dtype = np.dtype(type(scalar.dtype.type(0).item()))
    return _number(dtype, tracer, scalar.reshape(()))


def _conjugate(tracer: Tracer, value: Any) -> Traced:
    array = lift(tracer, value)
    if array.dtype.kind != "c":
        return array
    refs, minus_zero = np.conjugate(array.refs), tracer.graph.neg(array.part_dtype, 0)
    return Traced(tracer, refs + 1j * minus_zero * (refs.imag == 0), array.dtype, array.weak)


def _through(ufunc: np.ufunc, dtype: DType = F64) -> Rule:
    def rule(tracer: Tracer, *args: Any) -> Any:
        if len(args) != ufunc.nin:
            return NotImplemented
        operands = [_number(dtype, tracer, arg) for arg in args]
        result = lift(tracer, ufunc(*operands))
        if result.dtype != BOOL and ufunc not in _NEVER_RAISE:
            python_numbers.require_finite(result, *operands)
        return elementwise.weak(result)

    return rule


def _from_c(name: str, tracer: Tracer, *args: Any, exactly: bool = False) -> Any:
    """A primitive, as the C library gives it and not as NumPy does."""
    graph, ufunc = tracer.graph, primitives.ARITHMETIC[name]
    if len(args) != getattr(ufunc, "nin", 1):
        return NotImplemented
    operands = [_number(F64, tracer, arg) for arg in args]
    refs, always = tuple(x.ref for x in operands), exactly or name not in primitives.QUICK
    ref = graph.call(F64, getattr(math, name), refs, graph.apply(name, F64, *refs), int(always))
    result = Traced(tracer, ref, F64, weak=True)
    if name not in ("tanh", "atan", "atan2", "erf", "erfc"):
        python_numbers.require_finite(result, *operands)
    return result


def _power(tracer: Tracer, base: Any, exponent: Any) -> Traced:
    return python_numbers.apply_operator(
        operator.pow, *(_number(F64, tracer, x) for x in (base, exponent))
    )


def _sample(value: Traced) -> Any:
    """On which Python raises if the type will not do."""
    return np.ones(value.shape, value.dtype) if value.is_array else value.kind(1)


def _to_whole(function: Any, ufunc: np.ufunc, tracer: Tracer, value: Any) -> Any:
    scalar = lift(tracer, value)
    function(_sample(scalar))
    if not hasattr(scalar.kind, f"__{function.__name__}__"):
        scalar = _number(F64, tracer, scalar)
    return _number(I64, tracer, ufunc(scalar) if scalar.dtype.kind == "f" else scalar)


def _round(tracer: Tracer, value: Any, digits: Any = None) -> Any:
    if digits is None:
        return _to_whole(round, np.rint, tracer, value)
    value = lift(tracer, value)
    round(_sample(value), 0)
    # Python's own floats round in decimal, which is another function at the ties.
    return NotImplemented if value.weak else composites.round_to(tracer, value, digits)


def _log(tracer: Tracer, value: Any, base: Any = None) -> Any:
    if base is None:
        return _from_c("log", tracer, value)
    above, below = (
        _from_c("log", tracer, x, exactly=True)
        if isinstance(x, Traced)
        else tracer.call(math.log, x)
        for x in (value, base)
    )
    return above / below


def _hypot(tracer: Tracer, *sides: Any) -> Any:
    textbook = functools.reduce(functools.partial(_through(np.hypot), tracer), sides, 0.0)
    if len(sides) < 3:
        return textbook
    # One root, so that the length of (2, 3, 6) is 7, and a scale at which no square overflows.
    sizes = [abs(cast(_number(F64, tracer, side), F64)) for side in sides]
    fmax = functools.partial(elementwise.apply, np.fmax)
    largest: Any = functools.reduce(fmax, (lift(tracer, x) for x in sizes))
    scale = np.where(largest > 2.0**400, 2.0**-600, np.where(largest < 2.0**-400, 2.0**600, 1.0))
    length = np.sqrt(sum((x * scale) ** 2 for x in sizes)) / scale
    careful = lift(tracer, np.where(largest == math.inf, math.inf, length))
    return elementwise.refined(careful, lift(tracer, textbook))


def _distance(tracer: Tracer, p: Any, q: Any) -> Any:
    pairs = zip(*([tracer.call(float, x) for x in point] for point in (p, q)), strict=True)
    return _hypot(tracer, *(a - b for a, b in pairs))


def _is_close(tracer: Tracer, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b = (cast(_number(F64, tracer, x), F64) for x in (a, b))
    tracer.require(tracer.graph.negate(lift(tracer, (rel_tol < 0) | (abs_tol < 0)).ref))
    gap = abs(a - b)
    near = (gap <= rel_tol * np.maximum(abs(a), abs(b))) | (gap <= abs_tol)
    return _bool(tracer, near & (abs(a) < math.inf) & (abs(b) < math.inf) | (a == b))


def _rectangular(tracer: Tracer, r: Any, phi: Any) -> Any:
    r = _number(F64, tracer, r)
    cosine, sine = tracer.call(math.cos, phi), tracer.call(math.sin, phi)
    z = _complex(tracer, r * cosine, r * sine)
    # Python has a table for the rest.
    tracer.require(elementwise.apply(np.isfinite, z).ref, causes.NOT_FINITE)
    return z


def _phase(tracer: Tracer, z: Any) -> Any:
    z = _number(C128, tracer, z)
    phase = tracer.call(math.atan2, z.imag, z.real)
    underflows = (phase == 0) & (z.imag != 0) & (z.real != math.inf)  # an OverflowError
    tracer.require(tracer.graph.negate(lift(tracer, underflows).ref))
    return phase


def _polar(tracer: Tracer, z: Any) -> Any:
    z = _number(C128, tracer, z)
    return abs(z), tracer.call(math.atan2, z.imag, z.real)


_NEVER_RAISE = {np.fabs, np.copysign, np.hypot, np.degrees, np.radians}
_FROM_C = (*primitives.LIBM, "exp", "sin", "cos")
_MATH = ("sqrt", "fabs", "copysign", "degrees", "radians", "isnan", "isinf", "isfinite")
_CMATH = ("exp", "log", "sqrt", "sin", "cos", "sinh", "cosh", "isnan", "isinf", "isfinite")

RULES: dict[Any, Rule] = {
    **{getattr(math, name): functools.partial(_from_c, name) for name in _FROM_C},
    **{getattr(math, name): _through(getattr(np, name)) for name in _MATH},
    **{getattr(cmath, name): _through(getattr(np, name), C128) for name in _CMATH},
    float: functools.partial(_number, F64),
    int: functools.partial(_number, I64),
    bool: _bool,
    complex: _complex,
    round: _round,
    math.floor: functools.partial(_to_whole, math.floor, np.floor),
    math.ceil: functools.partial(_to_whole, math.ceil, np.ceil),
    math.trunc: functools.partial(_to_whole, math.trunc, np.trunc),
    math.log: _log,
    math.hypot: _hypot,
    math.dist: _distance,
    math.pow: _power,
    math.isclose: _is_close,
    cmath.phase: _phase,
    cmath.rect: _rectangular,
    cmath.polar: _polar,
    symbolic.item: _item,
    symbolic.conjugate: _conjugate,
}
