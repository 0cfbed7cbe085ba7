"""Join the other ranks of a launch."""

import functools
import os
from typing import TYPE_CHECKING

from canopy.base.errors import CanopyError
from canopy.base.launcher import launch

if TYPE_CHECKING:
    from canopy.ranks.world import World


@functools.cache
def world() -> "World":
    """All the ranks of the launch."""
    from canopy.ranks.world import ALONE  # only now, so that `canopy --help` comes at once

    if fault := launch().fault:
        raise CanopyError(fault)
    if launch().size == 1:
        return ALONE
    from canopy.ranks.mpi import MpiWorld

    joined = MpiWorld()

    def leave() -> None:
        joined.closed = "this process was forked from a rank, and is none itself"
        launch.cache_clear()
        world.cache_clear()

    os.register_at_fork(after_in_child=leave)
    return joined
