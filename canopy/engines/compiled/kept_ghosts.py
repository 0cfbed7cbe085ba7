"""Under `keep` on ranks: move values between a sweep's ghosts and the copies that outlast it."""

from collections.abc import Sequence

import numpy as np

from canopy.engines.compiled.blocks import HELD, Blocks
from canopy.lattice.box import Ints
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.storage import Storage
from canopy.schedule.holdings import Keeper
from canopy.task.demands import Part


class KeptGhosts:
    """Saves the ghosts that have come in messages, and fills the others from copies.

    Ghost slots do not last, as each sweep gives them to other sites.
    """

    def __init__(
        self, keeper: Keeper, blocks: Blocks, storages: Sequence[Storage], ghosts: Ghosts
    ) -> None:
        self._keeper = keeper
        self._moves: list[tuple[Part, bool, Ints, Ints]] = []
        for number, part in enumerate(blocks.parts):
            field = storages[part.slot]
            for is_new, chosen in (True, blocks.transfer >= 0), (False, blocks.transfer == HELD):
                indices = np.unique(blocks.site[chosen & (blocks.part == number)])
                if len(indices) and field.serial:  # a user's field, and not one of results
                    slots = ghosts.slots_of(field.domain, indices)[:, None]
                    numbers = np.c_[[*part.components]] * field.parts + np.arange(field.parts)
                    places = field.arrangement.starts(slots) + field.arrangement.steps(
                        numbers.ravel()
                    )
                    self._moves.append((part, is_new, indices, places))

    def __bool__(self) -> bool:
        return bool(self._moves)

    def exchange(self, storages: Sequence[Storage]) -> None:
        for (slot, components), is_new, indices, places in self._moves:
            field = storages[slot]
            copies = self._keeper.copies(field, components)
            if is_new:
                copies.add(indices, field.buffer.take(field.part_dtype, places).view(field.dtype))
            else:
                field.buffer.put(
                    field.part_dtype, places, copies.values_at(indices).view(field.part_dtype)
                )
