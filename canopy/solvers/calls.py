"""The solvers as users call them: choose a method, give it its vectors, and run it."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from canopy.base.errors import CanopyError
from canopy.job.job import job_of
from canopy.lattice.handles import Field, Grid, SiteSet
from canopy.solvers import arguments, bar, conjugate_gradient, least_squares, stabilized, tasks
from canopy.solvers.control import Control, Monitor, Wording
from canopy.solvers.defect_correction import DefectCorrection
from canopy.solvers.flexible import Flexible, Recomputing
from canopy.solvers.method import Method, Steps, System
from canopy.solvers.operators import Apply, Operator, no_wavefront
from canopy.solvers.solving import Solution, Solve


def cg(
    apply: Apply,
    x: Field | Sequence[Field],
    b: Any,
    *,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    iterations: int | None = None,
    preconditioner: Any = None,
    adjoint: Apply | None = None,
    sloppy: Apply | tuple[Apply, Apply] | None = None,
    over: Grid | SiteSet | None = None,
    from_zero: bool = False,
    relative_to: float | Sequence[float] | None = None,
    recompute: Literal["end", "each", "never"] = "end",
    monitor: Monitor | None = None,
) -> Any:
    """Solve Ax = b into `x` by conjugate gradients, and return a `Solution`.

    `apply(out, x)` sets out = Ax, for a Hermitian and definite A; or with `adjoint(out, x)`, for
    any invertible A. It starts from `x`, and leaves `b` alone. If it cannot make |b − Ax| / |b| as
    small as `tolerance` it raises `ConvergenceError`, and `x` holds the last iterate.

    Args:
        x: A real or complex field. Lists for `x` and `b` are solved abreast, and give a list.
        b: A field, or an expression of fields.
        tolerance: 1e-10, or 1e-5 if `x` is in single precision.
        max_iterations: 10,000 by default.
        iterations: Take exactly this many, with no test of convergence. A prediction needs it.
        preconditioner: A function `(out, r)` that sets `out` near A⁻¹r, or a field that multiplies
            r. With `adjoint` it is near (A†A)⁻¹.
        adjoint: Sets out = A†x. CG then works on the normal equations.
        sloppy: A in single precision, which does the iterations; with `adjoint`, a pair of both.
        over: The sites of the unknowns. The rest of `x` stays as it is.
        from_zero: Start from x = 0, which saves a product.
        relative_to: A norm to take the place of |b|.
        recompute: When to work out b − Ax: at the "end", in "each" iteration, or "never".
        monitor: Called with the iterations and the residual, from 0 on, in place of a bar.
    """
    method: type[Method]
    if recompute == "each" and (adjoint is not None or sloppy is not None):
        raise CanopyError('recompute="each" goes with neither adjoint nor sloppy.')
    if adjoint is not None:
        plain, other = least_squares.LeastSquares, least_squares.PreconditionedLeastSquares
        method, wording = plain if preconditioner is None else other, least_squares.WORDING
    else:
        method, wording = conjugate_gradient.ConjugateGradient, conjugate_gradient.WORDING
        if recompute == "each" or callable(preconditioner):
            method = Recomputing if recompute == "each" else Flexible
    given = _Operators(apply, adjoint, sloppy, preconditioner, over)
    rule = _Rule(tolerance, iterations, max_iterations, from_zero, relative_to, recompute, monitor)
    return _solve(method, wording, given, x, b, rule)


def bicgstab(
    apply: Apply,
    x: Field | Sequence[Field],
    b: Any,
    *,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    iterations: int | None = None,
    preconditioner: Any = None,
    sloppy: Apply | None = None,
    over: Grid | SiteSet | None = None,
    from_zero: bool = False,
    relative_to: float | Sequence[float] | None = None,
    recompute: Literal["end", "never"] = "end",
    monitor: Monitor | None = None,
) -> Any:
    """Solve Ax = b into `x` by BiCGStab, for an A that need not be Hermitian.

    An iteration applies A twice. The arguments, the result and the errors are those of `cg`.
    """
    if recompute not in ("end", "never"):
        raise CanopyError(f'For bicgstab, recompute is "end" or "never", not {recompute!r}.')
    given = _Operators(apply, None, sloppy, preconditioner, over)
    rule = _Rule(tolerance, iterations, max_iterations, from_zero, relative_to, recompute, monitor)
    return _solve(stabilized.Stabilized, stabilized.WORDING, given, x, b, rule)


class _Operators(NamedTuple):
    """The operators of a call, as they were given."""

    apply: Any
    adjoint: Any
    sloppy: Any
    preconditioner: Any
    over: Any

    def systems(self, x: Field) -> tuple[System, System | None]:
        """That of the true residual, and that of the iterations if it is another."""
        job = job_of(x.grid)
        a = arguments.main_operator(job, self.apply, self.over, x.grid)

        def beside(given: Any, role: str) -> Operator | None:
            return None if given is None else arguments.operator(job, given, role, a)

        adjoint, sloppy = beside(self.adjoint, "adjoint"), self.sloppy
        is_pair = isinstance(sloppy, tuple | list) and len(sloppy) == 2 and None not in sloppy
        if sloppy is not None and is_pair != (adjoint is not None):
            raise CanopyError(
                "With adjoint, and only then, sloppy is a pair: the operator and its adjoint."
            )
        quick, quick_adjoint = (
            beside(f, "sloppy") for f in (sloppy if is_pair else (sloppy, None))
        )
        m = arguments.preconditioner(job, self.preconditioner, x, a)
        exact = System(a, adjoint, m, _vectors(a, x, x.dtype))
        if quick is None:
            return exact, None
        single = np.dtype(np.complex64 if x.dtype.kind == "c" else np.float32)
        return exact, System(quick, quick_adjoint, m, _vectors(quick, x, single))


class _Rule(NamedTuple):
    """How a call starts, stops and reports, as it was given."""

    tolerance: Any
    iterations: Any
    max_iterations: Any
    from_zero: bool
    relative_to: Any
    recompute: str
    monitor: Monitor | None

    def check(self) -> None:
        if self.recompute not in ("end", "each", "never"):
            raise CanopyError(f'recompute is "end", "each" or "never", not {self.recompute!r}.')
        if self.recompute == "never" and self.iterations is None:
            raise CanopyError('recompute="never" cannot vouch for a tolerance. Give iterations.')
        if not (self.monitor is None or callable(self.monitor)):
            raise CanopyError(
                f"monitor is a function (iterations, residual), not {self.monitor!r}."
            )


def _solve(
    method: Callable[[System, Control], Method],
    wording: Wording,
    given: _Operators,
    x: Any,
    b: Any,
    rule: _Rule,
) -> Solution | list[Solution]:
    pairs = arguments.pairs(x, b)
    first, is_relative = pairs[0][0], rule.relative_to is None
    job = job_of(first.grid)
    rule.check()
    stop = arguments.stop(
        job, first, rule.tolerance, rule.iterations, rule.max_iterations, is_relative
    )
    norms = arguments.norms(job, rule.relative_to, len(pairs))
    with no_wavefront(job), bar.monitoring(wording.name, stop, rule.monitor) as monitor:
        exact, sloppy = given.systems(first)
        a, solves = exact.a, []
        if sloppy is not None:
            wording = wording._replace(
                after_breakdown=f"Try it without sloppy. {wording.after_breakdown}"
            )
        for (unknown, source), norm in zip(pairs, norms, strict=True):
            control = Control(stop, wording, a.advice, monitor, job.predict)
            chosen = method(sloppy or exact, control)
            if sloppy is not None:
                chosen = DefectCorrection(exact, chosen)
            solve = Solve(chosen, rule.from_zero, rule.recompute != "never", norm)
            solves.append((solve, unknown, arguments.evaluated(source)))
        if isinstance(a.over, SiteSet) and not len(a.over):
            solutions = [Solution(0, 0.0)] * len(pairs)
        else:
            with job.wavefront() if a.wavefront else contextlib.nullcontext():
                solutions = _abreast(
                    [solve.run(x, _apart(b, pairs, exact)) for solve, x, b in solves]
                )
    return solutions if isinstance(x, list | tuple) else solutions[0]


def _vectors(a: Operator, x: Field, dtype: np.dtype[Any]) -> Iterator[Field]:
    yield from a.vectors(x.grid, x.shape, dtype)
    raise CanopyError(f"{type(a).__name__}.vectors() gave fewer fields than the solver needs.")


def _apart(b: Field, pairs: list[tuple[Field, Any]], system: System) -> Field:
    """b, or a copy if the solve would overwrite it, or if its squares need a wider type."""
    x = pairs[0][0]
    is_wide = b.dtype.kind in "fc" and np.finfo(b.dtype).bits >= np.finfo(x.dtype).bits
    if is_wide and not any(arguments.overlap(b, unknown) for unknown, _ in pairs):
        return b
    system.a.sweep(tasks.copy, copy := next(system.vectors), b)
    return copy


def _abreast(solves: list[Steps[Solution]]) -> list[Solution]:
    """Let each go on to its next pause in turn, until all have ended."""
    solutions: dict[int, Solution] = {}
    while len(solutions) < len(solves):
        for number, solve in enumerate(solves):
            try:
                if number not in solutions:
                    next(solve)
            except StopIteration as end:
                solutions[number] = end.value
    return [solutions[number] for number in range(len(solves))]
