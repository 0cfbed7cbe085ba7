"""For a jittered kernel: eigenvectors and singular vectors that are as right as any others.

The matrix is taken to a random basis, and its vectors are taken back. Their phases, and their
directions within a degenerate space, are then random; what does not depend on those stays.
"""

import numpy as np

from canopy.backends.llvm.routines import jacobi
from canopy.backends.llvm.routines.matrices import Matrix
from canopy.backends.llvm.routines.products import product


def eigh(rng: np.random.Generator, a: Matrix, values: Matrix, vectors: Matrix) -> None:
    basis, found = _random_unitary(rng, vectors), vectors.scratch()
    jacobi.eigh(_between(basis, a, basis), values, found)
    product(basis, found, vectors)


def svd(rng: np.random.Generator, a: Matrix, values: Matrix, left: Matrix, right: Matrix) -> None:
    bases = _random_unitary(rng, left), _random_unitary(rng, right)
    found = left.scratch(), right.scratch()
    jacobi.svd(_between(bases[0], a, bases[1]), values, *found)
    for factors in zip(bases, found, (left, right), strict=True):
        product(*factors)


def _between(left: Matrix, a: Matrix, right: Matrix) -> Matrix:
    product(a, right, half := a.scratch())
    product(left.adjoint(), half, whole := a.scratch())
    return whole


def _random_unitary(rng: np.random.Generator, like: Matrix) -> Matrix:
    noise = rng.normal(size=(like.rows, like.rows, like.layout.parts))
    left, _, right = np.linalg.svd(noise @ np.array([1, 1j][: like.layout.parts]))
    matrix = like.scratch()
    for (i, j), z in np.ndenumerate(left @ right):
        parts = [like.code.constant(x, like.dtype) for x in (z.real, z.imag)]
        matrix[i, j] = like.constant(0).like(*parts[: like.layout.parts])
    return matrix
