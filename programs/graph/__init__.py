"""PageRank, breadth-first search or connected components of a graph, one vertex a site."""

import functools
from pathlib import Path
from typing import Any, Literal

import canopy
from programs.common import checks, ranks, stopping
from programs.formats import graph_files, vertex_files
from programs.graph import bfs, components, pagerank, rmat
from programs.graph.adjacency import Graph
from programs.sparse.partitions import Partition

SIDES = {"scale": "log2"}
DEFAULT_SCALE = 14
DEFAULT_EDGE_FACTOR = 16
DEFAULT_DAMPING = 0.85
DEFAULT_TOLERANCE = 1e-8
COLUMNS = {"pagerank": "rank", "bfs": "distance", "components": "component"}


def main(
    job: canopy.Job,
    *,
    algorithm: Literal["pagerank", "bfs", "components"] = "pagerank",
    graph: Path | None = None,
    scale: int | None = None,
    edge_factor: int | None = None,
    undirected: bool = False,
    source: int | None = None,
    damping: float | None = None,
    tolerance: float | None = None,
    iterations: int | None = None,
    partition: Partition = "block",
    out: Path | None = None,
) -> dict[str, Any]:
    """Find a graph's PageRank, distances from a vertex, or connected components.

    Args:
        algorithm: What to find. Components ignore the directions of the edges.
        graph: A Matrix Market file or an edge list, which may be compressed with gzip or bzip2.
        scale: Draw a power-law graph of 2^N vertices from the seed; 14 if no file is given.
        edge_factor: The edges that are drawn for each vertex; 16 by default.
        undirected: Let every edge lead both ways, and not only from its first vertex or row.
        source: The id of the vertex at which bfs starts; by default one that most edges leave.
        damping: PageRank's chance of following an edge; 0.85 by default.
        tolerance: PageRank stops once its changes add up to this; 1e-8 by default.
        iterations: Take exactly this many iterations of PageRank, with no test of convergence.
        partition: Give each node a run of vertices, deal the vertices out in turn, or ask METIS.
        out: Write each vertex's id and result to this file: .npy, .csv, or else text with tabs.
    """
    checks.no_prediction(job)
    _only_for("bfs", algorithm, source=source)
    _only_for("pagerank", algorithm, damping=damping, tolerance=tolerance, iterations=iterations)
    damping = DEFAULT_DAMPING if damping is None else damping
    stop = _stop(job, damping, tolerance, iterations)
    checks.inputs(job, graph=graph)
    checks.outputs(job, out=out)
    both_ways = undirected or algorithm == "components"
    whole = Graph.of(job, _edges(job, graph, scale, edge_factor, both_ways), undirected, partition)
    facts = {
        "vertices": len(whole.ids),
        "edges": whole.matrix.nnz,
        "directed": (whole.matrix != whole.matrix.T).nnz > 0,
    }

    if algorithm == "pagerank":
        values, summary = pagerank.run(job, whole, damping, stop)
    elif algorithm == "bfs":
        values, summary = bfs.run(job, whole, source)
    else:
        values, summary = components.run(job, whole)
    if out is not None:
        ranks.once(job, lambda: vertex_files.write(out, whole.ids, COLUMNS[algorithm], values))
    return facts | summary


def _edges(
    job: canopy.Job, path: Path | None, scale: int | None, factor: int | None, both_ways: bool
) -> graph_files.Edges:
    if path is None:
        scale = DEFAULT_SCALE if scale is None else scale
        return rmat.edges(job, scale, DEFAULT_EDGE_FACTOR if factor is None else factor, both_ways)
    if scale is not None or factor is not None:
        raise canopy.CanopyError("Give a --graph file, or a --scale and --edge-factor; not both.")
    return graph_files.read(path, functools.partial(ranks.notice, job))


def _only_for(owner: str, algorithm: str, **options: float | None) -> None:
    for name, value in options.items():
        if value is not None and algorithm != owner:
            raise canopy.CanopyError(
                f"--{name} is for --algorithm {owner}, and means nothing to {algorithm}."
            )


def _stop(
    job: canopy.Job, damping: float, tolerance: float | None, iterations: int | None
) -> stopping.Stop:
    if not 0 <= damping < 1:
        raise canopy.CanopyError(f"The damping must be at least 0 and below 1, not {damping}.")
    stop = stopping.from_options(job, tolerance, iterations, 0, DEFAULT_TOLERANCE)
    if stop.tolerance is None:
        return stop
    return stopping.Stop(stop.tolerance, pagerank.enough_iterations(damping, stop.tolerance))
