"""Lattices, and the order in which most files list their sites: x fastest, then y, z and t."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Lattice = tuple[int, int, int, int]
Indices = NDArray[np.intp]
Coordinates = tuple[Indices, ...]

# Few enough sites that their links stay in the cache.
SLAB_SITES = 1024


def spelled(lattice: Lattice) -> str:
    return "x".join(map(str, lattice))


def batches(share: range) -> Iterator[Indices]:
    """These site numbers, a slab at a time."""
    return (np.arange(start, min(start + SLAB_SITES, share.stop)) for start in share[::SLAB_SITES])


def slabs(lattice: Lattice, share: range) -> Iterator[Coordinates]:
    """The sites that have these numbers in a file, a slab at a time."""
    return (np.unravel_index(numbers, lattice, order="F") for numbers in batches(share))


def numbered(lattice: Lattice, sites: Coordinates) -> Indices:
    return np.asarray(np.ravel_multi_index(sites, lattice, order="F"))


def x_fastest(lattice: Lattice, sites: Coordinates) -> Indices:
    """For each site, the places of its x, y, z and t links among the links of a file."""
    return 4 * numbered(lattice, sites)[:, None] + np.arange(4)


def step(lattice: Lattice, sites: Coordinates, mu: int) -> Coordinates:
    """The periodic neighbours of `sites` in the direction +mu."""
    return (*sites[:mu], (sites[mu] + 1) % lattice[mu], *sites[mu + 1 :])
