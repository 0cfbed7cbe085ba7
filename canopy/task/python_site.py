"""A site with real coordinates and real values, which runs a task's own coroutine."""

import abc
import contextlib
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from canopy.base.errors import CanopyError
from canopy.lattice.field import Field
from canopy.lattice.offset import Coords
from canopy.lattice.sets import Map
from canopy.task import random, results
from canopy.task.diagnostics import explain
from canopy.task.site import Address, At, Site
from canopy.task.sweep import Sweep, start

T = TypeVar("T")


class Change(NamedTuple):
    """One call of `site.write` or `site.add`."""

    source: int  # the calling site's C-order index
    field: Field
    target: tuple[int, ...]
    value: NDArray[Any]
    add: bool


class ConcreteSite(Site):
    __slots__ = ("_declared", "_draws", "_index", "_sweep")

    def __init__(self, sweep: Sweep, coords: tuple[int, ...], index: int) -> None:
        super().__init__(sweep.sites._grid, Coords(coords))
        self._sweep, self._index = sweep, index
        self._draws = 0
        self._declared = 0.0

    async def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        returned = await start(self._sweep.task, self._sweep.name, self, *args, **kwargs)
        returned = results.checked(returned)
        self._check_finished()
        return returned

    def _reach(self, field: Field, address: Address) -> tuple[int, ...] | None:
        """The coordinates that `address` names, or None past an open edge."""
        if address is None:
            return self._coords
        if isinstance(address, Map):
            reached, inside = address._follow(self._coords)
            return tuple(map(int, reached)) if inside else None
        if isinstance(address, At):
            unwrapped: Iterator[int] = map(operator.index, address.coords)
        else:
            unwrapped = map(operator.add, self._coords, address)
        grid, coords = field._grid, []
        for x, extent, wraps in zip(unwrapped, grid._shape, grid._periodic, strict=True):
            if not (wraps or 0 <= x < extent):
                return None
            coords.append(x % extent)
        return tuple(coords)

    def _store(self, field: Field, address: Address, value: Any, add: bool) -> None:
        target = self._reach(field, address)
        if target is not None:
            stored = np.empty(field.shape, field.dtype)
            stored[...] = value
            self._post(Change(self._index, field, target, stored, add))

    @abc.abstractmethod
    def _post(self, change: Change) -> None: ...

    def _draw(self, normal: bool, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        first, count, sweep = self._draws, math.prod(shape), self._sweep
        self._draws += count
        drawn = random.draw(normal, sweep.seed, sweep.epoch, self._index, first, count, dtype)
        return drawn.reshape(shape)[()]

    def _retry(self, trial: Callable[[], tuple[Any, T]], limit: int) -> T:
        for _ in range(limit):
            accepted, value = trial()
            if accepted:
                return value
        raise CanopyError(
            f"site.retry reached its limit: none of {limit:,} trials was accepted.\n"
            "Check the trial's condition for NaN, or pass a larger limit."
        )

    def _work(self, flops: float) -> None:
        self._declared += flops


def two_writers(task_name: str, *sites_and_place: tuple[int, ...]) -> BaseException:
    one, other, place = map(tuple, sites_and_place)
    error = CanopyError(
        f"Sites {one} and {other} both write the same field at {place}.\n"
        "Give each place one writer, or combine the values with site.add."
    )
    return explain(error, task_name, other)


@contextlib.contextmanager
def read_only_arguments(sweep: Sweep) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
    """The sweep's arguments, with every array among them read-only."""
    locked: list[NDArray[Any]] = []
    seen: set[int] = set()

    def protect(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            value = value.view()
            value.flags.writeable = False
        elif type(value) is tuple:
            value = tuple(map(protect, value))
        else:
            lock(value)
        return value

    def lock(value: Any) -> None:
        # A list must stay the caller's own, since a task may append to it.
        if isinstance(value, np.ndarray) and value.flags.writeable:
            value.flags.writeable = False
            locked.append(value)
        elif isinstance(value, tuple | list | dict) and id(value) not in seen:
            seen.add(id(value))
            for item in value.values() if isinstance(value, dict) else value:
                lock(item)

    try:
        yield protect(sweep.args), {key: protect(value) for key, value in sweep.kwargs.items()}
    finally:
        for array in sorted(locked, key=lambda array: array.base is not None):
            array.flags.writeable = True
