"""Solves that each rank makes, and checks against NumPy. One of three ranks has no unknowns."""

import numpy as np
import pytest

import canopy
from tests.canopy.solvers.systems import chain, chain_matrix, distance, noise, solver

if __name__ == "__main__":
    job, values, inner = canopy.Job(machine="ideal", engine="actors"), noise(6), np.arange(6) < 4
    grid = job.grid(6)
    for method, drift, scale in ("cg", 0, 1e-200), ("normal", 0.3, 1), ("bicgstab", 0.3, 1):
        x, b = grid.field(), grid.from_numpy(scale * values)
        solve = solver(method, chain(job, drift=drift), chain(job, drift=-drift))
        solution = solve(x, b, over=grid.subset(inner))
        expected = np.linalg.solve(chain_matrix(6, drift=drift)[:4, :4], values[:4])
        assert distance(x.to_numpy()[:4] / scale, expected) < 1e-9
        assert canopy.collectives.gather_objects(job, solution) == [solution] * 3
    with pytest.raises(canopy.CanopyError, match="did not write to out"):
        canopy.solvers.cg(lambda out, x: 2 * x, x, b)
