"""Tell from the environment whether this process is one of several ranks, and if so join them."""

import functools
import os
import sys
from typing import TYPE_CHECKING, NamedTuple

from canopy.base.errors import CanopyError

if TYPE_CHECKING:
    from canopy.ranks.world import World

SWITCH = "CANOPY_MPI"

_SIZES_AND_RANKS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),  # Open MPI
    ("PMI_SIZE", "PMI_RANK"),  # MPICH and Intel MPI
    ("MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"),  # MVAPICH
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),  # srun; a batch script itself has no step
)


class Launch(NamedTuple):
    rank: int
    size: int


@functools.cache
def launch() -> Launch:
    """What the launcher says of this process. It needs no MPI."""
    if os.environ.get(SWITCH) == "0":
        return Launch(0, 1)
    for names in _SIZES_AND_RANKS:
        size, rank = (os.environ.get(name, "") for name in names)
        if size.isdecimal() and rank.isdecimal():
            return Launch(int(rank), int(size))
    if os.environ.get(SWITCH) == "1" or getattr(sys.modules.get("mpi4py"), "MPI", None):
        from mpi4py import MPI

        if MPI.Is_initialized():
            return Launch(MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size)
    return Launch(0, 1)


def speaks() -> bool:
    """Whether this is the one process that prints results and notices."""
    return launch().rank == 0


def notice(text: str) -> None:
    if speaks():
        print(f"canopy: {text}", file=sys.stderr)


@functools.cache
def world() -> "World":
    """All the ranks of the launch."""
    from canopy.ranks.world import ALONE

    size = launch().size
    if size == 1:
        return ALONE
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise _cannot_join(
            f"mpi4py does not load: {str(error).splitlines()[0]}",
            'Install it with `pip install ".[mpi]"` in Canopy\'s folder.',
        ) from None
    if MPI.COMM_WORLD.size != size:
        raise _cannot_join(
            f"MPI sees {MPI.COMM_WORLD.size}",
            "Use the launcher of the MPI library that mpi4py has loaded.",
        )
    from canopy.ranks.mpi import MpiWorld

    os.environ[SWITCH] = "0"  # a child inherits the launcher's variables, but is no rank
    joined = MpiWorld()

    def leave() -> None:
        joined.closed = "this process was forked from a rank, and is none itself"
        launch.cache_clear()
        world.cache_clear()

    os.register_at_fork(after_in_child=leave)
    return joined


def _cannot_join(cause: str, remedy: str) -> CanopyError:
    return CanopyError(
        f"The launcher started {launch().size} ranks, but {cause}.\n"
        f"{remedy} For independent copies, set {SWITCH}=0."
    )
