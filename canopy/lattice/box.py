"""A rectangular part of a grid, and the checks on lists of extents."""

import contextlib
import math
import operator
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from canopy.base.errors import CanopyError
from canopy.lattice.offset import Offset

Ints = NDArray[np.int64]
Coordinates = tuple[Ints, ...]
Slices = tuple[slice, ...]


@attrs.frozen
class Box:
    """The sites with `start[mu] <= x[mu] < stop[mu]`."""

    start: tuple[int, ...]
    stop: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(operator.sub, self.stop, self.start))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.start, self.stop))

    def within(self, outer: "Box") -> tuple[slice, ...]:
        """Where this box lies in an array of the sites of `outer`."""
        limits = zip(self.start, self.stop, outer.start, strict=True)
        return tuple(slice(start - origin, stop - origin) for start, stop, origin in limits)

    def relative(self, coords: tuple[Any, ...]) -> Coordinates:
        """Coordinates on the grid, as indices into an array of this box's sites."""
        return tuple(x - start for x, start in zip(coords, self.start, strict=True))

    def absolute(self, indices: tuple[Any, ...]) -> Coordinates:
        """The inverse of `relative`."""
        return tuple(x + start for x, start in zip(indices, self.start, strict=True))

    def sites(self, places: NDArray[Any]) -> Coordinates:
        """The coordinates of the sites with these numbers, counted in C order within the box."""
        return self.absolute(unravel(places, tuple(max(1, x) for x in self.shape)))

    def holds(self, coords: tuple[Any, ...]) -> NDArray[np.bool_]:
        inside: Any = True
        for x, start, stop in zip(coords, self.start, self.stop, strict=True):
            inside = inside & (x >= start) & (x < stop)
        return np.asarray(inside)

    def overlap(self, other: "Box") -> "Box":
        start = tuple(map(max, self.start, other.start))
        return Box(start, tuple(map(max, start, map(min, self.stop, other.stop))))

    def reversed(self) -> "Box":
        return Box(self.start[::-1], self.stop[::-1])

    def coordinates(self) -> Coordinates:
        """One array for each axis, with extent 1 along the others."""
        return np.ix_(*map(np.arange, self.start, self.stop))

    def slabs(self, sites: int) -> Iterator["Box"]:
        """Cut the box, in C order, into pieces of at most `sites` sites."""
        if self.size <= sites:
            yield from [self] * bool(self.size)
            return
        axis = next(mu for mu, extent in enumerate(self.shape) if extent > 1)
        step = max(1, sites * self.shape[axis] // self.size)
        for first in range(self.start[axis], self.stop[axis], step):
            start, stop = list(self.start), list(self.stop)
            start[axis], stop[axis] = first, min(first + step, stop[axis])
            yield from Box(tuple(start), tuple(stop)).slabs(sites)

    def runs(self, mask: NDArray[np.bool_], order: str) -> Iterator[tuple[Slices, Slices]]:
        """The unbroken rows of a mask over the box: where each is on the grid, and in the box.

        They lie along the last axis for the order "C", and along the first for "F".
        """
        step = 1 if order == "C" else -1
        *row, ends = np.nonzero(np.diff(mask if step > 0 else mask.T, prepend=False, append=False))
        starts = [*(x[::2] for x in row), ends[::2]][::step]
        stops = [*(x[::2] + 1 for x in row), ends[1::2]][::step]

        def slices(origin: tuple[int, ...]) -> Iterator[Slices]:
            axes = zip(starts, stops, origin, strict=True)
            columns = (map(slice, (a + x).tolist(), (b + x).tolist()) for a, b, x in axes)
            return zip(*columns, strict=True)

        return zip(slices(self.start), slices((0,) * mask.ndim), strict=True)


def unravel(indices: Any, shape: tuple[int, ...]) -> Coordinates:
    """`np.unravel_index` with no check of the range, which makes it several times faster."""
    coords = []
    for extent in shape[:0:-1]:
        rest = indices // np.int64(extent)
        coords.append(indices - rest * extent)
        indices = rest
    return (indices, *coords[::-1])


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The ranges with these starts and lengths, end to end."""
    numbers = np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
    numbers += np.arange(len(numbers))
    return numbers


def unique(numbers: Ints) -> Ints:
    """As `np.unique`, whose hash table takes up to 70 times as long where most of them differ."""
    ordered = np.sort(numbers, axis=None)
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_new]


def kinds_of_rows(rows: NDArray[Any]) -> Ints:
    """A number for each row, counted from 0, which is the same for equal rows."""
    whole = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}")
    known: dict[bytes, int] = {}
    return np.array([known.setdefault(row, len(known)) for row in whole.ravel().tolist()])


def models_of(kinds: Ints) -> tuple[Ints, Ints]:
    """Where each kind first occurs, in order; and for each entry, which of those is its kind's."""
    _, firsts, kinds = np.unique(kinds, return_index=True, return_inverse=True)
    models = np.sort(firsts)
    return models, np.searchsorted(models, firsts)[kinds]


def whole_number(value: Any, name: str, least: int = 1) -> int:
    """Return `value` as an int, or say what is wrong with the argument called `name`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise CanopyError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def extents(value: Any, name: str) -> tuple[int, ...]:
    """Return one positive number, or a sequence of them, as a tuple."""
    if isinstance(value, tuple | list) or np.ndim(value) == 1:
        return tuple(whole_number(item, f"Each entry of {name}") for item in value)
    return (whole_number(value, name),)


def node_counts(nodes: Any) -> tuple[int, ...]:
    counts = extents(nodes, "nodes")
    if not counts:
        raise CanopyError(f"nodes is a count, or one count for each axis; not {nodes!r}.")
    return counts


def lattice_axes(given: Any, ndim: int, what: str, remedy: str = "") -> tuple[int, ...]:
    """The axes that an int, a sequence or None names, in order. The last is also -1."""
    if not isinstance(given, bool | str | Offset):  # which would pass for axes
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            return tuple(
                sorted(normalize_axis_tuple(range(ndim) if given is None else given, ndim))
            )
    raise CanopyError(
        f"{what} takes the numbers of lattice axes, each once and from 0 to {ndim - 1}; "
        f"not {given!r}.{remedy}"
    )
