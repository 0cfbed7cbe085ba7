"""What is known of a kernel before any of its code is written, or if that comes from the disk."""

from collections.abc import Sequence
from typing import NamedTuple

from canopy.backends.cpu import scalar
from canopy.backends.cpu.addressing import FieldLayout
from canopy.ir.analysis import Analysis
from canopy.lattice.domain import Domain
from canopy.lattice.layout import lanes_for
from canopy.lattice.memory import CACHE_LINE


class Edges(NamedTuple):
    """What an offset may meet on a grid, besides a vector whose lanes are permuted."""

    are_open: bool
    are_ragged: bool  # whether one vector's lanes may come from several

    @classmethod
    def of(cls, domain: Domain) -> "Edges":
        is_whole = domain.holds_all and domain.layout.slots == domain.size
        return cls(not all(domain.geometry.periodic), not is_whole or domain.ndim == 1)


class Setting(NamedTuple):
    """All but the program and the tactics that a kernel's code depends on."""

    fields: Sequence[FieldLayout]
    block_lanes: int
    axes: tuple[int, ...]  # of the layout
    edges: Edges
    jitter: float
    walk: tuple[int, int] | None = None  # the lanes and the chunk, if they are to be another's

    def lanes(self, analysis: Analysis) -> int:
        """The sites in one of the kernel's vectors."""
        if not self.walk and scalar.suits(analysis):
            return 1
        used = {*analysis.stores, *(slot for slot, _ in analysis.loads)}
        widest = lanes_for(8 if analysis.doubles > analysis.singles else 4, self.block_lanes)
        widest = self.walk[0] if self.walk else widest
        return min([widest, *(self.fields[slot].order.lanes for slot in used)])


def varying(analysis: Analysis) -> list[int]:
    """The positions among the `Totals` that each chunk works out."""
    program = analysis.program
    return analysis.varying_totals + [len(program.totals)] * bool(program.fails)


def streamed(analysis: Analysis, fields: Sequence[FieldLayout], lanes: int) -> list[int]:
    """The slots of the fields whose cache lines a kernel fills whole, and need not read first."""
    slots = []
    for slot, numbers in analysis.stores.items():
        dtype, _, order = fields[slot]
        is_whole = len(numbers) == order.numbers or lanes * dtype.itemsize == CACHE_LINE
        is_in_place = analysis.loads_only_own(slot)
        if is_whole and not is_in_place and order.lanes == lanes and dtype.itemsize >= 4:
            slots.append(slot)
    return slots
