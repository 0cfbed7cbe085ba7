"""What every Krylov method has: a residual, and iterations that reduce it.

A method's steps are generators. They pause before they ask for a sweep's result, so that several
solves can run abreast, and their sweeps share one pass through the operator's fields.
"""

import abc
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple, TypeVar

from canopy.lattice.handles import Field
from canopy.solvers import tasks
from canopy.solvers.control import NULL_SPACE, Control
from canopy.solvers.operators import Function, Operator, value

T = TypeVar("T")

Steps = Generator[None, None, T]


class System(NamedTuple):
    """The operators that a method iterates with, and the source of its work vectors."""

    a: Operator
    adjoint: Operator | None
    preconditioner: Operator | Field | None
    vectors: Iterator[Field]

    def precondition(self, out: Field, r: Field) -> None:
        m = self.preconditioner
        if not isinstance(m, Operator):
            self.a.sweep(tasks.copy, out, r, m)
            return
        if isinstance(m, Function):  # a solver in it would start from what `out` holds
            self.a.sweep(tasks.clear, out)
        m.apply(out, r)


class Method(abc.ABC):
    """The vectors and the recurrence of one solve.

    An operator may write to all sites of its `out`, and read all of its x. So where the unknowns
    are only some sites, no vector serves as both.
    """

    suspicion = (  # if the true residual stays large
        "The operator may be singular, not linear, or too ill-conditioned for the type. If it is "
        f"singular, {NULL_SPACE}"
    )
    keeps_true_residual = False

    def __init__(self, system: System, control: Control) -> None:
        self.system, self.control = system, control
        self.r = next(system.vectors)
        self.spare = self._spare()

    def _spare(self) -> Field:
        return next(self.system.vectors)

    def start_from_zero(self, x: Field, b: Field) -> Steps[Any]:
        """Set x = 0 and r = b. Gives |r|²."""
        return result(self.system.a.sweep(tasks.start, x, self.r, b))

    def start(self, x: Field, b: Field) -> Steps[tuple[Any, Any]]:
        """As `restart`, but it gives |r|² and |b|²."""
        bb = self.system.a.sweep(tasks.norm_squared, b)
        return (yield from self.restart(x, b)), value(bb)

    def restart(self, x: Field, b: Field) -> Steps[Any]:
        """Set r = b − Ax. Gives |r|²."""
        return result(self.system.a.residual(self.r, x, b, self.spare))

    @abc.abstractmethod
    def iterate(self, x: Field, b: Field, rr: Any, goal: float | None) -> Steps[Any]:
        """Improve x and its residual r while the control `goes_on`. Gives the last |r|²."""


def result(outcome: Any) -> Steps[Any]:
    """That of a sweep, once the other solves have added theirs."""
    yield
    return value(outcome)
