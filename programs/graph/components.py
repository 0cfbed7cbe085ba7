"""Connected components, by hooking and pointer jumping, after Shiloach and Vishkin.

Each vertex points at a parent that is no greater. A round hooks each tree to the least tree beside
it, and flattens the trees. So the rounds grow with the logarithm of the size, on a long path too.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import canopy
from canopy import Field, Site
from programs.graph import adjacency
from programs.sparse.csr import Rows


async def start_alone(site: Site, parent: Field) -> None:
    site.write(parent, site.index)


async def hook(site: Site, parent: Field, around: Rows) -> int:
    """For flat trees, in which a parent is a root. Gives 1 if it hooks."""
    site.work(adjacency.STEP_FLOPS)
    root = least = await site.read(parent)
    for k in range(await site.read(around.start), await site.read(around.stop)):
        site.work(adjacency.STEP_FLOPS)
        least = min(least, await site.read(parent, at=await site.read(around.columns, at=k)))
    if least == root:
        return 0
    site.minimum(parent, least, at=root)
    return 1


async def jump(site: Site, parent: Field) -> int:
    """Halves each path to a root. Gives 1 if the pointer moves."""
    site.work(adjacency.STEP_FLOPS)
    up = await site.read(parent)
    further = await site.read(parent, at=up)
    site.write(parent, further)
    return int(further != up)


def run(job: canopy.Job, graph: adjacency.Graph) -> tuple[NDArray[Any], dict[str, Any]]:
    """The least id in each vertex's component, and a summary. Directions are ignored."""
    both_ways = graph.matrix + graph.matrix.T
    adjacency.check_memory(job, len(graph.ids), both_ways.nnz)
    around = adjacency.neighbors(job, both_ways, graph.partition)
    parent, hookings = around.start.grid.field(dtype=np.int32), 0
    job.sweep(start_alone, parent)

    job.reset_report()
    while job.sweep(hook, parent, around):
        hookings += 1
        while job.sweep(jump, parent):
            pass
    roots = parent.to_numpy()
    sizes = np.bincount(roots)
    return graph.ids[roots], {
        "components": int(np.count_nonzero(sizes)),
        "largest": int(sizes.max()),
        "iterations": hookings,
    }
