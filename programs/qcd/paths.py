"""Products of links along paths, for use inside tasks.

A path is a list of straight steps. With `x, y, z, t = site.grid.axes`, a plaquette is
`[x, y, -x, -y]`, and a 2 × 3 rectangle is `[2 * x, 3 * t, -2 * x, -3 * t]`.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import canopy
from programs.qcd.su3 import Matrix, dagger, traceless_antihermitian

Path = Sequence[tuple[int, ...]]


async def product(site: canopy.Site, links: canopy.Field, path: Path, start: Path = ()) -> Matrix:
    """Of the links along a path, the first on the left. It begins where the path `start` ends.

    A step back along μ from x gives Uμ†(x − μ). A path that takes no step gives 1.
    """
    skipped = list(_hops(site.grid, start))
    hops = list(_hops(site.grid, start, path))[len(skipped) :]
    if not hops:
        return np.eye(links.shape[-1], dtype=links.dtype)
    found = await site.gather([links[mu] for mu, _, _ in hops], [place for _, place, _ in hops])
    factors = [u if ahead else dagger(u) for u, (_, _, ahead) in zip(found, hops, strict=True)]
    return functools.reduce(np.matmul, factors)


async def staples(site: canopy.Site, links: canopy.Field, mu: int, spatial: bool = False) -> Any:
    """The sum A for which the link's part of the Wilson action is −(β/3) Re Tr U A.

    Each staple leads from x + μ back to x. With `spatial`, none goes along the last axis.
    """
    _check_directions(site.grid, mu)
    along, total = site.grid.axes[mu], 0
    for nu, across in enumerate(site.grid.axes[: -1 if spatial else None]):
        if nu != mu:
            sides = [links[nu], links[mu], links[nu]]
            far, top, near = await site.gather(sides, [along, across, None])
            total += far @ dagger(near @ top)
            far, bottom, near = await site.gather(sides, [along - across, -across, -across])
            total += dagger(bottom @ far) @ near
    return total


async def clover_leaf(site: canopy.Site, links: canopy.Field, mu: int, nu: int) -> Any:
    """The sum of the four plaquettes of a plane that begin and end at the site.

    All turn as the first does, which is Uμ(x) Uν(x + μ) Uμ†(x + ν) Uν†(x).
    """
    _check_directions(site.grid, mu, nu)
    if mu == nu:
        raise canopy.CanopyError(f"A plane has two different directions, but both are {mu}.")
    x, y = site.grid.axes[mu], site.grid.axes[nu]
    corners = (x, y), (y, -x), (-x, -y), (-y, x)
    return sum([await product(site, links, [a, b, -a, -b]) for a, b in corners])


async def field_strength(site: canopy.Site, links: canopy.Field, mu: int, nu: int) -> Matrix:
    """Fμν: the traceless anti-Hermitian part of the mean of the clover's four plaquettes."""
    return traceless_antihermitian(await clover_leaf(site, links, mu, nu)) * 0.25


def _check_directions(grid: canopy.Grid, *directions: int) -> None:
    for mu in directions:
        if mu not in range(grid.ndim):
            raise canopy.CanopyError(f"A direction is from 0 to {grid.ndim - 1}, not {mu!r}.")


def _hops(grid: canopy.Grid, *paths: Path) -> Iterator[tuple[int, Any, bool]]:
    """Each link's direction, the offset of its site, and whether the path goes along it."""
    here = 0 * grid.axes[0]
    for path in paths:
        if not (isinstance(path, tuple | list) and all(_is_straight(x, grid.ndim) for x in path)):
            raise canopy.CanopyError(
                f"A path is a list of steps, each along one of the {grid.ndim} axes, "
                f"and {path!r} is not.\n"
                "With x, y = site.grid.axes[:2], write one as [2 * x, y, -x]."
            )
        for mu, length in (pair for step in path for pair in enumerate(step)):
            for _ in range(abs(length)):
                there = here + grid.axes[mu] if length > 0 else here - grid.axes[mu]
                yield mu, here if length > 0 else there, length > 0
                here = there


def _is_straight(step: Any, ndim: int) -> bool:
    if not isinstance(step, tuple | list) or len(step) != ndim:
        return False
    return all(isinstance(n, int | np.integer) for n in step) and sum(n != 0 for n in step) <= 1
