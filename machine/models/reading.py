"""Section 5.2.3: all nodes read a blocked sparse matrix, one part of the file after another."""

import math

from ..errors import CanopyError
from . import inputs
from .inputs import MachineLike, Result
from .tree import allreduce

INDEX_BYTES, VALUE_BYTES = 4, 8


def read_chain(
    machine: MachineLike | None = None,
    *,
    nodes: int = 256,
    rows: int = 10_000_000,
    entries: int = 270_000_000,
    block: int = 3,
    chunk: int = 1000,
    file_latency: float = 1e-3,
    shared_bandwidth: float = 1e9,
    file_bandwidth: float = 1e8,
    collective_latency: float | None = None,
) -> Result:
    """The time to read a sparse matrix and two vectors from a parallel file system.

    The report gives no figures for a file system, so the defaults are only an example.

    Args:
        nodes: The processes that read.
        rows: The block rows of the matrix.
        entries: Its blocks that are not zero.
        block: The side of a block.
        chunk: The block rows in each read.
        file_latency: Seconds for each access.
        shared_bandwidth: Bytes a second for each process, when all read the same data.
        file_bandwidth: Bytes a second for each process, when each reads its own.
        collective_latency: Seconds for one collective: that of the all-reduce model.
    """
    inputs.check_counts(nodes=nodes, rows=rows, entries=entries, block=block, chunk=chunk)
    inputs.check_amounts(file_latency=file_latency, collective_latency=collective_latency)
    inputs.check_rates(shared_bandwidth=shared_bandwidth, file_bandwidth=file_bandwidth)
    if entries > rows**2:
        raise CanopyError(f"A matrix of {rows} rows cannot have {entries} entries.")
    if collective_latency is None:
        collective_latency = allreduce(machine, nodes=nodes, size=INDEX_BYTES)["seconds"]

    def reading(accesses: float, size: float) -> float:
        return accesses * file_latency + size / file_bandwidth

    own_rows, own_entries = rows / nodes, entries / nodes
    chunks = max(1, own_rows / chunk)
    parts = {
        "header_seconds": 2 * file_latency + 2 * INDEX_BYTES / shared_bandwidth,
        "row_seconds": reading(1, (own_rows + 1) * INDEX_BYTES) + collective_latency,
        "column_seconds": reading(chunks, own_entries * INDEX_BYTES),
        "value_seconds": reading(chunks, own_entries * block**2 * VALUE_BYTES),
        "vector_seconds": 2 * reading(1, own_rows * block * VALUE_BYTES),
    }
    return {"seconds": math.fsum(parts.values()), **parts, "collective_latency": collective_latency}
