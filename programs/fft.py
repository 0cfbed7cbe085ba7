"""The discrete Fourier transform with NumPy's convention: F(k) = Σ f(x) exp(−2πi k·x/L).

Each axis takes log₂ L radix-2 butterflies, by decimation in frequency. That leaves the result in
bit-reversed order, which one last sweep undoes.

The butterfly method leaves the field where it is, and reads each partner from its owner. The
transpose method (Khoriaty, Kernel Performance on QCDOC, 3.4) deals out whole rows and then whole
columns, so that every partner is local.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

import canopy
from canopy import collectives
from programs.common import checks, ranks
from programs.formats import npy_files

MACHINE = "acpmaps"

DEFAULT_SIZE = {"butterfly": (32, 32, 32), "transpose": (1024, 1024)}
POINT_BYTES = {"butterfly": 56, "transpose": 100}  # of the host's memory, at the peak


async def butterfly(
    site: canopy.Site, f: canopy.Field, partner: Any, axis: int, span: int, roots: Any
) -> None:
    own, other = await site.read(f), await site.read(f, partner)
    x = site.coords[axis]
    twiddle = roots[(x & (span - 1)) * (len(roots) // span)]
    site.write(f, (other - own) * twiddle if x & span else own + other)


async def reorder(site: canopy.Site, f: canopy.Field, source: Any) -> None:
    site.write(f, await site.read(f, source))


async def noise(site: canopy.Site, f: canopy.Field) -> None:
    site.write(f, site.normal() + 1j * site.normal())


async def power(site: canopy.Site, f: canopy.Field) -> Any:
    return abs(await site.read(f)) ** 2


def transform(job: canopy.Job, f: canopy.Field, axes: Sequence[int] | None = None) -> None:
    """Transform `f` in place along `axes`, by default all of them."""
    grid = f.grid
    axes = range(grid.ndim) if axes is None else axes
    for axis in axes:
        extent = grid.shape[axis]
        roots = np.exp(-2j * np.pi * np.arange(extent // 2) / extent)
        for level in reversed(range(extent.bit_length() - 1)):
            partner = grid.map(grid, _flipping(axis, 1 << level))
            job.sweep(butterfly, f, partner, axis, 1 << level, roots)
    job.sweep(reorder, f, grid.map(grid, _reversing(axes, grid.shape)))


def rows_and_columns(job: canopy.Job, shape: tuple[int, ...]) -> tuple[canopy.Field, ...]:
    """Two matrices: one dealt out by whole rows, and one by whole columns."""
    layouts = (job.nodes, 1), (1, job.nodes)
    return tuple(job.grid(shape, nodes=nodes).field(dtype=complex) for nodes in layouts)


def transform_by_transpose(
    job: canopy.Job,
    f: canopy.Field,
    dealt: tuple[canopy.Field, ...],
    alltoall: collectives.Algorithm = "auto",
    scatter: collectives.Algorithm = "auto",
) -> None:
    """Transform `f`, a matrix on one node, in place. `dealt` is from `rows_and_columns`."""
    rows, columns = dealt
    with job.phase("scatter"):
        collectives.scatter(job, f, rows, algorithm=scatter)
    with job.phase("rows"):
        transform(job, rows, axes=[1])
    with job.phase("transpose"):
        collectives.all_to_all(job, rows, columns, algorithm=alltoall)
    with job.phase("columns"):
        transform(job, columns, axes=[0])
    with job.phase("gather"):
        collectives.gather(job, columns, f, algorithm=scatter)


def _flipping(axis: int, bit: int) -> Callable[..., Any]:
    return lambda *coords: tuple(x ^ bit if mu == axis else x for mu, x in enumerate(coords))


def _reversing(axes: Sequence[int], shape: tuple[int, ...]) -> Callable[..., Any]:
    orders = {mu: _bit_reversed(shape[mu]) for mu in axes}
    return lambda *coords: tuple(orders[mu][x] if mu in axes else x for mu, x in enumerate(coords))


def _bit_reversed(extent: int) -> Any:
    """The numbers below `extent`, each with its bits in reverse order."""
    return np.arange(extent).reshape((2,) * (extent.bit_length() - 1)).T.ravel()


def main(
    job: canopy.Job,
    *,
    method: Literal["butterfly", "transpose"] = "butterfly",
    size: tuple[int, ...] | None = None,
    input: Path | None = None,
    out: Path | None = None,
    alltoall: collectives.Algorithm | None = None,
    scatter: collectives.Algorithm | None = None,
) -> dict[str, Any]:
    """Fourier-transform a field of one to three dimensions, one point a site.

    Args:
        method: Read partners from other nodes, or transpose a matrix so that they are local.
        size: The extents of a field of seeded noise, powers of two. If no input is given,
            32x32x32, or 1024x1024 for the transpose method.
        input: An .npy file to transform.
        out: Write the transform to this .npy file.
        alltoall: The algorithm of the transpose; auto by default.
        scatter: That of the transpose method's scatter and gather; auto by default.
    """
    if method != "transpose" and (alltoall or scatter):
        raise canopy.CanopyError("--alltoall and --scatter need --method transpose.")
    if size is not None and input is not None:
        raise canopy.CanopyError("Give a size or an input file, not both.")
    checks.outputs(job, out=out)
    data = None if input is None else npy_files.read(input)
    shape = (size or DEFAULT_SIZE[method]) if data is None else data.shape
    _check_shape(shape, method)
    checks.room_for_maps(job, math.prod(shape), POINT_BYTES[method])
    f = job.grid(shape, nodes=1 if method == "transpose" else None).field(dtype=complex)
    dealt = rows_and_columns(job, shape) if method == "transpose" else ()  # before any sweep
    if data is None:
        job.sweep(noise, f)
    else:
        f.assign(data)
    before = job.sweep(power, f)
    if not job.predict and not math.isfinite(before):
        raise canopy.CanopyError(
            f"{input} holds a NaN, an infinity, or numbers too large to square."
        )

    job.reset_report()
    timings = {}
    if method == "transpose":
        transform_by_transpose(job, f, dealt, alltoall or "auto", scatter or "auto")
        after = ranks.total(job, f, lambda x: abs(x) ** 2)  # a sweep would be a sixth phase
        phases = job.report().phases.items()
        timings["emulated_seconds"] = {name: phase.emulated_seconds for name, phase in phases}
    else:
        transform(job, f)
        after = job.sweep(power, f)
    if out is not None:
        npy_files.save_field(job, out, f)
    error = abs(after / math.prod(shape) - before) / (before + math.ulp(0))
    return {"size": list(shape), "parseval_error": error, **timings}


def _check_shape(shape: tuple[int, ...], method: str) -> None:
    dimensions, count = ((2,), "two") if method == "transpose" else ((1, 2, 3), "one to three")
    if len(shape) not in dimensions or any(n < 1 or n & (n - 1) for n in shape):
        raise canopy.CanopyError(
            f"The {method} FFT needs {count} extents that are powers of two, not {shape}."
        )
