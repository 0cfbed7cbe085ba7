"""Join the other ranks of a launch."""

import functools
import os
from typing import TYPE_CHECKING

from canopy.base.errors import CanopyError
from canopy.base.launcher import SWITCH, launch

if TYPE_CHECKING:
    from canopy.ranks.world import World


@functools.cache
def world() -> "World":
    """All the ranks of the launch."""
    from canopy.ranks.world import ALONE  # only now, so that `canopy --help` comes at once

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
