"""One grid of a V-cycle, and the smoothing on it."""

import canopy
from programs.multigrid.operators import jacobi, jacobi_from_zero, residual


class Level:
    """One grid's problem Δu = f with its residual r, smoothed by damped Jacobi."""

    def __init__(self, job: canopy.Job, grid: canopy.Grid) -> None:
        self.job, self.grid, self.h = job, grid, 1 / grid.shape[0]
        self.u, self.f, self.r = grid.field(), grid.field(), grid.field()

    def presmooth(self) -> None:
        """Two sweeps from u = 0, and the residual that they leave."""
        self.job.sweep(jacobi_from_zero, self.u, self.f, self.h)
        self.job.sweep(jacobi, self.u, self.f, self.h)
        self.job.sweep(residual, self.r, self.u, self.f, self.h)

    def postsmooth(self) -> None:
        self.job.sweep(jacobi, self.u, self.f, self.h)
        self.job.sweep(jacobi, self.u, self.f, self.h)

    def solve_roughly(self) -> None:
        """On the coarsest grid. n²/2 sweeps cut the slowest mode of n³ points about tenfold."""
        self.job.sweep(jacobi_from_zero, self.u, self.f, self.h)
        for _ in range(1, max(4, self.grid.shape[0] ** 2 // 2)):
            self.job.sweep(jacobi, self.u, self.f, self.h)
