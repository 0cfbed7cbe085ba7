"""Gauge fields: where they come from, and their simplest observables.

A gauge field holds `U[mu]` at each site of a 4-D grid, with the axes x, y, z, t.
"""

import functools
import itertools
import math
from pathlib import Path
from typing import Any, Literal

import numpy as np

import canopy
from programs.gauge_files import GaugeFile, open_gauge, write_gauge
from programs.qcd import su3

Precision = Literal["double", "single"]
Format = Literal["nersc", "ildg"]

DEFAULT_LATTICE = (8, 8, 8, 8)
DTYPES = {"double": np.complex128, "single": np.complex64}
PLANES = tuple(itertools.combinations(range(4), 2))


async def randomize(site: canopy.Site, link: canopy.Field) -> None:
    site.write(link, su3.haar(site))


async def set_to_one(site: canopy.Site, link: canopy.Field) -> None:
    site.write(link, np.eye(3))


async def plaquettes(site: canopy.Site, links: canopy.Field) -> Any:
    axes, u, total = site.grid.axes, await site.read(links), 0.0
    for mu, nu in PLANES:
        across, back = await site.gather([links[nu], links[mu]], [axes[mu], axes[nu]])
        total += np.vdot(u[nu] @ back, u[mu] @ across).real
    return total


async def traces(site: canopy.Site, links: canopy.Field) -> Any:
    return np.einsum("mii->", await site.read(links)).real


async def polyakov_line(site: canopy.Site, time_links: canopy.Field) -> Any:
    """Tr/3 of the product of the links once around the time axis."""
    steps = [t * site.grid.axes[3] for t in range(site.grid.shape[3])]
    return np.trace(functools.reduce(np.matmul, await site.gather(time_links, steps))) / 3


async def gauge_transform(site: canopy.Site, links: canopy.Field, g: canopy.Field) -> None:
    """Uμ(x) becomes g(x) Uμ(x) g†(x + μ)."""
    ahead = await site.gather(g, site.grid.axes)
    site.write(links, await site.read(g) @ await site.read(links) @ su3.dagger(ahead))


async def reunitarize(site: canopy.Site, links: canopy.Field) -> None:
    site.write(links, np.stack([su3.reunitarize(u) for u in await site.read(links)]))


def plaquette(job: canopy.Job, links: canopy.Field) -> float:
    """The mean of Re Tr U(x, mu, nu) / 3."""
    total: float = job.sweep(plaquettes, links)
    return total / (3 * len(PLANES) * math.prod(links.grid.shape))


def link_trace(job: canopy.Job, links: canopy.Field) -> float:
    """The mean of Re Tr U(x, mu) / 3."""
    total: float = job.sweep(traces, links)
    return total / (3 * 4 * math.prod(links.grid.shape))


def blank(job: canopy.Job, lattice: tuple[int, ...], precision: Precision) -> canopy.Field:
    if len(lattice) != 4:
        raise canopy.CanopyError(f"A lattice has four extents, such as 8x8x8x16, not {lattice}.")
    return job.grid(lattice).field((4, 3, 3), _dtype(precision))


def cold(job: canopy.Job, lattice: tuple[int, ...], precision: Precision) -> canopy.Field:
    links = blank(job, lattice, precision)
    for link in links:
        job.sweep(set_to_one, link)
    return links


def hot(job: canopy.Job, lattice: tuple[int, ...], precision: Precision) -> canopy.Field:
    """Random links, fixed by the job's seed."""
    links = blank(job, lattice, precision)
    fill(job, links, None)
    return links


def load(job: canopy.Job, path: Path, precision: Precision) -> tuple[canopy.Field, GaugeFile]:
    """The links of a file, checked against its checksum and its header."""
    file = open_gauge(path, job)
    links = blank(job, file.lattice, precision)
    fill(job, links, file)
    return links, file


def fill(job: canopy.Job, links: canopy.Field, file: GaugeFile | None) -> None:
    """With the file's links, or with random ones if there is none."""
    if file is None:
        for link in links:
            job.sweep(randomize, link)
        return
    links.assign(file.links)
    if not job.predict:
        file.check(plaquette(job, links), link_trace(job, links))


def save(
    job: canopy.Job, links: canopy.Field, path: Path, format: Format | None, precision: Precision
) -> None:
    """With no `format`, the file's name decides."""
    by_name: Format = "ildg" if Path(path).suffix.lower() in (".ildg", ".lime") else "nersc"
    write_gauge(
        path,
        links.grid.shape,
        links,
        format=format or by_name,
        plaquette=plaquette(job, links),
        link_trace=link_trace(job, links),
        precision=np.finfo(_dtype(precision)).bits,
        job=job,
    )


def check_even(lattice: tuple[int, ...], user: str) -> None:
    if any(extent % 2 for extent in lattice):
        raise canopy.CanopyError(f"{user} needs even extents, not {'x'.join(map(str, lattice))}.")


def _dtype(precision: Precision) -> Any:
    if precision not in DTYPES:
        raise canopy.CanopyError(f'precision is "double" or "single", not {precision!r}.')
    return DTYPES[precision]
