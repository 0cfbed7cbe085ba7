"""The rule of writes.

A site's last write to a place counts, and sites that write one place must write equal values.
Adds, minima and maxima come after all writes, by site in C order and then by call.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.base.errors import CanopyError
from canopy.lattice.box import Ints
from canopy.lattice.geometry import Geometry
from canopy.task.diagnostics import explain

VERBS = "write", "add", "minimum", "maximum"  # a change is known by its position here
WRITE, ADD, MINIMUM, MAXIMUM = range(len(VERBS))
COMBINERS: dict[int, np.ufunc] = {ADD: np.add, MINIMUM: np.minimum, MAXIMUM: np.maximum}

Targets = Callable[[Ints], Iterable[Ints]]  # the coordinates of the writes at some positions


class Clash(Exception):
    """Two sites write different values to one place. `sites` has their indices, in order."""

    def __init__(self, target: tuple[int, ...], sites: tuple[int, ...]) -> None:
        super().__init__(target, sites)
        self.target, self.sites = target, sites

    def explain(self, task_name: str, swept: Geometry) -> BaseException:
        one, other = map(swept.coords_of, self.sites)
        error = CanopyError(
            f"Sites {one} and {other} both write the same field at {self.target}, "
            "with different values.\n"
            "Give each place one writer, or combine the values with site.add, minimum or maximum."
        )
        return explain(error, task_name, other)


def first(clashes: Iterable[Clash | None]) -> Clash | None:
    """The one that a sweep reports: at the first place in C order, between the first sites."""
    return min(filter(None, clashes), key=lambda clash: clash.args, default=None)


class Rivals(NamedTuple):
    """Pairs of writes to one place, each the last of its site. Their values must be equal."""

    earlier: Ints
    later: Ints
    labels: Ints  # a column for each: the place's coordinates, and the two sites

    def check(self, earlier: NDArray[Any], later: NDArray[Any]) -> None:
        """Raise the `first` `Clash`, given their values."""
        labels = self.labels[:, ~are_equal(earlier, later)]
        if labels.size:
            *target, one, other = labels[:, np.lexsort(labels[::-1])[0]].tolist()
            raise Clash(tuple(target), (one, other))


def are_equal(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.bool_]:
    """A NaN is equal to a NaN."""
    if a.dtype.kind == "c":
        return are_equal(a.real, b.real) & are_equal(a.imag, b.imag)
    return np.asarray((a == b) | ((a != a) & (b != b)))


def last_writes(places: NDArray[Any], sites: NDArray[Any], targets: Targets) -> tuple[Ints, Rivals]:
    """The positions of the writes that count, of some that come by site and then by call.

    Each has a place, which names one number, and its site's C-order index.
    """
    order = np.argsort(places, kind="stable")
    repeated = np.diff(places[order], append=-1) == 0
    finals = order[~repeated | (np.diff(sites[order], append=-1) != 0)]
    pairs = np.flatnonzero(np.diff(places[finals]) == 0)
    earlier, later = finals[pairs], finals[pairs + 1]
    labels = np.array([*targets(earlier), sites[earlier], sites[later]])
    return order[~repeated], Rivals(earlier, later, labels)


def settled(
    places: Ints, values: NDArray[Any], sites: NDArray[Any], targets: Targets = lambda _: ()
) -> Ints:
    """As `last_writes`, where the values are at hand. It raises the `first` `Clash`."""
    last, rivals = last_writes(places, sites, targets)
    rivals.check(values[rivals.earlier], values[rivals.later])
    return last


def combine(numbers: NDArray[Any], places: Ints, values: NDArray[Any], verbs: NDArray[Any]) -> None:
    """Carry out adds, minima and maxima on `numbers`, one after the other."""
    if not len(places):
        return
    with np.errstate(all="ignore"):
        if verbs.min() == verbs.max():
            COMBINERS[int(verbs.flat[0])].at(numbers, places, values)
            return
        # A turn has, for each place, one run of calls with the same verb.
        order = np.argsort(places, kind="stable")
        runs = np.cumsum(np.diff(verbs[order], prepend=-1) != 0)
        turn = runs - np.maximum.accumulate(runs * (np.diff(places[order], prepend=-1) != 0))
        key = turn * len(VERBS) + verbs[order]
        by_key = np.argsort(key, kind="stable")
        for batch in np.split(order[by_key], np.flatnonzero(np.diff(key[by_key])) + 1):
            COMBINERS[int(verbs[batch[0]])].at(numbers, places[batch], values[batch])
