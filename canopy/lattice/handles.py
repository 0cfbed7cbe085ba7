"""What a user holds: grids, sets of sites, maps and fields. They refer to each other.

Each checks its calls, and passes them on. `domain_of`, `sites_of`, `site_map_of` and `view_of` give
the runtime the object behind one.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, Self, cast, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from canopy.base.errors import CanopyError, PredictionError
from canopy.base.unknown import Unknown
from canopy.lattice import declarations, maps, memory, values
from canopy.lattice.domain import Domain
from canopy.lattice.offset import Offset
from canopy.lattice.operand import Algebra, Operand, algebra_of, chooses_sites, in_place
from canopy.lattice.sets import SiteMap, Sites
from canopy.lattice.view import View


class Grid:
    """A rectangular lattice of sites, spread over a job's nodes. Made by `job.grid`."""

    __slots__ = ("__weakref__", "_algebra", "_domain", "_odd_axis", "_parities", "_sites")

    def __init__(self, domain: Domain, algebra: Algebra) -> None:
        self._domain, self._sites, self._algebra = domain, Sites(domain), algebra
        self._parities = [SiteSet(self, Sites(domain, parity=parity)) for parity in (0, 1)]
        axes = enumerate(zip(domain.shape, domain.geometry.periodic, strict=True))
        self._odd_axis = next((mu for mu, (n, wraps) in axes if wraps and n % 2 and n > 1), None)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._domain.shape

    @property
    def ndim(self) -> int:
        return self._domain.ndim

    @property
    def nodes(self) -> tuple[int, ...]:
        """The number of nodes along each axis. With `owners`, how they lie in the machine."""
        return self._domain.partition.nodes

    @property
    def axes(self) -> tuple[Offset, ...]:
        """The unit offsets."""
        return self._domain.axes

    @property
    def neighbors(self) -> tuple[Offset, ...]:
        """`+axes[0], -axes[0], +axes[1], …`"""
        return self._domain.neighbors

    @property
    def coords(self) -> Any:
        """The expression whose value at each site is that site's coordinates."""
        return self._algebra.coords(self)

    @property
    def even(self) -> "SiteSet":
        """The sites whose coordinates have an even sum."""
        return self._parity(0, "even")

    @property
    def odd(self) -> "SiteSet":
        """The sites whose coordinates have an odd sum."""
        return self._parity(1, "odd")

    def subset(self, mask: values.WholeGrid | Operand) -> "SiteSet":
        """The sites where `mask` is true now: bools, an expression or a function of coordinates."""
        if isinstance(mask, Operand):
            return self.subset(mask.to_numpy())
        box = self._domain.held
        memory.check_fits(box.size, "The set")
        chosen = np.empty(box.shape, bool)
        with self._domain.world.together("grid.subset()"):
            for slab, piece in values.pieces(mask, self.shape, (), box, "The mask"):
                if piece.dtype != bool:
                    raise CanopyError(f"The mask must be bool, not {piece.dtype}. Use `mask != 0`.")
                chosen[slab.within(box)] = piece
        return SiteSet(self, Sites(self._domain, mask=chosen))

    def map(self, target: "Grid", coords: values.WholeGrid) -> "Map":
        """A fixed map to sites of `target`; `coords` has shape `shape + (target.ndim,)`."""
        if not isinstance(target, Grid):
            raise CanopyError(f"grid.map(target, coords) needs a grid first, not {target!r}.")
        if domain_of(target).scope is not self._domain.scope:
            raise CanopyError("The map's target is a grid of another job.")
        with self._domain.world.together("grid.map()"):
            made = maps.from_coordinates(self._domain, domain_of(target), coords)
        return Map(self, target, made)

    def field(
        self, shape: int | Sequence[int] = (), dtype: DTypeLike = float, outside: ArrayLike = 0
    ) -> "Field":
        """A field of zeros. `outside` is what a read past an open edge gives."""
        return Field(self, declarations.field(self._domain, shape, dtype, outside))

    def from_numpy(self, array: ArrayLike, outside: ArrayLike = 0) -> "Field":
        """A field copied from `array`, of shape `grid.shape` + one site's shape."""
        predict = self._domain.scope.predict
        array = values.numbers(values.sample_of(array, predict), "The array")
        if array.shape[: self.ndim] != self.shape:
            raise CanopyError(
                f"The array has shape {array.shape}, but it must begin with the grid's, "
                f"{self.shape}."
            )
        field = self.field(array.shape[self.ndim :], array.dtype, outside)
        if not predict:
            view_of(field).copy_in(array)
        return field

    def __repr__(self) -> str:
        return repr(self._domain)

    def _parity(self, parity: int, name: str) -> "SiteSet":
        if (axis := self._odd_axis) is not None:
            raise CanopyError(
                f"grid.{name} needs even periodic extents, but axis {axis} has extent "
                f'{self.shape[axis]}.\nUse an even extent, or boundary="open" on that axis.'
            )
        return self._parities[parity]


class SiteSet:
    """Some sites of a grid, from `grid.even`, `grid.odd` or `grid.subset`. `len()` counts them."""

    __slots__ = ("__weakref__", "_grid", "_sites")

    def __init__(self, grid: Grid, sites: Sites) -> None:
        self._grid, self._sites = grid, sites

    @property
    def grid(self) -> Grid:
        return self._grid

    def __len__(self) -> int:
        return self._sites.size

    def __repr__(self) -> str:
        return f"<{len(self)} sites of {self._grid!r}>"


