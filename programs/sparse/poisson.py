"""The matrix of −∇² on a box of points, in C order, with zero beyond its faces."""

import math

import numpy as np
from scipy import sparse

import canopy
from programs.sparse.matrix import check_memory

MAX_AXES = 6


def matrix(size: tuple[int, ...]) -> sparse.csr_array:
    if not 1 <= len(size) <= MAX_AXES or min(size) < 1:
        raise canopy.CanopyError(f"The size needs 1 to {MAX_AXES} positive extents, not {size}.")
    rows = math.prod(size)
    check_memory(rows, rows + sum(2 * (rows - rows // n) for n in size), "Use a smaller --size.")
    total = sparse.csr_array((1, 1))
    for n in size:
        stencil = np.repeat([[-1.0], [2.0], [-1.0]], n, axis=1)
        line = sparse.dia_array((stencil, [-1, 0, 1]), (n, n))
        total = sparse.csr_array(sparse.kronsum(line, total, format="csr"))
    return total
