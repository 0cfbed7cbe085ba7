"""A value of one shape and type at every site."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn, Self, cast

import numpy as np
from numpy.typing import NDArray

from canopy.base.errors import CanopyError, PredictionError
from canopy.base.interrupts import uninterrupted
from canopy.base.unknown import Unknown
from canopy.lattice import memory, values
from canopy.lattice.box import Box
from canopy.lattice.storage import Storage

if TYPE_CHECKING:
    from canopy.lattice.grid import Grid


class Field:
    """Made by `grid.field` or `grid.from_numpy`. `field[index]` is a view of part of each value."""

    __slots__ = (
        "__weakref__",
        "_components",
        "_grid",
        "_nbytes",
        "_scalar",
        "_signature",
        "_storage",
        "_views",
    )

    def __init__(self, storage: Storage, components: NDArray[np.int64]) -> None:
        self._storage = storage
        self._grid = storage.grid
        self._components = components
        self._nbytes = components.size * storage.dtype.itemsize
        self._scalar = None if components.ndim else int(components)  # quicker to index with
        self._views: dict[int, Self] = {}
        # Two fields with one signature can stand in for each other in compiled code.
        self._signature = (
            storage.grid,
            storage.dtype,
            storage.outside.tobytes(),
            components.shape,
            components.tobytes(),
        )

    @property
    def grid(self) -> "Grid":
        return self._grid

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one site's value."""
        return self._components.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._storage.dtype

    def to_numpy(self) -> NDArray[Any]:
        """A copy, of shape `grid.shape + shape`. On MPI ranks, each gets all of it."""
        grid, world = self._grid, self._grid._scope.world
        if grid._scope.predict:
            like = np.broadcast_to(self.dtype.type(0), self._grid.shape + self.shape)
            return cast("NDArray[Any]", Unknown(like))
        if world.size == 1:
            return self._copy_out(grid._layout.box)
        with world.in_one_piece():
            return self._from_all_ranks()

    def local_pieces(self, order: str = "C") -> Iterator[tuple[tuple[slice, ...], NDArray[Any]]]:
        """This process's sites, a few megabytes at a time. It is not collective.

        Each piece is a pair `(where, values)` such that `to_numpy()[where]` equals `values`. With
        `order="F"` the last axis is cut first, for a file in which the first runs fastest.
        """
        if self._grid._scope.predict:
            raise PredictionError("A prediction has no values, so a field has no pieces.")
        if order not in ("C", "F"):
            raise CanopyError(f'order is "C" or "F", not {order!r}.')
        box = self._grid._layout.box
        slabs = values.slabs(box if order == "C" else box.reversed(), self.shape)
        slabs = slabs if order == "C" else map(Box.reversed, slabs)
        return ((slab.slices, self._copy_out(slab)) for slab in slabs)

    def assign(self, array: values.WholeGrid) -> None:
        """Copy in an array of shape `grid.shape + shape`, a scalar, or a function's values.

        A function takes one coordinate array for each axis, and may be called slab by slab.
        """
        if self._grid._scope.sweeping:
            raise CanopyError("field.assign() cannot run during a sweep. Use site.write().")
        if self._grid._scope.predict:
            self._check_assignable(values.sample_of(array, predict=True))
            return
        world = self._grid._scope.world
        if not callable(array) and world.size == 1:
            with uninterrupted():
                self._copy_in(array)
            return
        # A function may fail halfway, or look at the old values; and another rank may fail.
        staged = Storage(self._grid, self._storage.outside)
        if np.unique(self._components).size < staged.components:
            staged.own[...] = self._storage.own
        with world.together("field.assign()"):
            Field(staged, self._components)._copy_in(array)
        with uninterrupted():
            self._storage.adopt(staged.memory)

    def __getitem__(self, index: Any) -> Self:
        if type(index) is int and index in self._views:
            return self._views[index]
        try:
            components = np.asarray(self._components[index])
        except (IndexError, TypeError, ValueError) as error:
            raise CanopyError(
                f"field[{index!r}] does not fit one site's value, of shape {self.shape}: {error}.\n"
                "An index picks part of each site's value. To reach a site, use site.read() in a "
                "task, or field.to_numpy()."
            ) from None
        view = self._view(components)
        if type(index) is int:
            self._views[index] = view
        return view

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise CanopyError(
            "A field takes no item assignment. Use site.write(field[index], value) in a task, "
            "or field[index].assign(array)."
        )

    def __iter__(self) -> Iterator[Self]:
        if not self.shape:
            raise CanopyError("A field of scalars has no parts to iterate over.")
        return (self[index] for index in range(self.shape[0]))

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise CanopyError(
            "A field is not an array. Use `await site.read(field)` in a task, "
            "and field.to_numpy() outside one."
        )

    def __reduce__(self) -> NoReturn:
        raise CanopyError(
            "A field cannot be copied or pickled as an object.\n"
            "Use field.to_numpy(), and grid.from_numpy(array) for a second field."
        )

    def __repr__(self) -> str:
        return f"<Field of {self.dtype}, shape {self.shape}, on {self._grid!r}>"

    def _view(self, components: NDArray[np.int64]) -> Self:
        return type(self)(self._storage, components)

    def _identity(self) -> int:
        """The same on every rank."""
        return hash((self._storage.serial, *self._components.ravel().tolist()))

    def _outside(self) -> NDArray[Any]:
        return np.array(self._storage.outside[self._components])

    def _from_all_ranks(self) -> NDArray[Any]:
        grid, world = self._grid, self._grid._scope.world
        if len(set(world.meet("field.to_numpy()", self._identity())[0])) > 1:
            raise CanopyError("The ranks call to_numpy() on different fields.")
        array = self._empty(grid.shape)
        for owner in range(grid._ownership.count):
            for slab in values.slabs(grid._ownership.box(owner), self.shape):
                is_mine = owner == world.rank
                piece = self._copy_out(slab) if is_mine else array[slab.slices].copy()
                world.broadcast(piece, owner)
                array[slab.slices] = piece
        return array

    def _empty(self, shape: tuple[int, ...]) -> NDArray[Any]:
        memory.check_room(math.prod(shape) * self._nbytes, "The fields and a copy of one")
        return np.empty(shape + self.shape, self.dtype)

    def _copy_out(self, box: Box) -> NDArray[Any]:
        array = self._empty(box.shape)
        for slab in values.slabs(box, self.shape):
            slots = self._storage.slots_for(slab.coordinates(), self.shape)
            array[slab.within(box)] = self._storage.get(slots, self._components)
        return array

    def _check_assignable(self, source: values.WholeGrid) -> None:
        what, grid = "The assigned value", self._grid
        first = Box(grid._layout.box.start, tuple(x + 1 for x in grid._layout.box.start))
        for _, piece in values.pieces(source, grid.shape, self.shape, first, what):
            values.check_kind(piece.dtype, self.dtype, what)

    def _copy_in(self, source: values.WholeGrid) -> None:
        what, grid = "The assigned value", self._grid
        for slab, piece in values.pieces(source, grid.shape, self.shape, grid._layout.box, what):
            values.check_kind(piece.dtype, self.dtype, what)
            slots = self._storage.slots_for(slab.coordinates(), self.shape)
            self._storage.put(slots, self._components, piece)
