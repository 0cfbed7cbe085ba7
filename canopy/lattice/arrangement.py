"""The order of a field's real numbers in memory."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.layout import Layout, lanes_for

STRETCH = 64  # groups; a plane's part of them is many pages long

_MOST_PLANES, _MOST_IN_A_PLANE = 8, 64
_FEWEST_STRETCHES = 4  # a smaller field stays in the cache


class Arrangement(NamedTuple):
    """A field as an array `[stretch, plane, group, number, lane]`.

    A *group* is the `lanes` sites that lie side by side. Most fields have one plane, and a site's
    `numbers` then follow each other. An array of a few matrices, such as a site's links, has a
    plane for each: tasks read them at different sites, and each is then a stream of its own.
    """

    lanes: int
    numbers: int
    planes: int = 1

    @classmethod
    def of(cls, value: NDArray[Any], layout: Layout) -> Self:
        """For a field that has such a value at each site."""
        lanes = lanes_for(value.real.itemsize, layout.lanes)
        has_planes = (
            value.ndim > 2 and len(value) <= _MOST_PLANES and 1 < value[:1].size <= _MOST_IN_A_PLANE
        )
        is_large = layout.slots >= _FEWEST_STRETCHES * STRETCH * lanes
        numbers = value.size * (2 if value.dtype.kind == "c" else 1)
        return cls(lanes, numbers, len(value) if has_planes and is_large else 1)

    @property
    def groups(self) -> int:
        """In a stretch."""
        return STRETCH if self.planes > 1 else 1

    @property
    def group_step(self) -> int:
        """From one group to the next, within a stretch."""
        return self.numbers // self.planes * self.lanes

    @property
    def stretch_step(self) -> int:
        return self.groups * self.numbers * self.lanes

    def plane_of(self, number: int) -> int:
        return number // (self.numbers // self.planes)

    def room(self, slots: int) -> int:
        """The slots in the whole stretches that hold so many."""
        sites = self.groups * self.lanes
        return -(-slots // sites) * sites

    def starts(self, slots: Any) -> Any:
        """Where the first numbers of the sites in these slots lie."""
        lane = slots & (self.lanes - 1)
        if self.planes == 1:
            return slots if self.numbers == 1 else (slots - lane) * self.numbers + lane
        group = slots // self.lanes
        stretch, group = np.divmod(group, self.groups)
        return stretch * self.stretch_step + group * self.group_step + lane

    def steps(self, numbers: Any) -> Any:
        """How far these numbers of a site lie from its first."""
        if self.planes == 1:
            return numbers * self.lanes
        plane, number = divmod(numbers, self.numbers // self.planes)
        return plane * self.groups * self.group_step + number * self.lanes
