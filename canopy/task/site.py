"""What a task sees."""

import inspect
import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from canopy.base.errors import CanopyError
from canopy.lattice import memory, values
from canopy.lattice.domain import Domain
from canopy.lattice.handles import Field, Grid, Map, site_map_of, view_of
from canopy.lattice.offset import Coords
from canopy.task import random
from canopy.task.executor import FORGOT_AWAIT, At, Executor, Read, Request
from canopy.task.writes import ADD, MAXIMUM, MINIMUM, VERBS, WRITE

T = TypeVar("T")

_DRAW_BYTES = 100  # Philox's temporaries, for each number
_SCALED_DRAWS = {
    "random": "low + (high - low) * site.random()",
    "normal": "mean + width * site.normal()",
}

OffsetOrMap = None | Sequence[int] | Map


class Site:
    """The first argument of every task. It checks each call, alike for every engine."""

    __slots__ = ("_executor", "_grid")

    def __init__(self, grid: Grid, executor: Executor) -> None:
        self._grid, self._executor = grid, executor

    @property
    def grid(self) -> Grid:
        return self._grid

    @property
    def coords(self) -> Coords:
        """This site's position: a tuple of ints, to which offsets can be added.

        Such a sum does not wrap at the grid's edge until it is given as `at=`.
        """
        return self._executor.coords

    @property
    def index(self) -> int:
        """This site's place among those of its grid, in C order."""
        return self._executor.index

    def read(self, field: Field, where: OffsetOrMap = None, *, at: Any = None) -> Read:
        """Await the value here, at an offset, through a map, or `at` absolute coordinates."""
        return Read(self._executor, [self._request("read", field, where, at)], _only)

    def gather(
        self,
        field: Field | Sequence[Field],
        wheres: Sequence[OffsetOrMap] | None = None,
        *,
        at: Any = None,
    ) -> Read:
        """Await several reads in one suspension, stacked along a new first axis.

        Given a list of fields, it pairs them with `wheres` or `at` and gives a tuple.
        """
        executor = self._executor
        if wheres is executor.domain.neighbors and at is None and isinstance(field, Field):
            view, _ = self._request("gather", field, None, None)  # these offsets need no check
            return Read(executor, [(view, step) for step in executor.domain.steps], executor.stack)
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
            return Read(executor, requests, tuple)
        if not requests:
            empty, _ = self._request("gather", field, None, None, anywhere=True)
            return Read(executor, [], lambda _: np.zeros((0, *empty.shape), empty.dtype))
        return Read(executor, requests, executor.stack)

    def write(self, field: Field, value: Any, where: OffsetOrMap = None, *, at: Any = None) -> None:
        """Store `value`. It appears when the sweep ends."""
        self._change(WRITE, field, value, where, at)

    def add(self, field: Field, value: Any, where: OffsetOrMap = None, *, at: Any = None) -> None:
        """Add `value` to what is there, after all the sweep's writes."""
        self._change(ADD, field, value, where, at)

    def minimum(
        self, field: Field, value: Any, where: OffsetOrMap = None, *, at: Any = None
    ) -> None:
        """Keep the lesser of `value` and what is there, after all the sweep's writes."""
        self._change(MINIMUM, field, value, where, at)

    def maximum(
        self, field: Field, value: Any, where: OffsetOrMap = None, *, at: Any = None
    ) -> None:
        """Keep the greater of `value` and what is there, after all the sweep's writes."""
        self._change(MAXIMUM, field, value, where, at)

    def random(self, shape: int | Sequence[int] = (), dtype: DTypeLike = float) -> Any:
        """Uniform numbers in (0, 1)."""
        return self._executor.draw(False, *_draw_request("random", shape, dtype))

    def normal(self, shape: int | Sequence[int] = (), dtype: DTypeLike = float) -> Any:
        """Standard normal numbers."""
        return self._executor.draw(True, *_draw_request("normal", shape, dtype))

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

        outer, self._executor.in_trial = self._executor.in_trial, True
        try:
            return self._executor.retry(checked, operator.index(limit))
        finally:
            self._executor.in_trial = outer

    def work(self, flops: float) -> None:
        """Declare work that cannot be counted, such as a library FFT. It may differ by site."""
        self._executor.work(flops)

    def _change(self, verb: int, field: Field, value: Any, where: OffsetOrMap, at: Any) -> None:
        view, destination = self._request(name := VERBS[verb], field, where, at)
        if verb in (MINIMUM, MAXIMUM) and view.dtype.kind == "c":
            raise CanopyError(f"site.{name} needs a real field, but this one is {view.dtype}.")
        if inspect.iscoroutine(value):
            value.close()
            raise CanopyError(FORGOT_AWAIT)
        what = f"The value given to site.{name}"
        array = self._executor.array(value, what)
        values.check_shape(array.shape, view.shape, what)
        values.check_kind(array.dtype, view.dtype, what)
        self._executor.store(view, destination, array, verb)

    def _request(
        self, verb: str, field: Any, where: Any, at: Any, anywhere: bool = False
    ) -> Request:
        if self._executor.in_trial:
            raise CanopyError(f"A trial may not call site.{verb}. Do it outside site.retry.")
        if not isinstance(field, Field):
            raise CanopyError(
                f"site.{verb} needs a field first, not {type(field).__name__}.\n"
                "Make one with grid.field(), grid.from_numpy(array) or an expression's .copy()."
            )
        view, swept = view_of(field), self._executor.domain
        domain = view.domain
        if domain is not swept and domain.scope is not swept.scope:
            raise CanopyError(f"site.{verb} got a field of another job. Fields stay in their job.")
        if at is not None:
            if where is not None:
                raise CanopyError(f"site.{verb} takes where or at=, not both.")
            return view, At(self._position(at, domain))
        if isinstance(where, Map):
            site_map = site_map_of(where)
            if site_map.domain is not swept or site_map.target is not domain:
                raise CanopyError(
                    f"This sweep needs a map from its own {swept!r} to the field's {domain!r}, "
                    f"but got {where!r}, made from other grids."
                )
            return view, site_map
        if domain is not swept and not anywhere:
            raise CanopyError(
                f"The field lies on {domain!r}, another grid than the swept {swept!r}.\n"
                "Reach it through grid.map(target, coords), or with at=."
            )
        return view, None if where is None else self._executor.step(where)

    def _position(self, at: Any, domain: Domain) -> tuple[Any, ...]:
        coords = tuple(at) if isinstance(at, tuple | list) or np.ndim(at) else (at,)
        if len(coords) != domain.ndim:
            raise CanopyError(
                f"at= has {len(coords)} coordinates, but {domain!r} has {domain.ndim}."
            )
        for x in coords:
            if type(x) is not int:
                array = self._executor.array(x, "at=")
                if array.ndim or array.dtype.kind not in "iu":
                    raise CanopyError(
                        f"at= needs one integer for each axis, but got {array.dtype} "
                        f"of shape {array.shape}."
                    )
        return coords


def _only(parts: list[T]) -> T:
    return parts[0]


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
    extents = random.draw_shape(shape)
    memory.check_fits(_DRAW_BYTES * math.prod(extents), "One site's draw", "Draw fewer numbers.")
    return extents


def _draw_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    chosen = values.numpy_type(dtype)
    if chosen not in (np.float64, np.float32):
        raise CanopyError(f"Random numbers are float64 or float32, not {chosen}.")
    return chosen
