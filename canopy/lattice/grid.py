"""A rectangular lattice of sites, spread over a job's nodes."""

import math
import weakref
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from canopy.base.errors import CanopyError
from canopy.lattice import memory, values
from canopy.lattice.box import Box, Coordinates, extents, node_counts
from canopy.lattice.field import Field
from canopy.lattice.layout import Layout
from canopy.lattice.offset import Offset
from canopy.lattice.partition import Ownership, factor
from canopy.lattice.sets import Map, SiteSet
from canopy.lattice.storage import Storage
from canopy.ranks.world import ALONE, World

MAX_AXES = 16
MAX_SITES = 1 << 48  # a site's index is part of its random counter
MAX_HELD_SLOTS = (1 << 31) - 1  # compiled code's tables are 32 bits wide

_MAP = "The map's array of coordinates"


@attrs.define(eq=False)
class Scope:
    """What the grids of one job share."""

    nodes: tuple[int, ...]
    predict: bool = False
    world: World = ALONE  # on several ranks, each holds one node's sites
    sweeping: bool = False
    storages: weakref.WeakSet[Storage] = attrs.Factory(weakref.WeakSet)
    maps: weakref.WeakSet[Map] = attrs.Factory(weakref.WeakSet)


class Grid:
    """Made by `job.grid`."""

    __slots__ = (
        "__weakref__",
        "_all",
        "_axes",
        "_layout",
        "_neighbors",
        "_ownership",
        "_parities",
        "_periodic",
        "_scope",
        "_shape",
        "_size",
        "_steps",
    )

    def __init__(
        self,
        scope: Scope,
        shape: int | Sequence[int],
        boundary: str | Sequence[str],
        nodes: int | Sequence[int] | None,
    ) -> None:
        self._scope = scope
        self._shape = extents(shape, "the grid's shape")
        self._size = math.prod(self._shape)
        if not 1 <= self.ndim <= MAX_AXES:
            raise CanopyError(f"A grid has 1 to {MAX_AXES} axes, not {self.ndim}.")
        if self._size > MAX_SITES:
            raise CanopyError(f"A grid has at most 2**48 sites, not {self._size:,}.")
        self._periodic = _periodic_axes(boundary, self.ndim)
        self._ownership = Ownership(self._shape, self._spread(nodes))
        kinds = tuple("periodic" if wraps else "open" for wraps in self._periodic)
        world, whole = scope.world, Box((0,) * self.ndim, self._shape)
        world.meet(f"job.grid({self._shape}, {kinds}, {self.nodes})")
        self._layout = Layout(whole if world.size == 1 else self._ownership.box(world.rank))
        self._axes = tuple(Offset(row) for row in np.eye(self.ndim, dtype=int).tolist())
        self._neighbors = tuple(step for axis in self._axes for step in (axis, -axis))
        self._steps = tuple(map(tuple, self._neighbors))  # as the engines take them
        self._all = SiteSet(self)
        self._parities = (SiteSet(self, parity=0), SiteSet(self, parity=1))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def nodes(self) -> tuple[int, ...]:
        """The number of nodes along each axis."""
        return self._ownership.nodes

    @property
    def axes(self) -> tuple[Offset, ...]:
        """The unit offsets."""
        return self._axes

    @property
    def neighbors(self) -> tuple[Offset, ...]:
        """`+axes[0], -axes[0], +axes[1], …`"""
        return self._neighbors

    @property
    def even(self) -> SiteSet:
        """The sites whose coordinates have an even sum."""
        return self._parity(0, "even")

    @property
    def odd(self) -> SiteSet:
        """The sites whose coordinates have an odd sum."""
        return self._parity(1, "odd")

    def subset(self, mask: values.WholeGrid) -> SiteSet:
        """The sites where `mask`, a bool array or a function of coordinate arrays, is true."""
        box = self._layout.box
        memory.check_fits(box.size, "The set")
        chosen = np.empty(box.shape, bool)
        with self._scope.world.together("grid.subset()"):
            for slab, piece in values.pieces(mask, self.shape, (), box, "The mask"):
                if piece.dtype != bool:
                    raise CanopyError(f"The mask must be bool, not {piece.dtype}. Use `mask != 0`.")
                chosen[slab.within(box)] = piece
        return SiteSet(self, mask=chosen)

    def map(self, target: "Grid", coords: values.WholeGrid) -> Map:
        """A fixed map to sites of `target`; `coords` has shape `shape + (target.ndim,)`."""
        if not isinstance(target, Grid):
            raise CanopyError(f"grid.map(target, coords) needs a grid first, not {target!r}.")
        if target._scope is not self._scope:
            raise CanopyError("The map's target is a grid of another job.")
        box = self._layout.box
        held = sum(other._targets.nbytes for other in self._scope.maps)
        memory.check_fits(held + 8 * box.size, "The maps")
        targets = np.empty(box.shape, np.int64)
        with self._scope.world.together("grid.map()"):
            for slab, piece in values.pieces(coords, self.shape, (target.ndim,), box, _MAP):
                targets[slab.within(box)] = target._indices(piece)
        made = Map(self, target, targets)
        self._scope.maps.add(made)
        return made

    def field(
        self, shape: int | Sequence[int] = (), dtype: DTypeLike = float, outside: ArrayLike = 0
    ) -> Field:
        """A field of zeros. `outside` is what a read past an open edge gives."""
        if isinstance(shape, type | np.dtype):
            raise CanopyError(
                "grid.field takes the shape of a site's value first, and then its type.\n"
                "  wrong:  grid.field(float)\n"
                "  right:  grid.field(dtype=float)  or  grid.field((3, 3), float)"
            )
        site_shape, site_dtype = extents(shape, "the field's shape"), _field_dtype(dtype)
        if len(site_shape) > MAX_AXES:
            raise CanopyError(f"A site's value has at most {MAX_AXES} axes, not {len(site_shape)}.")
        beyond = _outside_value(outside, site_shape, site_dtype)
        self._scope.world.meet(f"field({site_shape}, {site_dtype}) on {self!r}")
        if not self._scope.predict:
            memory.check_fits(
                self._layout.slots * math.prod(site_shape) * site_dtype.itemsize
                + sum(storage.nbytes for storage in self._scope.storages),
                "The fields",
                "Use a smaller lattice, or single precision. A stencil can also be timed without "
                "its values: --predict.",
            )
            self._check_held()
        storage = Storage(self, np.broadcast_to(beyond, site_shape).copy(), not self._scope.predict)
        storage.serial = next(self._scope.world.serials)
        self._scope.storages.add(storage)
        return Field(storage, np.arange(storage.components).reshape(site_shape))

    def from_numpy(self, array: ArrayLike, outside: ArrayLike = 0) -> Field:
        """A field copied from `array`, of shape `grid.shape` + one site's shape."""
        array = values.numbers(values.sample_of(array, self._scope.predict), "The array")
        if array.shape[: self.ndim] != self.shape:
            raise CanopyError(
                f"The array has shape {array.shape}, but it must begin with the grid's, "
                f"{self.shape}."
            )
        field = self.field(array.shape[self.ndim :], array.dtype, outside)
        if not self._scope.predict:
            field._copy_in(array)
        return field

    def __repr__(self) -> str:
        return f"<Grid {'x'.join(map(str, self.shape))}>"

    def _check_held(self) -> None:
        if self._layout.slots > MAX_HELD_SLOTS:
            raise CanopyError(
                f"A process holds fewer than 2**31 sites, not {self._layout.box.size:,}.\n"
                "Use MPI ranks. A stencil can also be timed without its values: --predict."
            )

    def _wrap(self, coords: Coordinates) -> tuple[Coordinates, NDArray[np.bool_]]:
        """Coordinates brought onto the grid, and which of them were not past an open edge."""
        inside = np.ones(np.broadcast_shapes(*(x.shape for x in coords)), bool)
        for x, extent, wraps in zip(coords, self.shape, self._periodic, strict=True):
            if not wraps:
                inside &= (x >= 0) & (x < extent)
        return tuple(x % extent for x, extent in zip(coords, self.shape, strict=True)), inside

    def _indices(self, coords: NDArray[Any]) -> NDArray[np.int64]:
        """C-order indices from coordinates along the last axis, and -1 past an open edge."""
        if coords.dtype.kind not in "iu":
            raise CanopyError(f"{_MAP} must be integer, not {coords.dtype}. Use // or astype.")
        reached, inside = self._wrap(tuple(np.moveaxis(coords.astype(np.int64), -1, 0)))
        return np.where(inside, np.ravel_multi_index(reached, self.shape), -1)

    def _follow(
        self, coords: Coordinates, where: tuple[int, ...] | Map
    ) -> tuple[Coordinates, NDArray[np.bool_]]:
        """Where an offset or a map leads from these sites, as `_wrap` gives it."""
        if isinstance(where, Map):
            return where._follow(coords)
        return self._wrap(tuple(x + step for x, step in zip(coords, where, strict=True)))

    def _parity(self, parity: int, name: str) -> SiteSet:
        for axis, (extent, wraps) in enumerate(zip(self.shape, self._periodic, strict=True)):
            if wraps and extent % 2 and extent > 1:
                raise CanopyError(
                    f"grid.{name} needs even periodic extents, but axis {axis} has extent "
                    f'{extent}.\nUse an even extent, or boundary="open" on that axis.'
                )
        return self._parities[parity]

    def _spread(self, nodes: int | Sequence[int] | None) -> tuple[int, ...]:
        counts = self._scope.nodes if nodes is None else node_counts(nodes)
        if math.prod(counts) > math.prod(self._scope.nodes):
            raise CanopyError(
                f"The grid asks for {math.prod(counts)} nodes, "
                f"but the job has {math.prod(self._scope.nodes)}."
            )
        if len(counts) == self.ndim:
            return counts
        return factor(math.prod(counts), self.shape, self._periodic)


