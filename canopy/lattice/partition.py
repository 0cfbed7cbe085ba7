"""Which node owns which site."""

import functools
import math
from collections.abc import Iterator

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Box


@attrs.frozen
class Ownership:
    """With `n` nodes along an axis of extent `L`, coordinate `x` belongs to node `x*n // L`."""

    shape: tuple[int, ...]
    nodes: tuple[int, ...]

    @property
    def count(self) -> int:
        return math.prod(self.nodes)

    def box(self, rank: int) -> Box:
        """The sites of one node, which may be none."""
        if rank >= self.count:
            return Box((0,) * len(self.shape), (0,) * len(self.shape))
        start, stop = [], []
        for extent, count in zip(self.shape[::-1], self.nodes[::-1], strict=True):
            rank, position = divmod(rank, count)
            start.append(-(-position * extent // count))
            stop.append(-(-(position + 1) * extent // count))
        return Box(tuple(start[::-1]), tuple(stop[::-1]))

    def owner(self, coords: tuple[int, ...]) -> int:
        rank = 0
        for x, extent, count in zip(coords, self.shape, self.nodes, strict=True):
            rank = rank * count + x * count // extent
        return rank

    def owners(self, coords: tuple[NDArray[np.int64], ...]) -> NDArray[np.int64]:
        return np.asarray(self.owner(coords))  # type: ignore[arg-type]

    @property
    def fullest(self) -> int:
        """The most sites on any one node."""
        return self.box(0).size


@functools.lru_cache(maxsize=1024)
def factor(count: int, shape: tuple[int, ...], periodic: tuple[bool, ...]) -> tuple[int, ...]:
    """Spread `count` nodes over the axes.

    The order of preference: the fewest empty nodes, the fewest remote neighbour reads, the
    smallest largest factor, the larger factors first.
    """
    volume = math.prod(shape)

    def cost(nodes: tuple[int, ...]) -> tuple[int, ...]:
        used = list(map(min, nodes, shape))
        cuts = sum(
            (n if wraps else n - 1) * (volume // extent)
            for n, extent, wraps in zip(used, shape, periodic, strict=True)
            if n > 1
        )
        return (-math.prod(used), cuts, max(nodes), *(-n for n in nodes))

    return min(factorizations(count, len(shape)), key=cost)


def factorizations(count: int, parts: int) -> Iterator[tuple[int, ...]]:
    """Every way to write `count` as an ordered product of `parts` factors."""
    if parts == 1:
        yield (count,)
        return
    small = [n for n in range(1, math.isqrt(count) + 1) if count % n == 0]
    for first in sorted({*small, *(count // n for n in small)}):
        for rest in factorizations(count // first, parts - 1):
            yield (first, *rest)
