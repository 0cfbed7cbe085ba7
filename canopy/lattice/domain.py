"""The runtime's side of a grid, and what the grids of one job share."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.errors import CanopyError
from canopy.base.turns import Turns
from canopy.lattice.box import Box
from canopy.lattice.buffer import Device
from canopy.lattice.geometry import Geometry
from canopy.lattice.layout import Layout
from canopy.lattice.memory import OR_PREDICT
from canopy.lattice.offset import Offset
from canopy.lattice.partition import Partition
from canopy.ranks.world import World

MAX_HELD_SLOTS = (1 << 31) - 1  # compiled code's tables are 32 bits wide
_OTHER_OWNERS = (
    "The ranks give job.grid() different owners.\n"
    "Give each rank those of the whole grid. Draw random ones with job.random()."
)


@attrs.define(eq=False)
class Scope:
    """What the grids of one job share. Two objects belong to one job if they have one scope."""

    nodes: tuple[int, ...]
    device: Device
    world: World
    predict: bool
    sweeping: bool = False
    assigning: bool = False
    turns: Turns = attrs.Factory(Turns)  # for all that sees or changes the fields or the totals

    def begin_change(self, call: str, remedy: str = "Call it between two sweeps.") -> None:
        """Call it in a turn, before any change but a sweep's."""
        if self.sweeping:
            raise CanopyError(f"{call} cannot run during a sweep. {remedy}")
        self.turns.before_change()


class Domain:
    """A grid's geometry, its partition over the nodes, and the layout of this process's sites.

    A node *owns* sites, and a process *holds* them: one process holds every node's, and a rank
    those of its own node. They lie in the `held` box. If other ranks' sites lie between them,
    `owned` is a mask over that box; the others' slots then stay unused, and their values mean
    nothing. Making a domain is collective.
    """

    def __init__(self, scope: Scope, geometry: Geometry, partition: Partition) -> None:
        self.scope, self.world = scope, scope.world
        self.geometry, self.partition = geometry, partition
        self.shape, self.ndim, self.size = geometry.shape, len(geometry.shape), geometry.size
        kinds = tuple("periodic" if wraps else "open" for wraps in geometry.periodic)
        call = f"job.grid({self.shape}, {kinds}, {partition.nodes})"
        self.world.require_same(call, partition.digest, _OTHER_OWNERS)
        self.has_boxes = partition.has_boxes or self.world.size == 1  # one for every process
        self.held = self.held_by(self.world.rank)
        owned = None if self.has_boxes else partition.mask(self.world.rank, self.held)
        self.owned = None if owned is None or owned.all() else owned
        self.holds_all = self.held.size == self.size and self.owned is None
        self.layout = Layout(self.held, scope.device.vector_bytes(), self.shape)
        axes = range(self.ndim)
        self.axes = tuple(Offset(int(mu == nu) for nu in axes) for mu in axes)
        self.neighbors = tuple(step for axis in self.axes for step in (axis, -axis))
        self.steps = tuple(map(tuple, self.neighbors))  # as the engines take them

    def held_by(self, rank: int) -> Box:
        return self.geometry.box if self.world.size == 1 else self.partition.box(rank)

    def holds(self, coords: tuple[Any, ...]) -> NDArray[np.bool_]:
        """Whether this process holds these sites."""
        if self.owned is None:
            return self.held.holds(coords)
        return np.asarray(self.partition.owner(coords) == self.world.rank)

    def check_held(self) -> None:
        if self.layout.slots > MAX_HELD_SLOTS:
            raise CanopyError(
                f"A process holds fewer than 2**31 sites, not {self.held.size:,}.\n"
                + (
                    "Use a smaller lattice."
                    if self.scope.predict
                    else f"Use MPI ranks.{OR_PREDICT}"
                )
            )

    def __repr__(self) -> str:
        return f"<Grid {'x'.join(map(str, self.shape))}>"
