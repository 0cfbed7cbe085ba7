"""Boundary conditions for quarks: one phase for each axis, with ψ(x + Lμ) = phase × ψ(x).

The phase multiplies the links that lead from the axis's last slice to its first. A 0 cuts them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import canopy

Phases = Sequence[complex] | NDArray[Any]

PERIODIC = (1, 1, 1, 1)
ANTIPERIODIC = (1, 1, 1, -1)
DIRICHLET = (1, 1, 1, 0)


async def phased(site: canopy.Site, links: canopy.Field, phases: Phases) -> Any:
    """The site's links, as a quark sees them."""
    last = np.array(site.coords) == np.array(site.grid.shape) - 1
    factors = np.where(last, np.array(phases, links.dtype), 1)
    return factors[:, None, None] * await site.read(links)


async def impose_phases(site: canopy.Site, links: canopy.Field, phases: Phases) -> None:
    site.write(links, await phased(site, links, phases))


def impose(job: canopy.Job, links: canopy.Field, phases: Phases) -> None:
    """Multiply the phases into the links, which then serve a hopping term and nothing else."""
    job.sweep(impose_phases, links, checked(phases, links))


def checked(phases: Phases, links: canopy.Field) -> NDArray[Any]:
    """The phases as an array in the links' precision, if both are fit for quarks."""
    is_field = isinstance(links, canopy.Field)
    if not is_field or (links.grid.ndim, links.shape, links.dtype.kind) != (4, (4, 3, 3), "c"):
        raise canopy.CanopyError(
            f"links must be a complex field of shape (4, 3, 3) on a 4-D grid, not {links!r}."
        )
    try:
        array = np.array(phases, complex)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.shape != (4,):
        raise canopy.CanopyError(
            f"phases has one number for each of the 4 axes, not {phases!r}.\n"
            "For quarks that are antiperiodic in time, give (1, 1, 1, -1)."
        )
    if not np.all((array == 0) | (abs(abs(array) - 1) < 1e-6)):
        raise canopy.CanopyError(
            f"Each phase is 0 or has modulus 1, but they are {phases!r}.\n"
            "For a twist by the angle theta, give np.exp(1j * theta)."
        )
    return array.astype(links.dtype)
