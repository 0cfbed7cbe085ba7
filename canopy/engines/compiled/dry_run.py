"""Run a task's real coroutine at one site, to check a kernel or to get the task's own exception."""

import contextlib
import contextvars
import warnings
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np

from canopy.lattice.ghosts import NO_GHOSTS, Ghosts
from canopy.lattice.storage import Storage
from canopy.task.diagnostics import explain
from canopy.task.executor import Destination, Request
from canopy.task.python_executor import Change, PythonExecutor, read_only_arguments
from canopy.task.site import Site
from canopy.task.sweep import Sweep
from canopy.task.writes import COMBINERS, WRITE


class OutOfReach(BaseException):
    """The task reads a site of another rank, of which there is no copy here."""


class DryRun(PythonExecutor):
    """What the real task reads, changes and returns at one site.

    Making one runs the task. It reads straight from the fields, and changes nothing.
    """

    __slots__ = ("_ghosts", "_values", "changes", "read", "returned")

    def __init__(self, sweep: Sweep, index: int, ghosts: Ghosts = NO_GHOSTS) -> None:
        coords = sweep.sites.domain.geometry.coords_of(index)
        super().__init__(sweep, coords, index)
        self._ghosts = ghosts
        self._values: dict[tuple[int, tuple[Any, ...]], Any] = {}  # by field and site
        self.changes: list[Change] = []
        self.read: list[Any] = []  # the values
        with read_only_arguments(sweep) as arguments, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            coroutine = self.run(Site(sweep.grid, self), arguments)
            try:
                contextvars.copy_context().run(coroutine.send, None)
            except StopIteration as end:
                self.returned = end.value
            except Exception as error:
                failure = explain(error, sweep.name, coords)
                raise failure from failure.__cause__
            finally:
                coroutine.close()

    def fetch(self, requests: list[Request]) -> Generator[Any, Any, list[Any]]:
        found = []
        for view, destination in requests:
            coords = self.reach(view, destination)
            value = (
                view.outside()
                if coords is None
                else self._value_at(view.storage, coords)[view.components]
            )
            self.read.append(value)
            found.append(np.array(value)[()])
        yield from ()
        return found

    def post(self, change: Change, destination: Destination) -> None:
        self.changes.append(change)

    def final_value(self, storage: Storage) -> Any:
        """The site's own value, after its writes and then its adds."""
        value = self._value_at(storage, self.coords).copy()
        own = (change for change in self.changes if change.view.storage is storage)
        for _, view, _, given, verb in sorted(own, key=lambda change: change.verb != WRITE):
            if verb == WRITE:
                value[view.components] = given
            else:
                COMBINERS[verb].at(value, view.components, given)
        return value

    def _value_at(self, storage: Storage, coords: tuple[Any, ...]) -> Any:
        if (key := (id(storage), coords)) not in self._values:
            slot = self._ghosts.slots_at(storage.domain, coords)
            if not 0 <= slot < storage.buffer.nbytes // storage.site_bytes:
                raise OutOfReach
            self._values[key] = storage.get(slot, np.arange(storage.components))
        return self._values[key]


def raise_own_error(sweep: Sweep, indices: Iterable[int], ghosts: Ghosts = NO_GHOSTS) -> None:
    """Run the real task at those of these sites that are held here, for what it may raise."""
    domain = sweep.sites.domain
    for index in indices:
        if domain.holds(domain.geometry.coords_of(index)):
            with contextlib.suppress(OutOfReach):
                DryRun(sweep, index, ghosts)
