"""Wilson loops, from straight lines that grow by a link at a time.

A loop then costs the same at any size, and all sizes share their compiled code.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy import Field, Job, Site
from programs.common import checks

Offset = tuple[int, ...]


async def lengthen(site: Site, line: Field, link: Field, step: Offset) -> None:
    site.write(line, await site.read(link) @ await site.read(line, step))


async def close_loop(site: Site, side: Field, rise: Field, across: Offset, up: Offset) -> Any:
    bottom, left, right, top = await site.gather([side, rise, rise, side], [None, None, across, up])
    return np.vdot(left @ top, bottom @ right).real


def wilson_loops(job: Job, links: Field, r: int, t: int) -> NDArray[Any]:
    """W[R − 1, T − 1] for R up to `r` and T up to `t`: the mean Re Tr / 3 of the R × T rectangles.

    T lies along the last axis, and R along each of the others in turn.
    """
    checks.positive(r=r, t=t)
    *space, time = links.grid.axes
    side, rise = (links.grid.field(links.shape[1:], links.dtype) for _ in range(2))
    one, totals = np.eye(links.shape[-1], dtype=links.dtype), []
    for mu, step in enumerate(space):
        side.assign(one)
        for width in range(1, r + 1):
            job.sweep(lengthen, side, links[mu], step)
            rise.assign(one)
            for height in range(1, t + 1):
                job.sweep(lengthen, rise, links[len(space)], time)
                totals.append(job.sweep(close_loop, side, rise, width * step, height * time))
    terms = links.shape[-1] * math.prod(links.grid.shape)
    means: NDArray[Any] = np.stack(totals).reshape(-1, r, t).mean(axis=0) / terms
    return means
