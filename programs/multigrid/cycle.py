"""The V-cycle."""

import itertools
from typing import Literal

import canopy
from programs.multigrid import halos, red_black
from programs.multigrid.between_grids import PROLONGATIONS, Restriction
from programs.multigrid.level import Level

Prolongation = Literal["trilinear", "constant"]
Smoother = Literal["jacobi", "red-black"]

LARGEST_COARSEST = 31  # the work on an odd grid, which cannot be halved, grows as its side⁵


def sides(size: int) -> list[int]:
    """Of the grids, from the finest to the first that cannot be halved."""
    return [size] if size % 2 else [size, *sides(size // 2)]


def check_size(size: int) -> None:
    if size < 2:
        raise canopy.CanopyError(f"The size must be at least 2, not {size}.")
    if sides(size)[-1] > LARGEST_COARSEST:
        below, above = (
            next(n for n in itertools.count(size, step) if sides(n)[-1] <= LARGEST_COARSEST)
            for step in (-1, 1)
        )
        raise canopy.CanopyError(
            f"A size of {size} halves only to {sides(size)[-1]}, but the coarsest grid may have "
            f"at most {LARGEST_COARSEST} points a side.\nUse {below} or {above}, or a power of two."
        )


class VCycle:
    """A hierarchy of levels. A call roughly solves Δu = f on the `finest`, from u = 0."""

    def __init__(
        self,
        job: canopy.Job,
        grid: canopy.Grid,
        prolongation: Prolongation = "trilinear",
        wide: bool = False,
        smoother: Smoother = "jacobi",
    ) -> None:
        self.job, self.keeps_mean = job, smoother == "jacobi"
        self.levels = (
            _jacobi_levels(job, grid, wide)
            if smoother == "jacobi"
            else _red_black_levels(job, grid)
        )
        self.finest = self.levels[0]
        pairs = list(itertools.pairwise(self.levels))
        self._restrict = [Restriction(*pair) for pair in pairs]
        self._correct = [PROLONGATIONS[prolongation](*pair) for pair in pairs]

    def __call__(self, depth: int = 0) -> None:
        level = self.levels[depth]
        with self.job.phase(f"level {depth}"):
            if level is self.levels[-1]:
                level.solve_roughly()
                return
            level.presmooth()
            self._restrict[depth]()
            self(depth + 1)
            self._correct[depth]()
            level.postsmooth()


def _jacobi_levels(job: canopy.Job, grid: canopy.Grid, wide: bool) -> list[Level]:
    *finer, coarsest = _grids(job, grid, sides(grid.shape[0]))
    levels = [(halos.WideLevel if wide and halos.suits(x) else Level)(job, x) for x in finer]
    return [*levels, Level(job, coarsest)]


def _red_black_levels(job: canopy.Job, grid: canopy.Grid) -> list[Level]:
    """An odd periodic grid has no colouring, and is left to Jacobi."""
    size = grid.shape[0]
    used = [n for n in sides(size) if n == size or 2 * n > red_black.COARSEST]
    return [
        (Level if x.shape[0] % 2 else red_black.RedBlackLevel)(job, x)
        for x in _grids(job, grid, used)
    ]


def _grids(job: canopy.Job, finest: canopy.Grid, used: list[int]) -> list[canopy.Grid]:
    return [finest, *(job.grid((n, n, n), nodes=finest.nodes) for n in used[1:])]
