"""Under `keep` on ranks: move values between a sweep's ghosts and the copies that outlast it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from canopy.engines.compiled.blocks import HELD, Blocks
from canopy.lattice.box import Ints, unique
from canopy.lattice.buffer import Buffer
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.storage import Storage
from canopy.schedule.holdings import Copies, Keeper
from canopy.task.demands import Part


class _Move(NamedTuple):
    """Some sites of a part of a field, and the places of their numbers among its ghosts."""

    part: Part
    dtype: np.dtype[Any]
    part_dtype: np.dtype[Any]
    is_new: bool  # whether they come in messages
    indices: Ints
    places: Ints


class KeptGhosts:
    """Saves the ghosts that have come in messages, and fills the others from copies.

    Ghost slots do not last, as each sweep gives them to other sites.
    """

    def __init__(
        self, keeper: Keeper, blocks: Blocks, storages: Sequence[Storage], ghosts: Ghosts
    ) -> None:
        self._keeper = keeper
        self._moves: list[_Move] = []
        for number, part in enumerate(blocks.parts):
            field = storages[part.slot]
            for is_new, chosen in (True, blocks.transfer >= 0), (False, blocks.transfer == HELD):
                indices = unique(blocks.site[chosen & (blocks.part == number)])
                if len(indices) and field.serial:  # a user's field, and not one of results
                    slots = ghosts.slots_of(field.domain, indices)[:, None]
                    numbers = np.c_[[*part.components]] * field.parts + np.arange(field.parts)
                    places = field.arrangement.starts(slots) + field.arrangement.steps(
                        numbers.ravel()
                    )
                    self._moves.append(
                        _Move(part, field.dtype, field.part_dtype, is_new, indices, places)
                    )

    def __bool__(self) -> bool:
        return bool(self._moves)

    def copies(self, storages: Sequence[Storage]) -> list[Copies]:
        """Those of the fields' present values, for `exchange`."""
        return [self._keeper.copies(storages[x.part.slot], x.part.components) for x in self._moves]

    def exchange(self, buffers: Sequence[Buffer], copies: Sequence[Copies]) -> None:
        for (part, dtype, real, is_new, indices, places), kept in zip(
            self._moves, copies, strict=True
        ):
            if is_new:
                kept.add(indices, buffers[part.slot].take(real, places).view(dtype))
            else:
                buffers[part.slot].put(real, places, kept.values_at(indices).view(real))
