"""The functions of `np.linalg`, and SciPy's `expm`, on matrices and stacks of them."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.tracing import causes
from canopy.tracing.rules import elimination, reductions
from canopy.tracing.rules.routines import on_stacks
from canopy.tracing.signals import Untraceable
from canopy.tracing.tracer import Tracer
from canopy.tracing.values.lifting import cast, lift, plain
from canopy.tracing.values.traced import Traced

MAX_DIRECT = 12  # rows or columns, for the methods that take a fixed number of steps
MAX_ITERATIVE = 4

_QR_MODES = ("reduced", "complete", "r", "raw")


def _matrices(tracer: Tracer, value: Any, name: str, limit: int, is_square: bool = True) -> Traced:
    """Raises NumPy's error for what is no matrix, and refuses one that is too large."""
    a = reductions.floating(tracer, value)
    if a.ndim < 2 or (is_square and a.shape[-2] != a.shape[-1]):
        np.linalg.det(np.zeros(a.shape))
    if not a.size:
        raise Untraceable(f"calls {name} on an empty array", "Test the size first.")
    if max(a.shape[-2:]) > limit:
        raise Untraceable(
            f"calls {name} on a {a.shape[-2]}×{a.shape[-1]} matrix, "
            f"and that compiles only up to {limit}×{limit}",
            "Work on smaller blocks, or leave this task to the actors.",
        )
    return a


def _is_written_out(a: Traced) -> bool:
    return a.shape[-1] <= elimination.MAX_SIZE


def _part(array: Traced, index: Any, dtype: Any) -> Traced:
    return cast(Traced(array.tracer, array.refs[index].copy(), array.dtype), dtype)


def _unless_in_doubt(
    result: Traced, doubt: Traced, *, cause: causes.Cause = causes.SINGULAR
) -> Traced:
    for ref in doubt.parts():
        result.tracer.require(result.graph.apply("eq", doubt.dtype, ref, 0), cause)
    return result


def _finite(a: Traced) -> Traced:
    """Whether LAPACK gives NaNs or an error for any other matrix is left to it."""
    a.tracer.require(lift(a.tracer, np.all(np.isfinite(a))).ref, causes.NOT_FINITE)
    return a


def _hermitian(a: Traced, is_upper: bool) -> Traced:
    """The matrix of which `a` has one triangle. A ref's negative is that of its number."""
    lower = np.tril(a.refs.mT.conj() if is_upper else a.refs, -1)
    return Traced(a.tracer, lower + lower.mT.conj() + a.refs.real * np.eye(a.shape[-1]), a.dtype)


def _adjoint(a: Traced) -> Traced:
    return Traced(a.tracer, a.refs.mT.conj().copy(), a.dtype)


def _det(tracer: Tracer, a: Any) -> Traced:
    a = _matrices(tracer, a, "numpy.linalg.det", MAX_DIRECT)
    if _is_written_out(a):
        return elimination.determinant(a)
    return _part(on_stacks("det", a)[0], np.s_[..., 0, 0], a.dtype)


def _inv(tracer: Tracer, a: Any) -> Traced:
    a = _matrices(tracer, a, "numpy.linalg.inv", MAX_DIRECT)
    if _is_written_out(a):
        return elimination.solve(a, lift(tracer, np.eye(a.shape[-1], dtype=a.part_dtype)))
    return cast(_unless_in_doubt(*on_stacks("inv", a)), a.dtype)


def _solve(tracer: Tracer, a: Any, b: Any) -> Any:
    a, b = _matrices(tracer, a, "numpy.linalg.solve", MAX_DIRECT), reductions.floating(tracer, b)
    if not b.size:
        return NotImplemented
    if _is_written_out(a):
        return elimination.solve(a, b)
    np.matmul(np.zeros(a.shape), np.zeros(b.shape))  # raises NumPy's own error
    dtype, sides = np.result_type(a.dtype, b.dtype), b.refs[:, None] if b.ndim == 1 else b.refs
    if a.dtype.kind == "c":
        x = _unless_in_doubt(*on_stacks("solve", a, cast(Traced(tracer, sides, b.dtype), dtype)))
    else:  # each part of a complex side is a side of its own
        parts = Traced(tracer, sides.copy().view(float), b.part_dtype)
        x = _unless_in_doubt(*on_stacks("solve", a, parts))
        x = Traced(tracer, x.refs.view(sides.dtype), sides.dtype)
    return _part(x, np.s_[..., 0] if b.ndim == 1 else ..., dtype)


