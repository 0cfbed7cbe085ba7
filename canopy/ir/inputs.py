"""The run-time side of a program's slots."""

from typing import Any, NamedTuple

from canopy.lattice.sets import SiteMap
from canopy.lattice.storage import Storage

Steps = tuple[int, ...]
Offsets = tuple[Steps, ...]


class Inputs(NamedTuple):
    """What a program takes at run time, each in its slot."""

    storages: tuple[Storage, ...]
    maps: tuple[SiteMap, ...]
    scalars: tuple[Any, ...]
    tables: tuple[Any, ...]
    offsets: Offsets = ()  # those among its addresses that may differ from sweep to sweep
