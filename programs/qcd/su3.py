"""SU(3) matrices, for use inside tasks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import canopy

Matrix = NDArray[Any]


def dagger(u: Matrix) -> Matrix:
    return u.conj().mT


def traceless_antihermitian(m: Matrix) -> Matrix:
    """The part of a matrix that lies in the algebra: (M − M†)/2, less its trace."""
    part: Matrix = (m - dagger(m)) * 0.5
    return part - np.trace(part) * (1 / len(m)) * np.eye(len(m), dtype=m.dtype)


def reunitarize(u: Matrix) -> Matrix:
    """Make the first two rows orthonormal, and complete them to determinant 1."""
    first = u[0] * (1 / np.linalg.norm(u[0]))
    second = u[1] - np.vdot(first, u[1]) * first
    return completed([first, second * (1 / np.linalg.norm(second))])


def completed(rows: Any) -> Matrix:
    """The matrix that has these first two rows."""
    return np.stack([*rows, np.cross(*rows).conj()])


def haar(site: canopy.Site) -> Matrix:
    """A matrix drawn uniformly from the group."""
    return reunitarize(site.normal((2, 3)) + 1j * site.normal((2, 3)))
