"""A stored matrix as the operator of conjugate gradients, which must be positive definite."""

from typing import Any, NoReturn

import canopy
from canopy import Field, solvers
from programs.common.stopping import Stop
from programs.sparse import definiteness
from programs.sparse.csr import CsrMatrix
from programs.sparse.matrix import Matrix


class Positive(solvers.Operator):
    """A matrix that passed the checks. The solver itself would take a negative definite one too."""

    def __init__(self, matrix: Matrix | CsrMatrix, is_preconditioned: bool) -> None:
        # With no call in between, which a small matrix would notice.
        self.apply, self.sweep = matrix.apply, matrix.job.sweep  # type: ignore[method-assign,assignment]
        self._iteration = 0
        self.last_curvature: float | None = None
        remedy = "" if is_preconditioned else ", or use the Jacobi preconditioner"
        self.advice = {"limit": f"Allow more iterations{remedy}.", "overflow": "Scale the matrix."}

    def curvature(self, out: Field, p: Field) -> Any:
        self._iteration += 1
        self.last_curvature = curvature = super().curvature(out, p)
        return self.refuse() if curvature < 0 else curvature

    def refuse(self) -> NoReturn:
        definiteness.refuse(f"p†Ap is {self.last_curvature:.3g} in iteration {self._iteration}")


def solve(
    matrix: Matrix | CsrMatrix, x: Field, b: Field, m: Field | None, stop: Stop
) -> solvers.Solution:
    """Solve into x, with the diagonal preconditioner `m`."""
    a = Positive(matrix, m is not None)
    try:
        solution: solvers.Solution = solvers.cg(a, x, b, preconditioner=m, **stop.keywords)
    except canopy.ConvergenceError:
        if a.last_curvature == 0:  # which is no fault once the residual has vanished
            a.refuse()
        raise
    return solution
