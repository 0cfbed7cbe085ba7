"""PageRank by power iteration. With damping d and n vertices, an iteration takes

    rank(i) = (1 − d) / n + d × (dangling / n + Σ rank(j) / degree(j) over the edges j → i),

where `dangling` is the rank of the vertices that no edge leaves. So the ranks add up to 1.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import canopy
from canopy import Field, Site
from programs.common.stopping import Stop
from programs.graph import adjacency
from programs.sparse.csr import Rows

LEADERS = 5


async def pull(
    site: Site, rank: Field, share: Field, degree: Field, inward: Rows, base: float, damping: float
) -> tuple[float, float]:
    """`share` is what a vertex sends along each edge. Gives the change, and the dangling rank."""
    total = 0.0
    for k in range(await site.read(inward.start), await site.read(inward.stop)):
        total += await site.read(share, at=await site.read(inward.columns, at=k))
    new, edges = base + damping * total, await site.read(degree)
    change = abs(new - await site.read(rank))
    site.write(rank, new)
    site.write(share, new / max(edges, 1))
    return change, new if edges == 0 else 0.0


def enough_iterations(damping: float, tolerance: float) -> int:
    """The first change is at most 2, and each is at most `damping` times the last."""
    return 2 + (math.ceil(math.log(tolerance, damping) - math.log(2, damping)) if damping else 0)


def run(
    job: canopy.Job, graph: adjacency.Graph, damping: float, stop: Stop
) -> tuple[NDArray[Any], dict[str, Any]]:
    """The rank of each vertex, and a summary."""
    inward = adjacency.neighbors(job, graph.matrix.T, graph.partition)
    degrees = graph.out_degrees()
    grid, n = inward.start.grid, len(degrees)
    rank, degree = grid.from_numpy(np.full(n, 1 / n)), grid.from_numpy(degrees)
    share = grid.from_numpy(1 / n / np.maximum(degrees, 1))
    dead_ends = int(np.count_nonzero(degrees == 0))
    dangling, change, iterations = dead_ends / n, math.inf, 0
    goal = -1.0 if stop.tolerance is None else stop.tolerance

    job.reset_report()
    with canopy.progress("PageRank") as advance:
        while change > goal and iterations < stop.iterations:
            base = (1 - damping + damping * dangling) / n
            change, dangling = job.sweep(pull, rank, share, degree, inward, base, damping)
            iterations += 1
            advance(stop.fraction_done(iterations, change**2))
    if stop.tolerance is not None and change > goal:
        raise canopy.ConvergenceError(
            f"PageRank did not converge: rounding keeps the change at {change:.3g}.\n"
            "Use a larger tolerance."
        )
    ranks = rank.to_numpy()
    leaders = np.argsort(-ranks, kind="stable")[:LEADERS]
    return ranks, {
        "dangling": dead_ends,
        "iterations": iterations,
        "change": change if iterations else None,
        "top": graph.ids[leaders].tolist(),
        "top_ranks": ranks[leaders].tolist(),
    }
