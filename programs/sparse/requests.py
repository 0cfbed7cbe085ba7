"""Random requests to a table: the input of the two aggregation tests."""

import math

import numpy as np

import canopy
from canopy import Field, Site

DEFAULT_SIZE = 1 << 18
DEFAULT_TABLE = 1 << 14
TRANSFER_BYTES, ROUTE_BYTES = 100, 200  # of the host's memory, to time one
DEFAULT_WORK = 100.0  # the tests do no arithmetic, so without it efficiency would say nothing


async def choose(site: Site, index: Field, entries: float) -> None:
    site.write(index, np.int64(site.random() * entries))


def draw(job: canopy.Job, size: int, table: int) -> Field:
    """`size` sites, each with a uniform index below `table`, from the job's seed."""
    index = job.grid(size).field(dtype=np.int64)
    job.sweep(choose, index, float(table))
    return index


def check_options(size: int, table: int, work: float) -> None:
    for name, count in (("size", size), ("table", table)):
        if count < 1:
            raise canopy.CanopyError(f"The {name} must be at least 1, not {count}.")
    if not 0 <= work < math.inf:
        raise canopy.CanopyError(f"The work is a number of flops, 0 or more; not {work}.")


def check_memory(job: canopy.Job, size: int, table: int, request_bytes: int) -> None:
    """`request_bytes` is what the host needs for one request at the peak, but for its transfer."""
    degree = max(1, job.threads / job.nodes) if job.multithreading else 1
    transfers = int(size * (1 - 1 / job.nodes) / degree)
    timing = TRANSFER_BYTES * transfers + ROUTE_BYTES * min(transfers, job.nodes**2)
    needed = (8 * table + request_bytes * size + timing) // job.ranks
    what = f"{size:,} requests to a table of {table:,}"
    canopy.check_memory(needed, what, "Use a smaller --size or --table.")
