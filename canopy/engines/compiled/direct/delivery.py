"""Carry out the changes that a kernel has left in a field's log."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.engines.compiled.direct.running import Pages
from canopy.ir.program import Log
from canopy.ir.tables import kinds_in, targets_in
from canopy.lattice.box import Ints
from canopy.lattice.domain import Domain
from canopy.lattice.ghosts import NO_GHOSTS
from canopy.lattice.sets import Where, indices_reached
from canopy.lattice.storage import Storage
from canopy.task.writes import WRITE, are_equal, combine, settled

_AT_ONCE = 1 << 15  # entries; this bounds the temporaries


class Entries(NamedTuple):
    """Changes to sites that exist, by the site that makes them and then by call."""

    number: Ints  # in the log
    kind: Ints
    target: Ints
    values: NDArray[Any]

    def only(self, chosen: Any) -> "Entries":
        return Entries(*(column[chosen] for column in self))


def senders(pages: Pages, swept: Domain, numbers: Ints) -> Ints:
    """The C-order indices of the sites that have made these entries."""
    positions = np.searchsorted(pages.firsts, numbers, "right") - 1
    return np.asarray(np.ravel_multi_index(swept.held.sites(positions), swept.shape))


def entries_in(
    log: Log, pages: Pages, swept: Domain, wheres: Sequence[Where], part: slice = slice(None)
) -> Entries:
    words = pages.words[part]
    number = np.arange(*part.indices(len(pages.words)))
    found = Entries(number, kinds_in(words), targets_in(words), pages.values[part])
    for kind, change in enumerate(log.kinds):
        if change.address is not None:
            chosen = np.flatnonzero((found.kind == kind) & (words > 0))
            coords = np.unravel_index(senders(pages, swept, number[chosen]), swept.shape)
            found.target[chosen] = indices_reached(swept, coords, wheres[change.address])
    is_real = (found.kind >= 0) & (found.target >= 0)
    return found if is_real.all() else found.only(is_real)


def in_batches(log: Log, pages: Pages, swept: Domain, wheres: Sequence[Where]) -> Iterator[Entries]:
    for first in range(0, len(pages.words), _AT_ONCE):
        yield entries_in(log, pages, swept, wheres, slice(first, first + _AT_ONCE))


class Delivery:
    """The changes to the held sites of one field. Making it raises their first `Clash`, if any.

    It calls `batches` for the entries, and `sites` for who has made those with some numbers.
    """

    def __init__(
        self,
        log: Log,
        field: Storage,
        batches: Callable[[], Iterator[Entries]],
        sites: Callable[[Ints], Ints],
    ) -> None:
        self._field, self._batches = field, batches
        self._verbs = np.array([kind.verb for kind in log.kinds])
        self._steps = np.full((len(log.kinds), log.width), -1)
        for steps, kind in zip(self._steps, log.kinds, strict=True):
            steps[: len(kind.numbers)] = field.arrangement.steps(np.array(kind.numbers))
        self._writes = self._settled(sites) if WRITE in self._verbs else None

    def commit(self) -> None:
        field = self._field
        if self._writes is not None:
            field.buffer.put(field.part_dtype, *self._writes)
        for batch in self._batches() if (self._verbs != WRITE).any() else ():
            places, values, _, kind, _ = self._numbers(batch, writes=False)
            verbs = self._verbs if len(self._verbs) == 1 else self._verbs[kind]
            change = functools.partial(combine, places=places, values=values, verbs=verbs)
            field.buffer.change(field.part_dtype, change)
        field.touch()

    def _numbers(self, entries: Entries, writes: bool) -> tuple[NDArray[Any], ...]:
        """For each real number: its place and value, and its entry's number, kind and target."""
        field, is_wanted = self._field, (self._verbs == WRITE) == writes
        number, kind, target, values = (
            entries if is_wanted.all() else entries.only(is_wanted[entries.kind])
        )
        starts = field.arrangement.starts(NO_GHOSTS.slots_of(field.domain, target))
        if self._steps.shape == (1, 1):
            return starts + self._steps[0], values[:, 0], number, kind, target
        row, column = np.nonzero(self._steps[kind] >= 0)
        places = starts[row] + self._steps[kind[row], column]
        return places, values[row, column], number[row], kind[row], target[row]

    def _settled(self, sites: Callable[[Ints], Ints]) -> tuple[Ints, NDArray[Any]] | None:
        pieces = [self._numbers(batch, writes=True) for batch in self._batches()]
        if not pieces:
            return None
        places, values, number, _, target = map(np.concatenate, zip(*pieces, strict=True))
        field = self._field
        last = np.empty(field.nbytes // values.itemsize, values.dtype)
        last[places] = values
        if are_equal(last[places], values).all():  # as a rule, and then no sort is needed
            return places, values
        shape = field.domain.shape
        kept = settled(places, values, sites(number), lambda n: np.unravel_index(target[n], shape))
        return places[kept], values[kept]
