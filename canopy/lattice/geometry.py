"""A grid's extents, and what lies past its edges."""

import math
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Box, Coordinates

MAX_AXES = 16
MAX_SITES = 1 << 48  # a site's index is part of its random counter


@attrs.frozen
class Geometry:
    """The one home of the rule of edges: a periodic axis wraps, and an open one leads to no site.

    `inside` and `wrapped` state it for one coordinate, be that an int, an array or a traced value.
    """

    shape: tuple[int, ...]
    periodic: tuple[bool, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def box(self) -> Box:
        return Box((0,) * len(self.shape), self.shape)

    def inside(self, axis: int, x: Any) -> Any:
        return self.periodic[axis] or (x >= 0) & (x < self.shape[axis])

    def wrapped(self, axis: int, x: Any) -> Any:
        """Always a coordinate on the axis, though past an open edge it means nothing."""
        return x % self.shape[axis]

    def site_at(self, coords: Iterable[int]) -> tuple[int, ...] | None:
        """The site that one position names, or None past an open edge."""
        site = []
        for axis, x in enumerate(coords):
            if not self.inside(axis, x):
                return None
            site.append(self.wrapped(axis, x))
        return tuple(site)

    def sites_at(self, coords: Coordinates) -> tuple[Coordinates, NDArray[np.bool_]]:
        """The sites that many positions name, and which of the positions name one."""
        inside = np.ones(np.broadcast_shapes(*(x.shape for x in coords)), bool)
        for axis, x in enumerate(coords):
            if (along := self.inside(axis, x)) is not True:
                inside &= along
        return tuple(self.wrapped(axis, x) for axis, x in enumerate(coords)), inside

    def along(self, axis: int, x: NDArray[np.int64]) -> NDArray[np.int64]:
        """As `sites_at` for one axis, with -1 past an open edge."""
        return np.where(self.inside(axis, x), self.wrapped(axis, x), -1)

    def indices_at(self, coords: Coordinates) -> NDArray[np.int64]:
        """As `sites_at`, as C-order indices, with -1 past an open edge."""
        sites, inside = self.sites_at(coords)
        return np.where(inside, np.ravel_multi_index(sites, self.shape), -1)

    def coords_of(self, index: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(index, self.shape)))

    def shortened(self, offset: tuple[int, ...]) -> tuple[int, ...]:
        """An offset that leads to the same sites, by steps that fit in 64 bits."""
        if max(map(abs, offset)) <= MAX_SITES:
            return offset
        axes = zip(offset, self.shape, self.periodic, strict=True)
        return tuple(x % n if wraps else max(-n, min(x, n)) for x, n, wraps in axes)
