"""Conjugate gradients for a sparse, symmetric, positive definite matrix."""

import math
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import canopy
from programs.common import checks, stopping
from programs.formats import matrix_market, vector_files
from programs.sparse import definiteness, poisson
from programs.sparse.conjugate_gradient import solve
from programs.sparse.csr import CsrMatrix
from programs.sparse.matrix import MAX_BLOCK, Matrix, check_memory
from programs.sparse.partitions import Partition

DEFAULT_SIZE = (24, 24, 24)
DEFAULT_TOLERANCE = 1e-8
DEFAULT_MAX_ITERATIONS = 1000  # or 10 for each row, if that is more
DEFAULT_BLOCK = 3


def main(
    job: canopy.Job,
    *,
    matrix: Path | None = None,
    size: tuple[int, ...] | None = None,
    rhs: Path | None = None,
    preconditioner: Literal["jacobi", "none"] = "jacobi",
    tolerance: float | None = None,
    iterations: int | None = None,
    max_iterations: int | None = None,
    storage: Literal["ellpack-r", "blocked", "csr"] = "ellpack-r",
    block: int | None = None,
    order: Literal["natural", "rcm"] = "natural",
    partition: Partition = "block",
    out: Path | None = None,
) -> dict[str, Any]:
    """Solve Ax = b for a sparse, symmetric, positive definite A, one row a site.

    Args:
        matrix: A Matrix Market file, which may be compressed with gzip or bzip2.
        size: The extents of a Poisson problem; 24x24x24 if no matrix is given.
        rhs: A Matrix Market, .npy or text file that holds b. By default b is A times all ones.
        preconditioner: Jacobi divides by the diagonal.
        tolerance: The relative residual to reach; 1e-8 by default.
        iterations: Take exactly this many iterations, with no test of convergence.
        max_iterations: Give up after this many; by default 10 for each row, and at least 1,000.
        storage: On each site a padded row, a row of dense blocks, or a plain CSR row.
        block: The side of a block in blocked storage; 3 by default.
        order: Keep the rows in their order, or narrow the band by reverse Cuthill-McKee.
        partition: Give each node a run of rows, deal the rows out in turn, or ask METIS.
        out: Write x to this .npy file, in the matrix's own order.
    """
    checks.no_prediction(job)
    stop = _stop(job, tolerance, iterations, max_iterations)
    side = _block_side(storage, block)
    if matrix is not None and size is not None:
        raise canopy.CanopyError("Give a matrix file or a size, not both.")
    checks.inputs(job, matrix=matrix, rhs=rhs)
    checks.outputs(job, out=out)
    if matrix is None:
        a, is_proved = poisson.matrix(DEFAULT_SIZE if size is None else size), True
    else:
        entries = matrix_market.read(matrix)
        check_memory(min(entries.shape[0], entries.nnz), entries.nnz)  # a row has a diagonal entry
        is_proved, a = definiteness.check(entries), entries.tocsr()
    n = a.shape[0]
    b = a @ np.ones(n) if rhs is None else vector_files.read(rhs, n)
    if iterations is None and max_iterations is None:
        stop = stopping.Stop(stop.tolerance, max(stop.iterations, 10 * n))

    reorder = order == "rcm"
    stored = (
        CsrMatrix(job, a, reorder=reorder, partition=partition)
        if storage == "csr"
        else Matrix(job, a, side, reorder, partition)
    )
    dtype, unit = np.result_type(a.dtype, b.dtype), _unit(b)
    x, source = stored.vector(dtype), stored.from_numpy(b.astype(dtype) / unit)
    m = stored.from_numpy(1 / a.diagonal().real) if preconditioner == "jacobi" else None
    job.reset_report()
    count, residual = solve(stored, x, source, m, stop)
    if out is not None:
        own = ((rows, unit * values) for rows, values in stored.local_rows(x))
        canopy.write_npy(out, job, (n,), x.dtype, own)
    return {
        "rows": n,
        "entries": a.nnz,
        "bandwidth": stored.bandwidth,
        "width": stored.width,
        "tails": stored.tails,
        "definite": "proved" if is_proved else "not disproved",
        "iterations": count,
        "residual": residual,
    }


def _unit(b: NDArray[Any]) -> float:
    """A power of two near b's largest entry. Dividing by it is exact, and keeps |b|² in range."""
    largest = float(abs(b).max())
    if not math.isfinite(largest):
        raise canopy.CanopyError("The right-hand side overflows. Scale the matrix.")
    return math.ldexp(0.5, math.frexp(largest)[1])


def _stop(
    job: canopy.Job, tolerance: float | None, iterations: int | None, most: int | None
) -> stopping.Stop:
    if iterations is not None and (tolerance is not None or most is not None):
        raise canopy.CanopyError(
            "Give an exact number of iterations, or a tolerance and a limit; not both."
        )
    most = DEFAULT_MAX_ITERATIONS if most is None else most
    return stopping.from_options(job, tolerance, iterations, most, DEFAULT_TOLERANCE)


def _block_side(storage: str, block: int | None) -> int:
    if block is None:
        return DEFAULT_BLOCK if storage == "blocked" else 1
    if storage == "csr":
        raise canopy.CanopyError("CSR has no blocks. Leave out --block, or use --storage blocked.")
    if storage != "blocked":
        raise canopy.CanopyError("ELLPACK-R has no blocks. Add --storage blocked.")
    if not 1 <= block <= MAX_BLOCK:
        raise canopy.CanopyError(f"The side of a block is from 1 to {MAX_BLOCK}, not {block}.")
    return block
