"""Random reads from a table: target[i] = table[index[i]]. A test of message aggregation."""

from pathlib import Path
from typing import Any

import numpy as np

import canopy
from canopy import Field, Site
from programs.common import checks, ranks
from programs.formats import npy_files
from programs.sparse import requests

REQUEST_BYTES = 45  # of the host's memory, with its index and its target


async def fetch(site: Site, target: Field, table: Field, index: Field, work: float) -> None:
    site.work(work)
    site.write(target, await site.read(table, at=await site.read(index)))


def main(
    job: canopy.Job,
    *,
    size: int = requests.DEFAULT_SIZE,
    table: int = requests.DEFAULT_TABLE,
    work: float = requests.DEFAULT_WORK,
    out: Path | None = None,
) -> dict[str, Any]:
    """Read a table at random places, one request a site. Entry j of the table holds 2j + 1.

    Args:
        size: The number of requests, on all nodes together.
        table: The number of entries in the table.
        work: The flops that are charged for each request.
        out: Write the values that were read to this .npy file.
    """
    checks.no_prediction(job)
    requests.check_options(size, table, work)
    checks.outputs(job, out=out)
    requests.check_memory(job, size, table, REQUEST_BYTES)
    entries = job.grid(table).field(dtype=np.int64)
    entries.assign(lambda j: 2 * j + 1)
    index = requests.draw(job, size, table)
    target = index.grid.field(dtype=np.int64)

    job.reset_report()
    job.sweep(fetch, target, entries, index, work)
    if out is not None:
        npy_files.save_field(job, out, target)
    return {"requests": size, "checksum": ranks.total(job, target)}
