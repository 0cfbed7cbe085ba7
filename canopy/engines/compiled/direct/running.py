"""Run a kernel that follows addresses itself: give it rows and logs, and let Ctrl-C stop it."""

import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from canopy.backends.interface import NO_FAILURE, Kernel, Totals
from canopy.base.interrupts import uninterrupted
from canopy.engines.compiled.direct.lowering import LogForm, Lowered
from canopy.engines.compiled.direct.rows import copy_rows, held_slots
from canopy.ir.inputs import Inputs
from canopy.lattice import memory
from canopy.lattice.box import Ints
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.sets import Sites, Where
from canopy.lattice.storage import Storage

T = TypeVar("T")

Tables = Sequence[NDArray[Any]]

_even: weakref.WeakValueDictionary[tuple[int, int], Ints] = weakref.WeakValueDictionary()


class Pages(NamedTuple):
    """The arrays of a log, as `ir.tables` describes them."""

    firsts: Ints
    words: Ints
    values: NDArray[Any]

    @classmethod
    def of(cls, form: LogForm, firsts: Ints) -> "Pages":
        count = int(firsts[-1])
        nbytes = count * (8 + form.width * form.dtype.itemsize)
        memory.check_room(nbytes, f"The fields, and a log of {count:,} accesses")
        return cls(firsts, np.zeros(count, np.int64), np.empty((count, form.width), form.dtype))


def _evenly(sites: int, room: int) -> Ints:
    firsts = _even.get((sites, room))
    if firsts is None:
        firsts = _even[sites, room] = np.arange(sites + 1)
        firsts *= room
    return firsts


class Run:
    """A lowered program's kernel on one set of sites. It keeps no field alive.

    After a run, `pages` has its logs, and `tallies` gives what else it has noted of each site.
    """

    def __init__(
        self, code: Lowered, kernel: Kernel, sites: Sites, wheres: Sequence[Where], ghosts: Ghosts
    ) -> None:
        self.code, self.kernel, self.launch = code, kernel, kernel.launch(sites, wheres, ghosts)
        self._halt, size = np.zeros(1, np.int64), sites.domain.held.size
        self._own = (Storage(sites.domain, np.zeros(code.tallies)),) if code.tallies else ()
        self._counted = [n for n, form in enumerate(code.logs) if form.room is None]
        self.pages = [Pages.of(x, _evenly(size, x.room or 0)) for x in code.logs]

    def inputs(self, inputs: Inputs, rows: Tables, pages: Sequence[Pages]) -> Inputs:
        tables = *inputs.tables, self._halt, *rows, *(array for x in pages for array in x)
        return inputs._replace(storages=inputs.storages + self._own, tables=tables)

    def run(
        self, inputs: Inputs, rows: Tables, seed: int, epoch: int, spared: Sequence[int] = ()
    ) -> Totals:
        """Once more, if a log has turned out to need other room. It may be interrupted."""
        if not self.launch.is_tuned:
            self.launch.tune()
        while True:
            for pages, form in zip(self.pages, self.code.logs, strict=True):
                if form.room and not form.is_full:
                    pages.words.fill(0)
            given = self.inputs(inputs, rows, self.pages)
            totals = self.halting(self.launch.run, given, seed, epoch, spared)
            if totals[-1] != NO_FAILURE or not self._make_room():
                return totals

    def tallies(self) -> NDArray[np.float64]:
        """As `[tally, position]`, without the counts of entries."""
        return self._columns()[len(self._counted) :]

    def halting(self, call: Callable[..., T], *args: Any) -> T:
        """A kernel that may never end runs in a thread, so that this one can hear Ctrl-C."""
        if self.code.program.halt is None:
            with uninterrupted():
                return call(*args)
        outcome: Future[T] = Future()

        def work() -> None:
            try:
                outcome.set_result(call(*args))
            except BaseException as error:
                outcome.set_exception(error)

        thread = threading.Thread(target=work, name="canopy-loops", daemon=True)
        try:
            with uninterrupted():
                self._halt[0] = 0
                thread.start()
            return outcome.result()
        finally:
            with uninterrupted():  # the fields must outlive the kernel
                self._halt[0] = 1
                if thread.ident is not None:
                    thread.join()

    def _columns(self) -> NDArray[np.float64]:
        if not self._own:
            return np.empty((0, 0))
        return copy_rows(self._own[0], held_slots(self._own[0].domain)).T

    def _make_room(self) -> bool:
        """Whether any log lacked the room for just its entries."""
        has_changed = False
        for n, counts in zip(self._counted, self._columns() if self._counted else (), strict=False):
            firsts = np.append(0, np.cumsum(counts, dtype=np.int64))
            if not np.array_equal(firsts, self.pages[n].firsts):
                self.pages[n], has_changed = Pages.of(self.code.logs[n], firsts), True
        return has_changed
