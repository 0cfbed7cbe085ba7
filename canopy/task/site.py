"""What a task sees. This class checks each call; an engine's subclass carries it out."""

import abc
import inspect
import math
import numbers
import operator
from collections.abc import Callable, Generator, Sequence
from typing import Any, NoReturn, TypeVar

import attrs
import numpy as np
from numpy.typing import DTypeLike

from canopy.base.errors import CanopyError
from canopy.lattice import memory, values
from canopy.lattice.field import Field
from canopy.lattice.grid import MAX_SITES, Grid
from canopy.lattice.offset import Coords
from canopy.lattice.sets import Map

T = TypeVar("T")

_DRAW_BYTES = 100  # Philox's temporaries, for each number
_SCALED_DRAWS = {
    "random": "low + (high - low) * site.random()",
    "normal": "mean + width * site.normal()",
}


@attrs.frozen
class At:
    """Absolute coordinates, not yet wrapped."""

    coords: tuple[Any, ...]


Address = None | tuple[int, ...] | Map | At  # None is the site itself, a tuple is an offset
Where = None | Sequence[int] | Map
Request = tuple[Field, Address]

AWAITED_TWICE = "One read was awaited twice. Keep its value instead."
FORGOT_AWAIT = (
    "A read, or a call of an async helper, was not awaited.\n"
    "  wrong:  value = site.read(field)        helper(site)\n"
    "  right:  value = await site.read(field)  await helper(site)\n"
    "The same goes for site.gather."
)


