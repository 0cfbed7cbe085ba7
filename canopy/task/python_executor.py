"""Run a task at one site as plain Python: its own coroutine, on real coordinates and values."""

import abc
import contextlib
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from canopy.base.errors import CanopyError
from canopy.lattice.offset import Coords
from canopy.lattice.sets import SiteMap
from canopy.lattice.view import View
from canopy.task import random, results
from canopy.task.executor import At, Destination, Executor, checked_work
from canopy.task.site import Site
from canopy.task.sweep import Sweep, start

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

T = TypeVar("T")


class Change(NamedTuple):
    """One call of `site.write`, `site.add` or their like."""

    source: int  # the calling site's C-order index
    view: View
    target: tuple[int, ...]
    value: NDArray[Any]
    verb: int


class PythonExecutor(Executor):
    """A real site, short of where its reads come from and its changes go."""

    __slots__ = ("declared", "draws", "index", "sweep")

    def __init__(self, sweep: Sweep, coords: tuple[int, ...], index: int) -> None:
        super().__init__(sweep.sites.domain, Coords(coords))
        self.sweep, self.index = sweep, index
        self.draws = 0
        self.declared = 0.0  # flops

    async def run(self, site: Site, arguments: Arguments) -> Any:
        """What the task returns, when it is given a `site` with this executor."""
        args, kwargs = arguments
        returned = await start(self.sweep.task, self.sweep.name, site, *args, **kwargs)
        returned = results.checked(returned)
        self.check_finished()
        return returned

    def reach(self, view: View, destination: Destination) -> tuple[int, ...] | None:
        """The coordinates of the site that is meant, or None past an open edge."""
        if destination is None:
            return self.coords
        if isinstance(destination, SiteMap):
            reached, inside = destination.follow(self.coords)
            return tuple(map(int, reached)) if inside else None
        if isinstance(destination, At):
            return view.domain.geometry.site_at(map(operator.index, destination.coords))
        return view.domain.geometry.site_at(map(operator.add, self.coords, destination))

    def store(self, view: View, destination: Destination, value: Any, verb: int) -> None:
        target = self.reach(view, destination)
        if target is not None:
            stored = np.empty(view.shape, view.dtype)
            stored[...] = value
            self.post(Change(self.index, view, target, stored, verb), destination)

    @abc.abstractmethod
    def post(self, change: Change, destination: Destination) -> None: ...

    def draw(self, normal: bool, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        first, count, sweep = self.draws, math.prod(shape), self.sweep
        self.draws += count
        drawn = random.draw(normal, sweep.seed, sweep.epoch, self.index, first, count, dtype)
        return drawn.reshape(shape)[()]

    def retry(self, trial: Callable[[], tuple[Any, T]], limit: int) -> T:
        for _ in range(limit):
            accepted, value = trial()
            if accepted:
                return value
        raise CanopyError(
            f"site.retry reached its limit: none of {limit:,} trials was accepted.\n"
            "Check the trial's condition for NaN, or pass a larger limit."
        )

    def work(self, flops: Any) -> None:
        self.declared += checked_work(flops)


@contextlib.contextmanager
def read_only_arguments(sweep: Sweep) -> Iterator[Arguments]:
    """The sweep's arguments, with every array among them read-only."""
    locked: list[NDArray[Any]] = []
    seen: set[int] = set()

    def protect(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            value = value.view()
            value.flags.writeable = False
        elif type(value) is tuple:
            parts = tuple(map(protect, value))
            value = value if all(map(operator.is_, parts, value)) else parts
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
