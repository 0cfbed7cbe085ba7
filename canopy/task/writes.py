"""The rule of writes: a site's last write to a place counts, and no two sites may write one."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.base.errors import CanopyError
from canopy.lattice.box import Ints
from canopy.lattice.geometry import Geometry
from canopy.task.diagnostics import explain


class Clash(Exception):
    """Two sites write one place. `sites` has their indices, in order."""

    def __init__(self, target: tuple[int, ...], sites: tuple[int, ...]) -> None:
        super().__init__(target, sites)
        self.target, self.sites = target, sites

    def explain(self, task_name: str, swept: Geometry) -> BaseException:
        one, other = map(swept.coords_of, self.sites)
        error = CanopyError(
            f"Sites {one} and {other} both write the same field at {self.target}.\n"
            "Give each place one writer, or combine the values with site.add."
        )
        return explain(error, task_name, other)


def first(clashes: Iterable[Clash | None]) -> Clash | None:
    """The one that a sweep reports: at the first place in C order, between the first sites."""
    return min(filter(None, clashes), key=lambda clash: clash.args, default=None)


def last_writes(
    places: NDArray[Any],
    sites: NDArray[Any],
    targets: Callable[[Ints], Iterable[Ints]] = lambda positions: (),
) -> NDArray[np.int64]:
    """The positions of the writes that count, of some that come by site and then by call.

    Each has a place, which names one number, and its site's C-order index. It raises the `first`
    `Clash`, for which `targets` gives the coordinates of the writes at some positions, by axis.
    """
    order = np.argsort(places, kind="stable")
    repeated = np.diff(places[order]) == 0
    clashes = np.flatnonzero(repeated & (np.diff(sites[order]) != 0))
    if clashes.size:
        earlier, later = order[clashes], order[clashes + 1]
        keys = np.array([*targets(earlier), sites[earlier], sites[later]])
        *target, one, other = keys[:, np.lexsort(keys[::-1])[0]].tolist()
        raise Clash(tuple(target), (one, other))
    return np.compress(np.append(~repeated, True)[: len(order)], order)
