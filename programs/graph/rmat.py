"""A power-law graph by R-MAT, with the parameters of the Graph 500 benchmark.

An edge falls into one quarter of the adjacency matrix, then into a quarter of that, and so on.
"""

import numpy as np

import canopy
from canopy import Field, Site
from programs.formats.graph_files import Edges
from programs.graph import adjacency

A, B, C = 0.57, 0.19, 0.19  # the chances of the top left, top right and bottom left quarters
MAX_SCALE = 30  # a vertex is an int32


async def draw_edge(site: Site, tails: Field, heads: Field, scale: int) -> None:
    row = column = 0
    for _ in range(scale):
        u = site.random()
        row = 2 * row + int(u >= A + B)
        column = 2 * column + int(A <= u < A + B or u >= A + B + C)
    site.write(tails, row)
    site.write(heads, column)


def edges(job: canopy.Job, scale: int, edge_factor: int, both_ways: bool) -> Edges:
    """`edge_factor` draws for each of 2^`scale` vertices. They follow from the job's seed alone.

    `both_ways` says that the caller will need room for their reverses too.
    """
    if not 1 <= scale <= MAX_SCALE:
        raise canopy.CanopyError(
            f"--scale N makes 2^N vertices, so it is from 1 to {MAX_SCALE}, not {scale}."
        )
    if edge_factor < 1:
        raise canopy.CanopyError(f"--edge-factor must be at least 1, not {edge_factor}.")
    size, draws = 1 << scale, edge_factor << scale
    remedy = "Use a smaller --scale or --edge-factor."
    adjacency.check_memory(job, size, draws * (1 + both_ways), remedy)
    grid = job.grid(draws)
    tails, heads = grid.field(dtype=np.int32), grid.field(dtype=np.int32)
    job.sweep(draw_edge, tails, heads, scale)
    # Unshuffled, the first node would own all the hubs.
    shuffled = np.argsort(job.random(size), kind="stable").astype(np.int32)
    return Edges(range(size), shuffled[tails.to_numpy()], shuffled[heads.to_numpy()])
