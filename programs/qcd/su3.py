"""SU(3) matrices and their algebra, for use inside tasks. Each function keeps its precision."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import canopy

Matrix = NDArray[Any]

ROOT_THIRD = math.sqrt(1 / 3)


def dagger(u: Matrix) -> Matrix:
    return u.conj().mT


def traceless_antihermitian(m: Matrix) -> Matrix:
    """The part of a matrix that lies in the algebra: (M − M†)/2, less its trace."""
    part: Matrix = (m - dagger(m)) * 0.5
    part -= np.trace(part) * (1 / len(m)) * np.eye(len(m), dtype=m.dtype)
    return part


def algebra(c: NDArray[Any]) -> Matrix:
    """Σ cₐ Tₐ for eight real numbers. Tₐ is i/2 times Gell-Mann's λₐ, so Tr Tₐ Tᵦ = −δₐᵦ/2."""
    c = c * 0.5
    p, q, r, eighth = c[0] - 1j * c[1], c[3] - 1j * c[4], c[5] - 1j * c[6], c[7] * ROOT_THIRD
    rows = [eighth + c[2], p, q], [p.conj(), eighth - c[2], r], [q.conj(), r.conj(), -2 * eighth]
    x: Matrix = 1j * np.array(rows)
    return x


def components(m: Matrix) -> NDArray[Any]:
    """The eight cₐ = −2 Re Tr Tₐ M, whose `algebra` is M's traceless anti-Hermitian part."""
    p, q, r = (m[i, j] - m[j, i].conj() for i, j in ((0, 1), (0, 2), (1, 2)))
    a, b, c = np.diagonal(m).imag
    eighth = (a + b - 2 * c) * ROOT_THIRD
    return np.array([p.imag, p.real, a - b, q.imag, q.real, r.imag, r.real, eighth])


def exp(x: Matrix) -> Matrix:
    """The exponential of a traceless anti-Hermitian matrix, in closed form and with no branch.

    Q = −iX has the eigenvalues 2u and −u ± w, of which the first is the largest in size. If P
    projects on that one's eigenvector, then

        exp(iQ) = exp(−iu) [cos w + i (sin w / w) (Q + u) + g P],
        g = exp(3iu) − cos w − 3iu sin w / w.
    """
    one, q = np.eye(3, dtype=x.dtype), -1j * x
    tiny = np.finfo(x.dtype).eps ** 2  # keeps u and w off 0, by less than the result can show
    square = q @ q
    c1 = np.trace(square).real / 2 + tiny
    u = _largest_root(c1, np.vdot(q, square).real / 3) / 2
    p = (square + 2 * u * q + (4 * u * u - c1) * one) * (1 / (12 * u * u - c1))
    shifted = q + u * one
    rest = shifted - 3 * u * p  # w² is also c₁ − 3u², but that cancels where w is small
    w = np.sqrt(np.vdot(rest, rest).real / 2 + tiny)
    # From half angles, so that g loses no digits when X is small.
    half_u, half_w = np.cos(u / 2) + 1j * np.sin(u / 2), np.cos(w / 2) + 1j * np.sin(w / 2)
    turn, cube = (half_u * half_u).conj(), half_u * half_u * half_u
    cosine, sinc = 1 - 2 * half_w.imag**2, 2 * half_w.real * half_w.imag / w
    g = 2 * (half_w.imag**2 - cube.imag**2) + 1j * (2 * cube.real * cube.imag - 3 * u * sinc)
    result: Matrix = turn * cosine * one + turn * 1j * sinc * shifted + turn * g * p
    return result


def _largest_root(c1: Any, c0: Any) -> Any:
    """In size, of λ³ = c₁λ + c₀. It is never a double root, so Newton's method is quick."""
    root = np.sqrt(c1) + 0.42 * abs(c0) / c1  # within 0.5%
    for _ in range(3):
        root -= ((root * root - c1) * root - abs(c0)) / (3 * root * root - c1)
    return np.where(c0 < 0, -root, root)


def project(m: Matrix) -> Matrix:
    """The unitary factor of M's polar form, over the cube root of its determinant nearest to 1.

    Unlike `reunitarize`, it turns g M h into g project(M) h for g and h in SU(3), if M is regular.
    """
    left, _, right = np.linalg.svd(m)
    unitary = left @ right
    special: Matrix = unitary * np.exp(-1j / 3 * np.angle(np.linalg.det(unitary)))
    return special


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


def gaussian(site: canopy.Site, dtype: DTypeLike = complex) -> Matrix:
    """An element X of the algebra, of this complex type, drawn with the weight exp(Tr X²)."""
    return algebra(site.normal(8, np.finfo(dtype).dtype))
