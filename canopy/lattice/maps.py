"""Make maps, and recognise the regular ones however they are given."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.base.errors import CanopyError
from canopy.lattice import memory, values
from canopy.lattice.box import Box, Ints, unravel
from canopy.lattice.domain import Domain, Scope
from canopy.lattice.sets import Line, Lines, SiteMap

_MAP = "The map's array of coordinates"
_SITES_AT_ONCE = 1 << 16

_maps: weakref.WeakKeyDictionary[Scope, weakref.WeakSet[SiteMap]] = weakref.WeakKeyDictionary()

Piece = tuple[Box, Sequence[NDArray[Any]]]  # a slab, and the positions that its sites name


def from_coordinates(domain: Domain, target: Domain, coords: values.WholeGrid) -> SiteMap:
    """A user's map. A function is called once for each site, whether or not it is regular."""
    box, others = domain.held, _maps.setdefault(domain.scope, weakref.WeakSet())
    taken = sum(x.stored.nbytes for x in others if x.stored is not None)
    memory.check_fits(taken + 8 * box.size, "The maps")
    pieces = _integers(values.vectors(coords, domain.shape, target.ndim, box, _MAP))
    finder, fitting = _LineFinder(box, target.ndim), []
    for slab, positions in pieces:
        if not finder.fits(slab, positions):
            break
        fitting.append(slab)
    else:
        if box.size:
            return SiteMap(domain, target, None, finder.lines(target))
    indices = np.empty(box.shape, np.int64)
    for earlier in fitting:
        indices[earlier.within(box)] = target.geometry.indices_at(finder.positions(earlier))
    if box.size:
        indices[slab.within(box)] = target.geometry.indices_at(tuple(positions))
    for slab, positions in pieces:
        indices[slab.within(box)] = target.geometry.indices_at(tuple(positions))
    others.add(made := SiteMap(domain, target, indices))
    return made


def from_indices(domain: Domain, target: Domain, indices: NDArray[Any]) -> SiteMap:
    """A map from its `SiteMap.indices`."""
    box, lines = domain.held, None
    if box.size and domain.ndim > 1:
        lines = _lines_through(indices, np.unravel_index(indices.argmax(), box.shape), target)
        guess = SiteMap(domain, target, None, lines)
        slabs = box.slabs(_SITES_AT_ONCE)
        if not all(np.array_equal(guess.indices_in(x), indices[x.within(box)]) for x in slabs):
            lines = None
    return SiteMap(domain, target, indices, lines)


def _lines_through(indices: NDArray[Any], site: tuple[Any, ...], target: Domain) -> Lines:
    """The lines of a map that has these indices along each axis through one site."""
    rays = [indices[(*site[:mu], slice(None), *site[mu + 1 :])] for mu in range(len(site))]
    reached = [unravel(np.maximum(ray, 0, dtype=np.int64), target.shape) for ray in rays]
    lines = []
    for nu in range(target.ndim):
        found = [np.where(ray >= 0, y[nu], -1) for ray, y in zip(rays, reached, strict=True)]
        axis = int(np.argmax([np.any((y >= 0) & (y != y.max())) for y in found]))
        lines.append(Line(axis, found[axis]))
    return tuple(lines)


def _integers(pieces: Iterable[Piece]) -> Iterator[Piece]:
    for slab, positions in pieces:
        if (dtype := np.result_type(*positions)).kind not in "iu":
            raise CanopyError(f"{_MAP} must be integer, not {dtype}. Use // or astype.")
        yield slab, [x.astype(np.int64, copy=False) for x in positions]


class _LineFinder:
    """Sees a box's slabs in C order, and finds out whether each position follows one axis.

    A map from a line is never regular, as its one `Line` would save nothing.
    """

    def __init__(self, box: Box, count: int) -> None:
        self._box, self._seen = box, box.start  # the end, along each axis, of what has been seen
        axes = range(len(box.shape)) if len(box.shape) > 1 else ()
        # For each coordinate of the target: the axes that it may yet follow, with its values.
        self._guesses = [
            {mu: np.empty(box.shape[mu], np.int64) for mu in axes} for _ in range(count)
        ]

    def fits(self, slab: Box, positions: Sequence[Ints]) -> bool:
        """If not, what is known of the earlier slabs stays."""
        left = [
            {mu: line for mu, line in guesses.items() if self._extends(line, mu, slab, y)}
            for guesses, y in zip(self._guesses, positions, strict=True)
        ]
        if all(left):
            self._guesses, self._seen = left, tuple(map(max, self._seen, slab.stop))
        return all(left)

    def positions(self, slab: Box) -> tuple[Ints, ...]:
        """Those of a slab that did fit. They broadcast to its shape."""
        held = self._box.relative(slab.coordinates())
        return tuple(line[held[axis]] for axis, line in self._chosen())

    def lines(self, target: Domain) -> Lines:
        chosen = enumerate(self._chosen())
        return tuple(Line(axis, target.geometry.along(nu, line)) for nu, (axis, line) in chosen)

    def _chosen(self) -> Iterator[tuple[int, Ints]]:
        """A constant follows any axis. Its own is best for the symmetry between nodes."""
        for nu, guesses in enumerate(self._guesses):
            axis = nu if nu in guesses else min(guesses)
            yield axis, guesses[axis]

    def _extends(self, line: Ints, axis: int, slab: Box, y: Ints) -> bool:
        ray = y[tuple(slice(None if mu == axis else 1) for mu in range(y.ndim))]
        part = line[slab.within(self._box)[axis]].reshape(ray.shape)
        known = self._seen[axis] - slab.start[axis]
        part.reshape(-1)[known:] = ray.reshape(-1)[known:]
        return bool((y == part).all())