def _periodic_axes(boundary: str | Sequence[str], ndim: int) -> tuple[bool, ...]:
    kinds = tuple(boundary) if isinstance(boundary, tuple | list) else (boundary,) * ndim
    if len(kinds) != ndim:
        raise CanopyError(f"boundary names {len(kinds)} axes, but the grid has {ndim}.")
    for kind in kinds:
        if not isinstance(kind, str) or kind not in ("periodic", "open"):
            raise CanopyError(f'A boundary is "periodic" or "open", not {kind!r}.')
    return tuple(kind == "periodic" for kind in kinds)


def _field_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    chosen = values.numpy_type(dtype)
    if not values.is_numeric(chosen) or np.zeros((), chosen).real.itemsize > 8:
        raise CanopyError(
            f"A field is bool, integer, real or complex, in up to 64 bits; not {chosen}."
        )
    return np.dtype(chosen.name)


def _outside_value(
    outside: ArrayLike, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> NDArray[Any]:
    given = values.numbers(outside, "outside")
    values.check_shape(given.shape, shape, "outside")
    if dtype.kind in "fc" or given.dtype.kind == "c":
        values.check_kind(given.dtype, dtype, "outside")
        return given.astype(dtype)
    with np.errstate(invalid="ignore"):
        stored = given.astype(dtype)
    if np.any(stored != given):
        raise CanopyError(f"outside={given.tolist()} does not fit a field of {dtype}.")
    return stored
