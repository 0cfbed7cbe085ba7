"""Tell from the environment whether this process is one of several ranks, and which one."""

import functools
import os
import sys
from typing import NamedTuple

SWITCH = "CANOPY_MPI"

_SIZES_AND_RANKS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),  # Open MPI
    ("PMI_SIZE", "PMI_RANK"),  # MPICH and Intel MPI
    ("MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"),  # MVAPICH
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),  # srun; a batch script itself has no step
)


class Place(NamedTuple):
    """This process among the ranks that the launcher started."""

    rank: int
    size: int


@functools.cache
def launch() -> Place:
    """What the launcher says of this process. It needs no MPI."""
    if os.environ.get(SWITCH) == "0":
        return Place(0, 1)
    for names in _SIZES_AND_RANKS:
        size, rank = (os.environ.get(name, "") for name in names)
        if size.isdecimal() and rank.isdecimal():
            return Place(int(rank), int(size))
    if os.environ.get(SWITCH) == "1" or getattr(sys.modules.get("mpi4py"), "MPI", None):
        from mpi4py import MPI

        if MPI.Is_initialized():
            return Place(MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size)
    return Place(0, 1)


def is_launched() -> bool:
    """Whether a launcher started this process, even as the only rank."""
    return any(size in os.environ for size, _ in _SIZES_AND_RANKS)


def speaks() -> bool:
    """Whether this is the one process that prints results and notices."""
    return launch().rank == 0


def notice(text: str) -> None:
    if speaks():
        print(f"canopy: {text}", file=sys.stderr)
