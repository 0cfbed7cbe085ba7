"""Tells whether links are SU(3) matrices, and completes those stored as two rows."""

import numpy as np
from numpy.typing import NDArray

from programs.formats.errors import Refusal
from programs.formats.gauge.sites import Coordinates, Lattice

Links = NDArray[np.complex128]

# Many 64-bit files were made in single precision, so one bound serves both.
TOLERANCE = 1e-4


def third_row(first: Links, second: Links) -> Links:
    """The conjugate cross product of two rows, whose components lie along the first axis."""
    pairs = ((1, 2), (2, 0), (0, 1))
    return np.stack([first[i] * second[j] - first[j] * second[i] for i, j in pairs]).conj()


def has_orthonormal_rows(matrices: Links) -> bool:
    with np.errstate(all="ignore"):
        overlaps = matrices @ matrices.conj().swapaxes(-1, -2)
        return bool((abs(overlaps - np.eye(matrices.shape[-2])) <= TOLERANCE).all())


def require_su3(links: Links, sites: Coordinates, lattice: Lattice) -> None:
    """Refuse `links`, of shape (sites, 4, 3, 3), unless each is SU(3) or an open boundary."""
    distances = _distances_from_su3(links.reshape(-1, 3, 3)).reshape(-1, 4)
    faulty = ~(distances <= TOLERANCE)
    if not faulty.any():
        return
    # Open boundaries in time are stored as zero links out of the last time slice.
    faulty[:, 3] &= (sites[3] != lattice[3] - 1) | (links[:, 3] != 0).any(axis=(1, 2))
    if faulty.any():
        site, mu = np.argwhere(faulty)[0]
        where = tuple(int(axis[site]) for axis in sites)
        distance = distances[site, mu]
        fault = f"is off by {distance:.2g}" if distance < np.inf else "holds NaN or huge values"
        raise Refusal(f"the links are not SU(3). The {'xyzt'[mu]} link at site {where} {fault}.")


def _distances_from_su3(links: Links) -> NDArray[np.float64]:
    # NumPy is several times faster on long runs of one component than on stacks of 3×3 matrices.
    first, second, third = np.ascontiguousarray(links.transpose(1, 2, 0))
    with np.errstate(all="ignore"):
        first_conjugate = first.conj()
        errors = [
            (first * first_conjugate).sum(axis=0) - 1,
            (second * second.conj()).sum(axis=0) - 1,
            (second * first_conjugate).sum(axis=0),
            *(third - third_row(first, second)),
        ]
        distances: NDArray[np.float64] = np.abs(errors).max(axis=0)
    return distances
