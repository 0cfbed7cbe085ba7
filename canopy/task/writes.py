"""The rule of writes: a site's last write to a place counts, and no two sites may write one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.base.errors import CanopyError
from canopy.lattice.geometry import Geometry
from canopy.task.diagnostics import explain


class Clash(Exception):
    """Two sites write one place. `writes` has the positions of two such among those given."""

    def __init__(self, writes: NDArray[np.int64], sites: list[int]) -> None:
        self.writes, self.sites = writes, sites

    def explain(self, task_name: str, swept: Geometry, target: tuple[int, ...]) -> BaseException:
        one, other = map(swept.coords_of, self.sites)
        error = CanopyError(
            f"Sites {one} and {other} both write the same field at {tuple(target)}.\n"
            "Give each place one writer, or combine the values with site.add."
        )
        return explain(error, task_name, other)


def last_writes(places: NDArray[Any], sites: NDArray[Any]) -> NDArray[np.int64]:
    """The positions of the writes that count, of some that come by site and then by call.

    Each has a place, which names one number, and its site's C-order index. It raises `Clash`.
    """
    order = np.argsort(places, kind="stable")
    repeated = np.diff(places[order]) == 0
    clashes = np.flatnonzero(repeated & (np.diff(sites[order]) != 0))
    if clashes.size:
        both = order[clashes[0] : clashes[0] + 2]
        raise Clash(both, sites[both].tolist())
    return np.compress(np.append(~repeated, True)[: len(order)], order)
