"""A linear operator, with all that a solver asks of it and of its vectors."""

import contextlib
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from canopy.base.errors import CanopyError
from canopy.job.job import Job, job_of, runner_of
from canopy.lattice.handles import Field, Grid, SiteSet, view_of
from canopy.solvers import tasks

Apply = Callable[[Field, Field], object]


class Operator:
    """What a solver takes in place of a plain function, to run as fast as one written by hand.

    A subclass defines `apply`. Each other method has a default in terms of that one, and is there
    to be replaced by a fused sweep. A method hands back its sweep's result just as it gets it.
    """

    over: SiteSet | None = None
    """The sites of the unknowns, if they are not all."""

    wavefront: bool = False
    """Whether the solve runs in `job.wavefront()`, so that the methods' sweeps give outcomes."""

    advice: Mapping[str, str] = types.MappingProxyType({})
    """The last line of an error, by its cause: "limit", "rounding", "breakdown" or "overflow"."""

    def __call__(self, out: Field, x: Field) -> None:
        self.apply(out, x)

    def apply(self, out: Field, x: Field) -> object:
        """Set out = Ax."""
        raise CanopyError(f"{type(self).__name__} must define the method apply(self, out, x).")

    def apply_norm(self, out: Field, x: Field) -> Any:
        """Set out = Ax, and give |out|²."""
        self.apply(out, x)
        return self.sweep(tasks.norm_squared, out)

    def curvature(self, out: Field, p: Field) -> Any:
        """Set out = Ap, and give the real p†Ap."""
        self.apply(out, p)
        return self.sweep(tasks.dot, p, out)

    def line_search(self, out: Field, p: Field, r: Field) -> Any:
        """Set out = Ap, and give the pair of p†r and the real p†Ap."""
        self.apply(out, p)
        return self.sweep(tasks.line_search, p, r, out)

    def residual(self, out: Field, x: Field, b: Field, spare: Field) -> Any:
        """Set out = b − Ax, and give |out|². It may overwrite `spare`, which may be `out`."""
        self.apply(spare, x)
        return self.sweep(tasks.subtract, out, b, spare)

    def sweep(self, task: Callable[..., Any], *args: Any) -> Any:
        """Run a solver's task on the sites of the unknowns. Its first argument is a field."""
        return job_of(args[0].grid).sweep(task, *args, over=self.over)

    def vectors(self, grid: Grid, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Iterator[Field]:
        """Work vectors, of which one call of a solver takes as many as it needs.

        They may hold any finite values, but a read beyond the unknowns must find 0.
        """
        while True:
            yield grid.field(shape, dtype)


class Function(Operator):
    """A user's plain function as an operator. The function is never in a wavefront.

    It shares the sites, the sweeps and the wavefront of `beside`, if that is given.
    """

    def __init__(
        self, function: Apply, role: str, job: Job, over: SiteSet | None, beside: Operator | None
    ) -> None:
        self._function, self._role, self._job, self.over = function, role, job, over
        self._beside, self.wavefront = beside, beside is not None and beside.wavefront
        self._is_checked = job.predict  # where a write leaves no stamp

    def apply(self, out: Field, x: Field) -> None:
        stamp = self._is_checked or view_of(out).storage.stamp
        if self.wavefront:
            with no_wavefront(self._job):
                self._function(out, x)
        else:
            self._function(out, x)
        if not (self._is_checked or _was_written(out, stamp)):
            raise CanopyError(
                f"{self._role}(out, x) did not write to out, and what it returns is ignored.\n"
                "  wrong:  out = 2 * x  or  return 2 * x\n"
                "  right:  out.assign(2 * x)  or  job.sweep(task, out, x)"
            )
        self._is_checked = True

    def sweep(self, task: Callable[..., Any], *args: Any) -> Any:
        if self._beside is None:
            return self._job.sweep(task, *args, over=self.over)
        return self._beside.sweep(task, *args)


def _was_written(field: Field, stamp: int) -> bool:
    """On any rank."""
    view = view_of(field)
    return view.domain.world.any("checking an operator", view.storage.stamp != stamp)


def value(result: Any) -> Any:
    """That of a sweep, whether or not it was in a wavefront."""
    return getattr(result, "value", result)


def no_wavefront(job: Job) -> contextlib.AbstractContextManager[None]:
    return runner_of(job).wavefront.suspended()
