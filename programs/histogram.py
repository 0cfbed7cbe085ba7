"""Random updates of a table: counts[index[i]] += 1. A test of message aggregation."""

from pathlib import Path
from typing import Any

import numpy as np

import canopy
from canopy import Field, Site
from programs.common import checks, ranks
from programs.formats import npy_files
from programs.sparse import requests

REQUEST_BYTES, ON_RANKS = 50, 175  # of the host's memory; ranks plan their messages


async def count(site: Site, counts: Field, index: Field, work: float) -> None:
    site.work(work)
    site.add(counts, 1, at=await site.read(index))


def main(
    job: canopy.Job,
    *,
    size: int = requests.DEFAULT_SIZE,
    table: int = requests.DEFAULT_TABLE,
    work: float = requests.DEFAULT_WORK,
    out: Path | None = None,
) -> dict[str, Any]:
    """Add 1 to a table at random places, one update a site.

    Args:
        size: The number of updates, on all nodes together.
        table: The number of entries in the table.
        work: The flops that are charged for each update.
        out: Write the counts to this .npy file.
    """
    checks.no_prediction(job)
    requests.check_options(size, table, work)
    checks.outputs(job, out=out)
    requests.check_memory(job, size, table, ON_RANKS if job.ranks > 1 else REQUEST_BYTES)
    counts = job.grid(table).field(dtype=np.int64)
    index = requests.draw(job, size, table)

    job.reset_report()
    job.sweep(count, counts, index, work, over=index.grid)
    if out is not None:
        npy_files.save_field(job, out, counts)
    sums, least, most = zip(
        *ranks.of_pieces(job, counts, lambda x: (x.sum(), x.min(), x.max())), strict=True
    )
    return {"updates": int(sum(sums)), "least": int(min(least)), "most": int(max(most))}
