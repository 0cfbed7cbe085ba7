"""An image from its edges, by Jacobi iteration (Khoriaty, Kernel Performance on QCDOC, 3.3).

    edge = the sum of the image's four neighbours − 4 × image
    new  = (the sum of old's four neighbours − edge) / 4,  until Δ² = mean (new − old)² is small

Axis 0 runs across the picture and axis 1 down it, so sizes and node layouts are width × height.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

import canopy
from programs.common import checks, ranks, stopping
from programs.formats import images

MACHINE = "qcdoc"
SIDES = {"size": 2}

DEFAULT_SIZE = 128
DEFAULT_TOLERANCE = 0.03
LARGEST_OUTSIDE = 1e15  # so that no sum of squares overflows


async def update(site: canopy.Site, image: canopy.Field, edge: canopy.Field) -> Any:
    around = await site.gather(image, site.grid.neighbors)
    old, new = await site.read(image), 0.25 * (around.sum() - await site.read(edge))
    site.write(image, new)
    return (new - old) ** 2


async def detect_edge(site: canopy.Site, edge: canopy.Field, image: canopy.Field) -> None:
    around = await site.gather(image, site.grid.neighbors)
    site.write(edge, around.sum() - 4 * await site.read(image))


async def speckle(site: canopy.Site, image: canopy.Field) -> None:
    site.write(image, np.floor(256 * site.random()))


def iterate(
    job: canopy.Job, image: canopy.Field, edge: canopy.Field, stop: stopping.Stop
) -> tuple[int, float | None]:
    """The number of iterations and the last Δ."""
    (tolerance, limit), pixels = stop, math.prod(image.grid.shape)
    with canopy.progress("Jacobi") as advance:
        if tolerance is None:  # no iteration waits for a Δ, so many can share a pass through memory
            with job.wavefront():
                for iteration in range(1, limit + 1):
                    change = job.sweep(update, image, edge)
                    advance(iteration / limit)
            return limit, (change.value / pixels) ** 0.5 if limit else None
        for iteration in range(1, limit + 1):
            delta = (job.sweep(update, image, edge) / pixels) ** 0.5
            if delta <= tolerance:
                return iteration, delta
            advance(1 / (1 + math.log(delta / tolerance)))
    raise canopy.ConvergenceError(
        f"Jacobi did not converge: Δ is {delta:.3g} after {limit:,} iterations, and the "
        f"tolerance is {tolerance:g}. Raise --max-iterations or --tolerance."
    )


def main(
    job: canopy.Job,
    *,
    edges: Path | None = None,
    image: Path | None = None,
    size: int | tuple[int, ...] | None = None,
    outside: float = 255.0,
    tolerance: float | None = None,
    iterations: int | None = None,
    max_iterations: int = 1_000_000,
    out: Path | None = None,
) -> dict[str, Any]:
    """Rebuild an image from its edges.

    Args:
        edges: An edge file: EPCC's PGM or .dat.
        image: A PGM, PNG or JPEG picture, whose edges are taken first.
        size: The side, or width x height, of a picture of seeded noise; 128 if no file is given.
        outside: The grey level beyond the picture's border, and of the first guess.
        tolerance: Stop when Δ, the root mean square change of a pixel, is down to this; 0.03.
        iterations: Take exactly this many iterations, with no test of convergence.
        max_iterations: Give up after this many.
        out: Write the image to this .pgm or .png file.
    """
    checks.positive(max_iterations=max_iterations)
    stop = stopping.from_options(
        job, tolerance, iterations, max_iterations, DEFAULT_TOLERANCE, relative=False
    )
    if sum(source is not None for source in (edges, image, size)) > 1:
        raise canopy.CanopyError("Give only one of an edge file, an image and a size.")
    if not abs(outside) <= LARGEST_OUTSIDE:
        raise canopy.CanopyError(f"outside must be a grey level, such as 255 or 0, not {outside}.")
    checks.inputs(job, edges=edges, image=image)
    checks.outputs(job, out=out)
    if out is not None:
        images.check_name(out)

    picture, edge = _picture_and_edges(job, edges, image, size, outside)
    picture.assign(outside)

    job.reset_report()
    count, delta = iterate(job, picture, edge, stop)
    if out is not None:
        _write(job, out, picture)
    mean = ranks.total(job, picture) / math.prod(picture.grid.shape)
    return {"size": list(edge.grid.shape), "iterations": count, "delta": delta, "mean": mean}


def _picture_and_edges(
    job: canopy.Job,
    edges: Path | None,
    image: Path | None,
    size: int | tuple[int, ...] | None,
    outside: float,
) -> tuple[canopy.Field, canopy.Field]:
    if edges is not None:
        edge = _field_of(job, images.read_edges(edges), outside)
        return edge.grid.field(outside=outside), edge
    if image is not None:
        picture = _field_of(job, images.read_image(image), outside)
    else:
        picture = job.grid(_shape(size), "open").field(outside=outside)
    edge = picture.grid.field()  # before any sweep, so that too large a size is refused at once
    if image is None:
        job.sweep(speckle, picture)
    job.sweep(detect_edge, edge, picture)
    return picture, edge


def _write(job: canopy.Job, out: Path, picture: canopy.Field) -> None:
    levels = picture.to_numpy().T  # a PNG cannot be written in parts
    if clipped := ranks.once(job, lambda: images.write_image(out, levels)):
        ranks.notice(job, f"{clipped:,} pixels lay outside 0 to 255, and are clipped in {out}.")


def _field_of(job: canopy.Job, rows: Any, outside: float) -> canopy.Field:
    return job.grid(rows.T.shape, "open").from_numpy(rows.T, outside)


def _shape(size: int | tuple[int, ...] | None) -> tuple[int, ...]:
    extents = tuple(np.atleast_1d(DEFAULT_SIZE if size is None else size).tolist())
    if len(extents) not in (1, 2) or min(extents) < 1:
        raise canopy.CanopyError(f"The size is a positive side, or width x height, not {size}.")
    return extents[0], extents[-1]