def _cholesky(tracer: Tracer, a: Any, /, *, upper: Any = False) -> Traced:
    a, upper = _matrices(tracer, a, "numpy.linalg.cholesky", MAX_DIRECT), plain(upper)
    factor = _unless_in_doubt(*on_stacks("cholesky", _hermitian(a, upper)), cause=causes.INDEFINITE)
    factor = Traced(tracer, np.tril(_hermitian(factor, False).refs), factor.dtype)  # so zeros fold
    return cast(_adjoint(factor) if upper else factor, a.dtype)


def _qr(tracer: Tracer, a: Any, mode: Any = "reduced") -> Any:
    a = _matrices(tracer, a, "numpy.linalg.qr", MAX_DIRECT, is_square=False)
    if mode not in _QR_MODES:
        np.linalg.qr(np.eye(1), mode)  # raises, unless it is one of the deprecated modes
        return NotImplemented
    kept = a.shape[-2] if mode == "complete" else min(a.shape[-2:])
    packed, factors, q = on_stacks("qr", a, option=0 if mode in ("r", "raw") else kept)
    if mode == "raw":
        transposed = Traced(tracer, packed.refs.mT, packed.dtype)
        return cast(transposed, a.dtype), _part(factors, np.s_[..., 0, :], a.dtype)
    upper = np.triu(packed.refs[..., :kept, :])
    upper = np.triu(upper, 1) + upper.real * np.eye(*upper.shape[-2:])
    r = cast(Traced(tracer, upper, packed.dtype), a.dtype)
    return r if mode == "r" else (cast(q, a.dtype), r)


def _eigen(what: str, tracer: Tracer, a: Any, triangle: Any) -> list[Traced]:
    a = _matrices(tracer, a, f"numpy.linalg.{what}", MAX_ITERATIVE)
    np.linalg.eigvalsh(np.eye(1), triangle)  # raises NumPy's own error
    values, *vectors = on_stacks(what, _finite(_hermitian(a, triangle.upper() == "U")))
    return [_part(values, np.s_[..., 0, :], a.part_dtype), *(cast(x, a.dtype) for x in vectors)]


def _svd(
    tracer: Tracer,
    a: Any,
    full_matrices: Any = True,
    compute_uv: Any = True,
    hermitian: Any = False,
) -> Any:
    full_matrices, compute_uv, hermitian = plain((full_matrices, compute_uv, hermitian))
    a = _matrices(tracer, a, "numpy.linalg.svd", MAX_ITERATIVE, is_square=hermitian)
    a, is_wide = _finite(_hermitian(a, False) if hermitian else a), a.shape[-2] < a.shape[-1]
    values, *bases = on_stacks("svd" if compute_uv else "svdvals", _adjoint(a) if is_wide else a)
    values = _part(values, np.s_[..., 0, :], a.part_dtype)
    if not compute_uv:
        return values
    kept = np.s_[..., : None if full_matrices else values.shape[-1]]
    left, right = (_part(x, kept, a.dtype) for x in (bases[::-1] if is_wide else bases))
    return left, values, _adjoint(right)


def is_expm(function: Any) -> bool:
    """A task that holds it has imported SciPy, and no other needs to."""
    module = sys.modules.get("scipy.linalg._matfuncs")
    return module is not None and function is vars(module).get("expm")


def expm(tracer: Tracer, A: Any) -> Any:
    a = reductions.floating(tracer, A)
    a = a.reshape(1, 1) if a.ndim < 2 and a.size == 1 else a
    a = _matrices(tracer, a, "scipy.linalg.expm", MAX_ITERATIVE)
    return np.exp(a) if a.shape[-1] == 1 else cast(on_stacks("expm", a)[0], a.dtype)


RULES: dict[Any, Callable[..., Any]] = {
    np.linalg.det: _det,
    np.linalg.inv: _inv,
    np.linalg.solve: _solve,
    np.linalg.cholesky: _cholesky,
    np.linalg.qr: _qr,
    np.linalg.eigh: lambda t, a, UPLO="L": tuple(_eigen("eigh", t, a, UPLO)),
    np.linalg.eigvalsh: lambda t, a, UPLO="L": _eigen("eigvalsh", t, a, UPLO)[0],
    np.linalg.svd: _svd,
    np.linalg.svdvals: lambda t, x: _svd(t, x, compute_uv=False),
}