class Site(abc.ABC):
    """The first argument of every task."""

    __slots__ = ("_coords", "_grid", "_in_trial", "_unawaited")

    def __init__(self, grid: Grid, coords: Coords) -> None:
        self._grid, self._coords = grid, coords
        self._unawaited = 0
        self._in_trial = False

    @property
    def grid(self) -> Grid:
        return self._grid

    @property
    def coords(self) -> Coords:
        """This site's position: a tuple of ints, to which offsets can be added."""
        return self._coords

    def read(self, field: Field, where: Where = None, *, at: Any = None) -> "Read":
        """Await the value here, at an offset, through a map, or `at` absolute coordinates."""
        return Read(self, [self._request("read", field, where, at)], _only)

    def gather(
        self,
        field: Field | Sequence[Field],
        wheres: Sequence[Where] | None = None,
        *,
        at: Any = None,
    ) -> "Read":
        """Await several reads in one suspension, stacked along a new first axis.

        Given a list of fields, it pairs them with `wheres` or `at` and gives a tuple.
        """
        if wheres is self._grid._neighbors and at is None and isinstance(field, Field):
            self._request("gather", field, None, None)  # these offsets need no check
            return Read(self, [(field, step) for step in self._grid._steps], self._stack)
        if wheres is not None and at is not None:
            raise CanopyError("site.gather takes wheres or at=, not both.")
        given = wheres if at is None else at
        fields = field if isinstance(field, tuple | list) else None
        if given is None and fields is not None:
            given = [None] * len(fields)
        try:
            places = list(given)  # type: ignore[arg-type]
        except TypeError:
            raise CanopyError(
                f"site.gather needs a list of places, such as site.grid.neighbors, not {given!r}.\n"
                "For one place use site.read."
            ) from None
        if at is None and any(map(_is_number, places)):
            raise CanopyError(
                "site.gather needs a list of offsets, but got a list of numbers.\n"
                "  wrong:  site.gather(field, step)\n"
                "  right:  site.gather(field, [step, -step])  or  site.read(field, step)"
            )
        if fields is not None and len(fields) != len(places):
            raise CanopyError(f"site.gather got {len(fields)} fields but {len(places)} places.")
        pairs = zip(fields or [field] * len(places), places, strict=True)
        if at is None:
            requests = [self._request("gather", one, place, None) for one, place in pairs]
        else:
            if any(place is None for place in places):
                raise CanopyError("at= takes coordinates, not None. For here, use site.coords.")
            requests = [self._request("gather", one, None, place) for one, place in pairs]
        if fields is not None:
            return Read(self, requests, tuple)
        if not requests:
            empty, _ = self._request("gather", field, None, None, anywhere=True)
            return Read(self, [], lambda _: np.zeros((0, *empty.shape), empty.dtype))
        return Read(self, requests, self._stack)

    def write(self, field: Field, value: Any, where: Where = None, *, at: Any = None) -> None:
        """Store `value`. It appears when the sweep ends."""
        self._change("write", field, value, where, at)

    def add(self, field: Field, value: Any, where: Where = None, *, at: Any = None) -> None:
        """Add `value` to what is there, after all the sweep's writes."""
        self._change("add", field, value, where, at)

    def random(self, shape: int | Sequence[int] = (), dtype: DTypeLike = float) -> Any:
        """Uniform numbers in (0, 1)."""
        return self._draw(False, *_draw_request("random", shape, dtype))

    def normal(self, shape: int | Sequence[int] = (), dtype: DTypeLike = float) -> Any:
        """Standard normal numbers."""
        return self._draw(True, *_draw_request("normal", shape, dtype))

    def retry(self, trial: Callable[[], tuple[Any, T]], limit: int = 10_000) -> T:
        """Call `trial()` until the `(accepted, value)` that it returns is accepted.

        `trial` may draw random numbers, and may not read or write. Past `limit` calls this raises.
        """
        if not callable(trial) or inspect.iscoroutinefunction(trial):
            raise CanopyError("site.retry needs a plain function that returns (accepted, value).")
        if not hasattr(limit, "__index__") or operator.index(limit) < 1:
            raise CanopyError(f"site.retry needs a whole limit of at least 1, not {limit!r}.")

        def checked() -> tuple[Any, T]:
            outcome = trial()
            if not isinstance(outcome, tuple | list) or len(outcome) != 2 or np.ndim(outcome[0]):
                raise CanopyError(
                    "A trial must return (accepted, value), with one truth value first."
                )
            return outcome

        outer, self._in_trial = self._in_trial, True
        try:
            return self._retry(checked, operator.index(limit))
        finally:
            self._in_trial = outer

    def work(self, flops: float) -> None:
        """Declare work that cannot be counted, such as a library FFT."""
        amount = self._plain(flops)
        if not isinstance(amount, numbers.Real) or not 0 <= float(amount) < math.inf:
            raise CanopyError(f"site.work needs a finite count of flops, not {amount!r}.")
        self._work(float(amount))

    def _check_finished(self) -> None:
        if self._unawaited:
            raise CanopyError(FORGOT_AWAIT)

    def _change(self, verb: str, field: Field, value: Any, where: Where, at: Any) -> None:
        field, address = self._request(verb, field, where, at)
        if inspect.iscoroutine(value):
            value.close()
            raise CanopyError(FORGOT_AWAIT)
        what = f"The value given to site.{verb}"
        array = self._array(value, what)
        values.check_shape(array.shape, field.shape, what)
        values.check_kind(array.dtype, field.dtype, what)
        self._store(field, address, array, verb == "add")

    def _request(
        self, verb: str, field: Any, where: Any, at: Any, anywhere: bool = False
    ) -> Request:
        if self._in_trial:
            raise CanopyError(f"A trial may not call site.{verb}. Do it outside site.retry.")
        if not isinstance(field, Field):
            raise CanopyError(
                f"site.{verb} needs a field first, not {type(field).__name__}.\n"
                "Make one with grid.field() or grid.from_numpy(array)."
            )
        grid = field._grid
        if grid is not self._grid and grid._scope is not self._grid._scope:
            raise CanopyError(f"site.{verb} got a field of another job. Fields stay in their job.")
        if at is not None:
            if where is not None:
                raise CanopyError(f"site.{verb} takes where or at=, not both.")
            return field, At(self._position(at, grid))
        if isinstance(where, Map):
            if where._grid is not self._grid or where._target is not grid:
                raise CanopyError(
                    f"This sweep needs a map from its own {self._grid!r} to the field's {grid!r}, "
                    f"but got {where!r}, made from other grids."
                )
            return field, where
        if grid is not self._grid and not anywhere:
            raise CanopyError(
                f"The field lies on {grid!r}, another grid than the swept {self._grid!r}.\n"
                "Reach it through grid.map(target, coords), or with at=."
            )
        return field, None if where is None else self._step(where)

    def _step(self, where: Any) -> Address:
        return _offset(where, self._grid)

    def _position(self, at: Any, grid: Grid) -> tuple[Any, ...]:
        coords = tuple(at) if isinstance(at, tuple | list) or np.ndim(at) else (at,)
        if len(coords) != grid.ndim:
            raise CanopyError(f"at= has {len(coords)} coordinates, but {grid!r} has {grid.ndim}.")
        for x in coords:
            if type(x) is not int:
                array = self._array(x, "at=")
                if array.ndim or array.dtype.kind not in "iu":
                    raise CanopyError(
                        f"at= needs one integer for each axis, but got {array.dtype} "
                        f"of shape {array.shape}."
                    )
        return coords

    def _array(self, value: Any, what: str) -> Any:
        """`value` as the engine's kind of array."""
        return values.numbers(value, what)

    def _stack(self, parts: list[Any]) -> Any:
        return np.array(parts)

    def _plain(self, value: Any) -> Any:
        """`value` as an ordinary Python object."""
        return value

    @abc.abstractmethod
    def _fetch(self, requests: list[Request]) -> Generator[Any, Any, list[Any]]: ...

    @abc.abstractmethod
    def _store(self, field: Field, address: Address, value: Any, add: bool) -> None: ...

    @abc.abstractmethod
    def _draw(self, normal: bool, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any: ...

    @abc.abstractmethod
    def _retry(self, trial: Callable[[], tuple[Any, T]], limit: int) -> T: ...

    @abc.abstractmethod
    def _work(self, flops: float) -> None: ...


class Read:
    """A read that has yet to be awaited. Using it as a value is the classic slip."""

    __slots__ = ("_pack", "_requests", "_site")

    def __init__(
        self, site: Site, requests: list[Request], pack: Callable[[list[Any]], Any]
    ) -> None:
        self._site, self._pack = site, pack
        self._requests: list[Request] | None = requests
        site._unawaited += 1

    def __await__(self) -> Generator[Any, Any, Any]:
        requests, self._requests = self._requests, None
        if requests is None:
            raise CanopyError(AWAITED_TWICE)
        self._site._unawaited -= 1
        return self._pack((yield from self._site._fetch(requests)))

    def _misused(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise CanopyError(FORGOT_AWAIT)

    # Every other misuse is a TypeError or an AttributeError, which `slips` recognises.
    __array__ = __array_ufunc__ = __getitem__ = __bool__ = __float__ = __eq__ = _misused
    __hash__ = object.__hash__


def _only(parts: list[T]) -> T:
    return parts[0]


def _offset(where: Any, grid: Grid) -> tuple[int, ...] | None:
    if isinstance(where, Coords):
        raise CanopyError(
            "site.coords is a position, but `where` is an offset from this site.\n"
            "  wrong:  site.read(field, site.coords + step)\n"
            "  right:  site.read(field, step)  or  site.read(field, at=site.coords + step)"
        )
    try:
        offset = tuple(map(operator.index, where))
    except TypeError:
        offset = ()
    if len(offset) != grid.ndim:
        raise CanopyError(
            f"`where` must be a map or an offset of {grid.ndim} ints, such as site.grid.axes[0]; "
            f"not {where!r}."
        )
    if max(map(abs, offset)) > MAX_SITES:  # the same sites, by steps that fit in 64 bits
        axes = zip(offset, grid.shape, grid._periodic, strict=True)
        offset = tuple(x % n if wraps else max(-n, min(x, n)) for x, n, wraps in axes)
    return offset if any(offset) else None


def _is_number(value: Any) -> bool:
    if isinstance(value, tuple):
        return False
    is_array_like = hasattr(type(value), "__array_ufunc__")  # as a traced number is
    return isinstance(value, numbers.Number) or (is_array_like and not getattr(value, "ndim", 1))


def _draw_request(verb: str, shape: Any, dtype: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    if _is_number(dtype):
        raise CanopyError(
            f"site.{verb} takes a shape and a dtype, not two numbers.\n"
            f"  for an array:  site.{verb}((3, 4))\n"
            f"  to scale it:   {_SCALED_DRAWS[verb]}"
        )
    return _draw_shape(shape), _draw_dtype(dtype)


def _draw_shape(shape: Any) -> tuple[int, ...]:
    try:
        extents = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else [shape]))
    except TypeError:
        extents = (-1,)
    if any(extent < 0 for extent in extents):
        raise CanopyError(f"The shape of a draw must be whole numbers, not {shape!r}.")
    memory.check_fits(_DRAW_BYTES * math.prod(extents), "One site's draw", "Draw fewer numbers.")
    return extents


def _draw_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    chosen = values.numpy_type(dtype)
    if chosen not in (np.float64, np.float32):
        raise CanopyError(f"Random numbers are float64 or float32, not {chosen}.")
    return chosen
