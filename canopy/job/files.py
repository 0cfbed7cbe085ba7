"""Output files that appear whole or not at all, from one process or from all ranks of a job."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from canopy.base import files, records
from canopy.job.job import Job, runner_of
from canopy.ranks.shared_file import shared
from canopy.ranks.world import ALONE


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str], job: Job | None = None) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` only when the `with` block ends without an error.

    With a `job`, all of its ranks open the one file, and each seeks to its own part. A rank
    sees only what it has written itself; the parts are put together and verified at the end.
    """
    world = ALONE if job is None else runner_of(job).scope.world
    call, draft, target = "atomic_write()", Path(), Path()
    with contextlib.ExitStack() as stack:
        with world.together(call):
            if world.rank == 0:
                draft, target = stack.enter_context(files.draft_of(path))
        draft = world.gather(call, draft)[0]
        with files.synced(draft) if world.size == 1 else shared(world, path, draft) as file:
            yield file
        with world.together(call), files.explained(path):
            if world.rank == 0:
                files.publish(draft, target)


def write_npy(
    path: str | os.PathLike[str],
    job: Job,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    pieces: Iterable[tuple[NDArray[np.intp], NDArray[Any]]],
) -> None:
    """Write one array as `numpy.save` would, from the `pieces` that each rank has of it.

    A piece is the `places` and the `rows` of a call of `write_records`.
    """
    header = records.npy_header(shape, dtype)
    with atomic_write(path, job) as file:
        if runner_of(job).scope.world.rank == 0:
            file.write(header)
        for places, rows in pieces:
            records.write_records(file, len(header), places, rows.astype(dtype, copy=False))
