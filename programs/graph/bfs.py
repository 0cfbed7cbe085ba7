"""Breadth-first search, top down: in each sweep the frontier marks the ends of its edges."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import canopy
from canopy import Field, Site
from programs.graph import adjacency
from programs.sparse.csr import Rows

UNREACHED = (1 << 31) - 1


async def expand(site: Site, distance: Field, outward: Rows, level: int) -> int:
    """Gives 1 on the frontier."""
    site.work(adjacency.STEP_FLOPS)
    if await site.read(distance) != level:
        return 0
    for k in range(await site.read(outward.start), await site.read(outward.stop)):
        site.work(adjacency.STEP_FLOPS)
        site.minimum(distance, level + 1, at=await site.read(outward.columns, at=k))
    return 1


def run(
    job: canopy.Job, graph: adjacency.Graph, source_id: int | None
) -> tuple[NDArray[Any], dict[str, Any]]:
    """The fewest edges from the source to each vertex, or −1 if none lead there, and a summary.

    With no source it starts at the first vertex of those that most edges leave.
    """
    degrees = graph.out_degrees()
    source = int(degrees.argmax()) if source_id is None else graph.vertex(source_id)
    outward = adjacency.neighbors(job, graph.matrix, graph.partition)
    distance = outward.start.grid.field(dtype=np.int32)
    distance.assign(lambda vertex: np.where(vertex == source, 0, UNREACHED))
    level = reached = 0

    job.reset_report()
    with canopy.progress("BFS") as advance:
        while frontier := job.sweep(expand, distance, outward, level):
            level, reached = level + 1, reached + frontier
            advance(reached / len(degrees))
    distances = distance.to_numpy()
    is_reached = distances != UNREACHED
    return np.where(is_reached, distances, -1), {
        "source": int(graph.ids[source]),
        "reached": reached,
        "depth": level - 1,
        "traversed_edges": int(degrees[is_reached].sum()),
    }
