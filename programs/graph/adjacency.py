"""A graph on the host: its adjacency matrix, and the ids of its vertices."""

import bisect
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import canopy
from programs.formats.graph_files import Edges
from programs.sparse import csr, partitions

VERTEX_BYTES, EDGE_BYTES = 100, 40  # of the host's memory at the peak of a run on one node
PLAN_BYTES = 80  # more for each edge on several nodes, to plan and time its transfer
STEP_FLOPS = 1  # assumed for the integer work on a vertex or an edge, as for PageRank's edge


class Graph(NamedTuple):
    """`matrix[i, j]` is true if an edge leads from vertex i to j. `ids` names them, and ascends."""

    ids: NDArray[Any]
    matrix: sparse.csr_array
    partition: partitions.Partition

    @staticmethod
    def of(
        job: canopy.Job, edges: Edges, undirected: bool, partition: partitions.Partition = "block"
    ) -> "Graph":
        """An edge that is repeated counts once. Self-loops stay."""
        size, both_ways = len(edges.ids), undirected or edges.both_ways
        check_memory(job, size, len(edges.tails) * (1 + both_ways))
        links = np.ones(len(edges.tails), bool), (edges.tails, edges.heads)
        matrix = sparse.csr_array(links, (size, size))
        ids = np.arange(size) + edges.ids.start if isinstance(edges.ids, range) else edges.ids
        return Graph(ids, matrix + matrix.T if both_ways else matrix, partition)

    def vertex(self, its_id: int) -> int:
        place = bisect.bisect_left(self.ids, its_id, key=int)
        if place == len(self.ids) or int(self.ids[place]) != its_id:
            raise canopy.CanopyError(
                f"The graph has no vertex {its_id}. Its {len(self.ids):,} ids lie between "
                f"{self.ids[0]} and {self.ids[-1]}."
            )
        return place

    def out_degrees(self) -> NDArray[np.int32]:
        return np.asarray(np.diff(self.matrix.indptr), np.int32)


def neighbors(
    job: canopy.Job, matrix: sparse.sparray, partition: partitions.Partition = "block"
) -> csr.Rows:
    """One vertex on each site of a new grid, with the columns of its row."""
    rows = sparse.csr_array(matrix)
    return csr.stored(job, rows, partitions.owners(job, partition, rows))[0]


def check_memory(
    job: canopy.Job, vertices: int, edges: int, remedy: str = "Use a smaller graph."
) -> None:
    edge_bytes = EDGE_BYTES + (PLAN_BYTES // job.ranks if job.nodes > 1 else 0)
    what = f"A graph of {vertices:,} vertices and {edges:,} edges"
    canopy.check_memory(VERTEX_BYTES * vertices + edge_bytes * edges, what, remedy)
