"""Krylov solvers of Ax = b, for any function `apply(out, x)` that sets the field `out` to Ax."""

from canopy.solvers.calls import bicgstab, cg
from canopy.solvers.operators import Operator
from canopy.solvers.solving import Solution

__all__ = ["Operator", "Solution", "bicgstab", "cg"]
