"""When an iterative solver stops: at a tolerance, or after an exact number of steps."""

import math
from typing import Any, NamedTuple

import canopy


class Stop(NamedTuple):
    """A stopping rule: at most `iterations` steps, or exactly that many with no tolerance."""

    tolerance: float | None
    iterations: int

    @property
    def keywords(self) -> dict[str, Any]:
        """The same rule, as `canopy.solvers` takes it."""
        if self.tolerance is None:
            return {"iterations": self.iterations}
        return {"tolerance": self.tolerance, "max_iterations": self.iterations}

    def fraction_done(self, iterations: int, residual: float) -> float:
        """For a progress bar, if the relative residual falls geometrically."""
        of_the_limit = iterations / self.iterations
        if self.tolerance is None or not residual:
            return of_the_limit
        return min(1.0, max(of_the_limit, math.log(residual, self.tolerance)))


def from_options(
    job: canopy.Job,
    tolerance: float | None,
    exactly: int | None,
    at_most: int,
    default_tolerance: float,
    steps: str = "iterations",
    relative: bool = True,
) -> Stop:
    """`steps` is the name of the option that gives `exactly`."""
    if exactly is not None and tolerance is not None:
        raise canopy.CanopyError(f"Give a tolerance or a number of {steps}, not both.")
    if tolerance is not None and not 0 < tolerance < (1 if relative else math.inf):
        rule = "lie between 0 and 1" if relative else "be a positive number"
        raise canopy.CanopyError(f"The tolerance must {rule}, not {tolerance}.")
    if (fewest := min(exactly or 0, at_most)) < 0:
        raise canopy.CanopyError(f"A number of {steps} cannot be negative, as {fewest} is.")
    if exactly is not None:
        return Stop(None, exactly)
    unless = f"give --{steps}" + ("" if tolerance is None else " in place of --tolerance")
    canopy.refuse_prediction(job, "A prediction cannot tell when to stop.", unless)
    return Stop(tolerance or default_tolerance, at_most)