class Map:
    """Made by `grid.map`. It serves as `where` in `site.read`, `gather`, `write` and `add`."""

    __slots__ = ("__weakref__", "_grid", "_site_map", "_target")

    def __init__(self, grid: Grid, target: Grid, site_map: SiteMap) -> None:
        self._grid, self._target, self._site_map = grid, target, site_map

    @property
    def grid(self) -> Grid:
        return self._grid

    @property
    def target(self) -> Grid:
        return self._target

    def __repr__(self) -> str:
        return f"<Map from {self._grid!r} to {self._target!r}>"


class Field(Operand):
    """A value of one shape and type at every site, from `grid.field` or `grid.from_numpy`.

    `field[index]` is a view of part of each value, and `field[sites]` an expression on a set.
    Under `==` a field is equal only to itself.
    """

    __slots__ = ("__weakref__", "_grid", "_items", "_view")

    def __init__(self, grid: Grid, view: View) -> None:
        self._grid, self._view, self._algebra = grid, view, algebra_of(grid)
        self._parts = grid, self._algebra.term(view), None, None
        self._items: dict[int, Field] = {}

    @property
    def grid(self) -> Grid:
        return self._grid

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one site's value."""
        return self._view.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._view.dtype

    def to_numpy(self) -> NDArray[Any]:
        """A copy, of shape `grid.shape + shape`. On MPI ranks, each gets all of it."""
        if self._view.domain.scope.predict:
            like = np.broadcast_to(self.dtype.type(0), self._grid.shape + self.shape)
            return cast("NDArray[Any]", Unknown(like))
        with self._view.domain.scope.turns.take():
            return self._view.whole()

    def local_pieces(self, order: str = "C") -> Iterator[tuple[tuple[slice, ...], NDArray[Any]]]:
        """This process's sites, a few megabytes at a time. It is not collective.

        Each piece is a pair `(where, values)` such that `to_numpy()[where]` equals `values`. With
        `order="F"` the last axis is cut first, for a file in which the first runs fastest. Where
        `owners` has put other ranks' sites between a rank's own, each piece is one unbroken row.
        """
        if self._view.domain.scope.predict:
            raise PredictionError("A prediction has no values, so a field has no pieces.")
        if order not in ("C", "F"):
            raise CanopyError(f'order is "C" or "F", not {order!r}.')
        return self._view.domain.scope.turns.in_one_turn(self._view.held_pieces(order))

    def assign(self, array: values.WholeGrid | Operand, over: Grid | SiteSet | None = None) -> None:
        """Take the values of an expression or a field, or one site's value, in one sweep.

        Or copy in an array of shape `grid.shape + shape`, a scalar, or a function's values. A
        function takes one coordinate array for each axis, and may be called slab by slab.

        With `over`, the other sites keep their values.
        """
        if isinstance(array, Operand) or over is not None:
            self._algebra.assign(self, array, over)
        elif values.is_one_value(array, self.shape) and np.ndim(array):  # type: ignore[arg-type]
            self._algebra.assign(self, array, None)
        else:
            self._copy_in(array)

    def _copy_in(self, array: values.WholeGrid) -> None:
        scope = self._view.domain.scope
        with scope.turns.take():
            scope.begin_change("field.assign()", "Use site.write().")
            outer = scope.assigning
            try:
                scope.assigning = True
                if scope.predict:
                    self._view.check_assignable(values.sample_of(array, predict=True))
                else:
                    self._view.assign(array)
                self._view.storage.touch()  # also where no site is held, so that all ranks agree
            finally:
                scope.assigning = outer

    @overload
    def __getitem__(self, index: SiteSet | Grid) -> Any: ...

    @overload
    def __getitem__(self, index: object) -> Self: ...

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int and index in self._items:
            return self._items[index]
        if chooses_sites(index, SiteSet, Grid):
            return self._algebra.restrict(self, index)
        try:
            components = np.asarray(self._view.components[index], order="C")
        except (IndexError, TypeError, ValueError) as error:
            raise CanopyError(
                f"field[{index!r}] does not fit one site's value, of shape {self.shape}: {error}.\n"
                "An index picks part of each site's value. To reach a site, use site.read() in a "
                "task, or field.to_numpy()."
            ) from None
        part = type(self)(self._grid, self._view.part(components))
        if type(index) is int:
            self._items[index] = part
        return part

    def __setitem__(self, index: Any, value: Any) -> None:
        if chooses_sites(index, SiteSet, Grid):
            self._algebra.assign(self, value, index)
        elif not isinstance(value, Operand):
            raise CanopyError(
                "A field takes no item assignment of numbers. Use site.write(field[index], value) "
                "in a task, or field[index].assign(array)."
            )
        elif not (isinstance(value, Field) and view_of(self[index]).is_same(view_of(value))):
            self[index].assign(value)  # `field[index] += x` hands back the part that it changed

    __iadd__, __isub__, __imul__, __imatmul__ = map(in_place, ("+", "-", "*", "@"))
    __itruediv__, __ifloordiv__, __imod__, __ipow__ = map(in_place, ("/", "//", "%", "**"))
    __iand__, __ior__, __ixor__, __ilshift__, __irshift__ = map(
        in_place, ("&", "|", "^", "<<", ">>")
    )

    def __iter__(self) -> Iterator[Self]:
        return super().__iter__()

    def __reduce__(self) -> NoReturn:
        raise CanopyError(
            "A field cannot be copied or pickled as an object.\n"
            "Use field.copy() for a second field, and field.to_numpy() for its values."
        )

    def __repr__(self) -> str:
        return f"<Field of {self.dtype}, shape {self.shape}, on {self._grid!r}>"


domain_of: Callable[[Grid], Domain] = operator.attrgetter("_domain")
sites_of: Callable[[Grid | SiteSet], Sites] = operator.attrgetter("_sites")
site_map_of: Callable[[Map], SiteMap] = operator.attrgetter("_site_map")
view_of: Callable[[Field], View] = operator.attrgetter("_view")
