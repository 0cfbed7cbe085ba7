"""The edges of floating point, and a way to try many expressions on all of them in one kernel."""

import cmath
import itertools
import linecache
import math
import warnings

import numpy as np

from tests.canopy.ir.harness import effects_of
from tests.canopy.tracing.harness import Run

WHOLE = [0, 1, 2, 3, 4, 5, 8, 10, 12, 27, 49, 100, 125, 1000, 3375]


def signed(sizes, dtype):
    sizes = np.array(sizes, dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def reals(dtype, few=False):
    info = np.finfo(dtype)
    top, tiny, eps = float(info.max), float(info.tiny), float(info.eps)
    sizes = [0, info.smallest_subnormal, tiny / 3, 0.3 * tiny**0.5, eps**0.5 / 3, 0.5, 0.6, 0.8]
    sizes += [1, 1 + eps, np.pi / 2, 2, 3, 4, math.log(top) + 0.3, 800, 3 * top**0.5, top, np.inf]
    if not few:
        sizes += [tiny, eps, 0.1, 1 - eps / 2, 1.5, 2.5, np.e, np.pi, *WHOLE[5:], 1e6 * np.pi, 1e22]
        sizes += [math.log(top) - 0.01, 10 - math.log(tiny), 0.5 / eps + 0.5, 1 / eps + 1, top / 3]
    return signed(sizes, dtype)


def complexes(dtype):
    parts = reals(np.finfo(dtype).dtype, few=True)
    return np.array(list(itertools.product(parts, parts))).view(dtype).ravel()


def edges(dtype):
    """Two arrays: each edge with itself and with others, and pairs of whole numbers."""
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        values, whole = reals(dtype), np.array(WHOLE, dtype)
        pairs = [np.meshgrid(*[reals(dtype, few=True)] * 2)]
    else:
        values, pairs = complexes(dtype), []
        whole = np.array(
            [complex(*x) for x in itertools.product((-2, -1, 0, 1, 3), repeat=2)], dtype
        )
    others = np.where(rng.random(len(values)) < 0.5, rng.choice(whole, len(values)), values)
    pairs += [(values, others), (values, rng.permutation(values)), np.meshgrid(whole, whole)]
    return [np.concatenate([x.ravel() for x in column]) for column in zip(*pairs, strict=True)]


def function_of(text):
    """An expression in `a` and `b`, with a source."""
    source, name = f"def function(a, b):\n    return {text}\n", f"<{text}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    scope = {"np": np, "math": math, "cmath": cmath}
    exec(compile(source, name, "exec"), scope)
    return scope["function"]


def in_python(function, a, b):
    """The value at each site, and whether it raises there."""

    def outcome(x, y):
        try:
            return function(x, y)
        except (ArithmeticError, ValueError):
            return None

    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        outcomes = list(map(outcome, a, b))
    usual = next(x for x in outcomes if x is not None)
    raises = np.array([x is None for x in outcomes])
    return np.array([usual if x is None else x for x in outcomes]), raises


def compiled(a, b, functions, expected, wanted):
    """Each function's values from one kernel, which must not fail at the sites that are wanted."""
    run = Run("compiled", a, b, np.column_stack(wanted), grid=(len(a),), nodes=1)
    outputs = [run.grid.from_numpy(np.zeros_like(x)) for x in expected]

    async def task(site, a, b, wanted):
        x, y, flags = await site.gather([a, b, wanted])
        for function, output, flag in zip(functions, outputs, flags, strict=True):
            if flag:
                site.write(output, function(x, y))

    run.sweep(task)
    return [output.to_numpy() for output in outputs]


def failures(function, a, b):
    """The sites at which the function's program leaves the answer to the real task."""

    async def task(site, a, b):
        function(await site.read(a), await site.read(b))

    run = Run("compiled", a, b, grid=(len(a),), nodes=1)
    return np.isin(np.arange(len(a)), effects_of(run.job, task, *run.fields)[-1].failed)


def differs(computed, expected, ulps, by_parts=True):
    """Where a finite value is missed. A real infinity counts too, as later steps may use it."""
    if expected.dtype.kind not in "fc":
        return computed != expected
    info, is_complex = np.finfo(expected.dtype), expected.dtype.kind == "c"
    if is_complex and by_parts:
        parts = (computed.real, expected.real), (computed.imag, expected.imag)
        return np.isfinite(expected) & np.any([differs(*pair, ulps) for pair in parts], axis=0)
    with np.errstate(all="ignore"):
        size = np.maximum(abs(expected.real), abs(expected.imag))
        near = abs(computed - expected) <= ulps * (info.eps * size + info.smallest_subnormal)
    if is_complex:
        return np.isfinite(expected) & ~near
    return ~np.where(np.isfinite(expected), near, (computed == expected) | np.isnan(expected))
