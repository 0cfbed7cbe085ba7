"""Check a solver's arguments before any work, and bring them into the forms that it uses."""

import inspect
import math
import numbers
from typing import Any

import numpy as np

from canopy.base.errors import CanopyError
from canopy.job.advice import refuse_prediction
from canopy.job.job import Job
from canopy.lattice.box import whole_number
from canopy.lattice.handles import Field, Grid, SiteSet, view_of
from canopy.solvers.control import Stop
from canopy.solvers.operators import Function, Operator

TOLERANCE = {32: 1e-5, 64: 1e-10}  # by the bits of a real number
MAX_ITERATIONS = 10_000


def pairs(x: Any, b: Any) -> list[tuple[Field, Any]]:
    """Each x with its b, which may still be an expression."""
    if not isinstance(x, list | tuple):
        x, b = [x], [b]
    if not (isinstance(b, list | tuple) and len(x) == len(b) > 0):
        raise CanopyError("To solve several systems, give x and b as two lists of one length.")
    for number, (unknown, source) in enumerate(zip(x, b, strict=True)):
        if not isinstance(unknown, Field):
            raise CanopyError(
                f"x must be a field, into which the solver writes, not {type(unknown).__name__}.\n"
                "The call is solver(apply, x, b), with x = grid.field(...)."
            )
        if unknown.dtype.kind not in "fc":
            raise CanopyError(f"x must be a real or complex field, not one of {unknown.dtype}.")
        if (unknown.grid, unknown.shape, unknown.dtype) != (x[0].grid, x[0].shape, x[0].dtype):
            raise CanopyError(f"Every x must be like the first, {x[0]!r}, but one is {unknown!r}.")
        if any(overlap(unknown, other) for other in x[:number]):
            raise CanopyError("Each system needs an x of its own, but two of them overlap.")
        _check_beside(unknown, source, "b")
        if source.shape != unknown.shape:
            raise CanopyError(
                f"A site's value has shape {unknown.shape} in x, but {source.shape} in b."
            )
    return list(zip(x, b, strict=True))


def overlap(a: Field, b: Field) -> bool:
    one, other = view_of(a), view_of(b)
    return one.storage is other.storage and bool(np.isin(one.components, other.components).any())


def evaluated(field: Any) -> Field:
    """An expression's values now, since its fields may change during the solve."""
    result: Field = field if isinstance(field, Field) else field.copy()
    return result


def stop(job: Job, x: Field, tolerance: Any, iterations: Any, most: Any, is_relative: bool) -> Stop:
    if iterations is not None:
        if tolerance is not None or most is not None:
            raise CanopyError(
                "Give an exact number of iterations, or a tolerance and max_iterations; not both."
            )
        return Stop(None, whole_number(iterations, "iterations", least=0))
    if tolerance is None:
        tolerance = TOLERANCE[np.finfo(x.dtype).bits]
    if not (isinstance(tolerance, numbers.Real) and 0 < float(tolerance) < math.inf):
        raise CanopyError(f"The tolerance must be a positive number, not {tolerance!r}.")
    if is_relative and float(tolerance) >= 1:
        raise CanopyError(f"The tolerance is relative to |b|, so it is below 1, not {tolerance}.")
    if job.predict:
        unless = "give the solver iterations=N in place of tolerance and max_iterations"
        refuse_prediction(job, "A prediction cannot tell when a solver has converged.", unless)
    most = MAX_ITERATIONS if most is None else whole_number(most, "max_iterations", least=0)
    return Stop(float(tolerance), most)


def norms(job: Job, relative_to: Any, count: int) -> list[Any]:
    """What each system's residual is relative to. None stands for its |b|."""
    if relative_to is None:
        return [None] * count
    given = list(relative_to) if isinstance(relative_to, list | tuple) else [relative_to] * count
    if len(given) != count or not all(
        isinstance(x, numbers.Real) and (job.predict or 0 < float(x) < math.inf) for x in given
    ):
        raise CanopyError(
            f"relative_to is a positive number, or one for each system, not {relative_to!r}."
        )
    return given if job.predict else list(map(float, given))


def main_operator(job: Job, apply: Any, over: Any, grid: Grid) -> Operator:
    if isinstance(apply, Operator):
        if over is not None and over is not apply.over:
            raise CanopyError("An Operator has its own sites. Set its attribute `over` instead.")
        over = apply.over
    if over is not None and over is not grid:
        if not isinstance(over, SiteSet | Grid):
            raise CanopyError(f"over is a set of sites, such as grid.even, not {over!r}.")
        if isinstance(over, Grid) or over.grid is not grid:
            raise CanopyError(f"over must be sites of x's own grid, but it is {over!r}.")
    if isinstance(apply, Operator):
        return apply
    return Function(_function(apply, "apply"), "apply", job, None if over is grid else over, None)


def operator(job: Job, given: Any, role: str, main: Operator) -> Operator:
    """One that works beside the `main` one."""
    if not isinstance(given, Operator):
        return Function(_function(given, role), role, job, main.over, main)
    if (given.over, given.wavefront) != (main.over, main.wavefront):
        raise CanopyError(f"{role} must have the same `over` and `wavefront` as the operator.")
    return given


def preconditioner(job: Job, given: Any, x: Field, main: Operator) -> Operator | Field | None:
    if given is None:
        return None
    if callable(given):
        return operator(job, given, "preconditioner", main)
    _check_beside(x, given, "The preconditioner", "a function, a field")
    sides = zip(given.shape[::-1], x.shape[::-1], strict=False)
    if len(given.shape) > len(x.shape) or any(own not in (1, n) for own, n in sides):
        raise CanopyError(
            f"A preconditioner that is a field multiplies x's values, of shape {x.shape}, element "
            f"by element, but it has shape {given.shape}.\nFor a matrix, give a function (out, r)."
        )
    return evaluated(given)


def _check_beside(x: Field, other: Any, name: str, kinds: str = "a field") -> None:
    if not isinstance(getattr(other, "grid", None), Grid) or not hasattr(other, "dtype"):
        raise CanopyError(
            f"{name} must be {kinds} or an expression of fields, not {type(other).__name__}.\n"
            "grid.from_numpy(array) makes a field."
        )
    if other.grid is not x.grid:
        raise CanopyError(
            f"{name} and x lie on different grids, {other.grid!r} and {x.grid!r}.\n"
            "Make both from one grid."
        )
    if other.dtype.kind == "c" and x.dtype.kind != "c":
        raise CanopyError(f"{name} is complex, but x is real. Give x a complex type.")


def _function(given: Any, role: str) -> Any:
    if inspect.iscoroutinefunction(given):
        raise CanopyError(
            f"{role} is a plain function (out, x), not a task.\n"
            "  wrong:  task\n"
            "  right:  lambda out, x: job.sweep(task, out, x)"
        )
    if inspect.isclass(given) or not callable(given):
        raise CanopyError(
            f"{role} must be a function (out, x) that sets out, or an Operator, not {given!r}."
        )
    if inspect.isfunction(given):
        try:
            inspect.signature(given).bind(None, None)
        except TypeError:
            raise CanopyError(
                f"{role} must take two fields, and set the first.\n"
                "  wrong:  lambda x: 2 * x\n"
                "  right:  lambda out, x: out.assign(2 * x)"
            ) from None
    return given
